"""Makes a team of each namespace that has work, a quota or a queue."""

from collections import Counter
from collections.abc import Container, Iterator

from blueprint.backends import schedulers
from blueprint.backends.schedulers import SCHEDULERS
from blueprint.base.kube.gpus import is_rdma
from blueprint.base.kube.objects import Object, identity, labels_of, present
from blueprint.base.kube.quantity import format_amount
from blueprint.base.text.prose import listed
from blueprint.model.plan import names
from blueprint.model.plan.quotas import default_max
from blueprint.model.plan.teams import SchedulerTraits
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads import Trait, kinds_with
from blueprint.operations.adoption.draft_pools import DraftPool
from blueprint.operations.adoption.draft_queues import claim_from_queues, queues_of
from blueprint.operations.adoption.draft_services import draft_service
from blueprint.operations.adoption.draft_shares import (
    Claim,
    PoolResource,
    TeamDraft,
    assign_pods,
    claim_the_rest,
    fit_guarantees,
)
from blueprint.operations.adoption.openings import WRITING_ROLES, groups_with, isolates
from blueprint.operations.adoption.pod_security import drafted_protection
from blueprint.spec.values import dashed

_SIGNS_OF_A_TEAM = (
    "Pod",
    "ResourceQuota",
    *(kind.qualified() for kind in kinds_with(Trait.SERVICE | Trait.EDITABLE) if Trait.LISTED in kind.traits),
    *(kind.name for kind in schedulers.OBJECT_KINDS if kind.stage == "namespace"),
)
_OUTSIDE_THE_SPEC = (
    "ResourceQuota",
    "LimitRange",
    "RoleBinding",
    "PersistentVolumeClaim",
    "HorizontalPodAutoscaler",
    "NetworkPolicy",
)


def gather_teams(
    snapshot: Snapshot, pools: dict[str, DraftPool], system_namespaces: set[str], notes: list[str]
) -> list[TeamDraft]:
    """Returns what is known of each namespace that becomes a team, with its claims made to fit the pools."""
    by_namespace = {name: TeamDraft(name) for name in _team_namespaces(snapshot, system_namespaces, notes)}
    drafts = list(by_namespace.values())
    for item in snapshot.objects:
        if draft := by_namespace.get(identity(item).namespace):
            draft.objects[item["kind"]].append(item)
    for draft in drafts:
        draft.queues = queues_of(snapshot, draft)
        for queue in draft.queues.values():
            notes += queue.notes
    assign_pods(snapshot, by_namespace, pools)
    claim_from_queues(drafts, pools, notes)
    for draft in drafts:
        claim_the_rest(draft, pools, notes)
        _add_services(snapshot, draft, pools, notes)
        notes += _left_as_they_are(draft)
    fit_guarantees(drafts, pools, notes)
    return drafts


def _team_namespaces(snapshot: Snapshot, system_namespaces: set[str], notes: list[str]) -> list[str]:
    occupied = {item["metadata"]["namespace"] for item in snapshot.of_kind(*_SIGNS_OF_A_TEAM)}
    of_teams = {name for name in occupied - system_namespaces if not names.is_system_namespace(name)}
    if skipped := sorted(occupied - of_teams - {"default"}):
        notes.append(f"These namespaces were taken for the system's, and are no teams: {listed(skipped, 30)}.")
    if "default" in occupied:
        notes.append("Namespace `default` cannot be a team. Move its work to one.")
    return sorted(of_teams)


def _add_services(snapshot: Snapshot, draft: TeamDraft, pools: dict[str, DraftPool], notes: list[str]) -> None:
    for item in draft.objects["InferenceService"]:
        drafted = draft_service(snapshot, item, pools, notes)
        if not drafted:
            continue
        service, pool_resource, gpus = drafted
        draft.services[item["metadata"]["name"]] = service
        if pool_resource:
            draft.claims[PoolResource(*pool_resource)].serving += gpus


