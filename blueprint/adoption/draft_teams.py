"""Makes a team of each namespace that has work, a quota or a queue."""

from collections import Counter
from collections.abc import Iterator

from blueprint import schedulers
from blueprint.adoption.draft_pools import DraftPool
from blueprint.adoption.draft_services import draft_service
from blueprint.adoption.draft_shares import TeamDraft, claim_gpus, fit_guarantees, queues_of
from blueprint.cluster.snapshot import Snapshot
from blueprint.kube.objects import Object, identity, present
from blueprint.plan import names
from blueprint.schedulers import SCHEDULERS
from blueprint.text.prose import listed
from blueprint.workloads import Trait, kinds_with

_SIGNS_OF_A_TEAM = ["Pod", "ResourceQuota"]
_SIGNS_OF_A_TEAM += [
    kind.qualified() for kind in kinds_with(Trait.SERVICE | Trait.EDITABLE) if Trait.LISTED in kind.traits
]
_SIGNS_OF_A_TEAM += [kind.name for kind in schedulers.OBJECT_KINDS if kind.stage == "namespace"]
_OUTSIDE_THE_SPEC = ("ResourceQuota", "LimitRange", "RoleBinding", "PersistentVolumeClaim", "HorizontalPodAutoscaler")
_WRITING_ROLES = ("admin", "edit", "cluster-admin")


def draft_teams(snapshot: Snapshot, pools: dict[str, DraftPool], system: set[str], notes: list[str]) -> Object:
    occupied = {each["metadata"]["namespace"] for each in snapshot.of_kind(*_SIGNS_OF_A_TEAM)}
    drafts = {each: TeamDraft(each) for each in sorted(occupied - system) if not names.is_system_namespace(each)}
    if skipped := sorted(occupied - drafts.keys() - {"default"}):
        notes.append(f"These namespaces were taken for the system's, and are no teams: {listed(skipped, 30)}.")
    if "default" in occupied:
        notes.append("Namespace `default` cannot be a team. Move its work to one.")
    for item in snapshot.objects:
        if draft := drafts.get(identity(item).namespace):
            draft.objects[item["kind"]].append(item)
    users = Counter(queue for draft in drafts.values() for queue in queues_of(snapshot, draft))
    for draft in drafts.values():
        claim_gpus(snapshot, draft, pools, users, notes)
        for item in draft.objects["InferenceService"]:
            if found := draft_service(snapshot, item, pools, notes):
                draft.services[item["metadata"]["name"]], slot, gpus = found
                if slot:
                    draft.claims[slot].serving += gpus
        notes += _left_as_they_are(draft)
    fit_guarantees(list(drafts.values()), pools, notes)
    teams: Object = {}
    for draft in drafts.values():
        kept = (each.adoption.team_name(snapshot, draft.namespace) for each in SCHEDULERS.values())
        own = next(filter(None, kept), "")
        name = own if own and "." not in own and own not in drafts and own not in teams else draft.namespace
        teams[name] = _team(draft, name, pools)
    if without_gpus := [name for name, team in teams.items() if "gpus" not in team]:
        notes.append(
            "These use no GPUs. Remove any that is infrastructure, or it gets a team's network policy and "
            f"Pod Security: {listed(without_gpus, 30)}."
        )
    if left := sorted(queue.name for queue in users if queue.name not in teams):
        notes.append(
            "These queues stay beside the teams' own, and count the same GPUs again. Delete them "
            f"once they are empty: {listed(left)}."
        )
    return teams


def _team(draft: TeamDraft, name: str, pools: dict[str, DraftPool]) -> Object:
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


def _left_as_they_are(draft: TeamDraft) -> Iterator[str]:
    kinds = (*_OUTSIDE_THE_SPEC, *(kind.name for kind in kinds_with(Trait.EDITABLE)))
    kept = [
        f"{kind}/{each['metadata']['name']}"
        for kind in kinds
        for each in draft.objects[kind]
        if not each["metadata"].get("ownerReferences")
    ]
    if kept:
        yield f"In `{draft.namespace}` these are not in the spec, and stay in force as they are: {listed(kept)}."
