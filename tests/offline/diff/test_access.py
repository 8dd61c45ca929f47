"""The diff says who gains and loses which rights, and `--fail-on access` stops on that."""

import json

import pytest

from blueprint.compiler.pipeline import compile_spec
from blueprint.spec.team_files import allowed_keys
from support.specs import MINIMAL, overlay, service, write

WITHOUT_GPUS = f"teamFileKeys: {[key for key in allowed_keys(compile_spec(MINIMAL).plan.spec) if key != 'gpus']}"

BINDING = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admins}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: root}]
"""


def research(keys):
    return f"teams: {{research: {{{keys}}}}}"


def access(cli, old, new):
    done = cli("diff", old, new, "--format=json", "--fail-on=access")
    found = [(access["gains"], f"{access['who']} {access['what']}") for access in json.loads(done.stdout)["access"]]
    assert done.exit_code == bool(found)
    return found


@pytest.mark.parametrize(
    ("change", "gains", "words"),
    [
        (research("groups: [research-eng, interns]"), True, "`interns` run pods and read"),
        (research("viewers: finance"), True, "`finance` read workloads and logs in `research`"),
        (research("automation: ci"), True, "ServiceAccount `research/ci` run pods"),
        (research("rdma: true"), True, "the capability `IPC_LOCK`"),
        (research("podSecurity: restricted"), False, "run as root"),
        (research("guardrails: warn"), True, "break the guardrails"),
        (research("tiers: [critical, serving, training, preemptible]"), True, "`blueprint-critical`"),
        (research("identity: {annotations: {example.com/role: admin}}"), True, "`example.com/role: admin`"),
        (research("callers: [{cidr: 0.0.0.0/0}]"), True, "`0.0.0.0/0` connect to pods in `research`"),
        (research("egress: []"), False, "connect anywhere"),
        (research("retired: true"), False, "`research-eng` run pods"),
        (service("callers: research"), True, "team `research` connect to the service `captions/transcribe`"),
        (service("mode: knative, access: public, scaleOn: null, replicas: 2"), True, "through Knative"),
        ("cluster: {guardrails: {gpuNamespaces: burn-in}}", True, "`burn-in` take GPUs outside any share"),
        ("cluster: {operatorNamespaces: own}", True, "`own` connect to every team's pods"),
        (WITHOUT_GPUS, False, "set `gpus`"),
        ("clusterExtras: binding.j2", True, "User `root` use the role `cluster-admin` in the whole cluster"),
        ("teams: {new: {groups: new-eng}}", True, "`new-eng` run pods"),
    ],
)
def test_a_change_of_access_is_one_line_each_way(cli, tmp_path, change, gains, words):
    write(tmp_path / "binding.j2", BINDING)
    changed = overlay(tmp_path, change)
    ((is_gain, line),) = access(cli, MINIMAL, changed)
    assert (is_gain, words in line) == (gains, True), line
    assert access(cli, changed, MINIMAL) == [(not gains, line)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (research("timeLimit: 1h"), {"for up to 1h": True, "without a time limit": False}),
        (
            service("host: a.example.com, access: public"),
            {"call `captions/transcribe` at `a.example.com`": True, "the Gateway": True},
        ),
        (
            service("host: a.example.com, access: {public: true, paths: /}"),
            {"at `a.example.com` under /": True, "the Gateway": True},
        ),
        (
            "addons: {mlflow: {callers: research}}",
            {"team `research` connect to pods in `mlflow`": True, "Release/mlflow/mlflow is installed": True},
        ),
    ],
)
def test_a_change_of_two_rights_is_two_lines(cli, tmp_path, change, expected):
    found = access(cli, MINIMAL, overlay(tmp_path, change))
    assert len(found) == 2
    assert {words: gains for gains, line in found for words in expected if words in line} == expected


def test_privileged_opens_more_than_rdma_does(cli, tmp_path):
    rdma = overlay(tmp_path / "rdma", research("rdma: true"))
    both = overlay(tmp_path / "both", research("rdma: true, podSecurity: privileged"))
    privileged = overlay(tmp_path / "privileged", research("podSecurity: privileged"))
    ((is_gain, line),) = access(cli, rdma, both)
    assert (is_gain, "be privileged and mount their node's files" in line) == (True, True)
    assert access(cli, both, rdma) == [(False, line)]
    assert (True, line) in access(cli, MINIMAL, privileged)


def test_an_opened_path_out_is_named_and_a_change_of_gpus_is_none(cli, tmp_path):
    closed = overlay(tmp_path / "a", research("egress: []"))
    opened = overlay(tmp_path / "b", research("egress: [{cidr: 10.0.0.0/8, ports: 443}]"))
    assert access(cli, closed, opened) == [(True, "pods in `research` connect to `10.0.0.0/8` on port 443")]
    assert access(cli, MINIMAL, overlay(tmp_path, research("gpus: {l40s: 1}"))) == []
    comment = cli("diff", closed, opened, "--format=markdown").stdout
    assert comment.index("Access") < comment.index("<details>")


def with_extra(folder, item, rest=""):
    if not item:
        return overlay(folder, f"clusterExtras: []\n{rest}")
    write(folder / "extra.j2", json.dumps(item))
    return overlay(folder, f"clusterExtras: [extra.j2]\n{rest}")


def policy(namespace="research", **spec):
    metadata = {"name": "own", "namespace": namespace}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def namespace(level):
    labels = {"pod-security.kubernetes.io/enforce": level} if level else {}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tools", "labels": labels}}


def role(labels=None, **body):
    metadata = {"name": "own", "labels": labels or {}}
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, **body}


def out_to(*ports, **spec):
    return policy(egress=[{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": ports}], **spec)


def in_from(**selector):
    return policy(ingress=[{"from": [{"namespaceSelector": {"matchLabels": {"a": "b"}, **selector}}]}])


WEB = {"matchLabels": {"app": "web"}}
NO_EGRESS = policy(policyTypes=["Egress"])


@pytest.mark.parametrize(
    ("old", "new", "gained"),
    [
        (NO_EGRESS, None, "pods in `research` connect anywhere"),
        (out_to(), None, "pods in `research` connect anywhere"),
        (out_to(), out_to(policyTypes=["Ingress"]), "pods in `research` connect anywhere"),
        (NO_EGRESS, policy(policyTypes=["Egress"], podSelector=WEB), "pods in `research` connect anywhere"),
        (out_to(podSelector=WEB), None, f"pods in `research` that match {json.dumps(WEB)} connect anywhere"),
        (policy("monitoring"), None, "any address connect to pods in `monitoring`"),
        (policy(podSelector=WEB, ingress=[{}]), policy(ingress=[{}]), "any address connect to pods in `research`"),
        (out_to({"port": 80}), out_to({"port": 80, "endPort": 90}), "on port 80-90"),
        (out_to({"port": 80}), out_to({"port": 80, "protocol": "UDP"}), "on port 80/UDP"),
        (in_from(matchExpressions=[{"key": "c", "operator": "Exists"}]), in_from(), "a `b` connect to"),
        (namespace("restricted"), namespace("baseline"), "pods in `tools` run as root"),
        (namespace("baseline"), namespace(None), "no Pod Security label"),
        (role(), role({"rbac.authorization.k8s.io/aggregate-to-view": "true"}), "use ClusterRole/own"),
        (role(), role(aggregationRule={"clusterRoleSelectors": [WEB]}), "use every role that matches"),
    ],
)
def test_a_loosened_extra_is_a_gain(cli, tmp_path, old, new, gained):
    strict = with_extra(tmp_path / "a", old)
    loose = with_extra(tmp_path / "b", new)
    (line,) = (line for is_gain, line in access(cli, strict, loose) if is_gain)
    assert gained in line


def test_a_removed_policy_takes_its_paths_along_only_while_another_isolates_the_pods(cli, tmp_path):
    def on_removal(rest):
        return access(cli, with_extra(tmp_path / "a", out_to(), rest), with_extra(tmp_path / "b", None, rest))

    assert on_removal("") == [(True, "pods in `research` connect anywhere")]
    assert on_removal(research("egress: []")) == [(False, "pods in `research` connect to `10.0.0.0/8`")]
