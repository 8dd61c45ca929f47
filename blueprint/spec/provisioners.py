"""What makes a pool's nodes. A pool has at most one of these blocks; with none, its nodes exist already."""

from typing import Annotated

from pydantic import Field

from blueprint.kube.quantity import GI
from blueprint.spec.base import Model, OrOne
from blueprint.spec.values import DnsName, LabelValue, Line, Name, Positive, SomeBytes, matching

Shapes = Annotated[list[LabelValue], Field(min_length=1), OrOne()]
PinnedAlias = Annotated[
    str,
    matching(
        r"al2023@v[\d.]+",
        "a pinned Amazon Linux 2023 alias",
        "Write it like `al2023@v20251120`. With `latest`, every new AMI replaces the nodes.",
    ),
]


class Provisioner(Model):
    disk: SomeBytes = Field(default=200 * GI, json_schema_extra={"default": "200Gi"})
    """A node's disk, which holds images and downloaded models."""


class Eks(Provisioner):
    """Karpenter on EKS."""

    instance_types: Shapes
    """Each must have the pool's shape."""
    role: Line
    """The nodes' IAM role."""
    ami: PinnedAlias
    """An AMI alias, such as `al2023@v20251120`."""
    discovery: Line | None = None
    """The `karpenter.sh/discovery` tag on subnets and security groups. The default is `cluster.name`."""


class Aks(Provisioner):
    """Karpenter on AKS, which Azure calls node auto-provisioning."""

    sizes: Shapes
    """VM sizes. Each must have the pool's shape."""


class Gke(Provisioner):
    """A GKE compute class."""

    machine_type: Name
    gpu_type: Name | None = None
    """Such as `nvidia-l4`."""


class Nkp(Provisioner):
    """A machine deployment in a Cluster API Cluster, on Nutanix."""

    cluster: DnsName
    """The Cluster object on the management cluster."""
    namespace: Name
    """Its namespace there."""
    worker_class: Line = "default-worker"
    """From its ClusterClass."""
    prism_cluster: Line
    """The Prism Element cluster that runs the VMs."""
    subnets: Annotated[list[Line], Field(min_length=1), OrOne()]
    image: Line
    vcpus: Positive
    """Of the VM, so more than the pool's allocatable `cpu`."""
    memory: SomeBytes
    """Of the VM, so more than the pool's allocatable `memory`."""
    gpu_name: Line | None = None
    """The card's name in Prism."""
    syncs_all_labels: bool = False
    """Whether Cluster API's `--additional-sync-machine-labels` passes this pool's labels on to nodes."""
