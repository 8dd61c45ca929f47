"""Kueue's flavors, cohorts and queues, and the configuration that its controller needs."""

from collections.abc import Iterator

from blueprint.kube.objects import Object, present
from blueprint.kube.quantity import format_amount
from blueprint.plan import names
from blueprint.plan.cluster import Plan
from blueprint.plan.ledger import Holding
from blueprint.plan.manifest import in_namespace, manifest
from blueprint.plan.pools import PoolPlan
from blueprint.plan.teams import TeamPlan

_API = "kueue.x-k8s.io/v1beta2"
_DISK = "ephemeral-storage"
_FRAMEWORKS = [
    "batch/job",
    "deployment",
    "jobset.x-k8s.io/jobset",
    "kubeflow.org/jaxjob",
    "kubeflow.org/mpijob",
    "kubeflow.org/pytorchjob",
    "leaderworkerset.x-k8s.io/leaderworkerset",
    "pod",
    "ray.io/raycluster",
    "ray.io/rayjob",
    "statefulset",
    "trainer.kubeflow.org/trainjob",
]


def objects(plan: Plan) -> Iterator[Object]:
    for tier in names.TIERS:
        value = plan.cluster.priorities.by_tier()[tier]
        yield manifest(_API, "WorkloadPriorityClass", names.priority_class(tier), value=value)
    for pool in plan.pools.values():
        yield from _flavor(plan, pool)
    yield _root_cohort(plan)
    for name, department in plan.spec.departments.items():
        spec = {"parentName": names.ROOT_COHORT, "fairSharing": _weight(department.weight)}
        yield manifest(_API, "Cohort", names.department_cohort(name), spec=spec)
    for team in plan.teams.values():
        yield _cluster_queue(plan, team)
        yield in_namespace(team, _API, "LocalQueue", names.LOCAL_QUEUE, spec={"clusterQueue": team.name})


def configuration(plan: Plan) -> Object:
    fabrics = {pool.spec.fabric.resource for pool in plan.pools.values() if pool.spec.fabric}
    timeout = f"{plan.cluster.start_timeout}s"
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": ":8081"},
        "metrics": {"bindAddress": ":8443"},
        "webhook": {"port": 9443},
        "leaderElection": {"leaderElect": True, "resourceName": "c1f6bfd2.kueue.x-k8s.io"},
        "controller": {
            "groupKindConcurrency": dict.fromkeys(("Job.batch", "Pod", "Workload.kueue.x-k8s.io"), 5),
        },
        "clientConnection": {"qps": 300, "burst": 500},
        # New jobs get the default queue either way. On, it also stops the running jobs of an adopted namespace.
        "manageJobsWithoutQueueName": plan.cluster.guardrails.mode == "enforce",
        "managedJobsNamespaceSelector": {"matchExpressions": [{"key": names.TEAM_LABEL, "operator": "Exists"}]},
        # Without blockAdmission: one slow model load would hold up every other team.
        "waitForPodsReady": {"timeout": timeout, "recoveryTimeout": timeout, "blockAdmission": False},
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
        "integrations": {"frameworks": _FRAMEWORKS},
        # A request for anything that a queue does not cover is never admitted.
        "resources": {"excludeResourcePrefixes": sorted({"hugepages-", "rdma/", *filter(None, fabrics)})},
    }


def _flavor(plan: Plan, pool: PoolPlan) -> Iterator[Object]:
    name = pool.flavor(plan.topology_aware)
    if plan.topology_aware:
        levels = [{"nodeLabel": label} for label in (pool.fabric_label, names.HOSTNAME_LABEL) if label]
        yield manifest(_API, "Topology", name, spec={"levels": levels})
    # No toleration for the GPU taint: Kueue would add it to CPU-only jobs too, and admit them to GPU nodes.
    spec = present(
        nodeLabels=pool.selector,
        nodeTaints=[taint.model_dump() for taint in pool.taints],
        tolerations=pool.provisioner_tolerations,
        topologyName=name if plan.topology_aware else None,
    )
    yield manifest(_API, "ResourceFlavor", name, spec=spec)


def _root_cohort(plan: Plan) -> Object:
    """A cohort's quota adds to its queues', so this holds only what nobody is guaranteed."""
    resources = ["cpu", "memory", *plan.gpu_resources]
    flavors = []
    for pool in plan.pools.values():
        spare = plan.loads[pool.name].unpromised
        quotas = [{"name": each, "nominalQuota": format_amount(each, spare.get(each, 0))} for each in resources]
        flavors.append({"name": pool.flavor(plan.topology_aware), "resources": quotas})
    spec = {"resourceGroups": [{"coveredResources": resources, "flavors": flavors}]}
    return manifest(_API, "Cohort", names.ROOT_COHORT, spec=spec)


def _cluster_queue(plan: Plan, team: TeamPlan) -> Object:
    counted = ["cpu", "memory", *sorted({each for held in team.gpu_holdings for each in held.gpu_resources})]
    # Disk is covered but not shared out: the scheduler finds a node with room.
    disk = {"name": _DISK, "nominalQuota": "1Pi"}
    flavors = [
        {
            "name": held.pool.flavor(plan.topology_aware),
            "resources": [*(_quota(held, each) for each in counted), disk],
        }
        for held in team.holdings.values()
    ]
    department = team.spec.department
    spec = present(
        cohortName=names.department_cohort(department) if department else names.ROOT_COHORT,
        namespaceSelector={"matchLabels": {names.NAMESPACE_LABEL: team.namespace}},
        queueingStrategy="BestEffortFIFO",
        preemption={"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        flavorFungibility={"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor"},
        fairSharing=_weight(team.spec.weight),
        # One group: flavors of different groups are chosen apart, and their node labels would clash.
        resourceGroups=[{"coveredResources": [*counted, _DISK], "flavors": flavors}] if flavors else [],
    )
    return manifest(_API, "ClusterQueue", team.name, team=team, spec=spec)


def _quota(holding: Holding, resource: str) -> Object:
    if resource not in holding.guaranteed:
        return {"name": resource, "nominalQuota": "0"}
    quota = {"name": resource, "nominalQuota": format_amount(resource, holding.guaranteed[resource])}
    if holding.admissible[resource] < holding.pool.total[resource]:
        quota["borrowingLimit"] = format_amount(resource, holding.borrowable[resource])
    if holding.kept[resource]:
        quota["lendingLimit"] = format_amount(resource, holding.lendable[resource])
    return quota


def _weight(weight: float) -> Object:
    return {"weight": f"{weight:g}"}
