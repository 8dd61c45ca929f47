"""The tree for Argo CD and Flux. Neither runs here: Kustomize builds it, and the API server takes it wave by wave."""

import subprocess
from itertools import groupby

import pytest
import yaml

from blueprint.base.tools import programs
from support.specs import MINIMAL, ROOT, overlay, service, write
from support.waiting import eventually

WAVE, OPTIONS, PRUNE = (
    "argocd.argoproj.io/sync-wave",
    "argocd.argoproj.io/sync-options",
    "kustomize.toolkit.fluxcd.io/prune",
)
TEAM = "teams: {b: {volumes: {data: 1Ti}%s}}\n"


def built(folder):
    command = [programs.KUBECTL.folder() / "kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", folder]
    return list(yaml.safe_load_all(subprocess.check_output(command)))


def wave(item):
    return int(item["metadata"]["annotations"][WAVE])


def kept(folder):
    marks = {f"{item['kind']}/{item['metadata']['name']}": item["metadata"]["annotations"] for item in built(folder)}
    by_argo = {
        name
        for name, annotations in marks.items()
        if {"Prune=false", "Delete=false"} <= {*annotations.get(OPTIONS, "").split(",")}
    }
    assert by_argo == {name for name, annotations in marks.items() if annotations.get(PRUNE) == "disabled"}
    return by_argo


def test_data_leaves_the_tree_only_once_it_is_named_for_deletion(cli, tmp_path):
    out = tmp_path / "tree"
    cli("render", overlay(tmp_path, TEAM % ""), "--out", out)
    assert kept(out) == {"Namespace/b", "PersistentVolumeClaim/data", "Namespace/captions", "Namespace/research"}
    refused = cli("render", MINIMAL, "--out", out)
    assert (refused.exit_code, refused.stderr.count("[data-at-risk]"), (out / "teams/b.yaml").exists()) == (1, 1, True)
    cli("render", overlay(tmp_path, TEAM % ", retired: true" + "allowDeletion: Namespace/b"), "--out", out)
    assert kept(out) == {"Namespace/captions", "Namespace/research"}
    assert (cli("render", MINIMAL, "--out", out).exit_code, (out / "teams/b.yaml").exists()) == (0, False)


def test_addons_come_after_their_namespaces_and_before_their_users(cli, tmp_path):
    out = tmp_path / "tree"
    cli("render", overlay(tmp_path, "cluster: {installAddons: true}"), "--out", out)
    write(tmp_path / "argo/kustomization.yaml", "resources: [../tree, ../tree/argocd]")
    waves = {(item["kind"], item["metadata"]["name"]): wave(item) for item in built(tmp_path / "argo")}
    name = yaml.safe_load(MINIMAL.read_text())["cluster"]["name"]
    order = [("Namespace", "cert-manager"), ("Application", f"{name}-cert-manager"), ("Application", f"{name}-kserve")]
    flavor = next(key for key in waves if key[0] == "ResourceFlavor")
    order += [flavor, ("ClusterQueue", "captions"), ("InferenceService", "transcribe")]
    assert sorted({waves[key] for key in order}) == [waves[key] for key in order]

    addons, platform = (built(out / "flux" / part) for part in ("addons", "platform"))
    releases = {item["metadata"]["name"]: item["spec"] for item in addons if item["kind"] == "HelmRelease"}
    assert sum("dependsOn" not in release for release in releases.values()) == 1
    assert releases["kueue"]["values"] == yaml.safe_load(cli("values", tmp_path / "spec.yaml", "kueue").stdout)
    assert len([item for item in addons + platform if "fluxcd" not in item["apiVersion"]]) == len(built(out))


def test_the_settings_leave_the_quotas_to_the_loans_and_never_change_with_them(cli, tmp_path):
    def settings(spec, folder):
        cli("render", spec, "--out", tmp_path / folder)
        return (tmp_path / folder / "settings.yaml").read_text()

    with_loans = ROOT / "tests/specs/operations.yaml"
    text = settings(with_loans, "with")
    assert settings(overlay(tmp_path, "loans: null", with_loans), "without") == text
    argo, flux = (document["spec"] for document in yaml.safe_load_all(text))
    (selector,) = {entry["target"]["annotationSelector"] for entry in flux["ignore"]}
    dated = [item for item in built(tmp_path / "with") if selector in item["metadata"].get("annotations", {})]
    assert [item["metadata"]["name"] for item in dated] == ["llm", "vision"]
    for entries in (argo["ignoreDifferences"], [entry["target"] for entry in flux["ignore"]]):
        assert {item["kind"] for item in dated} <= {entry["kind"] for entry in entries}


