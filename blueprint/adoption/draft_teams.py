"""Makes a team of each namespace that has work, a quota or a queue."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from blueprint.adoption.draft_pools import DraftPool
from blueprint.adoption.draft_services import draft_service
from blueprint.objects.manifest import Object, identity, present
from blueprint.plan import names
from blueprint.prose import listed
from blueprint.snapshot import Snapshot
from blueprint.workloads.pods import amount_of, amounts_of, is_gpu, labels_of

Slot = tuple[str, str]
"""A pool and a resource."""

_SIGNS_OF_A_TEAM = ("Pod", "Deployment", "StatefulSet", "CronJob", "InferenceService", "ResourceQuota", "LocalQueue")
_WRITING_ROLES = ("admin", "edit", "cluster-admin")


@dataclass
class _Claim:
    guaranteed: int = 0
    most: int | None = None
    serving: int = 0


@dataclass
class _Draft:
    namespace: str
    objects: defaultdict[str, list[Object]] = field(default_factory=lambda: defaultdict(list))
    claims: defaultdict[Slot, _Claim] = field(default_factory=lambda: defaultdict(_Claim))
    services: Object = field(default_factory=dict)


def draft_teams(snapshot: Snapshot, pools: dict[str, DraftPool], system: set[str], notes: list[str]) -> Object:
    occupied = {each["metadata"]["namespace"] for each in snapshot.of_kind(*_SIGNS_OF_A_TEAM)}
    drafts = {each: _Draft(each) for each in sorted(occupied - system) if not names.is_system_namespace(each)}
    if skipped := sorted(occupied - drafts.keys() - {"default"}):
        notes.append(f"These namespaces were taken for the system's, and are no teams: {listed(skipped, 30)}.")
    if "default" in occupied:
        notes.append("Namespace `default` cannot be a team. Move its work to one.")
    for item in snapshot.objects:
        if draft := drafts.get(identity(item).namespace):
            draft.objects[item["kind"]].append(item)
    users = Counter(queue for draft in drafts.values() for queue in _queues(snapshot, draft))
    for draft in drafts.values():
        _claim_gpus(snapshot, draft, pools, users, notes)
        for item in draft.objects["InferenceService"]:
            if found := draft_service(snapshot, item, pools, notes):
                draft.services[item["metadata"]["name"]], slot, gpus = found
                if slot:
                    draft.claims[slot].serving += gpus
        notes += _left_as_they_are(draft)
    _fit_guarantees(list(drafts.values()), pools, notes)
    teams: Object = {}
    for draft in drafts.values():
        # A LocalQueue cannot move to another ClusterQueue, and a team's has the team's name.
        own = next(
            (
                each["spec"]["clusterQueue"]
                for each in draft.objects["LocalQueue"]
                if each["metadata"]["name"] == names.LOCAL_QUEUE
            ),
            "",
        )
        name = own if own and "." not in own and own not in drafts and own not in teams else draft.namespace
        teams[name] = _team(draft, name, pools)
    if without_gpus := [name for name, team in teams.items() if "gpus" not in team]:
        notes.append(
            "These use no GPUs. Remove any that is infrastructure, or it gets a team's network policy and "
            f"Pod Security: {listed(without_gpus, 30)}."
        )
    if left := sorted(name for kind, name in users if name not in teams):
        notes.append(
            "These queues stay beside the teams' own, and count the same GPUs again. Delete them "
            f"once they are empty: {listed(left)}."
        )
    return teams


def _queues(snapshot: Snapshot, draft: _Draft) -> set[tuple[str, str]]:
    namespace = snapshot.get("Namespace", draft.namespace) or {"metadata": {}}
    volcano = {namespace["metadata"].get("annotations", {}).get(names.VOLCANO_QUEUE_ANNOTATION), draft.namespace}
    volcano |= {each["spec"].get("queue") for each in draft.objects["PodGroup"]}
    named = {("Queue", each) for each in volcano - {None, "default"}} | {
        ("ClusterQueue", each["spec"]["clusterQueue"]) for each in draft.objects["LocalQueue"]
    }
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
            own, limit = (
                amount_of(quota["name"], quota["nominalQuota"]),
                quota.get("borrowingLimit") if spec.get("cohortName") or spec.get("cohort") else 0,
            )
            yield labels, quota["name"], own, None if limit is None else own + amount_of(quota["name"], limit)


def _claim_gpus(
    snapshot: Snapshot, draft: _Draft, pools: dict[str, DraftPool], users: Counter[tuple[str, str]], notes: list[str]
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

    for key in sorted(_queues(snapshot, draft)):
        if users[key] > 1:
            notes.append(f"{users[key]} namespaces share the {key[0]} `{key[1]}`, so its guarantee is split evenly.")
        for labels, resource, own, most in _quotas_of(snapshot, snapshot.get(*key) or {}):
            left = own // users[key]
            for slot in slots(resource, labels) if most != 0 else ():
                taken = min(left, pools[slot[0]].total(resource))
                draft.claims[slot].guaranteed, draft.claims[slot].most, left = (
                    draft.claims[slot].guaranteed + taken,
                    most,
                    left - taken,
                )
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


def _fit_guarantees(drafts: list[_Draft], pools: dict[str, DraftPool], notes: list[str]) -> None:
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
            for claim in claims:
                claim.guaranteed = claim.serving + (claim.guaranteed - claim.serving) * max(total - serving, 0) // (
                    promised - serving
                )


def _team(draft: _Draft, name: str, pools: dict[str, DraftPool]) -> Object:
    gpus: Object = {}
    for (pool, resource), claim in sorted(draft.claims.items()):
        share: object = claim.guaranteed
        if claim.most is not None and claim.most < pools[pool].total(resource):
            share = {"guaranteed": claim.guaranteed, "max": max(claim.most, claim.guaranteed)}
        profile = pools[pool].profiles[resource]
        gpus[pool] = gpus.get(pool, {}) | {profile: share} if profile else share
    groups = {
        subject["name"]
        for binding in draft.objects["RoleBinding"]
        for subject in binding.get("subjects") or []
        if _grants_writing(binding) and subject["kind"] == "Group" and not subject["name"].startswith("system:")
    }
    return present(
        namespace=None if name == draft.namespace else draft.namespace,
        groups=sorted(groups),
        gpus=gpus,
        services=draft.services,
    )


def _grants_writing(binding: Object) -> bool:
    return bool(binding["roleRef"]["kind"] == "ClusterRole" and binding["roleRef"]["name"] in _WRITING_ROLES)


def _left_as_they_are(draft: _Draft) -> Iterator[str]:
    kinds = (
        "ResourceQuota",
        "LimitRange",
        "RoleBinding",
        "PersistentVolumeClaim",
        "HorizontalPodAutoscaler",
        "Deployment",
        "StatefulSet",
        "CronJob",
    )
    kept = [
        f"{kind}/{each['metadata']['name']}"
        for kind in kinds
        for each in draft.objects[kind]
        if not each["metadata"].get("ownerReferences")
    ]
    if kept:
        yield f"In `{draft.namespace}` these are not in the spec, and stay in force as they are: {listed(kept)}."
