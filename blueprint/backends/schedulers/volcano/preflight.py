"""Says what an update would do to the work in Volcano's deployed queues."""

from collections.abc import Iterator

from blueprint.backends.schedulers.volcano import queue_name
from blueprint.backends.schedulers.volcano.models import Queue
from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object
from blueprint.base.text.prose import amount_text
from blueprint.model.plan import Compiled, Plan, PoolPlan, names
from blueprint.model.snapshot.snapshot import Snapshot

_QUEUES = "queues.scheduling.volcano.sh"


def read_queues(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> list[Object]:
    if _QUEUES not in snapshot.resources:
        return []
    return kubectl.items(_QUEUES, f"--selector={names.OWNER_LABEL}={plan.cluster.name}")


def obstacles(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    yield from _borrowers_without_a_max(compiled, snapshot)
    yield from _borrowers_without_a_queue(compiled, snapshot)


def _borrowers_without_a_queue(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    """Reports each queue for borrowing that goes while it holds work, since Volcano refuses to delete it."""
    plan = compiled.plan
    staying = {team.borrowing_queue(quota) for team in plan.teams.values() for quota in team.gpu_quotas}
    for queue in snapshot.find_all(Queue):
        if queue.only_borrows and queue.name not in staying and any(queue.used.values()):
            message = f"the queue `{queue.name}` is needed only beside homes, and goes while work runs in it"
            fix = "Wait until that work has ended, or have its team stop it. `blueprint status` lists it."
            yield compiled.finding(rules.CUTS_OFF, ("pools", queue.pool), message, fix)


def _borrowers_without_a_max(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    """Reports each team that borrows today, and would no longer be allowed to because it states no `max`."""
    for team in compiled.plan.teams.values():
        for quota in team.gpu_quotas:
            pool = quota.pool
            queue = snapshot.find(Queue, queue_name(team.name, pool.name))
            for profile, share in team.spec.gpus[pool.name].items():
                gpu_kind = pool.gpu_kind(profile)
                if not queue or not gpu_kind or pool.homes or share.max is not None or not share.guaranteed:
                    continue
                resource = gpu_kind.resource
                used = queue.used.get(resource, 0)
                ceiling = queue.ceilings.get(resource, 0)
                deserved = queue.deserved.get(resource, 0)
                if snapshot.is_saved:
                    # A tree does not show what runs, so an owner that may borrow is taken to do so.
                    used = ceiling if deserved else 0
                if ceiling <= deserved or used <= share.guaranteed:
                    continue
                # A `max` may not be below the stated guarantee, which a loan or a broken node may have reduced.
                stated = team.as_stated.gpus[pool.name][profile].guaranteed
                holds = "may now hold" if snapshot.is_saved else "holds"
                yield compiled.finding(
                    rules.CUTS_OFF,
                    ("teams", team.name, "gpus", pool.name),
                    f"`{team.name}` {holds} {amount_text(resource, used)} of `{pool.name}`, and without a `max` may "
                    f"hold only its {share.guaranteed}. Its jobs go on, but cannot replace a pod or start again",
                    f"To go on, write `max: {stated}`. To let it borrow, write `max: {max(used, stated)}`, which "
                    "`check` accepts if no other team's guarantee is at risk.",
                )


def is_deployed_by_node(pool: PoolPlan, snapshot: Snapshot) -> bool:
    return True
