"""Works out each team's guarantees and ceilings from its queues, its quotas and what it holds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from blueprint.adoption.draft_pools import DraftPool
from blueprint.cluster.snapshot import QueueQuota, Snapshot
from blueprint.kube.gpus import is_gpu
from blueprint.kube.objects import Identity, Object, identity, labels_of
from blueprint.schedulers import SCHEDULERS
from blueprint.workloads.pods import amount_of

_PoolResource = tuple[str, str]


@dataclass
class _Claim:
    guaranteed: int = 0
    most: int | None = None
    serving: int = 0


@dataclass
class TeamDraft:
    namespace: str
    objects: defaultdict[str, list[Object]] = field(default_factory=lambda: defaultdict(list))
    claims: defaultdict[_PoolResource, _Claim] = field(default_factory=lambda: defaultdict(_Claim))
    services: Object = field(default_factory=dict)


def queues_of(snapshot: Snapshot, draft: TeamDraft) -> dict[Identity, list[QueueQuota]]:
    """Returns the quotas of each queue that the namespace uses, under any scheduler."""
    return {
        identity(queue): list(adoption.quotas_of(snapshot, queue))
        for adoption in (each.adoption for each in SCHEDULERS.values())
        for name in adoption.queues_of(snapshot, draft.namespace, draft.objects)
        if (queue := snapshot.get(adoption.QUEUE_KIND, name))
    }


def claim_gpus(
    snapshot: Snapshot, draft: TeamDraft, pools: dict[str, DraftPool], users: Counter[Identity], notes: list[str]
) -> None:
    held: Counter[_PoolResource] = Counter()
    for name, pool in pools.items():
        for pod in (pod for node in pool.nodes for pod in node.pods if pod.owner.namespace == draft.namespace):
            held.update({(name, each): amount for each, amount in pod.gpus.items() if each in pool.profiles})

    def slots(resource: str, labels: dict[str, str]) -> list[_PoolResource]:
        found = [
            (name, resource)
            for name, pool in pools.items()
            if resource in pool.profiles and labels.items() <= labels_of(pool.nodes[0].item).items()
        ]
        return sorted(found, key=lambda slot: -held[slot])

    for key, quotas in sorted(queues_of(snapshot, draft).items()):
        if users[key] > 1:
            notes.append(
                f"{users[key]} namespaces share the {key.kind} `{key.name}`, so its guarantee is split evenly."
            )
        for labels, resource, own, most in quotas:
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
