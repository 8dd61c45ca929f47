"""What the spec, the plan and the offline commands make of nodes that a team owns."""

import json
import re

import pytest
import yaml
from hypothesis import strategies as st

from blueprint.checks import apply_rules
from blueprint.compiler.pipeline import compile_spec
from blueprint.model.capacity.assurance import assurance
from blueprint.model.plan.home_nodes import Candidate, owners_of
from blueprint.model.plan.names import COMMON
from support import workloads
from support.specs import overlay, write
from support.sweeps import for_all

GPU = "nvidia.com/gpu"
BASE = """
version: 1
cluster: {name: c, kubernetes: "1.34", runtimeClass: nvidia}
pools:
  general: {nodes: 1, cpu: 33, memory: 130Gi}
  gpu: {nodes: [n1, n2, n3, n4, n5], cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
teams:
  a: {groups: a-eng, gpus: {gpu: {nodes: 2}}}
  b: {groups: b-eng, gpus: {gpu: 6}}
  c: {groups: c-eng, gpus: {gpu: 0}}
"""
VOLCANO = "cluster: {scheduler: volcano}\n"
LOAN = "loans: {paper: {to: %s, gpus: {gpu: 2}, start: 2099-01-01, end: 2099-01-15}}\n"
either = pytest.mark.parametrize("scheduler", ["", VOLCANO], ids=["kueue", "volcano"])


@pytest.fixture
def spec(tmp_path):
    base = write(tmp_path / "base.yaml", BASE)
    return lambda change="": overlay(tmp_path, change, base)


def errors(spec):
    return [finding for finding in apply_rules(compile_spec(spec)) if finding.severity == "error"]


def objects(spec, kind):
    return {item["metadata"]["name"]: item for item in compile_spec(spec).objects if item["kind"] == kind}


def owners(nodes):
    return {node["metadata"]["name"]: node["metadata"]["labels"].get("blueprint/home") for node in nodes}


@either
def test_an_owner_is_sure_of_a_gang_that_fills_its_nodes(cli, spec, scheduler):
    path = spec(scheduler + "teams: {a: {promises: {run: {pods: 2, gpus: 4}}}}")
    assert cli("check", "--strict", path).exit_code == 0
    pool = json.loads(cli("capacity", path, "--format=json").stdout)["pools"]["gpu"]
    assert pool["teams"]["a"]["alwaysStarts"]["largestGang"] == {"pods": 2, "gpus": 4}
    assert pool["homes"]["nodes"] == {"a": 2}
    assert pool["homes"]["largestGang"] == ({"a": 12, "b": 14, "c": 20} if scheduler else dict.fromkeys("abc", 12))


def test_capacity_and_diff_state_both_costs(cli, spec, tmp_path):
    old = write(tmp_path / "old.yaml", BASE.replace("{nodes: 2}", "8"))
    for printed in (cli("capacity", spec()).stdout, cli("diff", old, spec()).stdout):
        assert "of the 20 GPUs one can have at most 12 for `a`, `b`, `c`" in printed
        assert "gang of 8 GPUs can wait while up to 14 are idle (70% of the pool), against 7 without homes" in printed
    assert "2 nodes of `gpu` will change hands" in printed
    assert "no owner can evict any of the work that runs in the pool now" in printed


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("pools: {gpu: {nodes: {names: null, max: 5}}, general: {admitByNode: false}}", "come and go"),
        ("pools: {gpu: {admitByNode: false}}", "admits by totals"),
        ("pools: {gpu: {gpu: {timeSlicing: 2}}}", "slices"),
        ("teams: {a: {gpus: {gpu: {max: 2}}}}", "`max: 8`"),
        ("teams: {a: {gpus: {gpu: {lend: 9}}}}", "`lend` is above"),
        (VOLCANO + "teams: {a: {gpus: {gpu: {lend: 4}}}}", "all of a home or none"),
        (LOAN % "a", "a loan moves no nodes"),
        (VOLCANO + LOAN % "b", "both homes and the loan"),
    ],
)
def test_a_pair_that_cannot_work_is_refused(spec, change, words):
    (finding,) = errors(spec(change))
    assert finding.rule == "nodes-not-ownable"
    assert words in str(finding)


def test_nodes_and_a_number_of_gpus_are_not_both_taken(cli, spec):
    assert "both `nodes` and `guaranteed`" in cli("check", spec("teams: {a: {gpus: {gpu: {guaranteed: 3}}}}")).stdout


def test_a_max_is_dealt_out_and_never_exceeded(spec):
    queue = objects(spec("teams: {b: {gpus: {gpu: {guaranteed: 6, max: 15}}}}"), "ClusterQueue")["b"]
    flavors = queue["spec"]["resourceGroups"][0]["flavors"][1:]
    quotas = [next(each for each in flavor["resources"] if each["name"] == GPU) for flavor in flavors]
    assert [(each["nominalQuota"], each["borrowingLimit"]) for each in quotas] == [("6", "6"), ("0", "3"), ("0", "0")]