@pytest.mark.xdist_group("updates")
def test_the_api_server_takes_the_waves_in_their_order(kueue, cli, tmp_path):
    kueue.add_nodes(MINIMAL)
    cli("render", MINIMAL, "--out", tmp_path)
    for _, items in groupby(sorted(built(tmp_path), key=wave), wave):
        kueue.admin.apply(*reversed([*items]))
    eventually(kueue.services_not_ready, [])


def test_a_claim_with_its_namespaces_name_hides_no_other(cli, tmp_path):
    cli(
        "render", overlay(tmp_path, "teams: {research: {volumes: {research: 1Ti, data: 1Ti}}}"), "--out", tmp_path / "t"
    )
    refused = cli("render", MINIMAL, "--out", tmp_path / "t")
    assert (refused.exit_code, refused.stderr.count("[data-at-risk]")) == (1, 2)


def test_an_extras_own_sync_options_do_not_unprotect_its_claim(cli, tmp_path):
    claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own, annotations: {%s: Validate=false}}}"
    write(tmp_path / "claim.yaml", claim % OPTIONS)
    cli("render", overlay(tmp_path, "extras: claim.yaml"), "--out", tmp_path / "tree")
    assert "PersistentVolumeClaim/own" in kept(tmp_path / "tree")


ADDONS = "cluster: {installAddons: true}\naddons: {knative: install, gpu-operator: %s}"


def test_no_addon_is_pruned(cli, tmp_path):
    out = tmp_path / "tree"
    cli("render", overlay(tmp_path, ADDONS % "install"), "--out", out)
    assert {"KnativeServing/knative-serving", "NetworkPolicy/blueprint-fence-gpu-operator"} <= kept(out)
    assert {item["metadata"]["annotations"][OPTIONS] for item in built(out / "argocd")} == {"Prune=false,Delete=false"}
    of_flux = [item for item in built(out / "flux/addons") if "fluxcd" in item["apiVersion"]]
    assert {item["metadata"]["annotations"][PRUNE] for item in of_flux} == {"disabled"}
    done = cli("render", overlay(tmp_path, ADDONS % "existing"), "--out", out)
    assert (done.exit_code, "gpu-operator left the tree, and goes on running" in done.stderr) == (0, True)


def test_an_application_that_argo_cd_would_prune_cannot_leave(cli, tmp_path):
    out = tmp_path / "tree"
    cli("render", overlay(tmp_path, ADDONS % "install"), "--out", out)
    applications = out / "argocd/addons.yaml"
    applications.write_text(applications.read_text().replace("Prune=false", "Validate=false"))
    refused = cli("render", overlay(tmp_path, ADDONS % "existing"), "--out", out)
    assert (refused.exit_code, "pruning studio-gpu-operator" in refused.stderr) == (1, True)


def test_a_service_is_handed_back_in_two_steps(cli, tmp_path):
    out, unmanaged = tmp_path / "tree", overlay(tmp_path, service("managed: false"))
    cli("render", MINIMAL, "--out", out)
    for _ in range(2):
        assert "delete it and render again" in cli("render", unmanaged, "--out", out).stderr
        assert {"InferenceService/transcribe", "HorizontalPodAutoscaler/transcribe-scaler"} <= kept(out)
    (out / "handed-back.yaml").unlink()
    cli("render", unmanaged, "--out", out)
    assert "InferenceService" not in {item["kind"] for item in built(out)}
    cli("render", MINIMAL, "--out", out)
    assert "InferenceService/transcribe" not in kept(out)


def test_the_script_keeps_its_removals_until_the_node_is_back(cli, tmp_path):
    def render(nodes):
        done = cli("render", overlay(tmp_path, f"pools: {{l40s: {{nodes: [{nodes}]}}}}"), "--out", tmp_path / "tree")
        return (tmp_path / "tree/nodes.sh").read_text(), done.stderr

    first, _ = render("a, b")
    script, notes = render("a, c")
    assert "kubectl taint nodes b nvidia.com/gpu:NoSchedule-" in script
    assert "takes the labels and taints off b. Drain first" in notes
    again, notes = render("a, c")
    assert (again, "nodes.sh" in notes) == (script, False)
    back, _ = render("a, b")
    assert [line for line in back.splitlines() if " nodes c " not in line] == first.splitlines()


@pytest.mark.parametrize("line", ["sync || true", "echo it's done || true", "kubectl cordon a b c || true"])
def test_a_line_that_someone_added_to_the_script_is_not_taken_for_a_removal(cli, tmp_path, line):
    spec, script = overlay(tmp_path, "pools: {l40s: {nodes: [a, b]}}"), tmp_path / "tree/nodes.sh"
    cli("render", spec, "--out", script.parent)
    written = script.read_text()
    script.write_text(f"{written}{line}\n")
    assert cli("render", spec, "--out", script.parent).exit_code == 0
    assert script.read_text() == written