def draft_teams(
    snapshot: Snapshot,
    drafts: list[TeamDraft],
    pools: dict[str, DraftPool],
    scheduler: SchedulerTraits,
    notes: list[str],
) -> tuple[Object, Object]:
    """Returns the teams and their departments."""
    teams: Object = {}
    departments: Object = {}
    taken_names = {draft.namespace for draft in drafts}
    users = Counter(queue for draft in drafts for queue in draft.queues)
    has_queues = any(draft.queues for draft in drafts)
    for draft in drafts:
        namespace = snapshot.get("Namespace", draft.namespace)
        labels = labels_of(namespace) if namespace else {}
        shares_its_queue = any(users[queue] > 1 for queue in draft.queues)
        name = draft.namespace if shares_its_queue else _team_name(snapshot, draft.namespace, labels, taken_names)
        taken_names.add(name)
        team = _team(draft, name, pools, scheduler) | _standing(draft, departments, notes)
        # Every team may use every CPU pool by default, so Blueprint's own queues lack one only where that was said.
        if names.OWNER_LABEL in labels and has_queues:
            for pool in _unclaimed_cpu_pools(draft, pools):
                team.setdefault("cpu", {})[pool] = {"max": 0}
        uses_fabric = any(is_rdma(resource) for pod in draft.pods for resource in pod.requests)
        teams[name] = team | drafted_protection(draft.namespace, labels, uses_fabric, notes)
        if not namespace:
            notes.append(f"The Namespace `{draft.namespace}` was not read, so its Pod Security level is not known.")
        notes += _changed_access(draft)
    if without_gpus := [name for name, team in teams.items() if "gpus" not in team]:
        notes.append(
            "These use no GPUs. Remove any that is infrastructure, or it gets a team's network policy and "
            f"Pod Security: {listed(without_gpus, 30)}."
        )
    if left_over := _queues_left_over(snapshot, drafts, teams):
        notes.append(
            "These queues stay beside the teams' own, and count the same GPUs again. Delete them "
            f"once they are empty: {listed(left_over)}."
        )
    return teams, departments


def _team_name(snapshot: Snapshot, namespace: str, labels: dict[str, str], taken: Container[str]) -> str:
    """Returns the name that keeps the team's queue or its label, or the namespace's if that one cannot be had."""
    by_queue = (scheduler.adoption.team_name(snapshot, namespace) for scheduler in SCHEDULERS.values())
    preferred = next(filter(None, by_queue), labels.get(names.TEAM_LABEL))
    if preferred and "." not in preferred and preferred not in taken:
        return preferred
    return namespace


def _unclaimed_cpu_pools(draft: TeamDraft, pools: dict[str, DraftPool]) -> list[str]:
    cpu_pools = [name for name, pool in pools.items() if not pool.profiles]
    return [name for name in cpu_pools if PoolResource(name, "cpu") not in draft.claims]


def _queues_left_over(snapshot: Snapshot, drafts: list[TeamDraft], teams: Object) -> list[str]:
    """Returns the names of the queues in use that the spec would neither take over nor delete."""
    in_use = {key for draft in drafts for key in draft.queues}
    return sorted({key.name for key in in_use if key.name not in teams and not _is_ours(snapshot.by_identity[key])})


def _is_ours(item: Object) -> bool:
    return names.OWNER_LABEL in labels_of(item)


def _standing(draft: TeamDraft, departments: Object, notes: list[str]) -> Object:
    """Returns the team's weight and department, and adds the department to the others."""
    if not draft.queues:
        return {}
    first, *others = draft.queues.values()
    if any(queue.weight != first.weight or queue.department != first.department for queue in others):
        notes.append(f"The queues of `{draft.namespace}` differ in weight or cohort, and the draft has the first's.")
    department = None
    if first.department:
        live_name, live_weight = first.department
        department = dashed(live_name, 40)
        departments[department] = present(weight=_weight(live_weight, draft.namespace, notes))
    return present(department=department, weight=_weight(first.weight, draft.namespace, notes))


def _weight(live: float, namespace: str, notes: list[str]) -> float | None:
    """Returns the nearest weight that a spec allows, or None if that is the default."""
    allowed = min(max(live, 0.001), 1000)
    if allowed != live:
        notes.append(f"For `{namespace}`, the draft has the weight {allowed:g} in place of {live:g}.")
    if allowed == 1:
        return None
    return int(allowed) if allowed == int(allowed) else allowed