@either
def test_a_team_without_nodes_changes_no_other_teams_object(spec, scheduler):
    before = compile_spec(spec(scheduler)).objects
    after = compile_spec(spec(scheduler + "teams: {aa: {groups: aa-eng, gpus: {gpu: 2}}}")).objects
    assert {item["kind"] for item in before if item not in after} <= {"Cohort", "PrometheusRule"}
    assert not [item for item in before if item not in after and "blueprint/team" in item["metadata"]["labels"]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("pools: {gpu: {spareNodes: 1, outOfService: {n1: dead}}}", {"a": 8, "b": 6}),
        ("pools: {gpu: {outOfService: {n1: dead, n2: dead, n3: dead}}}", {"a": 4, "b": 4}),
    ],
)
def test_broken_nodes_are_shared_in_whole_nodes(spec, change, expected):
    assert not errors(spec(change))
    plan = compile_spec(spec(change)).plan
    assert {team: plan.teams[team].quotas["gpu"].guaranteed[GPU] for team in expected} == expected
    labelled = owners(objects(spec(change), "Node").values())
    assert labelled["n1"] is None
    assert list(labelled.values()).count("a") == expected["a"] // 4


def test_a_tree_keeps_a_home_in_place_when_another_owner_comes(cli, spec, tmp_path):
    def rendered(change):
        assert cli("render", spec(change), "--out", tmp_path / "tree").exit_code == 0
        return owners(yaml.safe_load_all((tmp_path / "tree/patches.yaml").read_text()))

    first = rendered("teams: {a: {gpus: {gpu: {nodes: 0}}}, c: {gpus: {gpu: {nodes: 1}}}}")
    second = rendered("teams: {c: {gpus: {gpu: {nodes: 1}}}}")
    assert first["n1"] == second["n1"] == "c"
    assert list(second.values()).count("a") == 2


def test_a_home_takes_idle_nodes_of_one_segment_and_gives_up_its_idlest(spec):
    pool = compile_spec(spec()).plan.pools["gpu"]
    nodes = [
        Candidate("n1", segment="x"),
        Candidate("n2", segment="x", works=False),
        Candidate("n3", segment="y", held_gpus=4),
        Candidate("n4", segment="y", held_gpus=1),
        Candidate("n5", segment="y"),
    ]
    assert {name for name, owner in owners_of(pool, nodes).items() if owner == "a"} == {"n4", "n5"}
    too_many = [node._replace(owner="a" if node.segment == "y" else COMMON) for node in nodes]
    assert {name for name, owner in owners_of(pool, too_many).items() if owner == "a"} == {"n3", "n4"}


@pytest.mark.parametrize(
    ("scheduler", "team", "pods", "queue", "words"),
    [
        ("", "a", 2, None, "1 of 1 workload would run"),
        ("", "c", 3, None, "a gang of 12 GPUs can wait while up to 19 are idle"),
        ("", "c", 4, None, "so it can get 12 of the 20"),
        (VOLCANO, "a", 3, None, "Submit it to the queue `a-gpu.borrow`"),
        (VOLCANO, "a", 3, "a-gpu.borrow", "1 of 1 workload would run"),
        (VOLCANO, "a", 4, "a-gpu.borrow", "so it can get 12 of the 20"),
        (VOLCANO, "c", 5, None, "1 of 1 workload would run"),
    ],
)
def test_lint_knows_where_a_gang_has_to_fit(cli, spec, tmp_path, scheduler, team, pods, queue, words):
    job = workloads.gang("volcano" if scheduler else "kueue", "train", pods, 4)
    job["spec"] |= {"queue": queue} if queue else {}
    manifest = write(tmp_path / "job.json", json.dumps(job))
    assert words in cli("lint", spec(scheduler), manifest, f"--team={team}").stdout


@either
@pytest.mark.parametrize("nodes", ["[n1, n2]", "[n1, n2, n3]"])
def test_every_starter_runs_beside_homes(cli, spec, tmp_path, scheduler, nodes):
    small = "teams: {a: {rdma: true, gpus: {gpu: {nodes: 1}}}, b: {rdma: true, gpus: {gpu: 1}}, c: {rdma: true}}"
    path = spec(f"{scheduler}pools: {{gpu: {{nodes: {nodes}, fabric: {{resource: rdma/ib}}}}}}\n{small}")
    assert cli("guide", path, "--out", tmp_path / "guides").exit_code == 0
    for team in "abc":
        result = cli("lint", path, *sorted((tmp_path / "guides" / team).glob("*.yaml")))
        assert result.exit_code == 0, result.stdout


