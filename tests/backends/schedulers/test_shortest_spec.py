"""With no key for it in the spec, the real Kueue keeps a guarantee. Some tests also take a cure out."""

import json
import time

import pytest

from blueprint.compiler.pipeline import compile_spec
from support import workloads
from support.corpus import sized
from support.specs import overlay, write
from support.waiting import await_policies, await_scheduling_cycle, condition, eventually, refusal
from support.workloads import cpu_template, gang, gpu_template

# This group has a sandbox with Kueue too, and less to do than `kueue`.
pytestmark = pytest.mark.xdist_group("updates")

SPEC = """
version: 1
cluster: {name: shortest, kubernetes: "1.34", runtimeClass: nvidia, monitoring: false}
pools:
  general: {nodes: 1, cpu: 32, memory: 128Gi}
  l40s: {nodes: 2, cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
teams:
  a: {groups: a-eng, gpus: {l40s: 4}}
  b: {groups: b-eng, gpus: {l40s: 4}}
"""
BY_TOTALS = "pools: {l40s: {admitByNode: false}}"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write(tmp_path_factory.mktemp("shortest") / "base.yaml", SPEC)


@pytest.fixture
def deploy(kueue, base, tmp_path):
    def apply(change=""):
        spec = overlay(tmp_path, change, base)
        kueue.remove("nodes")
        kueue.add_nodes(spec)
        kueue.apply(spec, only_changes=True)
        return spec

    yield apply
    kueue.clear_workloads()


def uids(cluster, namespace):
    return {pod["metadata"]["uid"] for pod in cluster.running(namespace)}


def one_on_each_node(cluster, tier):
    for node in ("l40s-1", "l40s-2"):
        template = gpu_template("kueue", priorityClassName=tier, nodeSelector={"kubernetes.io/hostname": node})
        cluster.member("b").create(workloads.pod(f"notebook-{node}", template))
    eventually(lambda: cluster.count("b"), 2)
    return uids(cluster, "b")


@pytest.mark.parametrize(
    ("victim", "intruder"), [("blueprint-training", "blueprint-serving"), ("blueprint-preemptible", None)]
)
def test_no_pod_evicts_guaranteed_work_even_in_a_pool_that_admits_by_totals(kueue, deploy, victim, intruder):
    deploy(BY_TOTALS)
    notebooks = one_on_each_node(kueue, victim)
    kueue.member("a").create(workloads.pod("large", gpu_template("kueue", 4, priorityClassName=intruder)))
    kueue.settles_on(lambda: (uids(kueue, "b"), kueue.count("a")), (notebooks, 0))


def test_a_class_that_may_preempt_would_evict_it(kueue, deploy):
    own = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "own"}, "value": 9}
    (own,) = kueue.admin.create(own)
    try:
        deploy(BY_TOTALS + "\ncluster: {guardrails: {priorityClasses: own}}")
        one_on_each_node(kueue, "blueprint-training")
        kueue.member("a").create(workloads.pod("large", gpu_template("kueue", 4, priorityClassName="own")))
        eventually(lambda: (kueue.count("a"), kueue.count("b")), (1, 1))
    finally:
        kueue.admin.delete(own)


def test_small_pods_are_packed_so_that_a_serving_pod_starts_beside_them(kueue, deploy):
    deploy()
    for index in range(2):
        kueue.member("b").create(workloads.pod(f"notebook-{index}", gpu_template("kueue")))
        eventually(lambda: kueue.count("b"), index + 1)
    server = gpu_template("kueue", 4, priorityClassName="blueprint-serving")
    kueue.member("a").create(workloads.deployment("server", server))
    eventually(lambda: (kueue.count("a"), kueue.count("b")), (1, 2))


@pytest.mark.parametrize("change", ["", BY_TOTALS], ids=["by node", "by totals"])
def test_a_serving_pod_evicts_no_operator(kueue, deploy, change):
    deploy(change)
    kueue.admin.inside("default").create(workloads.deployment("operator", sized(cpu_template(), requests={"cpu": 2})))
    eventually(lambda: kueue.count("default"), 1)
    operator = uids(kueue, "default")
    server = sized(cpu_template(priorityClassName="blueprint-serving"), requests={"cpu": "7750m"})
    kueue.member("a").create(workloads.deployment("server", server, 4))
    kueue.settles_on(lambda: (uids(kueue, "default"), kueue.count("a")), (operator, 3))


