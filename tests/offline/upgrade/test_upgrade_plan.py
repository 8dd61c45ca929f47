"""`upgrade-plan` orders an upgrade's waves, and reports what stands in its way."""

import json
import re
import subprocess

import pytest

from support.specs import MINIMAL, STACKS, overlay, service


@pytest.fixture
def planned(cli, tmp_path):
    def run(change, *flags):
        return json.loads(cli("upgrade-plan", overlay(tmp_path, change), *flags, "--format=json").stdout)

    return run


def test_the_control_plane_moves_a_version_at_a_time_and_kubelets_never_trail_by_four(planned):
    waves = planned("cluster: {kubernetes: 1.32}", "--kubernetes=1.36", "--addon=kueue=0.19.0")["waves"]
    pools = ["general", "l40s"]
    assert [wave["name"] or wave["kind"] for wave in waves] == [
        "staging",
        "add-ons",
        "1.33",
        "1.34",
        "1.35",
        *pools,
        "1.36",
        *pools,
    ]


def test_a_new_driver_moves_only_the_gpu_pools(planned):
    found = planned("", "--driver=580.95.05")
    assert (found["findings"], [wave["name"] for wave in found["waves"]]) == ([], [None, "l40s"])
    assert "`captions/transcribe`" in found["checkByHand"][-1]


@pytest.mark.parametrize(
    ("change", "flag", "severity", "words"),
    [
        ("", "--kubernetes=1.33", "error", "cannot go back"),
        ("", "--addon=kueue=0.14.0", "error", "0.17.8 or later"),
        ("cluster: {kubernetes: 1.31}", "--addon=gpu-operator=v26.7.0", "error", "needs Kubernetes 1.33"),
        ("cluster: {autoscaler: keda}", "--kubernetes=1.35", "warning", "--addon keda=2.20"),
        ("", "--driver=535", "error", "use CUDA 13, which needs driver 580"),
        ("pools: {l40s: {gpu: {model: B200}}}", "--driver=550", "error", "need driver 570"),
        (
            "pools: {l40s: {podSize: any}}\n" + service("memory: 300Gi"),
            "--kubernetes=1.35",
            "error",
            "Add 1 node to `l40s`",
        ),
        (service("replicas: {min: 1}"), "--kubernetes=1.35", "warning", "are down while it moves"),
    ],
)
def test_what_stands_in_the_way(planned, change, flag, severity, words):
    assert any(
        finding["severity"] == severity and words in finding["message"] + finding["fix"]
        for finding in planned(change, flag)["findings"]
    )


def test_the_runbook_says_not_to_start_without_room(cli):
    done = cli("upgrade-plan", STACKS / "media", "--kubernetes=1.36")
    assert (done.exit_code, "## Do not start yet" in done.stdout, "**First add 1 more to its 2.**" in done.stdout) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    "flags", [[], ["--kubernetes=2"], ["--addon=keue=1"], ["--addon=kueue=$(x)"], ["--driver=new"]]
)
def test_a_bad_target_is_refused(cli, flags):
    done = cli("upgrade-plan", MINIMAL, *flags)
    assert (done.exit_code, done.stdout) == (2, "")


@pytest.mark.parametrize("kubectl", ["return 1", "true"])
def test_a_pool_whose_nodes_are_not_found_is_not_taken_for_upgraded(cli, kubectl):
    functions = re.search(r"```sh\n(.*?)```", cli("upgrade-plan", MINIMAL, "--driver=580").stdout, re.DOTALL)[1]
    done = subprocess.run(
        ["sh", "-c", f"kubectl() {{ {kubectl}; }}\n{functions}\nupgrade_pool a=b"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "Found no node with a=b\n")


def test_karpenters_nodes_are_drained_and_deleted_one_at_a_time(cli, tmp_path):
    runbook = cli("upgrade-plan", overlay(tmp_path, "pools: {l40s: {aks: {sizes: a}}}"), "--driver=580").stdout
    functions, *waves = re.findall(r"```sh\n(.*?)```", runbook, re.DOTALL)
    (wave,) = (text for text in waves if "=l40s\n" in text)
    kubectl = 'kubectl() { [ "$1" = get ] && echo a b || echo "$1 $2 $3"; }'
    done = subprocess.run(["sh", "-c", f"{kubectl}\n{functions}\n{wave}"], capture_output=True, text=True)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["drain", "delete", "rollout"] * 2


def test_an_addon_without_a_chart_is_left_to_be_checked_by_hand(cli, tmp_path):
    spec = overlay(tmp_path, "addons: {kubeflow-pipelines: existing}")
    assert ", `kubeflow-pipelines`.\n" in cli("upgrade-plan", spec, "--kubernetes=1.35").stdout


def test_an_addons_crds_come_before_its_operator(cli, tmp_path):
    said = cli("upgrade-plan", overlay(tmp_path, "addons: {kuberay: install}"), "--addon=kuberay=1.7.0").stdout
    assert "run `pulumi up`, which applies the chart's new CRDs first" in said
