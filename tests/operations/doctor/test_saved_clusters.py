"""`doctor` on saved clusters, with faults and schedulers that the sandbox does not have."""

import copy
import json

import pytest

import blueprint
from blueprint.base.kube.objects import identity
from support import workloads
from support.saved import GPU, PRODUCT, flavor, kueue, local_queue, node, pod, queue, within
from support.specs import MINIMAL, write


def test_doctor_names_a_stock_scheduler_a_missing_runtime_and_what_it_could_not_see(cli, tmp_path):
    stock = "actions: enqueue, allocate, backfill\ntiers: [{plugins: [{name: gang}]}, {plugins: [{name: proportion}]}]"
    item = workloads.pod("train", workloads.gpu_template("kueue", runtimeClassName=None, nodeName="a"))
    item["metadata"]["namespace"] = "lab"
    items = [
        node("a", gpu=4),
        item,
        within("volcano-system", "ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": stock}),
    ]
    dump = write(tmp_path / "dump.json", json.dumps({"items": items}))
    output = cli("doctor", "--from", dump).stdout
    for words in (
        "ignores `deserved`",
        "Namespace/lab: warning: no quota or queue limits its nvidia.com/gpu",
        "hold no ReplicaSet",
    ):
        assert words in output
    assert (
        "Pod/lab/train: error: its GPU pods run without the runtime class `nvidia`"
        in cli("doctor", MINIMAL, "--from", dump).stdout
    )


def gpu_pod(name, gpus, on=None, owner=None):
    item = workloads.pod(name, workloads.gpu_template("kueue", gpus, nodeName=on))
    item["metadata"] |= (
        {"namespace": name, "ownerReferences": []}
        if not owner
        else {"namespace": "lab", "ownerReferences": [{"kind": "RayCluster", "name": owner}]}
    )
    return item


def kueue_waits(**more):
    template = workloads.gpu_template("kueue", tolerations=None)
    quota = {
        "coveredResources": ["nvidia.com/gpu"],
        "flavors": [{"name": "f", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 0}]}],
    }
    return [
        within("lab", "Workload", "w", spec={"queueName": "q", "podSets": [{"template": template}], **more}),
        within("lab", "LocalQueue", "q", spec={"clusterQueue": "c"}),
        within("", "ClusterQueue", "c", spec={"cohort": "all", "resourceGroups": [quota]}),
        within("", "ResourceFlavor", "f", spec={"tolerations": [workloads.TOLERATION]}),
    ]


def volcano_waits():
    item = gpu_pod("lab", 1)
    item["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "g"}
    owner = within("", "Queue", "owner", spec={"guarantee": {"resource": {"nvidia.com/gpu": "4"}}})
    return [item, within("lab", "PodGroup", "g", spec={"queue": "q"}), within("", "Queue", "q", spec={}), owner]


FULL = [node("a", gpu=4), gpu_pod("x", 4, "a")]
VOLCANO_JOB = workloads.volcano_job("v", workloads.cpu_template()) | {"status": {"conditions": [{"status": "Running"}]}}


@pytest.mark.parametrize(
    ("items", "words"),
    [
        (
            [node("a", gpu=4), gpu_pod("x", 2, "a", "ray"), gpu_pod("y", 2, "a", "ray"), gpu_pod("z", 1, owner="ray")],
            "can get 0 of the nodes' 4",
        ),
        (
            [
                node("a", gpu=4),
                node("b", gpu=4),
                gpu_pod("w", 3, "a"),
                gpu_pod("x", 3, "b"),
                gpu_pod("y", 3),
                gpu_pod("z", 3),
            ],
            "add 2 nodes",
        ),
        (
            [*FULL, node("b", gpu=4) | {"spec": {"unschedulable": True}}, gpu_pod("y", 1)],
            "b has 4 GPUs free, and is cordoned",
        ),
        (
            [*FULL, node("b", taints=[{"key": "k", "effect": "NoSchedule"}], gpu=4), gpu_pod("y", 1)],
            "has the taint k:NoSchedule",
        ),
        (
            [node("a", taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}], gpu=4), FULL[1], *kueue_waits()],
            "too few are idle to borrow",
        ),
        ([*FULL, *kueue_waits(active=False)], "deactivated"),
        ([*FULL, *kueue_waits(queueName="gone")], "no LocalQueue `gone`"),
        ([node("a", gpu=4), *volcano_waits()], "kept for other queues: owner 4"),
        (
            [*FULL, VOLCANO_JOB, within("a", "Event", "e", reason="FailedCreate", regarding={}, note="no")],
            "4 of 4 held",
        ),
    ],
)
def test_doctor_gives_the_real_cause(cli, tmp_path, items, words):
    assert words in cli("doctor", "--from", write(tmp_path / "dump.json", json.dumps({"items": items}))).output