@pytest.mark.parametrize("guardrails", ["{mode: enforce}", "{inject: true}", "{mode: warn}"])
def test_a_job_with_only_limits_stays_within_its_teams_max(cli, kueue, deploy, tmp_path, guardrails):
    spec = deploy(f"cluster: {{guardrails: {guardrails}}}\nteams: {{b: {{cpu: {{general: {{max: 4}}}}}}}}")
    member = kueue.member("b")
    large = workloads.job("large", sized(cpu_template(), limits={"cpu": 30, "memory": "1Gi"}))
    if "enforce" in guardrails:
        assert "add the same amount as a request" in refusal(member, large)
        linted = cli("lint", spec, write(tmp_path / "job.json", json.dumps(large)), "--team=b").stdout
        assert "would be refused" in linted
        assert "`requests: {cpu: 30, memory: 1Gi}`" in linted
        return
    member.create(large, workloads.job("small", sized(cpu_template(), limits={"cpu": 1}, requests={"memory": "1Gi"})))
    # A warning alone lets the large job run beyond the `max`.
    running = ["large", "small"] if "warn" in guardrails else ["small"]
    kueue.settles_on(lambda: sorted(pod["metadata"]["labels"]["app"] for pod in kueue.running("b")), running)


def test_a_cron_job_that_is_older_than_the_guardrail_on_limits_goes_on(kueue, deploy):
    deploy("cluster: {guardrails: warn}")
    nightly = workloads.cron_job("nightly", sized(cpu_template(), limits={"cpu": 2}))
    nightly["spec"] |= {"suspend": True}
    member = kueue.member("b")
    (nightly,) = member.create(nightly)
    deploy()
    await_policies(kueue.admin)
    member.patch(nightly, [("/spec/schedule", "0 1 * * *")])
    kueue.admin.run("create", "job", "run", "--from=cronjob/nightly", "-n=b")
    eventually(lambda: kueue.count("b"), 1)


def test_a_pod_takes_only_its_gpus_part_of_a_node_and_that_starts_beside_daemon_sets(kueue, deploy):
    spec = deploy()
    daemon = sized(cpu_template(tolerations=[{"operator": "Exists"}]), requests={"cpu": "600m", "memory": "1Gi"})
    daemons = workloads.deployment("logs", daemon, kind="DaemonSet")
    del daemons["spec"]["replicas"]
    kueue.admin.inside("default").create(daemons)
    eventually(lambda: kueue.count("default"), 3)
    member = kueue.member("a")
    greedy = workloads.job("greedy", sized(gpu_template("kueue", 4), requests={"cpu": 64}))
    assert "15750m CPU and 130560Mi per nvidia.com/gpu" in refusal(member, greedy)
    member.create(workloads.job("full", sized(gpu_template("kueue", 4), requests={"cpu": 63, "memory": "510Gi"})))
    eventually(lambda: kueue.count("a"), 1)
    assert "reserve-too-small" not in kueue.blueprint("doctor", spec).stdout
    lower = overlay(spec.parent / "lower", "pools: {l40s: {reserve: {cpu: 0}}}", spec)
    assert "`reserve: {cpu: 600m}`" in kueue.blueprint("doctor", lower).stdout


@pytest.mark.parametrize("is_cured", [True, False])
def test_a_department_shields_no_borrower_from_an_owner_outside(kueue, base, deploy, is_cured):
    deploy(
        "pools: {l40s: {nodes: 3}}\ndepartments: {research: {}, product: {}}\n"
        "teams: {a: {department: product}, b: {department: research}, "
        "c: {groups: c-eng, department: research, gpus: {l40s: 4}}}"
    )
    if not is_cured:
        kueue.count_resources_as(compile_spec(base).plan)
    kueue.admin.run("cordon", "l40s-3")
    await_scheduling_cycle(kueue.admin, "kueue")
    kueue.member("b").create(*(gang("kueue", f"sweep-{index}", 1) for index in range(8)))
    eventually(lambda: kueue.count("b"), 8)
    kueue.member("a").create(gang("kueue", "owner", 4))
    kueue.settles_on(lambda: (kueue.count("a"), kueue.count("b")), (4, 4) if is_cured else (0, 8))


