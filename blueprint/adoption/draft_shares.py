"""Works out each team's guarantees and ceilings from its queues, its quotas and what it holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from blueprint.adoption.draft_pools import DraftPool
from blueprint.cluster.snapshot import Snapshot, kueue_bounds
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Object, labels_of
from blueprint.plan import names
from blueprint.workloads.pods import amount_of, amounts_of

Slot = tuple[str, str]
"""A pool and a resource."""


@dataclass
class _Claim:
    guaranteed: int = 0
    most: int | None = None
    serving: int = 0


@dataclass
class TeamDraft:
    namespace: str
    objects: defaultdict[str, list[Object]] = field(default_factory=lambda: defaultdict(list))
    claims: defaultdict[Slot, _Claim] = field(default_factory=lambda: defaultdict(_Claim))
    services: Object = field(default_factory=dict)


def queues_of(snapshot: Snapshot, draft: TeamDraft) -> set[tuple[str, str]]:
    namespace = snapshot.get("Namespace", draft.namespace) or {"metadata": {}}
    volcano = {namespace["metadata"].get("annotations", {}).get(names.VOLCANO_QUEUE_ANNOTATION), draft.namespace}
    volcano |= {each["spec"].get("queue") for each in draft.objects["PodGroup"]}
    named = {("Queue", each) for each in volcano - {None, "default"}}
    named |= {("ClusterQueue", each["spec"]["clusterQueue"]) for each in draft.objects["LocalQueue"]}
    return {(kind, name) for kind, name in named if snapshot.get(kind, name)}


def _quotas_of(snapshot: Snapshot, queue: Object) -> Iterator[tuple[dict[str, str], str, int, int | None]]:
    """Node labels, resource, guarantee and ceiling."""
    spec = queue["spec"]
    ceilings = amounts_of(spec.get("capability") or {})
    deserved = amounts_of(spec.get("guarantee", {}).get("resource", {}) | (spec.get("deserved") or {}))
    yield from (({}, each, deserved.get(each, 0), ceilings.get(each)) for each in sorted(ceilings | deserved))
    for flavor in (each for group in spec.get("resourceGroups", []) for each in group["flavors"]):
        labels = (snapshot.get("ResourceFlavor", flavor["name"]) or {}).get("spec", {}).get("nodeLabels", {})
        for quota in flavor["resources"]:
            yield labels, quota["name"], *kueue_bounds(queue, quota)


def claim_gpus(
    snapshot: Snapshot, draft: TeamDraft, pools: dict[str, DraftPool], users: Counter[tuple[str, str]], notes: list[str]
) -> None:
    held: Counter[Slot] = Counter()
    for name, pool in pools.items():
        for pod in (pod for node in pool.nodes for pod in node.pods if pod.owner.namespace == draft.namespace):
            held.update({(name, each): amount for each, amount in pod.gpus.items() if each in pool.profiles})

    def slots(resource: str, labels: dict[str, str]) -> list[Slot]:
        """Those in use first."""
        found = [
            (name, resource)
            for name, pool in pools.items()
            if resource in pool.profiles and labels.items() <= labels_of(pool.nodes[0].item).items()
        ]
        return sorted(found, key=lambda slot: -held[slot])

    for key in sorted(queues_of(snapshot, draft)):
        if users[key] > 1:
            notes.append(f"{users[key]} namespaces share the {key[0]} `{key[1]}`, so its guarantee is split evenly.")
        for labels, resource, own, most in _quotas_of(snapshot, snapshot.get(*key) or {}):
            left = own // users[key]
            for slot in slots(resource, labels) if most != 0 else ():
                taken = min(left, pools[slot[0]].total(resource))
                draft.claims[slot].guaranteed += taken
                draft.claims[slot].most = most
                left -= taken
    if unqueued := [slot for slot in held if slot not in draft.claims]:
        notes.append(f"No queue guarantees `{draft.namespace}` anything, so it is guaranteed what it holds now.")
    for slot in unqueued:
        draft.claims[slot].guaranteed = held[slot]
    for resource in {each for pod in snapshot.pods if pod.owner.namespace == draft.namespace for each in pod.gpus}:
        for slot in [] if any(each == resource for _, each in draft.claims) else slots(resource, {}):
            draft.claims.setdefault(slot, _Claim())
    for quota in (
        each for each in draft.objects["ResourceQuota"] if not each["spec"].keys() & {"scopes", "scopeSelector"}
    ):
        for key_name, amount in quota["spec"].get("hard", {}).items():
            if key_name.startswith("requests.") and is_gpu(resource := key_name.removeprefix("requests.")):
                most = amount_of(resource, amount)
                for slot in slots(resource, {}) if most else ():
                    claim = draft.claims[slot]
                    claim.most, claim.guaranteed = min(most, claim.most or most), min(claim.guaranteed, most)


def fit_guarantees(drafts: list[TeamDraft], pools: dict[str, DraftPool], notes: list[str]) -> None:
    for slot in sorted({slot for draft in drafts for slot in draft.claims}):
        claims, total = [draft.claims[slot] for draft in drafts if slot in draft.claims], pools[slot[0]].total(slot[1])
        for claim in claims:
            claim.guaranteed = max(claim.guaranteed, claim.serving)
        promised, serving = sum(each.guaranteed for each in claims), sum(each.serving for each in claims)
        if serving > total:
            notes.append(
                f"The services of `{slot[0]}` need {serving} of its {total} {slot[1]}, so the draft fails "
                "its check, which says what would help."
            )
        if promised > max(total, serving):
            notes.append(
                f"Pool `{slot[0]}` has {total} of {slot[1]}, and {promised} were promised, "
                "so the guarantees are scaled down."
            )
            room, claimed = max(total - serving, 0), promised - serving
            for claim in claims:
                claim.guaranteed = claim.serving + (claim.guaranteed - claim.serving) * room // claimed