@pytest.fixture
def doctor(cli, tmp_path):
    def run(*items, flags=()):
        return cli("doctor", "--from", write(tmp_path / "dump.json", json.dumps({"items": items})), *flags).output

    return run


def test_a_scheduler_configuration_that_cannot_be_read_names_its_field(doctor):
    data = {"volcano-scheduler.conf": "actions: allocate\ntiers: [{plugins: gang}]"}
    output = doctor(node("a"), within("volcano-system", "ConfigMap", "volcano-scheduler-configmap", data=data))
    assert "holds a readable volcano-scheduler.conf, since `tiers[0].plugins` needs a list" in output


def annotated(item, **annotations):
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def changed(item, key, **fields):
    return item | {key: item.get(key, {}) | fields}


def running(limits=None, **spec):
    return pod("lab", "work", limits or {}, nodeName="a", **spec)


def with_container(**fields):
    return running(containers=[{"name": "main", **fields}])


@pytest.mark.parametrize(
    ("item", "is_moved"),
    [
        (running(), True),
        (running(resourceClaims=[{"name": "card", "resourceClaimTemplateName": "one"}]), False),
        (annotated(running(), **{"gpu-fraction": "0.5"}), False),
        (annotated(running(), **{"gpu-memory": "2000"}), False),
        (running({"aliyun.com/gpu-mem": 3}), False),
        (running({"example.com/new-card": 1}), False),
        (running(runtimeClassName="nvidia"), False),
        (with_container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]), False),
        (with_container(securityContext={"privileged": True}), False),
    ],
)
def test_only_a_pod_that_surely_uses_no_gpu_is_told_to_move(doctor, item, is_moved):
    assert ("kubectl delete pod" in doctor(node("cpu"), node("a", gpu=2), item)) == is_moved


def workload(name, gpus, status=None, created="09:00", **spec):
    pods = [{"template": workloads.gpu_template("kueue", gpus)}]
    item = kueue("Workload", name, "lab", spec={"queueName": "default", "podSets": pods, **spec}, status=status or {})
    return changed(item, "metadata", creationTimestamp=f"2026-03-02T{created}:00Z")


def in_queue(quotas, used=None, **spec):
    reserved = [{"name": name, "resources": [{"name": GPU, "total": n}]} for name, n in (used or {}).items()]
    return [
        node("a", gpu=8),
        local_queue("lab"),
        queue("lab", quotas, **spec) | {"status": {"flavorsReservation": reserved}},
    ]


