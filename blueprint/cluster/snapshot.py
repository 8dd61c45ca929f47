"""A snapshot holds a cluster's objects at one moment, so the rules on a live cluster need no cluster."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import yaml

from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, field_at, group_of, identity
from blueprint.plan import PODS, Amounts, add_up
from blueprint.text.yaml_text import JsonLoader
from blueprint.workloads import PodSpec, Trait, Workload, kinds_with
from blueprint.workloads.fields import MalformedError, parsed, shaped
from blueprint.workloads.kinds import workload_of
from blueprint.workloads.pods import amounts_of

# Parts of the shapes that `shaped` holds a saved object against.
TAINTS = [{"key!": str, "effect!": str, "value": str}]
NAMESPACED = {"metadata": {"namespace!": str}}


class QueueQuota(NamedTuple):
    node_labels: dict[str, str]
    resource: str
    guaranteed: int
    ceiling: int | None


class HelmRevision(NamedTuple):
    namespace: str
    secret: str
    release: str
    status: str


@dataclass(frozen=True)
class LivePod:
    item: Object
    spec: PodSpec
    requests: Amounts
    owner: Identity

    @property
    def gpus(self) -> Amounts:
        return {resource: amount for resource, amount in self.requests.items() if is_gpu(resource)}

    @property
    def is_daemon(self) -> bool:
        return self.owner.kind in ("DaemonSet", "Node")


@dataclass(frozen=True)
class LiveNode:
    item: Object
    allocatable: Amounts
    pods: list[LivePod]

    @property
    def name(self) -> str:
        return str(self.item["metadata"]["name"])

    @property
    def taints(self) -> list[Object]:
        return self.item.get("spec", {}).get("taints") or []

    @property
    def gpus(self) -> Amounts:
        return {resource: amount for resource, amount in self.allocatable.items() if is_gpu(resource) and amount}

    def free(self, but_for: Callable[[LivePod], bool] = lambda _: False) -> Amounts:
        used = add_up(pod.requests | {PODS: 1} for pod in self.pods if not but_for(pod))
        return {resource: max(amount - used.get(resource, 0), 0) for resource, amount in self.allocatable.items()}


@dataclass(frozen=True)
class Snapshot:
    objects: list[Object]
    kubernetes: str | None = None
    is_saved: bool = False
    unread: dict[str, str] = field(default_factory=dict)
    """The error for each resource that could not be listed."""
    served: dict[tuple[str, str], str] = field(default_factory=dict)
    """The plural of each kind that the cluster serves, by API version and kind."""
    secret_names: set[str] = field(default_factory=set)
    """The Secrets that exist, of those that were asked for, as `namespace/name`. Their data is never read."""
    helm_revisions: list[HelmRevision] = field(default_factory=list)
    management_apis: set[str] = field(default_factory=set)
    """The API versions that a Cluster API management cluster serves."""

    @cached_property
    def _by_kind(self) -> defaultdict[str, defaultdict[tuple[str, str], list[Identity]]]:
        found: defaultdict[str, defaultdict[tuple[str, str], list[Identity]]] = defaultdict(lambda: defaultdict(list))
        for key in self.by_identity:
            found[key.kind][key.namespace, key.name].append(key)
        return found

    @cached_property
    def by_identity(self) -> dict[Identity, Object]:
        return {identity(item): item for item in self.objects}

    def of_kind(self, *kinds: str) -> list[Object]:
        """Returns the objects of these kinds, each written as `Job` or as `Job.batch`."""
        named = ((kind, keys) for kind in kinds for keys in self._by_kind[kind.partition(".")[0]].values())
        return [self.by_identity[key] for kind, keys in named for key in keys if key.is_a(kind)]

    def workloads(self, traits: Trait) -> list[Object]:
        return self.of_kind(*(kind.qualified() for kind in kinds_with(traits)))

    def get(self, kind: str, name: str, namespace: str = "") -> Object | None:
        namesakes = self._by_kind[kind.partition(".")[0]].get((namespace, name), [])
        return next((self.by_identity[key] for key in namesakes if key.is_a(kind)), None)

    def owner_of(self, item: Object) -> Identity:
        """Returns the object's outermost known owner, or the object itself if it has none."""
        key, seen = identity(item), set()
        while key not in seen and (owners := item["metadata"].get("ownerReferences")):
            seen.add(key)
            key = Identity(owners[0]["kind"], key.namespace, owners[0]["name"], group_of(owners[0]))
            if not (item := self.get(f"{key.kind}.{key.group}", key.name, key.namespace) or {}):
                break
            key = identity(item)
        return key

    @cached_property
    def pods(self) -> list[LivePod]:
        """Returns the pods that hold a node or wait for one."""
        found = []
        for item in self.of_kind("Pod"):
            if item.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
                spec = parsed(PodSpec, item["spec"], (str(identity(item)), "spec"))
                found.append(LivePod(item, spec, spec.requests(), self.owner_of(item)))
        return found

    @cached_property
    def nodes(self) -> list[LiveNode]:
        bound = defaultdict(list)
        for pod in self.pods:
            bound[pod.spec.node_name].append(pod)
        return [
            LiveNode(item, amounts_of(item.get("status", {}).get("allocatable", {})), bound[item["metadata"]["name"]])
            for item in self.of_kind("Node")
        ]

    @cached_property
    def gpu_pods(self) -> dict[Identity, list[LivePod]]:
        """Returns the pods that hold or want GPUs and are not being deleted, by owner."""
        found = defaultdict(list)
        for pod in self.pods:
            if pod.gpus and "deletionTimestamp" not in pod.item["metadata"]:
                found[pod.owner].append(pod)
        return dict(found)

    def in_namespace(self, namespace: str, kind: str) -> list[Object]:
        return [item for item in self.of_kind(kind) if identity(item).namespace == namespace]

    def config_map(self, name: str) -> Object | None:
        return next((item for item in self.of_kind("ConfigMap") if item["metadata"]["name"] == name), None)

    def settings(self, config_map: str, key: str, shape: Object) -> Any:
        """Returns the YAML under a ConfigMap's key, or None if it is missing or lacks the shape."""
        try:
            return shaped(yaml.load(field_at(self.config_map(config_map), ("data", key)) or "", JsonLoader), shape)
        except (yaml.YAMLError, MalformedError):
            return None

    def resource_of(self, item: Object) -> str | None:
        """Returns kubectl's name for the object's kind in its API version, or None if the cluster does not serve it."""
        group, _, version = item["apiVersion"].rpartition("/")
        plural = self.served.get((item["apiVersion"], item["kind"]))
        return f"{plural}.{version}.{group}" if plural and group else plural

    @cached_property
    def resources(self) -> set[str]:
        """Returns the resources that the cluster serves, as `plural.group`."""
        return {f"{plural}.{api.rpartition('/')[0]}".rstrip(".") for (api, _), plural in self.served.items()}


def live_workload(item: Object) -> Workload | None:
    try:
        return workload_of(item)
    except MalformedError as error:
        raise MalformedError((str(identity(item)), *error.path), str(error), error.found) from None
