"""Describes the `teams` and `departments` blocks: who shares the cluster, and what each may use."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from blueprint.base.kube import quantity
from blueprint.spec.base import ByProfile, InvalidValueError, Model, OrOne
from blueprint.spec.cluster import GuardrailMode
from blueprint.spec.model_store import ModelStore
from blueprint.spec.network import Caller, EgressTarget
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
    SomeSeconds,
    Text,
    lowercased,
    matching,
)

Tier = Literal["critical", "serving", "training", "preemptible"]
PodSecurity = Literal["privileged", "baseline", "restricted"]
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
AccountName = Annotated[Name, matching("(?!default$|workload$).*", "a free name: pods use that account", "Write `ci`.")]
Weight = Annotated[float, Field(ge=0.001, le=1000)]


class Share(Model):
    """A share is a team's guarantee and limit for one resource in one pool."""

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
    """A GPU share is a team's guarantee and limits in one GPU pool. `4` is short for `{guaranteed: 4}`."""

    guaranteed: Count = 0
    """The number of GPUs that the team can always get. In a pool with shared GPUs, it counts slices."""
    nodes: Count = 0
    """The number of whole nodes that the team owns, in place of `guaranteed`. Other teams only borrow on them."""
    max: Count | None = None
    """The most GPUs that the team may hold. The default is the whole pool, but see docs/volcano.md."""
    lend: Count | None = None
    """How many idle guaranteed GPUs other teams may borrow. The default is all, but see docs/volcano.md."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        if nodes := re.fullmatch(r"(\d+) *nodes?", str(short)):
            raise InvalidValueError("a plain value counts GPUs", f"Write `{{nodes: {nodes[1]}}}`.")
        return super().expand(short)

    @field_validator("nodes", mode="before")
    @classmethod
    def _counts_nodes(cls, value: Any) -> Any:
        if isinstance(value, list):
            fix = f"Write `nodes: {len(value)}`. To choose them, label each `blueprint/home=<team>` before you deploy."
            raise InvalidValueError("it takes a number of nodes, and not their names", fix)
        return value

    @model_validator(mode="after")
    def _has_one_guarantee(self) -> Self:
        if self.nodes and self.guaranteed:
            fix = "Keep one. If the other comes from `extends` or `teamDefaults`, set it to 0 here."
            raise InvalidValueError("it has both `nodes` and `guaranteed`", fix)
        return self

    @model_validator(mode="after")
    def _lends_its_own(self) -> Self:
        # A rule judges an owner of nodes, since only the pool says how many GPUs those are.
        if not self.nodes and (self.lend or 0) > self.guaranteed:
            cause = f"it lends {self.lend} GPUs but is guaranteed {self.guaranteed}"
            raise InvalidValueError(cause, f"Write `lend: {self.guaranteed}`.")
        return self


class CpuShare(Share):
    """A CPU share is a team's guarantee and limit in one CPU pool. `16` is short for `{guaranteed: 16}`."""

    guaranteed: Millicores | None = None
    """The CPU that the team can always get in the pool. The default is what its services there need."""
    max: Millicores | None = None
    """The most CPU that the team may hold in the pool. The default is all of it, and 0 keeps the team out."""


class MemoryShare(Share):
    """A memory share is a team's guarantee and limit in one CPU pool. `64Gi` is short for `{guaranteed: 64Gi}`."""

    guaranteed: Bytes | None = None
    """The memory that the team can always get in the pool. The default is what its services there need."""
    max: Bytes | None = None
    """The most memory that the team may hold in the pool. The default is all of it."""


class Quota(Model):
    """The API server enforces these limits on a team's namespace through ResourceQuotas."""

    storage: Bytes | None = None
    """The most storage that the team's volume claims may request in total."""
    objects: dict[CountedResource, Count] = {}
    """The most objects of each resource, such as `{jobs.batch: 500}`. `pods` limits each batch tier separately."""
    backlog: Annotated[int, Field(ge=1, le=1000)] = 10
    """The multiple of its `max` that the team's pods may request, Pending ones included, before more are rejected."""