def claim(number, **status):
    request = {"name": "card", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": number}}
    return within("lab", "ResourceClaim", "c", spec={"devices": {"requests": [request]}}, status=status)


def event(reason, message):
    return within(
        "lab",
        "Event",
        "e",
        reason=reason,
        message=message,
        involvedObject={"kind": "Pod", "namespace": "lab", "name": "work"},
    )


def node_pool(limit):
    spec = {"limits": {GPU: limit}, "template": {"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}}}
    return within("", "NodePool", "cards", spec=spec, status={"resources": {GPU: "4"}})


def job(**spec):
    item = workloads.job("work", workloads.gpu_template("kueue"))
    return changed(changed(item, "metadata", namespace="lab"), "spec", **spec)


WAITS = pod("lab", "work", {GPU: 1})
RAY = changed(workloads.ray_cluster("ray", workloads.gpu_template("kueue")), "metadata", namespace="lab") | {
    "status": {"conditions": [{"type": "ReplicaFailure", "message": "denied the request"}]}
}
CLAIMS = [{"name": "card", "resourceClaimName": "c"}]
SLICE = within("", "ResourceSlice", "s", spec={"driver": "gpu.nvidia.com", "nodeName": "a", "devices": [{}, {}]})
ALLOCATED = {"devices": {"results": [{"driver": "gpu.nvidia.com", "pool": "a", "device": "gpu-0"}]}}
CHECKING = {
    "admission": {"clusterQueue": "lab"},
    "admissionChecks": [{"name": "nodes", "state": "Pending", "message": "none left"}],
}
TIMED_OUT = {"conditions": [{"type": "Evicted", "reason": "DeactivatedDueToMaximumExecutionTimeExceeded"}]}
RESERVED = flavor("f", nodeTaints=[{"key": "reserved", "effect": "NoSchedule"}])
NO_INSTANCE = {
    "conditions": [{"type": "Launched", "status": "Unknown", "reason": "LaunchFailed", "message": "sold out"}]
}
NODE_CLAIM = changed(
    within("", "NodeClaim", "n", status=NO_INSTANCE), "metadata", labels={"karpenter.sh/nodepool": "cards"}
)
PULLING = {
    "phase": "Pending",
    "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull", "message": "gone"}}}],
}
VIRTUAL = changed(
    node("a", {"nvidia.com/gpu.count": "1"}), "status", allocatable={"pods": 9, "volcano.sh/vgpu-number": 4}
)