def with_launcher(name, gpus):
    """A gang whose launcher runs in the CPU pool."""
    item = workloads.job_set(name, gpu_template("kueue", gpus))
    launcher = item["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    launcher["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 4, "memory": "1Gi"}}
    return item


def cpu_job(name, cpu):
    template = cpu_template()
    template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": cpu, "memory": "1Gi"}}
    return workloads.job(name, template)


def is_admitted(cluster, namespace, name):
    """Kueue alone decides this, so it needs no controller for the gang's kind."""
    owned = [
        each for each in cluster.admin.items("workloads", f"-n={namespace}") if f"-{name}-" in each["metadata"]["name"]
    ]
    return [condition(each, "QuotaReserved") for each in owned] == ["True"]


THREE_TEAMS = "teams: {c: {groups: c-eng, gpus: {l40s: 0}}}\npools: {l40s: {cpu: 16}}"
NO_CPU_GUARANTEE = "teamDefaults: {cpu: {general: 0}}\n"


@pytest.mark.parametrize(("change", "stays"), [("", True), (NO_CPU_GUARANTEE, False)])
def test_a_cpu_job_does_not_evict_a_guaranteed_gang_for_its_launchers_cpu(kueue, deploy, change, stays):
    # An earlier test's queues would add CPU to the cohort, so that nobody had to give way.
    if kueue.admin.get("clusterqueue", "c"):
        kueue.reset()
    idlers = "".join(f"  t{number}: {{groups: t{number}-eng}}\n" for number in range(9))
    deploy(f"teams:\n{idlers}{change}")
    kueue.member("a").create(with_launcher("train", 4))
    eventually(lambda: is_admitted(kueue, "a", "train"))
    for number in range(9):
        kueue.member(f"t{number}").create(cpu_job("fill", 3))
    eventually(lambda: all(kueue.count(f"t{number}") for number in range(9)))
    kueue.member("b").create(cpu_job("small", 1))
    eventually(lambda: kueue.count("b"), 1)
    kueue.settles_on(lambda: is_admitted(kueue, "a", "train"), stays)
    assert any(condition(each, "Preempted") for each in kueue.admin.items("workloads", "-A"))


@pytest.mark.parametrize("has_ballast", [True, False])
def test_gpus_come_back_from_their_borrower_and_not_from_a_team_that_borrows_cpu(kueue, deploy, has_ballast):
    deploy(THREE_TEAMS)
    if not has_ballast:
        cohort = kueue.admin.get("cohort", "blueprint")
        flavors = cohort["spec"]["resourceGroups"][0]["flavors"]
        kueue.admin.patch(cohort, [("/spec/resourceGroups/0/flavors", flavors[:-1])])
        await_scheduling_cycle(kueue.admin, "kueue")
    kueue.member("b").create(cpu_job("etl", 27))
    eventually(lambda: kueue.count("b"), 1)
    # Kueue evicts a team's newest work first, and its timestamps count seconds.
    time.sleep(1)
    kueue.member("b").create(gang("kueue", "guaranteed", 1, 4))
    eventually(lambda: kueue.count("b"), 2)
    kueue.member("c").create(gang("kueue", "borrowed", 1, 1))
    eventually(lambda: kueue.count("c"), 1)
    kueue.member("a").create(with_launcher("train", 4))
    eventually(lambda: is_admitted(kueue, "a", "train"))
    preempted = [each for each in kueue.admin.items("workloads", "-A") if condition(each, "Preempted")]
    if not has_ballast:
        kueue.admin.patch(kueue.admin.get("cohort", "blueprint"), [("/spec/resourceGroups/0/flavors", flavors)])
    assert any("guaranteed" in each["metadata"]["name"] for each in preempted) != has_ballast
