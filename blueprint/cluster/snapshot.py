"""A cluster's objects at one moment, from the cluster or from a saved `kubectl get -o yaml`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml

from blueprint.findings import CannotRunError
from blueprint.kube.gpus import is_gpu
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.kube.objects import Identity, Object, group_of, identity
from blueprint.live.objects import served_kinds
from blueprint.plan import names
from blueprint.plan.compiled import Compiled
from blueprint.plan.ledger import add_up
from blueprint.plan.pools import PODS, Amounts
from blueprint.text.files import shown
from blueprint.text.yaml_text import JsonLoader
from blueprint.workloads.kinds import kinds_with
from blueprint.workloads.pods import PodSpec, amount_of, amounts_of
from blueprint.workloads.workload import Trait

RESOURCES = (
    *("nodes", "namespaces", "resourcequotas", "limitranges", "persistentvolumeclaims"),
    *(kind.qualified(kind.resource) for kind in kinds_with(Trait.LISTED)),
    *("horizontalpodautoscalers.autoscaling", "poddisruptionbudgets.policy", "rolebindings.rbac.authorization.k8s.io"),
    *(f"{each}.kueue.x-k8s.io" for each in ("clusterqueues", "localqueues", "resourceflavors", "workloads")),
    *("queues.scheduling.volcano.sh", "podgroups.scheduling.volcano.sh", "prometheuses.monitoring.coreos.com"),
)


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
        """A static pod's owner is its node."""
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
    unread: list[str] = field(default_factory=list)
    """Resources that this identity may not list."""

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
        """Those that hold or want a node."""
        found = []
        for item in self.of_kind("Pod"):
            if item.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
                spec = PodSpec.model_validate(item["spec"])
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

    def scheduler_settings(self, scheduler: str) -> list[Object]:
        return [
            item
            for item in self.of_kind("ConfigMap")
            if item["metadata"]["name"] == names.SCHEDULER_CONFIG[scheduler][0]
        ]


def kueue_bounds(queue: Object, quota: Object) -> tuple[int, int | None]:
    """A ClusterQueue's guarantee and ceiling for one resource of one flavor. Only one in a cohort can borrow."""
    own, spec = amount_of(quota["name"], quota["nominalQuota"]), queue["spec"]
    limit = quota.get("borrowingLimit") if spec.get("cohortName") or spec.get("cohort") else 0
    return own, None if limit is None else own + amount_of(quota["name"], limit)


def of_cluster(kubectl: Kubectl, compiled: Compiled | None = None) -> Snapshot:
    """With a spec, its own objects are read too."""
    try:
        version = kubectl.server_version()
    except KubectlError as error:
        raise CannotRunError(f"cannot reach the cluster: {error}") from None
    served, unread = set(kubectl.api_resources("--output=name")), []

    def listed(resources: list[str], *flags: str) -> list[Object]:
        try:
            return kubectl.items(",".join(resources), "--all-namespaces", *flags) if resources else []
        except KubectlError as error:
            if not error.is_reason("Forbidden") or resources in (["nodes"], ["pods"]):
                raise
            if len(resources) > 1:
                return [item for each in resources for item in listed([each], *flags)]
            unread.extend(resources)
            return []

    objects = listed([each for each in RESOURCES if each in served])
    objects += listed(["events"], "--field-selector=reason=FailedCreate")
    for name, _ in names.SCHEDULER_CONFIG.values():
        objects += listed(["configmaps"], f"--field-selector=metadata.name={name}")
    if compiled:
        kinds = served_kinds(kubectl, compiled.objects)
        objects += listed(sorted(set(kinds.values())), f"--selector={names.OWNER_LABEL}")
    return Snapshot(objects, version, unread=sorted(set(unread)))


def of_files(paths: Iterable[Path]) -> Snapshot:
    snapshot = Snapshot([item for path in paths for item in _saved(path)], is_saved=True)
    if not snapshot.nodes:
        raise CannotRunError(
            "the files hold no Node. Save them with `kubectl get nodes,namespaces,pods,... -A -o yaml`."
        )
    return snapshot


def _saved(path: Path) -> Iterator[Object]:
    try:
        with path.open("rb") as file:
            documents = list(yaml.load_all(file, Loader=JsonLoader))
    except yaml.YAMLError as error:
        raise CannotRunError(f"{shown(path)} is not what `kubectl get -o yaml` writes: {error}") from None
    for document in filter(None, documents):
        yield from document["items"] or [] if "items" in document else [document]