@pytest.mark.parametrize(
    ("items", "words"),
    [
        (
            [*in_queue({"f": 8}), workload("w", 8, CHECKING)],
            "reserves 8 GPUs of its queue while it waits for the admission check `nodes`, which is Pending: none left",
        ),
        ([*in_queue({"f": 4}), workload("w", 6)], "at once, and ClusterQueue `lab` may hold 4. Waiting cannot help"),
        ([*in_queue({"f": 4}, {"f": 3}), workload("w", 2)], "holds 3 of the 4 that it may. Waiting can help"),
        (
            [*in_queue({"f": 4, "g": 8}, {"g": 6}), RESERVED, workload("w", 6)],
            "error: in the flavor `g`, it needs 6 GPUs",
        ),
        (
            [
                *in_queue({"f": 8}, {"f": 4}, queueingStrategy="StrictFIFO"),
                workload("small", 1, created="09:10"),
                workload("wide", 8),
            ],
            "small: error: it waits behind Workload/lab/wide",
        ),
        (
            [*in_queue({"f": 8}), workload("w", 1, TIMED_OUT, active=False, maximumExecutionTimeSeconds=5)],
            "ran past its time limit of 5 seconds",
        ),
        (
            [node("a", gpu=8), changed(job(suspend=True), "metadata", labels={"kueue.x-k8s.io/queue-name": "q"})],
            "but has no Workload",
        ),
        ([node("a", gpu=4), gpu_pod("head", 0, "a", "ray"), RAY], "its pods cannot all be created: denied the request"),
        ([*FULL, job(suspend=True)], "info: it is suspended"),
        ([*FULL, job()], "error: it has no pods, and the cause is not known"),
        (
            [node("a"), SLICE, claim(4), pod("lab", "work", {}, resourceClaims=CLAIMS)],
            "wants 4 devices of gpu.nvidia.com, and the largest node has 2",
        ),
        (
            [node("a", gpu=2), SLICE, claim(1, allocation=ALLOCATED), running(resourceClaims=CLAIMS)],
            "1 of 2 held, by lab 1",
        ),
        ([VIRTUAL, pod("lab", "work", {"volcano.sh/vgpu-number": 2})], "each on a card of its own"),
        (
            [changed(node("a", gpu=7), "status", capacity={GPU: 8})],
            "Node/a: warning: a has a capacity of 8 nvidia.com/gpu and can allocate 7",
        ),
        (
            [changed(node("a", gpu=7), "status", capacity={GPU: 8}), pod("lab", "work", {GPU: 8})],
            "It fits once that is repaired",
        ),
        (
            [
                node("a", gpu=4),
                running({GPU: 1})
                | {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no card"}},
            ],
            "error: the kubelet of a has rejected 1 pod of it with UnexpectedAdmissionError: no card",
        ),
        (
            [node("a", gpu=4), running({GPU: 1}) | {"status": PULLING}],
            "holds its GPUs, but does not start: ErrImagePull: gone",
        ),
        ([node("a"), pod("lab", "work", {"cpu": 100})], "a pod needs 100 CPU, and the largest node has 64"),
        ([node("a"), pod("lab", "work", {}, schedulingGates=[{"name": "a/b"}])], "scheduling gate a/b"),
        (
            [
                node("a", gpu=4),
                WAITS | {"status": {"conditions": [{"type": "PodScheduled", "message": "unbound claim"}]}},
            ],
            "the cause is not known, nor whether waiting can help. The scheduler says: unbound claim",
        ),
        ([*FULL, node_pool(4), WAITS], "NodePool `cards` is at its limit of 4 GPUs"),
        ([node("a"), node_pool(8), NODE_CLAIM, WAITS], "can get no instance. It says: sold out"),
        (
            [*FULL, WAITS, event("NotTriggerScaleUp", "1 max node group size reached")],
            "the provisioner is at its limit",
        ),
        ([node("a", gpu=1), running({GPU: 1}), pod("lab", "more", {GPU: 1})], "A second GPU node would hold them"),
    ],
)
def test_all_that_waits_gets_its_cause(doctor, items, words):
    assert words in doctor(*items)


def test_figures_are_for_each_pool_and_a_long_list_can_be_shown_whole(doctor):
    nodes = [node("a", {PRODUCT: "L4"}, gpu=8), node("b", {PRODUCT: "H100"}, gpu=8)]
    pods = [
        *(pod(f"team-{number}", "work", {GPU: 1}, nodeName="a") for number in range(8)),
        pod("lab", "work", {GPU: 1}, nodeSelector={PRODUCT: "L4"}),
    ]
    output = doctor(*nodes, *pods)
    for words in ("8 of 8 GPUs in `L4` are held", "in H100: 0 of 8 held", "team-5 1 and 2 more", "Add --all"):
        assert words in output
    assert "in L4: 8 of 8 held, by " + ", ".join(f"team-{number} 1" for number in range(8)) in doctor(
        *nodes, *pods, flags=["--all"]
    )


@pytest.mark.parametrize("command", ["doctor", "status", "import"])
@pytest.mark.parametrize(
    ("written", "field"),
    [('"nominalQuota": 0', "nominalQuota"), ('"nvidia.com/gpu": "4"', "Node/a"), ('"nvidia.com/gpu": "3"', "Pod/x/x")],
)
def test_an_amount_that_is_no_quantity_is_refused_and_never_taken_for_zero(cli, tmp_path, command, written, field):
    text = json.dumps({"items": [node("a", gpu="4"), gpu_pod("x", "3", on="a"), *kueue_waits()]})
    assert written in text
    dump = write(tmp_path / "dump.json", text.replace(written, written.partition(":")[0] + ': "lots"'))
    done = cli(command, "--from", dump)
    assert (done.exit_code, field in done.stderr, "needs a quantity" in done.stderr) == (2, True, True), done.output


def test_a_cordoned_node_that_is_partly_in_use_is_named(cli, tmp_path):
    cordoned = node("b", gpu=4) | {"spec": {"unschedulable": True}}
    items = [node("a", gpu=4), cordoned, gpu_pod("x", 2, on="a"), gpu_pod("y", 2, on="b"), gpu_pod("z", 4)]
    output = cli("doctor", "--from", write(tmp_path / "dump.json", json.dumps({"items": items}))).stdout
    assert "they are held by x 2; the GPUs of b are not counted, because of a cordon or a taint" in output


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("NetworkPolicy/research/blueprint-ingress", "podSelector", {"matchLabels": {"matches": "nothing"}}),
        ("ClusterQueue/research", "stopPolicy", "HoldAndDrain"),
    ],
)
def test_a_field_that_was_added_to_an_object_is_a_difference(cli, tmp_path, name, key, value):
    items = [node("a", gpu=4), *copy.deepcopy(blueprint.load(MINIMAL).objects)]

    def differences():
        said = cli("doctor", MINIMAL, "--from", write(tmp_path / "dump.json", json.dumps({"items": items}))).stdout
        return [line for line in said.splitlines() if "[object-differs]" in line]

    assert differences() == []
    next(item for item in items if str(identity(item)) == name)["spec"][key] = value
    (line,) = differences()
    assert f"{name} differs in spec.{key}" in line