@for_all(
    30,
    1000,
    scheduler=st.sampled_from(["kueue", "volcano"]),
    teams=st.lists(
        st.tuples(st.integers(0, 10), st.integers(0, 2), st.sampled_from([None, 0, 3])), min_size=2, max_size=3
    ),
    spare=st.integers(0, 1),
)
def test_the_line_that_check_prints_passes_and_gives_more_whole_nodes(scheduler, teams, spare):
    data = yaml.safe_load(BASE)
    data["cluster"]["scheduler"] = scheduler
    data["pools"]["gpu"]["spareNodes"] = spare
    data["teams"] = {}
    for name, (guaranteed, replicas, more) in zip("abc", teams, strict=False):
        share = {"guaranteed": guaranteed, "max": None if more is None else max(guaranteed + more, 1)}
        service = {"runtime": "vllm", "model": "s3://m/m", "gpus": 1, "replicas": replicas}
        data["teams"][name] = {"groups": name, "gpus": {"gpu": share}, "services": {"s": service} if replicas else {}}
    if errors(data):
        return
    for finding in apply_rules(compile_spec(data)):
        if not (line := re.match(r"Write `(.*?)` under the `gpus` of `(.)`", finding.fix)):
            continue
        team = line[2]
        edited = data | {"teams": data["teams"] | {team: data["teams"][team] | {"gpus": yaml.safe_load(line[1])}}}
        assert not errors(edited)
        assert whole_nodes(edited, team) > whole_nodes(data, team)


def whole_nodes(spec, team):
    plan = compile_spec(spec).plan
    pool = plan.pools["gpu"]
    return assurance(plan, plan.teams[team], pool).gang(pool.gpu_kinds[""], 4)


def test_guaranteed_gpus_bring_cpu_for_launchers_unless_that_leaves_too_little(spec):
    def cpu(change=""):
        return {
            name: team.quotas["general"].guaranteed["cpu"]
            for name, team in compile_spec(spec(change)).plan.teams.items()
        }

    assert cpu() == {"a": 6400, "b": 4800, "c": 0}
    assert cpu("teams: {a: {cpu: {general: 2}}}") == {"a": 2000, "b": 4800, "c": 0}
    assert cpu("teams: {c: {cpu: {general: 30}}}") == {"a": 0, "b": 0, "c": 30000}
    assert cpu(VOLCANO) == {"a": 0, "b": 0, "c": 0}


def serving(nodes, service, share=""):
    share = f"gpus: {{gpu: {{nodes: {nodes}{share}}}}}"
    services = f"services: {{s: {{runtime: vllm, model: 's3://m/m', {service}}}}}"
    return f"teams: {{a: {{tiers: [critical, serving, training], {share}, {services}}}}}"


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        (VOLCANO + serving(1, "gpus: 1, replicas: 2, priority: critical"), "critical-single-point", "`nodes: 2`"),
        (VOLCANO + serving(2, "gpus: 4, replicas: 2, priority: critical"), "drain-can-stall", "`nodes: 3`"),
        (
            VOLCANO + serving(3, "gpus: 3, replicas: {min: 2, max: 4}, scaleOn: {queueDepth: 5}"),
            "maximum-unreachable",
            "stops at 3",
        ),
        (
            serving(1, "gpus: 3, replicas: {min: 1, max: 2}, scaleOn: {queueDepth: 5}", ", max: 6"),
            "maximum-unreachable",
            "stops at 1",
        ),
        (serving(2, "gpus: 1, replicas: 2, priority: critical"), "kueue-topology", "in which no team owns nodes"),
        ("teams: {a: {promises: {run: {pods: 4, gpus: 4}}}}", "promise-broken", "Add 1 node to `gpu`"),
        ("teams: {a: {gpus: {gpu: {nodes: 6}}}}", "overcommitted", "a 24 in 6 nodes"),
    ],
)
def test_the_other_rules_go_by_the_nodes_of_the_guarantee(spec, change, rule, words):
    (finding,) = [finding for finding in apply_rules(compile_spec(spec(change))) if finding.rule == rule]
    assert words in str(finding)


def test_a_retired_owner_keeps_its_flavor_and_no_node(spec):
    flavors = objects(spec(), "ResourceFlavor").keys()
    retired = spec("teams: {a: {retired: true}}")
    assert objects(retired, "ResourceFlavor").keys() == flavors
    assert set(owners(objects(retired, "Node").values()).values()) == {COMMON}


def test_lint_counts_the_nodes_that_a_volcano_queue_reaches(cli, spec, tmp_path):
    manifest = write(tmp_path / "job.json", json.dumps(workloads.gang("volcano", "train", 4, 3)))
    result = cli("lint", spec(VOLCANO + "teams: {a: {gpus: {gpu: {nodes: 3}}}}"), manifest, "--team=a")
    assert "so it can get 9 of the 20" in result.stdout
