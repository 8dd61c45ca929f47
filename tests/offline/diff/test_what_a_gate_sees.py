"""Changes that once looked harmless, and what `diff` and its gates say of each."""

import json

import pytest

from support.specs import overlay, service, write

BASE = """
version: 1
cluster: {name: c, kubernetes: "1.34"}
pools:
  general: {nodes: 2, cpu: 32, memory: 128Gi}
  g: {nodes: [g1, g2], cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
clusterExtras: extras.yaml
teams:
  a:
    groups: [a]
    gpus: {g: 4}
    timeLimit: 1h
    services:
      s: {runtime: vllm, model: "s3://m/x", gpus: 1, replicas: 2, host: a.example.com,
        access: {apiKeys: keys, tls: cert}}
  b: {groups: [b], gpus: {g: 4}}
"""
INTERNS = "subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: interns}]"
EXTRAS = f"""
{{apiVersion: v1, kind: Namespace, metadata: {{name: web}}}}
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: etl, namespace: web}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: ops, namespace: a}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: admin}}
{INTERNS}
"""
ROUTE = """---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: direct, namespace: a}
spec:
  parentRefs: [{name: kserve-ingress-gateway, namespace: kserve}]
  rules: [{backendRefs: [{name: s-predictor, port: 80}]}]
"""
INGRESS = """---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: direct, namespace: a}
spec: {defaultBackend: {service: {name: s-predictor, port: {number: 80}}}}
"""
BINDING = f"""---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: ops, namespace: web}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
{INTERNS}
"""
UNKNOWN_KIND = "---\n{apiVersion: example.com/v1, kind: Tunnel, metadata: {name: out, namespace: a}, spec: {port: 1}}\n"
CLOUD_ROLE = "namespace: web, annotations: {eks.amazonaws.com/role-arn: admin}}"


@pytest.fixture
def diff(cli, tmp_path):
    def run(change, *flags, extras=EXTRAS):
        for folder, text in (("old", EXTRAS), ("new", extras)):
            write(tmp_path / folder / "extras.yaml", text)
            write(tmp_path / folder / "base.yaml", BASE)
        return cli("diff", tmp_path / "old/base.yaml", overlay(tmp_path / "new", change, "base.yaml"), *flags)

    return run


@pytest.mark.parametrize(
    ("change", "extras", "line"),
    [
        ("teams: {a: {timeLimit: 365d}}", EXTRAS, "jobs in `a` may now run for up to 365d"),
        ("cluster: {gateway: {name: public, namespace: edge}}", EXTRAS, "the Gateway `edge/public` may now send"),
        ("teams: {a: {services: {s: {access: {tls: other}}}}}", EXTRAS, "`a/other` may now answer as `a.example.com`"),
        ("", EXTRAS + ROUTE, "whoever reaches the gateway may now call `a/direct` at any host"),
        ("", EXTRAS + INGRESS, "Ingress/a/direct is created, which may change who can do what"),
        ("", EXTRAS + UNKNOWN_KIND, "Tunnel/a/out is created, which may change who can do what"),
        ("", EXTRAS + BINDING, "`interns` may now use the role `cluster-admin` in the whole cluster"),
        ("", EXTRAS.replace("kind: Role,", "kind: ClusterRole,"), "`interns` may now use the role `admin` in `a`"),
        ("", EXTRAS.replace("namespace: web}", CLOUD_ROLE), "pods in `web` may now use the cloud identity"),
    ],
    ids=lambda text: text[-30:],
)
def test_the_access_gate_stops(diff, change, extras, line):
    done = diff(change, "--fail-on=access", extras=extras)
    assert (done.exit_code, line in done.stdout.partition("Objects")[0]) == (1, True), done.stdout


def test_an_idle_limit_makes_no_object_and_is_an_effect(diff):
    done = diff("teams: {b: {idleLimit: 5m}}", "--fail-on=disruptive")
    assert done.exit_code == 1
    assert "`blueprint reclaim` may now stop work of `b` that has been idle for 5m" in done.stdout


def test_slicing_restarts_nothing_of_an_operator_that_is_not_ours(diff):
    said = diff("pools: {g: {gpu: {timeSlicing: 4}}}").stdout
    assert "the device plugin" not in said
    assert "`g` rejects pods with 2 GPUs or more" in said
    assert "`blueprint values SPEC gpu-operator`, and label the nodes of `g`" in said


def test_a_rename_says_how_to_keep_the_queue_and_then_disturbs_no_job(diff):
    renamed = "teams: {b: null, c: {namespace: b, groups: [b], gpus: {g: 4}%s}}"
    assert "the update stops while work runs there. Write `queue: b` on the team" in diff(renamed % "").stdout
    change = json.loads(diff(renamed % ", queue: b", "--format=json").stdout)
    assert "evicts" not in {effect["kind"] for effect in change["effects"]}
    assert {each["action"] for each in change["objects"] if "Queue/" in each["name"]} == {"update"}


def test_a_loan_that_has_ended_does_not_shape_a_service(diff):
    loan = "loans: {old: {from: a, to: b, gpus: {g: 2}, start: %d-01-01, end: %d-01-05}}"
    assert "InferenceService" not in diff(loan % (2025, 2025)).stdout
    assert "InferenceService" in diff(loan % (2095, 2095)).stdout


def test_the_same_line_for_many_teams_is_printed_once(diff):
    teams = ", ".join(f"t{number}: {{groups: [shared]}}" for number in range(5))
    access = diff(f"teams: {{{teams}}}").stdout.partition("Objects")[0]
    assert access.count("`shared` may now run pods") == 1
    assert "4 more teams" in access


def test_a_gate_says_that_it_failed_and_a_rename_that_keeps_the_queue_is_not_destructive(diff):
    renamed = "teams: {b: null, c: {namespace: b, queue: b, groups: [b], gpus: {g: 4}}}"
    assert diff(renamed, "--fail-on=destructive").exit_code == 0
    assert (
        diff(renamed, "--fail-on=destructive", "--fail-on=any").stderr == "This change does not pass --fail-on any.\n"
    )


@pytest.fixture
def effects(cli, tmp_path):
    def run(before, change):
        old = overlay(tmp_path / "old", before)
        said = cli("diff", old, overlay(tmp_path / "new", change, old)).stdout.partition("\nObjects\n")[0]
        return [line.strip() for line in said.partition("Running work\n")[2].splitlines()]

    return run


VOLCANO = "cluster: {scheduler: volcano}\nteams: {research: {gpus: {l40s: 2}}}"


def test_under_volcano_a_diff_promises_no_eviction_that_may_not_happen(effects):
    lowered, quotas = effects(VOLCANO, "teams: {research: {gpus: {l40s: 1}}}")
    assert "Volcano may leave it running" in lowered
    assert "ResourceQuotas of `research` change" in quotas
    assert effects(VOLCANO, "teams: {research: {gpus: {l40s: 3}}}") == []
    assert effects(VOLCANO, "teams: {new: {groups: new}}") == []


def test_removing_a_running_loan_under_volcano_says_how_to_recall_it(effects):
    loan = "loans: {paper: {from: captions, to: research, gpus: {l40s: 1}, start: 2025-01-01, end: 2095-01-01}}"
    assert "set its `end` instead" in "".join(effects(f"{VOLCANO}\n{loan}", "loans: null"))


def test_taking_a_service_back_overwrites_it(effects):
    assert "is managed again" in effects(service("managed: false"), service("managed: true"))[0]
