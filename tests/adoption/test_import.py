"""`import` and `doctor` on saved clusters of kinds that the sandbox does not have."""

import json

import pytest
import yaml

import blueprint
from blueprint.text import yaml_text
from support import workloads
from support.corpus import service
from support.specs import MINIMAL, write

PRODUCT = "nvidia.com/gpu.product"


def node(name, labels=None, taints=(), memory="500Gi", **gpus):
    size = {"cpu": "64", "memory": memory, "pods": "110"} | {
        f"nvidia.com/{key}": str(value) for key, value in gpus.items()
    }
    status = {"allocatable": size, "nodeInfo": {"kubeletVersion": "v1.33.4-eks-1"}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"taints": [*taints]},
        "status": status,
    }


def within(namespace, kind, name, **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **body}


@pytest.fixture
def imported(cli, tmp_path):
    def run(*items):
        dump = write(tmp_path / "dump.yaml", yaml_text.dump({"kind": "List", "items": items}))
        done = json.loads(cli("import", "--from", dump, "--format=json").stdout)
        blueprint.load(write(tmp_path / "spec.yaml", done["spec"]))
        return yaml.safe_load(done["spec"]), " ".join(done["notes"])

    return run


@pytest.mark.parametrize(
    ("labels", "gpus", "expected"),
    [
        (
            {PRODUCT: "NVIDIA-L4-SHARED", "nvidia.com/gpu.replicas": "4"},
            {"gpu": 8},
            {"model": "L4", "count": 2, "timeSlicing": 4},
        ),
        (
            {PRODUCT: "NVIDIA-H100-PCIe"},
            {"gpu": 0, "mig-1g.10gb": 8, "mig-3g.40gb": 2},
            {"model": "H100", "count": 2, "mig": {"1g.10gb": 4, "3g.40gb": 1}},
        ),
        ({PRODUCT: "NVIDIA-H100-PCIe-MIG-1g.10gb"}, {"gpu": 14}, {"model": "H100", "count": 2, "mig": {"1g.10gb": 7}}),
        # gpu-operator#637
        (
            {PRODUCT: "NVIDIA-H100-PCIe", "nvidia.com/gpu.count": "4"},
            {"gpu": 3, "mig-1g.10gb": 7},
            {"model": "H100", "count": 3},
        ),
        ({PRODUCT: "Quadro-P400", "nvidia.com/gpu.memory": "2048"}, {"gpu": 1}, {"model": "Quadro-P400", "count": 1}),
        ({"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}, {"gpu": 8}, {"model": "H100", "count": 8}),
        ({}, {"gpu": 2}, {"model": "unknown-1", "count": 2}),
    ],
)
def test_cards_and_their_sharing(imported, labels, gpus, expected):
    spec, _ = imported(node("a", labels, **gpus))
    assert [pool["gpu"] for pool in spec["pools"].values()] == [expected]
    assert spec["cluster"]["kubernetes"] == "1.33"


def test_nodes_become_pools(imported):
    daemon = workloads.pod("logs", workloads.cpu_template(nodeName="a"))
    daemon["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "250m"}}
    daemon["metadata"] |= {"namespace": "kube-system", "ownerReferences": [{"kind": "DaemonSet", "name": "logs"}]}
    spec, notes = imported(
        node("a"),
        node("b", memory="499Gi", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
        node("c", {"karpenter.sh/nodepool": "spot"}, [{"key": "spot", "value": "true", "effect": "NoSchedule"}]),
        node("d", taints=[{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]),
        daemon,
    )
    assert spec["pools"] == {
        "general": {"nodes": ["a", "b"], "cpu": "64", "memory": "499Gi", "reserve": {"cpu": "250m", "pods": 1}},
        "general-2": {
            "nodes": {"count": 1, "selector": {"karpenter.sh/nodepool": "spot"}},
            "cpu": "64",
            "memory": "500Gi",
            "taints": ["spot=true:NoSchedule"],
        },
    }
    assert "Control-plane nodes are in no pool: d." in notes


def test_volcano_queues_that_promise_too_much_are_scaled_down(imported):
    def queue(name, deserved):
        return {
            "apiVersion": "v1",
            "kind": "Queue",
            "metadata": {"name": name},
            "spec": {"deserved": {"nvidia.com/gpu": deserved}, "capability": {"nvidia.com/gpu": "7"}},
        }

    spec, notes = imported(
        node("a", {PRODUCT: "NVIDIA-L4"}, gpu=8),
        *(queue(name, 6) for name in ("no", "123")),
        *(within(name, "ResourceQuota", "own", spec={"hard": {"pods": "9"}}) for name in ("no", "123")),
    )
    assert spec["cluster"]["scheduler"] == "volcano"
    assert spec["teams"] == {name: {"gpus": {"l4": {"guaranteed": 4, "max": 7}}} for name in ("123", "no")}
    assert "12 were promised" in notes


def test_no_secret_of_a_service_reaches_the_draft(imported):
    plain, signed = (service(name, workloads.cpu_template(), {}) for name in ("plain", "signed"))
    plain["spec"]["predictor"]["model"]["env"] = [{"name": "HF_TOKEN", "value": "hunter2"}]
    signed["spec"]["predictor"]["model"]["storageUri"] = "https://example.com/m?signature=hunter2"
    spec, notes = imported(
        node("a"), *(each | {"metadata": each["metadata"] | {"namespace": "lab"}} for each in (plain, signed))
    )
    assert list(spec["teams"]["lab"]["services"]) == ["plain"]
    assert ("restate: env" in notes, "signed is left out" in notes, "hunter2" in f"{spec} {notes}") == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("command", ["import", "doctor"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "hold no Node"),
        ("NAME   STATUS\nnode-1 Ready", "not as `kubectl get -o yaml` wrote it"),
        (
            "items: [{kind: Node, metadata: {name: a}, status: {allocatable: 4}}]",
            "not as `kubectl get -o yaml` wrote it",
        ),
        ("items: [", "line 2"),
    ],
)
def test_a_dump_that_is_not_one(cli, tmp_path, command, text, words):
    done = cli(command, "--from", write(tmp_path / "dump.yaml", text))
    assert (done.exit_code, words in done.stderr) == (2, True), done.output


def test_doctor_names_a_stock_scheduler_a_missing_runtime_and_what_it_could_not_see(cli, tmp_path):
    stock = "actions: enqueue, allocate, backfill\ntiers: [{plugins: [{name: gang}]}, {plugins: [{name: proportion}]}]"
    pod = workloads.pod("train", workloads.gpu_template("kueue", runtimeClassName=None, nodeName="a"))
    pod["metadata"]["namespace"] = "lab"
    items = [
        node("a", gpu=4),
        pod,
        within("volcano-system", "ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": stock}),
    ]
    dump = write(tmp_path / "dump.json", json.dumps({"items": items}))
    said = cli("doctor", "--from", dump).stdout
    for words in (
        "ignores `deserved`",
        "Namespace/lab: warning: no quota or queue limits its nvidia.com/gpu",
        "hold no ReplicaSet",
    ):
        assert words in said
    assert (
        "Pod/lab/train: error: its GPU pods run without the runtime class `nvidia`"
        in cli("doctor", MINIMAL, "--from", dump).stdout
    )


def test_what_cannot_be_a_pool_or_a_service_is_left_out_with_a_note(imported):
    sizes = [node(size, {"karpenter.sh/nodepool": "any", "node.kubernetes.io/instance-type": size}) for size in "ab"]
    dotted = service("a.b", workloads.cpu_template(), {})
    dotted["metadata"]["namespace"] = "lab"
    spec, notes = imported(*sizes, node("ailing", {PRODUCT: "NVIDIA-L4"}), dotted)
    assert [pool["nodes"]["selector"]["node.kubernetes.io/instance-type"] for pool in spec["pools"].values()] == [
        "a",
        "b",
    ]
    assert ("device plugin: ailing" in notes, "a.b is left out" in notes) == (True, True)


def gpu_pod(name, gpus, on=None, owner=None):
    pod = workloads.pod(name, workloads.gpu_template("kueue", gpus, nodeName=on))
    pod["metadata"] |= (
        {"namespace": name, "ownerReferences": []}
        if not owner
        else {"namespace": "lab", "ownerReferences": [{"kind": "RayCluster", "name": owner}]}
    )
    return pod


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
    pod = gpu_pod("lab", 1)
    pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "g"}
    owner = within("", "Queue", "owner", spec={"guarantee": {"resource": {"nvidia.com/gpu": "4"}}})
    return [pod, within("lab", "PodGroup", "g", spec={"queue": "q"}), within("", "Queue", "q", spec={}), owner]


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
