"""The `pools` block."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from blueprint.spec.base import InvalidValueError, Model, OrOne
from blueprint.spec.gpu_models import Profile
from blueprint.spec.provisioners import Aks, Eks, Gke, Nkp
from blueprint.spec.values import (
    Bytes,
    Count,
    DnsName,
    LabelKey,
    Labels,
    LabelValue,
    Line,
    Millicores,
    MonthlyPrice,
    Positive,
    ResourceName,
    SomeBytes,
    SomeMillicores,
    matching,
)


class Nodes(Model):
    """A pool's nodes. `nodes: 4` is short for `{count: 4}`, and `nodes: [a, b]` for `{names: [a, b]}`."""

    short_form = {"type": ["integer", "array"], "items": {"type": "string"}}

    count: Count | None = None
    """How many there are."""
    min: Count | None = None
    """The fewest, in a pool that something scales."""
    max: Count | None = None
    """The most, in a pool that something scales. Guarantees are held against it."""
    names: Annotated[list[DnsName], OrOne()] = []
    """Existing nodes to label and taint."""
    selector: Labels = {}
    """Label and taint the existing nodes that carry these labels."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"names" if isinstance(short, list) else "count": short}

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        ranged = self.min is not None or self.max is not None
        if self.names and (ranged or self.selector or self.count not in (None, len(self.names))):
            raise InvalidValueError("`names` already says which nodes and how many", "Keep only `names`.")
        if self.count is not None and ranged:
            raise InvalidValueError("it has both a count and a range", "Keep `count`, or `min` and `max`.")
        if not self.names and self.count is None and self.max is None:
            raise InvalidValueError("it does not say how many nodes", "Add `count`, `max` or `names`.")
        if self.fewest > self.most:
            raise InvalidValueError(f"min {self.min} is above max {self.max}", f"Write `max: {self.min}`.")
        return self

    @property
    def most(self) -> int:
        return len(self.names) or self.count or self.max or 0

    @property
    def fewest(self) -> int:
        return len(self.names) or self.count or self.min or 0


class Gpu(Model):
    """The cards in each node, and how they are shared."""

    model: Line
    """A name from the catalogue or from `gpuModels`."""
    count: Annotated[int, Field(ge=1, le=128)]
    """Cards per node."""
    time_slicing: Annotated[int, Field(ge=2, le=1000)] | None = None
    """How many pods the device plugin lets share one card."""
    mps: Annotated[int, Field(ge=2, le=48)] | None = None
    """The same through MPS, which also holds each pod to its part of the memory."""
    mig: dict[Profile, Positive] = {}
    """How each card is partitioned: slices by profile."""

    @model_validator(mode="after")
    def _is_shared_one_way(self) -> Self:
        if sum(map(bool, (self.time_slicing, self.mps, self.mig))) > 1:
            raise InvalidValueError("it has more than one of `timeSlicing`, `mps` and `mig`", "Keep one.")
        return self


class Taint(Model):
    """A node taint. `key=value:NoSchedule` is short for it."""

    short_form = {"type": "string"}

    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"

    @classmethod
    def expand(cls, short: Any) -> Any:
        parts = re.fullmatch(r"(?P<key>[^=:]*)(?:=(?P<value>[^:]*))?(?::(?P<effect>.*))?", str(short))
        return {key: part for key, part in parts.groupdict().items() if part} if parts else short


class Fabric(Model):
    """The fast network between a pool's nodes."""

    label: LabelKey | None = None
    """The node label, already on the nodes, that names a node's segment. Omit it if there is one segment."""
    nodes_per_segment: Positive | None = None
    """How many nodes share a segment. The default is all."""
    resource: ResourceName | None = None
    """The RDMA device plugin's resource, such as `rdma/roce`."""
    devices: Annotated[list[LabelValue], OrOne()] = []
    """The network interfaces behind that resource, for a Network Operator that Blueprint installs."""
    network: Annotated[str, matching(r"[-a-z0-9./]+", "a network name", "Write `namespace/name`.")] | None = None
    """The NetworkAttachmentDefinition to join, as `namespace/name`."""


class Reserve(Model):
    """What DaemonSets request on each node. It is promised to no team."""

    cpu: Millicores = 0
    memory: Bytes = 0
    pods: Count = 0


class Pool(Model):
    """Nodes of one shape."""

    nodes: Nodes
    cpu: SomeMillicores
    """Allocatable CPU of one node."""
    memory: SomeBytes
    """Allocatable memory of one node."""
    gpu: Gpu | None = None
    reserve: Reserve = Reserve()
    max_pods: Positive = 110
    """Allocatable pods of one node."""
    price: MonthlyPrice | None = None
    """Of one node, such as `4.20/hour` or `3000/month`. A month has 730 hours."""
    label_value: Annotated[LabelValue, Field(min_length=1)] | None = None
    """The value of `cluster.poolLabel` on these nodes. The default is the pool's name."""
    labels: Labels = {}
    """More labels for its nodes."""
    # A Kueue flavor holds 8 taints, and one is the GPU taint.
    taints: Annotated[list[Taint], Field(max_length=7), OrOne()] = []
    """More taints. Services tolerate them; other pods opt in."""
    fabric: Fabric | None = None
    eks: Eks | None = None
    aks: Aks | None = None
    gke: Gke | None = None
    nkp: Nkp | None = None
    zones: Annotated[list[LabelValue], OrOne()] = []
    """Where a provisioner may make nodes. The default is anywhere."""
    spot: bool = False
    """Have a provisioner use spot capacity. A guarantee then holds only while the cloud has some."""

    @model_validator(mode="after")
    def _has_one_source_of_nodes(self) -> Self:
        provisioners = sum(map(bool, (self.eks, self.aks, self.gke, self.nkp)))
        if provisioners + bool(self.nodes.names or self.nodes.selector) > 1:
            fix = "Keep one of `eks`, `aks`, `gke`, `nkp`, and nodes by name or selector."
            raise InvalidValueError("its nodes come from more than one place", fix)
        if (self.zones or self.spot) and not provisioners:
            raise InvalidValueError(
                "`zones` and `spot` do nothing to existing nodes", "Remove them, or add a provisioner."
            )
        return self

    @model_validator(mode="after")
    def _has_room_beyond_its_reserve(self) -> Self:
        if self.reserve.cpu >= self.cpu or self.reserve.memory >= self.memory or self.reserve.pods >= self.max_pods:
            raise InvalidValueError("`reserve` takes a whole node", "Lower it: it is for one node's DaemonSets.")
        return self