def _shares(draft: TeamDraft, team: str, pools: dict[str, DraftPool], scheduler: SchedulerTraits) -> Object:
    """Returns the team's `gpus`, `cpu` and `memory`."""
    shares: Object = {"gpus": {}, "cpu": {}, "memory": {}}
    for (name, resource), claim in sorted(draft.claims.items()):
        pool = pools[name]
        share: Object = {"guaranteed": claim.guaranteed}
        is_of_gpus = resource in pool.profiles
        reclaims = scheduler.reclaims_loans or any(node.owner for node in pool.nodes)
        by_default = default_max(claim.guaranteed, pool.total(resource), reclaims or not is_of_gpus)
        if claim.ceiling is not None and min(claim.ceiling, pool.total(resource)) != by_default:
            share["max"] = max(claim.ceiling, claim.guaranteed)
        if not is_of_gpus:
            # Without a guarantee, a team is given what its services need.
            if claim.guaranteed or "max" in share or draft.services:
                shares[resource][name] = {key: format_amount(resource, amount) for key, amount in share.items()}
            continue
        share |= _lending(claim, reclaims)
        if owned := sum(node.owner == team for node in pool.nodes):
            share = {"nodes": owned} | {key: value for key, value in share.items() if key != "guaranteed"}
        written = claim.guaranteed if share.keys() == {"guaranteed"} else share
        if profile := pool.profiles[resource]:
            shares["gpus"].setdefault(name, {})[profile] = written
        else:
            shares["gpus"][name] = written
    return shares


def _lending(claim: Claim, reclaims: bool) -> Object:
    """Returns the share's `lend`, unless that would be the default."""
    if claim.kept is None:
        return {}
    lent = max(claim.guaranteed - claim.kept, 0)
    default = claim.guaranteed if reclaims else 0
    return {} if lent == default else {"lend": lent}


def _team(draft: TeamDraft, name: str, pools: dict[str, DraftPool], scheduler: SchedulerTraits) -> Object:
    bindings = draft.objects["RoleBinding"]
    return present(
        namespace=None if name == draft.namespace else draft.namespace,
        groups=_without_system_groups(groups_with(WRITING_ROLES, bindings)),
        viewers=_without_system_groups(groups_with((names.VIEWER_ROLE,), bindings)),
        **_shares(draft, name, pools, scheduler),
        services=draft.services,
    )


def _without_system_groups(groups: set[str]) -> list[str]:
    # Kubernetes fills the `system:` groups itself, and some of them hold everyone.
    return sorted(group for group in groups if not group.startswith("system:"))


def _changed_access(draft: TeamDraft) -> Iterator[str]:
    """Yields notes on where a team's access differs from the namespace's today."""
    bindings = draft.objects["RoleBinding"]
    if system := sorted(group for group in groups_with(WRITING_ROLES, bindings) if group.startswith("system:")):
        yield f"These groups are no members of `{draft.namespace}`, but keep their RoleBindings: {listed(system)}."
    if editors := _without_system_groups(groups_with(("edit",), bindings)):
        yield f"Unlike `edit`, a member may also grant its rights in `{draft.namespace}` to others: {listed(editors)}."
    policies = (policy for policy in draft.objects["NetworkPolicy"] if not _is_ours(policy))
    if strict := [identity(policy).name for policy in policies if isolates(policy, "ingress")]:
        yield (
            f"A team's own pods, Prometheus and the operators may connect to it. In `{draft.namespace}`, `adopt` "
            f"stops if that is more than these NetworkPolicies allow: {listed(strict)}."
        )


def _left_as_they_are(draft: TeamDraft) -> Iterator[str]:
    kinds = (*_OUTSIDE_THE_SPEC, *(kind.name for kind in kinds_with(Trait.EDITABLE)))
    kept = [
        f"{kind}/{item['metadata']['name']}"
        for kind in kinds
        for item in draft.objects[kind]
        if not item["metadata"].get("ownerReferences") and not _is_ours(item)
    ]
    if kept:
        yield f"In `{draft.namespace}` these are not in the spec, and stay in force as they are: {listed(kept)}."