class ContainerDefaults(Model):
    """Containers that state no requests get these. They get no default limit that could kill or throttle them."""

    cpu: SomeMillicores = Field(default=100, json_schema_extra={"default": "100m"})
    """The CPU request of a container that states none."""
    memory: SomeBytes = Field(default=128 * quantity.MI, json_schema_extra={"default": "128Mi"})
    """The memory request of a container that states none."""


class Volume(Model):
    """A volume is a PersistentVolumeClaim for data sets or checkpoints. `500Gi` is short for `{size: 500Gi}`."""

    short_form = {"type": "string"}

    size: SomeBytes
    """The storage that the claim requests, such as `500Gi`. It cannot be lowered later."""
    storage_class: DnsName | None = None
    """The StorageClass of the claim. The default is the cluster's default class."""
    access: Literal["ReadWriteMany", "ReadWriteOnce", "ReadOnlyMany"] = "ReadWriteMany"
    """The access mode of the claim. Jobs that span several nodes need `ReadWriteMany` or `ReadOnlyMany`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"size": short}


class CloudIdentity(Model):
    """These settings tie the team's `workload` ServiceAccount to a cloud identity."""

    annotations: dict[LabelKey, Text] = {}
    """The ServiceAccount's annotations, such as `eks.amazonaws.com/role-arn` or `iam.gke.io/gcp-service-account`."""
    pod_labels: Labels = {}
    """The labels that pods need in order to use the identity, such as `azure.workload.identity/use`."""


class Department(Model):
    """A department is a group of teams that lend idle capacity to each other before they lend it to the rest."""

    weight: Weight = 1
    """The department's relative claim on idle capacity, against other departments and teams. It needs Kueue."""
    department: Name | None = None
    """The name of the department that this one is a part of."""
    gpus: dict[Name, Annotated[dict[str, Count], ByProfile()]] = {}
    """The department's GPUs in each pool, including its teams' guarantees. Its teams borrow the remainder first."""


class Promise(Model):
    """A promise is a group of training pods that the team can always start together, as `check` must prove."""

    pods: Positive = 1
    """The number of pods that must be able to start together."""
    gpus: Annotated[dict[str, Positive], ByProfile()]
    """The number of GPUs or slices for each pod. In a pool with several MIG profiles, write `{1g.10gb: 1}`."""
    pool: Name | None = None
    """The pool that the pods run in. The default is the team's default GPU pool."""
    cpu: SomeMillicores | None = None
    """The CPU request of each pod. The default is 75% of its GPUs' part of the node."""
    memory: SomeBytes | None = None
    """The memory request of each pod. The default is 75% of its GPUs' part of the node."""


