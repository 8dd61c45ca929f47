"""The `teams` and `departments` blocks."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from blueprint.kube import quantity
from blueprint.spec.base import ByProfile, InvalidValueError, Model, OrOne
from blueprint.spec.cluster import GuardrailMode
from blueprint.spec.model_store import ModelStore
from blueprint.spec.network import Caller
from blueprint.spec.services import Service
from blueprint.spec.values import (
    Bytes,
    Count,
    DnsName,
    LabelKey,
    Labels,
    Line,
    Millicores,
    Name,
    Positive,
    SomeBytes,
    SomeMillicores,
    Text,
    matching,
)

Tier = Literal["critical", "serving", "training", "preemptible"]
# Any other resource needs its API group. Without it the quota is accepted, and counts nothing.
_CORE_RESOURCES = "configmaps|persistentvolumeclaims|pods|secrets|serviceaccounts|services"
CountedResource = Annotated[
    DnsName,
    matching(
        rf"{_CORE_RESOURCES}|[a-z0-9]+s\..+",
        "a resource that a quota counts",
        "Write the plural with its API group, such as `jobs.batch` or `deployments.apps`.",
    ),
]
Weight = Annotated[float, Field(ge=0.001, le=1000)]


class Share(Model):
    """What a team holds of one resource in one pool. A single amount is short for `guaranteed`."""

    short_form = {"type": ["string", "number"]}

    guaranteed: int | None = None
    max: int | None = None

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"guaranteed": short}

    @model_validator(mode="after")
    def _max_covers_guarantee(self) -> Self:
        if self.max is not None and self.max < (self.guaranteed or 0):
            raise InvalidValueError("`max` is below `guaranteed`", "Raise `max`: it includes the guarantee.")
        return self


class GpuShare(Share):
    """A team's GPUs in one pool. `4` is short for `{guaranteed: 4}`."""

    guaranteed: Count = 0
    """What the team can always get."""
    max: Count | None = None
    """The most it may hold, borrowed GPUs included. The default is the whole pool."""
    lend: Count | None = None
    """How many of its idle guaranteed GPUs others may borrow. The default is all under Kueue, none under Volcano."""

    @model_validator(mode="after")
    def _lends_its_own(self) -> Self:
        if (self.lend or 0) > self.guaranteed:
            raise InvalidValueError(
                f"it lends {self.lend} GPUs but is guaranteed {self.guaranteed}",
                f"Write `lend: {self.guaranteed}`.",
            )
        return self


class CpuShare(Share):
    """A team's CPU in one pool without GPUs. `16` is short for `{guaranteed: 16}`."""

    guaranteed: Millicores | None = None
    """The default is what the team's services there need."""
    max: Millicores | None = None
    """The default is the whole pool. With 0 the team may not use it."""


class MemoryShare(Share):
    """A team's memory in one pool without GPUs. `64Gi` is short for `{guaranteed: 64Gi}`."""

    guaranteed: Bytes | None = None
    """The default is what the team's services there need."""
    max: Bytes | None = None
    """The default is the whole pool."""


class Quota(Model):
    """Limits that the API server enforces."""

    storage: Bytes | None = None
    """The sum of the team's volume claims."""
    objects: dict[CountedResource, Count] = {}
    """The most objects by resource, such as `{services: 20, jobs.batch: 500}`. `pods` holds for each batch tier."""
    backlog: Annotated[int, Field(ge=1, le=1000)] = 10
    """A ResourceQuota counts waiting pods too, so it allows this many times the team's ceiling."""


class ContainerDefaults(Model):
    """Requests for containers that state none. No default limit is set, so none is killed or throttled by one."""

    cpu: SomeMillicores = Field(default=100, json_schema_extra={"default": "100m"})
    memory: SomeBytes = Field(default=128 * quantity.MI, json_schema_extra={"default": "128Mi"})


class Volume(Model):
    """A volume claim for data sets or checkpoints. `500Gi` is short for `{size: 500Gi}`."""

    short_form = {"type": "string"}

    size: SomeBytes
    storage_class: DnsName | None = None
    """The default is the cluster's."""
    access: Literal["ReadWriteMany", "ReadWriteOnce", "ReadOnlyMany"] = "ReadWriteMany"
    """Jobs that span nodes need one of the `Many` modes."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"size": short}


class CloudIdentity(Model):
    """What ties the team's `workload` ServiceAccount to a cloud identity."""

    annotations: dict[LabelKey, Text] = {}
    """Such as `eks.amazonaws.com/role-arn` or `iam.gke.io/gcp-service-account`."""
    pod_labels: Labels = {}
    """Labels that its pods need, such as `azure.workload.identity/use`."""


class Department(Model):
    """Teams that lend to each other before they lend to the rest."""

    weight: Weight = 1
    """Its claim on idle capacity, against other departments and teams."""


class Promise(Model):
    """Pods that the team can always start together, as training work. `check` proves it."""

    pods: Positive = 1
    gpus: Annotated[dict[str, Positive], ByProfile()]
    """Of each pod, and by profile where MIG profiles are mixed."""
    pool: Name | None = None
    """The default is the team's default GPU pool."""
    cpu: SomeMillicores | None = None
    """Of each pod. The default is three quarters of its GPUs' share of the node."""
    memory: SomeBytes | None = None
    """The same."""


class Team(Model):
    """One team, with one namespace."""

    groups: Annotated[list[Line], OrOne()] = []
    """Groups of your identity provider whose members work in the namespace."""
    gpus: dict[Name, Annotated[dict[str, GpuShare], ByProfile()]] = {}
    """Shares by pool, and then by profile where MIG profiles are mixed. A team uses only the GPU pools listed."""
    cpu: dict[Name, CpuShare] = {}
    """Shares by CPU pool. Guaranteed GPUs bring their own CPU."""
    memory: dict[Name, MemoryShare] = {}
    """Shares by CPU pool. Guaranteed GPUs bring their own memory."""
    services: dict[Name, Service] = {}
    promises: dict[Name, Promise] = {}
    retired: bool = False
    """It starts no new work, and loses its services, access and guarantees. Its running jobs and its data stay."""
    model_store: ModelStore = ModelStore()
    """The default for its services."""
    namespace: Name | None = None
    """The default is the team's name."""
    department: Name | None = None
    """One of `departments`."""
    weight: Weight = 1
    """Its claim on idle capacity, against other borrowers."""
    tiers: Annotated[list[Tier], Field(min_length=1), OrOne()] = ["serving", "training", "preemptible"]
    """The priority tiers that it may use."""
    default_pool: Name | None = None
    """Where work that names no pool goes first. The default is its first GPU pool by name, untainted ones first."""
    quota: Quota = Quota()
    container_defaults: ContainerDefaults = ContainerDefaults()
    callers: Annotated[list[Caller], OrOne()] = []
    """Who else may connect to any of its pods."""
    rdma: bool = False
    """Exempt the namespace from Pod Security `baseline`, which forbids the `IPC_LOCK` that RDMA needs."""
    guardrails: GuardrailMode | None = None
    """Overrides `cluster.guardrails.mode`."""
    volumes: dict[Name, Volume] = {}
    pull_secrets: Annotated[list[DnsName], OrOne()] = []
    """Secrets in the namespace that its `workload` ServiceAccount pulls images with."""
    identity: CloudIdentity = CloudIdentity()
    values: dict[str, Text] = {}
    """Free text for the templates in `extras`."""
