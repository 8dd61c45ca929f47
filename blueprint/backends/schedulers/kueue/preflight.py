"""Says what an update would do to the work in Kueue's deployed queues."""

from collections.abc import Iterator

from blueprint.backends.schedulers.kueue import departments
from blueprint.backends.schedulers.kueue.models import ClusterQueue, ResourceFlavor, Workload
from blueprint.backends.schedulers.kueue.objects import flavor_name, part_flavor_name
from blueprint.backends.schedulers.kueue.status import pool_of
from blueprint.backends.schedulers.kueue.waiting import WORKLOADS
from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object, field_at, identity, labels_of
from blueprint.base.text.prose import listed
from blueprint.model.plan import Compiled, Plan, PoolPlan, names
from blueprint.model.snapshot.snapshot import Snapshot

_ADMITTED_TO = ("status", "admission", "clusterQueue")
_FLAVORS = "resourceflavors.kueue.x-k8s.io"
QUEUES_AND_WORK = ("clusterqueues.kueue.x-k8s.io", WORKLOADS)


def work_in(queue: str, snapshot: Snapshot) -> list[str]:
    admitted = (workload for workload in snapshot.find_all(Workload) if not workload.wants_nothing)
    in_queue = (workload for workload in admitted if field_at(workload.item, _ADMITTED_TO) == queue)
    return sorted({str(snapshot.owner_of(workload.item)) for workload in in_queue})


def name_in_queue(queue: Object) -> str:
    return identity(queue).name


def read_queues(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> list[Object]:
    if _FLAVORS not in snapshot.resources:
        return []
    flavors = kubectl.items(_FLAVORS, f"--selector={names.OWNER_LABEL}={plan.cluster.name}")
    deployed = Snapshot(flavors)
    if not _switching_by_default(plan, deployed) and not _leaving_parts(plan, deployed):
        return flavors
    return flavors + kubectl.items(WORKLOADS, "--all-namespaces")


def obstacles(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    for pool in _switching_by_default(compiled.plan, snapshot):
        yield from _work_on_the_old_flavor(compiled, pool, snapshot)
    yield from _work_that_would_be_lost_sight_of(compiled, snapshot)
    yield from _queues_that_would_stop(compiled, snapshot)


def is_deployed_by_node(pool: PoolPlan, snapshot: Snapshot) -> bool:
    return pool.admits_by_node and bool(snapshot.find(ResourceFlavor, flavor_name(pool)))


def _switching_by_default(plan: Plan, snapshot: Snapshot) -> list[PoolPlan]:
    """Returns the pools whose deployed flavor is of the other kind, although they state no `admitByNode`."""
    switching = []
    for pool in plan.pools.values():
        is_unstated = pool.spec.admit_by_node is None and not pool.fabric_label
        flavors = _deployed_flavors(pool, snapshot)
        if (
            is_unstated
            and flavors
            and all(bool(flavor.spec.topology_name) != pool.admits_by_node for flavor in flavors)
        ):
            switching.append(pool)
    return switching


def _deployed_flavors(pool: PoolPlan, snapshot: Snapshot) -> list[ResourceFlavor]:
    ours = [flavor for flavor in snapshot.find_all(ResourceFlavor) if names.OWNER_LABEL in flavor.labels]
    return [flavor for flavor in ours if pool_of(snapshot, flavor.name) == pool.name]


def _work_on_the_old_flavor(compiled: Compiled, pool: PoolPlan, snapshot: Snapshot) -> Iterator[Finding]:
    harms = []
    if snapshot.is_saved:
        # A tree does not show what runs.
        harms.append("any jobs that run there count against no share and cannot be preempted until they end")
    elif running := _running_in({flavor.name for flavor in _deployed_flavors(pool, snapshot)}, snapshot):
        harms.append(f"this work counts against no share and cannot be preempted until it ends: {listed(running, 20)}")
    placed = compiled.plan.loads[pool.name].placed
    services = dict.fromkeys(f"{team.name}/{service.name}" for team, service, _ in placed if service.spec.managed)
    if services:
        harms.append(f"these services roll their pods: {listed(services, 20)}")
    if not harms:
        return
    new, old = ("true", "false") if pool.admits_by_node else ("false", "true")
    how = "node" if pool.admits_by_node else "totals"
    yield compiled.finding(
        rules.CUTS_OFF,
        ("pools", pool.name),
        f"`{pool.name}` admits by {how} from now on, under a new flavor, so {'; and '.join(harms)}",
        f"To go on, write `admitByNode: {new}` on the pool, best at a quiet time. To leave it as it runs, write "
        f"`admitByNode: {old}`. Choose the same for every pool, or pods need a topology annotation.",
    )


def _leaving_parts(plan: Plan, snapshot: Snapshot) -> list[tuple[PoolPlan, str]]:
    """Returns the deployed flavors of an owner's nodes that the update deletes without having been told to."""
    leaving = []
    for pool in plan.pools.values():
        staying = {part_flavor_name(pool, owner) for owner in pool.parts}
        for flavor in _deployed_flavors(pool, snapshot):
            is_allowed = f"{flavor.kind}/{flavor.name}" in plan.spec.allow_deletion
            if names.HOME_LABEL in flavor.spec.node_labels and flavor.name not in staying and not is_allowed:
                leaving.append((pool, flavor.name))
    return leaving


def _work_that_would_be_lost_sight_of(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    for pool, flavor in _leaving_parts(compiled.plan, snapshot):
        # A tree does not show what runs.
        running = ["any work that runs there"] if snapshot.is_saved else _running_in({flavor}, snapshot)
        if running:
            yield compiled.finding(
                rules.CUTS_OFF,
                ("pools", pool.name),
                f"the flavor `{flavor}` goes with the home, and Kueue would then take the GPUs of this work for free: "
                f"{listed(running, 20)}",
                f"List `ResourceFlavor/{flavor}` under `allowDeletion`, and right after the update requeue that work, "
                f"with the commands that `blueprint doctor` prints.{'' if snapshot.is_saved else ' Or let it end.'}",
            )


def _running_in(flavors: set[str], snapshot: Snapshot) -> list[str]:
    owners = set()
    for workload in snapshot.find_all(Workload):
        assigned = {flavor for assignment in workload.assignments for flavor in assignment.flavors.values()}
        if assigned & flavors and not workload.wants_nothing:
            owners.add(str(snapshot.owner_of(workload.item)))
    return sorted(owners)


def _queues_that_would_stop(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    """Reports others' ClusterQueues, since Kueue counts GPUs a second time in every queue or in none."""
    plan = compiled.plan
    for queue in snapshot.find_all(ClusterQueue):
        if labels_of(queue.item).get(names.OWNER_LABEL) == plan.cluster.name or queue.name in {
            team.queue for team in plan.teams.values()
        }:
            continue
        for resource, shadow in departments.shadows(plan).items():
            if queue.spec.flavors_for(resource) and not queue.spec.flavors_for(shadow):
                yield compiled.finding(
                    rules.CUTS_OFF,
                    ("departments",),
                    f"for departments, Kueue also counts {resource} as {shadow}, and {identity(queue.item)} does not "
                    "cover that, so it would admit no more GPU work",
                    f"Add {shadow} to that queue, with the same quotas as {resource}. Or delete the queue.",
                )