class TimeLimit(Model):
    """A time limit stops a batch job that has run for too long. `24h` is short for `{max: 24h}`."""

    short_form = {"type": "string"}
    # Kueue takes a value beyond 32 bits to mean no limit.
    max: Annotated[SomeSeconds, Field(le=2**31 - 1)]
    """The longest limit that a job may state, such as `7d`."""
    default: SomeSeconds | None = None
    """The limit for a job that states none, which needs `cluster.guardrails.inject`. The default is `max`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"max": short}

    @model_validator(mode="after")
    def _max_covers_default(self) -> Self:
        if self.usual > self.max:
            raise InvalidValueError("`default` is above `max`", "Lower `default`, or raise `max`.")
        return self

    @property
    def usual(self) -> int:
        return self.default or self.max


class Team(Model):
    """A team has a namespace and a share of the cluster's pools."""

    groups: Annotated[list[Line], OrOne()] = []
    """The groups in your identity provider whose members may work in the team's namespace."""
    viewers: Annotated[list[Line], OrOne()] = []
    """The groups whose members may read the team's workloads and logs, and not its Secrets."""
    automation: Annotated[list[AccountName], OrOne()] = []
    """The ServiceAccounts to create in the team's namespace with a member's rights, such as one for its CI."""
    gpus: dict[Name, Annotated[dict[str, GpuShare], ByProfile()]] = {}
    """The team's share of each GPU pool that it may use. With several MIG profiles, give one for each profile."""
    cpu: dict[Name, CpuShare] = {}
    """The team's share of the CPU in each CPU pool. In a GPU pool, CPU comes with the guaranteed GPUs."""
    memory: dict[Name, MemoryShare] = {}
    """The team's share of the memory in each CPU pool. In a GPU pool, memory comes with the guaranteed GPUs."""
    services: dict[Name, Service] = {}
    """The models that the team serves, by name. Each becomes a KServe InferenceService."""
    promises: dict[Name, Promise] = {}
    """The groups of pods that the team must always be able to start, by name. `check` proves that it can."""
    time_limit: TimeLimit | None = None
    """How long each of the team's batch jobs may run. The default is no limit."""
    idle_limit: SomeSeconds | None = None
    """How long a workload's GPUs may be idle before `blueprint reclaim` may stop it to let waiting work start."""
    retired: bool = False
    """Whether the team is retired: it loses its services, access and guarantees, but keeps running jobs and data."""
    model_store: ModelStore = ModelStore.model_construct()
    """The settings for reaching the team's model store. A service's own `modelStore` replaces them."""
    namespace: Name | None = None
    """The name of the team's namespace. The default is the team's name."""
    queue: Name | None = None
    """The name in the team's queues. The default is the team's name. A renamed team keeps its jobs with its old one."""
    extra_namespaces: Annotated[list[Name], OrOne()] = []
    """The team's other namespaces, which have the same members and rules, and draw on the same share."""
    department: Name | None = None
    """The name of the entry in `departments` that the team belongs to. It needs Kueue."""
    weight: Weight = 1
    """The team's relative claim on idle capacity, against other teams that borrow. It needs Kueue."""
    tiers: Annotated[list[Tier], Field(min_length=1), OrOne()] = ["serving", "training", "preemptible"]
    """The priority tiers that the team's workloads may use."""
    default_pool: Name | None = None
    """The pool for workloads that name none. The default is the first GPU pool by name, preferring untainted ones."""
    quota: Quota = Quota.model_construct()
    """The limits on the team's storage, object counts and Pending pods."""
    container_defaults: ContainerDefaults = ContainerDefaults.model_construct()
    """The CPU and memory requests of the team's containers that state none."""
    callers: Annotated[list[Caller], OrOne()] = []
    """The other teams, namespaces and addresses that may connect to any of the team's pods."""
    egress: Annotated[list[EgressTarget], OrOne()] | None = None
    """Where the team's pods may connect, besides the team itself and DNS. The default is anywhere."""
    pod_security: Annotated[PodSecurity, BeforeValidator(lowercased)] = "baseline"
    """The Pod Security level of its namespaces. `restricted` forbids root, and `privileged` allows root on nodes."""
    rdma: bool = False
    """Whether the team uses its pools' fabric. Its pods may then add the capability `IPC_LOCK`, which RDMA needs."""
    guardrails: GuardrailMode | None = None
    """Whether guardrails reject this team's workloads or only warn. The default is `cluster.guardrails.mode`."""
    volumes: dict[Name, Volume] = {}
    """The PersistentVolumeClaims to create in the team's namespace, by name."""
    pull_secrets: Annotated[list[DnsName], OrOne()] = []
    """The Secrets in the team's namespace that its `workload` ServiceAccount pulls images with."""
    identity: CloudIdentity = CloudIdentity.model_construct()
    """The annotations and pod labels that tie the team's `workload` ServiceAccount to a cloud identity."""
    values: dict[str, Text] = {}
    """The team's own text values, which the templates in `extras` read as `values`."""

    @model_validator(mode="after")
    def _has_one_pod_security_level(self) -> Self:
        if self.rdma and self.pod_security == "restricted":
            raise InvalidValueError("`rdma` needs what `restricted` forbids", "Give this team `podSecurity: baseline`.")
        return self
