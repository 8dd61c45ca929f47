"""A provisioner creates a pool's nodes, and its facts stay in its own module."""

from collections.abc import Callable
from typing import Any

from blueprint.backends.provisioners import nkp
from blueprint.backends.provisioners.base import Provisioner
from blueprint.backends.provisioners.gke import ComputeClass
from blueprint.backends.provisioners.karpenter import OnAks, OnEks
from blueprint.backends.provisioners.nkp import MachineDeployment
from blueprint.base.kube.objects import Object
from blueprint.model.plan.object_kind import Meaning, ObjectKind
from blueprint.spec.pools import Pool

_BY_SPEC_KEY: dict[str, Callable[[Any], Provisioner]] = {
    "eks": OnEks,
    "aks": OnAks,
    "gke": ComputeClass,
    "nkp": MachineDeployment,
}
_MAKES_NODES = Meaning("changes admission", "the provisioner makes or keeps nodes in another way")
OBJECT_KINDS = (
    ObjectKind("EC2NodeClass", "nodes", meaning=_MAKES_NODES),
    ObjectKind("AKSNodeClass", "nodes", meaning=_MAKES_NODES),
    ObjectKind("ComputeClass", "nodes", precedes="pods", meaning=_MAKES_NODES),
    ObjectKind("Cluster", "nodes", meaning=_MAKES_NODES),
    ObjectKind("NodePool", "nodes", ("EC2NodeClass", "AKSNodeClass"), precedes="pods", meaning=_MAKES_NODES),
)
KINDS = tuple(kind.name for kind in OBJECT_KINDS)
API_GROUPS = ("cloud.google.com", "karpenter.azure.com", "karpenter.k8s.aws", "karpenter.sh")
"""The API groups of the provisioners' objects in the cluster itself, which a preview has to read."""
INSTALL_ADVICE = {"karpenter.sh": "Install Karpenter"}


def provisioner_of(pool: Pool) -> Provisioner | None:
    for key, make in _BY_SPEC_KEY.items():
        if settings := getattr(pool, key):
            return make(settings)
    return None


def is_patch(item: Object) -> bool:
    """Says whether the object is a pool's entry in an object that someone else keeps on a management cluster."""
    return nkp.is_patch(item)


def as_whole_objects(item: Object) -> list[Object]:
    """Returns the objects that a schema has to validate in place of one of a pool's."""
    return nkp.as_whole_objects(item) if is_patch(item) else [item]
