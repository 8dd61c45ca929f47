"""Says what an update would do to the work in Volcano's deployed queues."""

from collections.abc import Iterator

from blueprint.backends.schedulers.volcano import BORROWING_SUFFIX, queue_name
from blueprint.backends.schedulers.volcano.models import PodGroup, Queue
from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object
from blueprint.base.text.prose import amount_text
from blueprint.model.plan import Compiled, Plan, PoolPlan, names
from blueprint.model.snapshot.snapshot import Snapshot

_QUEUES = "queues.scheduling.volcano.sh"
QUEUES_AND_WORK = (_QUEUES, "podgroups.scheduling.volcano.sh")


def read_queues(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> list[Object]:
    if _QUEUES not in snapshot.resources:
        return []
    return kubectl.items(_QUEUES, f"--selector={names.OWNER_LABEL}={plan.cluster.name}")


def work_in(queue: str, snapshot: Snapshot) -> list[str]:
    groups = (group for group in snapshot.find_all(PodGroup) if group.status.phase != "Completed")
    return sorted({str(snapshot.owner_of(group.item)) for group in groups if group.spec.queue == queue})


def name_in_queue(queue: Object) -> str:
    parsed = Queue.of(queue)
    return parsed.name.removesuffix(BORROWING_SUFFIX).removesuffix(f"-{parsed.pool}")


def obstacles(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    """Reports each team that borrows today, and would no longer be allowed to because it states no `max`."""
    for team in compiled.plan.teams.values():
        for quota in team.gpu_quotas:
            pool = quota.pool
            queue = snapshot.find(Queue, queue_name(team.queue, pool.name))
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
