"""Sorts a cluster's nodes into pools."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count as counting

from blueprint.cluster.snapshot import LiveNode, Snapshot
from blueprint.kube.gpus import MIG_PREFIX, NVIDIA_GPU
from blueprint.kube.objects import Object, labels_of, present
from blueprint.kube.quantity import GI, MI, format_bytes, format_cpu
from blueprint.plan import PODS, add_up, names
from blueprint.plan.pools import profile_size
from blueprint.spec.base import MIG_PROFILE
from blueprint.spec.cluster import DEFAULT_POOL_LABEL
from blueprint.spec.gpu_models import CATALOGUE, find_model
from blueprint.spec.values import dashed
from blueprint.text.prose import listed
from blueprint.workloads.pods import taint_text

# Nodes that carry one of these come and go, so they are selected and not named.
_GROUP_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
)
_PASSING_TAINTS = (
    names.OUT_OF_SERVICE_TAINT,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "ToBeDeletedBy",
    "DeletionCandidate",
)
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_CARD_LABELS = (
    names.PRODUCT_LABEL,
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
)


@dataclass(frozen=True)
class DraftPool:
    nodes: list[LiveNode]
    spec: Object
    profiles: dict[str, str]
    """The MIG profile of each GPU resource, which is empty if the spec need not name one."""

    def total(self, resource: str) -> int:
        return sum(node.gpus.get(resource, 0) for node in self.nodes) if resource in self.profiles else 0


def draft_pools(snapshot: Snapshot, notes: list[str]) -> tuple[dict[str, DraftPool], Object]:
    """Returns the pools, and the GPU models that the catalogue lacks."""
    control = [node.name for node in snapshot.nodes if _CONTROL_PLANE & {each["key"] for each in node.taints}]
    ailing = [node.name for node in snapshot.nodes if _card_label(node) and not node.gpus]
    workers = [node for node in snapshot.nodes if node.name not in (*control, *ailing)]
    if control:
        notes.append(f"Control-plane nodes are in no pool: {listed(control)}.")
    if ailing:
        notes.append(
            f"These have a card and offer no GPU, so they are in no pool. Check their device plugin: {listed(ailing)}."
        )
    groups: list[list[LiveNode]] = []
    for node in sorted(workers, key=lambda each: each.name):
        if not (group := next((each for each in groups if _are_alike(each[0], node)), None)):
            groups.append(group := [])
        group.append(node)
    pools: dict[str, DraftPool] = {}
    models: Object = {}
    for group in groups:
        gpu, profiles = _gpu(group[0], models, notes)
        stem = labels_of(group[0].item).get(DEFAULT_POOL_LABEL) or (gpu["model"] if gpu else "general")
        stem = dashed(stem, 40)
        name = next(
            each for number in counting(1) if (each := stem if number == 1 else f"{stem}-{number}") not in pools
        )
        pools[name] = DraftPool(group, _pool(group, workers, gpu), profiles)
    return pools, models


def _card_label(node: LiveNode) -> str:
    return next((labels_of(node.item)[key] for key in _CARD_LABELS if key in labels_of(node.item)), "")


def _own_taints(node: LiveNode) -> list[str]:
    lasting = (each for each in node.taints if not each["key"].startswith(_PASSING_TAINTS))
    return sorted(taint_text(each) for each in lasting if each["key"] != NVIDIA_GPU and each["key"] not in node.gpus)


def _are_alike(one: LiveNode, other: LiveNode) -> bool:
    def marks(node: LiveNode) -> object:
        labels = labels_of(node.item)
        return (
            node.gpus,
            _own_taints(node),
            [labels.get(key) for key in (*_CARD_LABELS, _INSTANCE_TYPE, DEFAULT_POOL_LABEL, *_GROUP_LABELS)],
        )

    # Twins allocate slightly different amounts.
    sizes = ((one.allocatable.get(each, 0), other.allocatable.get(each, 0)) for each in ("cpu", "memory"))
    return marks(one) == marks(other) and all(abs(first - second) <= first / 20 for first, second in sizes)


def _pool(group: list[LiveNode], workers: list[LiveNode], gpu: Object | None) -> Object:
    least = {each: min(node.allocatable.get(each, 0) for node in group) for each in ("cpu", "memory", PODS)}
    daemons = [add_up(pod.requests | {PODS: 1} for pod in node.pods if pod.is_daemon) for node in group]
    most = {each: max(used.get(each, 0) for used in daemons) for each in least}
    reserve = {"cpu": format_cpu(most["cpu"]), "memory": format_bytes(-(-most["memory"] // MI) * MI), PODS: most[PODS]}
    nodes: object = [node.name for node in group]
    labels = labels_of(group[0].item)
    for key in (key for key in _GROUP_LABELS if key in labels):
        # One group may have several sizes.
        for selector in (
            {each: labels[each] for each in keys if each in labels} for keys in ((key, _INSTANCE_TYPE), (key,))
        ):
            if sum(selector.items() <= labels_of(each.item).items() for each in workers) == len(group):
                nodes = {"count": len(group), "selector": selector}
    return present(
        nodes=nodes,
        cpu=format_cpu(least["cpu"]),
        memory=format_bytes(least["memory"] // MI * MI),
        gpu=gpu,
        # A node group may grow, and admission by node would stop that.
        admitByNode=True if isinstance(nodes, list) and sum(group[0].gpus.values()) > 1 else None,
        outOfService={
            node.name: "it has the taint for that"
            for node in group
            if any(each["key"] == names.OUT_OF_SERVICE_TAINT for each in node.taints)
        },
        maxPods=None if least[PODS] in (0, 110) else least[PODS],
        reserve={key: amount for key, amount in reserve.items() if most[key]},
        taints=_own_taints(group[0]),
    )


def _gpu(node: LiveNode, models: Object, notes: list[str]) -> tuple[Object | None, dict[str, str]]:
    if not node.gpus:
        return None, {}
    labels = labels_of(node.item)
    product, _, single = _card_label(node).removesuffix("-SHARED").partition("-MIG-")
    slices = {each: profile for each in node.gpus if MIG_PROFILE.fullmatch(profile := each.removeprefix(MIG_PREFIX))}
    resource = next((each for each in node.gpus if each not in slices), None)
    if resource and MIG_PROFILE.fullmatch(single):
        slices, resource = {resource: single}, None
    model = _model(node, product, resource or NVIDIA_GPU, models, notes)
    if resource:
        if others := sorted(node.gpus.keys() - {resource}):
            notes.append(
                f"Nodes like {node.name} also offer {listed(others)}. A pool has one layout, so "
                f"only their {resource} is counted."
            )
        ways = int(written) if (written := labels.get("nvidia.com/gpu.replicas", "")).isdecimal() else 1
        sharing = (
            {"mps" if labels.get("nvidia.com/gpu.sharing-strategy") == "mps" else "timeSlicing": ways}
            if ways > 1
            else {}
        )
        return {"model": model, "count": node.gpus[resource] // max(ways, 1), **sharing}, {resource: ""}
    counts = {profile: node.gpus[each] for each, profile in slices.items()}
    cards = next(_card_counts(counts, CATALOGUE[model].mig if model in CATALOGUE else {}), 1)
    mig = {profile: number // cards for profile, number in sorted(counts.items())}
    return {"model": model, "count": cards, "mig": mig}, slices if len(slices) > 1 else dict.fromkeys(slices, "")


def _card_counts(slices: dict[str, int], most: dict[str, int]) -> Iterator[int]:
    """Yields each number of equal cards that could hold these slices, fewest first."""
    for cards in range(1, 17):
        compute = sum(profile_size(profile)[0] * number for profile, number in slices.items())
        if compute <= 7 * cards and all(
            number % cards == 0 and number <= most.get(profile, 7) * cards for profile, number in slices.items()
        ):
            yield cards


def _model(node: LiveNode, product: str, resource: str, models: Object, notes: list[str]) -> str:
    if known := next(
        (name for name, card in CATALOGUE.items() if product in card.products), find_model(product, CATALOGUE)
    ):
        return known
    name = product or f"unknown-{len(models) + 1}"
    mebibytes = labels_of(node.item).get("nvidia.com/gpu.memory", "")
    if not mebibytes.isdecimal():
        notes.append(
            f"{node.name} does not say which card it has, or how much memory. Correct "
            f"`gpuModels.{name}`; 16Gi is a guess."
        )
    models[name] = present(
        memory=format_bytes(int(mebibytes) * MI if mebibytes.isdecimal() else 16 * GI),
        products=[product] if names.PRODUCT_LABEL in labels_of(node.item) else None,
        resource=None if resource == NVIDIA_GPU else resource,
    )
    return name
