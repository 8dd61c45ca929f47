"""What makes a pool's nodes. Each provisioner's facts stay in its own module."""

from blueprint.provisioners.base import NodeMaker
from blueprint.provisioners.gke import ComputeClass
from blueprint.provisioners.karpenter import OnAks, OnEks
from blueprint.provisioners.nkp import MachineDeployment
from blueprint.spec.pools import Pool

KINDS = ("EC2NodeClass", "AKSNodeClass", "NodePool", "ComputeClass", "Cluster")


def node_maker(pool: Pool) -> NodeMaker | None:
    if pool.eks:
        return OnEks(pool.eks)
    if pool.aks:
        return OnAks(pool.aks)
    if pool.gke:
        return ComputeClass(pool.gke)
    return MachineDeployment(pool.nkp) if pool.nkp else None
