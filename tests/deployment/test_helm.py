"""The Helm path, for real, with a small chart of our own."""

import json
import re

import pytest

from blueprint.backends.schedulers import SCHEDULERS
from blueprint.sandbox import crds
from support.cluster import Project
from support.specs import ROOT, overlay, write

pytestmark = pytest.mark.xdist_group("deployments")

BASE = ROOT / "tests/specs/sharing.yaml"
CHART = ROOT / "tests/charts/gadgets"
MPIJOBS = "mpijobs.kubeflow.org"
STOCK_VOLCANO = """
actions: enqueue, allocate, backfill
tiers:
  - plugins: [{name: priority}, {name: gang}, {name: conformance}]
  - plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}]
"""
INSTALLED = f"""
extras: gadget.yaml
crds: {CHART}/templates/crd.yaml
addons:
  gadgets:
    chart: {CHART}
    provides: gadgets.example.com
    values: {{replicas: 2, tag: 1.10, quoted: "2", on: true, mode: no}}
"""


@pytest.fixture
def project(volcano, tmp_path_factory, pulumi_cli):
    volcano.add_nodes(BASE)
    yield Project(volcano, tmp_path_factory.mktemp("addons"), BASE, cli=pulumi_cli)
    volcano.admin.run("delete", "namespace", "gadgets", "kubeflow", "--ignore-not-found")
    volcano.reset()


@pytest.fixture
def use(project, tmp_path):
    def spec(text):
        write(
            tmp_path / "gadget.yaml",
            "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: own}, spec: {size: 1}}",
        )
        head = "cluster: {scheduler: volcano, monitoring: false}\nteams: {beta: null, gamma: null}\n"
        project.use(overlay(tmp_path, head + text, BASE))

    return spec


@pytest.mark.long
def test_an_existing_addon_that_is_absent_or_misconfigured_is_named_before_deploying(volcano, project, use):
    name, key = SCHEDULERS["volcano"].objects.CONFIG
    ours = volcano.admin.get("configmap", name, "-n=volcano-system")["data"]

    def configure(data):
        volcano.admin.run(
            "patch",
            "configmap",
            name,
            "-n=volcano-system",
            "--field-manager=kubectl",
            f"--patch={json.dumps({'data': data})}",
        )

    configure({key: STOCK_VOLCANO})
    use("addons: {cert-manager: existing, volcano: existing}")
    done = project.attempt("up", "--yes", "--skip-preview")
    configure(ours)
    assert done.returncode != 0
    assert "`cert-manager` should exist, and the cluster does not serve certificates.cert-manager.io" in done.stdout
    assert "error: Volcano lacks the capacity plugin in its first tier" in done.stdout
    assert volcano.admin.get("namespace", "alpha") is None


@pytest.mark.long
def test_an_addon_is_installed_and_removed(volcano, project, use):
    one_update_brings_the_crd_and_then_its_objects(volcano, project, use)
    turning_it_off_never_deletes_a_crd_that_holds_objects(volcano, project, use)
    once_its_data_is_named_for_deletion_its_objects_go_before_it(volcano, project, use)


def one_update_brings_the_crd_and_then_its_objects(volcano, project, use):
    use(INSTALLED)
    assert volcano.admin.get("crd", "gadgets.example.com") is None
    planned = project.preview()
    assert planned["Release/gadgets/gadgets"] == planned["Gadget/alpha/own"] == "create"
    assert "addon-misconfigured" not in project.up()
    assert volcano.admin.get("gadgets.example.com", "own", "-n=alpha")["spec"] == {"size": 1}
    values = json.loads(volcano.admin.get("configmap", "settings", "-n=gadgets")["data"]["values"])
    assert values == {"replicas": 2, "tag": "1.10", "quoted": "2", "on": True, "mode": "no"}
    assert project.preview() == {}


def turning_it_off_never_deletes_a_crd_that_holds_objects(volcano, project, use):
    volcano.admin.create({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "theirs"}})
    for addons, said in (
        ("", "holds 1 object: Gadget/default/theirs"),
        (f"addons: {{gadgets: {{chart: {CHART}, mode: existing}}}}", "To hand it over"),
    ):
        use(addons)
        done = project.attempt("up", "--yes", "--skip-preview")
        assert done.returncode != 0
        assert said in done.stdout
    assert len(volcano.admin.items("gadgets.example.com", "-A")) == 2


def once_its_data_is_named_for_deletion_its_objects_go_before_it(volcano, project, use):
    volcano.admin.run("delete", "gadgets.example.com", "theirs")
    use("")
    refused = project.attempt("up", "--yes", "--skip-preview").stdout
    volcano.admin.run(*re.search(r"run `kubectl (delete pvc [^`]*)`", refused)[1].split())
    deleted = re.findall(r"(\w+)/\S+ deleted", project.up())
    assert list(dict.fromkeys(deleted))[:2] == ["Gadget", "Release"]
    assert volcano.admin.get("crd", "gadgets.example.com") is None
    assert volcano.admin.get("namespace", "gadgets")


@pytest.mark.long
def test_the_printed_commands_hand_an_addon_over_and_leave_it_running(volcano, project, use):
    use(INSTALLED)
    project.up()
    uid = volcano.admin.get("gadgets.example.com", "own", "-n=alpha")["metadata"]["uid"]
    use(INSTALLED + "    mode: existing")
    refused = project.attempt("up", "--yes", "--skip-preview").stdout
    (release,) = (urn for urn in project.urns() if urn.endswith("::Release/gadgets/gadgets"))
    project.pulumi(*re.search(r"run `pulumi (state delete [^`]*)`", refused)[1].split(), "--yes", release)
    volcano.admin.run(*re.search(r"`kubectl (delete configmap [^`]*)`", refused)[1].split())
    project.up()
    assert volcano.admin.get("gadgets.example.com", "own", "-n=alpha")["metadata"]["uid"] == uid
    assert volcano.admin.get("configmap", "settings", "-n=gadgets")
    assert project.preview() == {}
    volcano.admin.run("delete", "crd", "gadgets.example.com")


@pytest.fixture
def mpijob_crd(volcano):
    """The CRD that the sandbox comes with, which is put back for the tests that share it."""
    (crd,) = crds.load(["mpi-operator"])
    yield crd
    volcano.admin.run("delete", "crd", MPIJOBS, "--ignore-not-found")
    crds.install(volcano.sandbox, [crd])


@pytest.mark.long
def test_a_project_without_a_chart_is_wrapped_in_one_and_anothers_release_is_left_alone(
    volcano, project, use, mpijob_crd, tmp_path
):
    folder = tmp_path / "mpi-operator-v0.8.0/manifests/overlays/kubeflow"
    write(folder / "kustomization.yaml", "namespace: kubeflow\nresources: [crd.yaml, operator.yaml]")
    write(folder / "crd.yaml", json.dumps(mpijob_crd))
    container = {"name": "main", "image": "mpioperator/mpi-operator:latest", "args": ["{{ kept }}"]}
    template = {"metadata": {"labels": {"app": "mpi"}}, "spec": {"containers": [container]}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "mpi"},
        "spec": {"selector": {"matchLabels": {"app": "mpi"}}, "template": template},
    }
    write(folder / "operator.yaml", json.dumps(deployment))
    project.environment["BLUEPRINT_MIRROR"] = str(tmp_path)
    use("addons: {mpi-operator: install}")

    labels = {"owner": "helm", "name": "mpi-operator"}
    volcano.admin.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "release", "labels": labels}})
    assert "Blueprint did not install it" in project.attempt("preview").stdout
    volcano.admin.run("delete", "secret", "release")
    assert f"the cluster already has {MPIJOBS}" in project.attempt("preview").stdout
    volcano.admin.run("delete", "crd", MPIJOBS)

    project.up()
    assert volcano.admin.get("crd", MPIJOBS)["metadata"]["annotations"]["meta.helm.sh/release-name"] == "mpi-operator"
    (running,) = (pod["spec"]["containers"][0] for pod in volcano.running("kubeflow"))
    assert running["image"] == "docker.io/mpioperator/mpi-operator:0.8.0"
    assert running["args"] == ["{{ kept }}", "--gang-scheduling=volcano"]
    project.destroy()
    assert volcano.admin.items("deployments", "-n=kubeflow") == []


@pytest.mark.long
def test_an_upgrade_brings_a_crds_new_field_and_drops_a_removed_value(volcano, project, use, tmp_path):
    chart = tmp_path / "chart"
    crd = (CHART / "templates/crd.yaml").read_text()
    write(chart / "templates/settings.yaml", (CHART / "templates/settings.yaml").read_text())

    def deploy(version, fields, spec, values):
        write(chart / "Chart.yaml", f"{{apiVersion: v2, name: gadgets, version: {version}}}")
        write(chart / "crds/crd.yaml", crd.replace("size: {type: integer}", fields))
        write(
            tmp_path / "own.yaml",
            f"{{apiVersion: example.com/v1, kind: Gadget, metadata: {{name: own}}, spec: {spec}}}",
        )
        addon = f"{{chart: {chart}, provides: gadgets.example.com, values: {values}}}"
        use(f"extras: own.yaml\ncrds: {chart}/crds/crd.yaml\naddons: {{gadgets: {addon}}}")
        project.up()

    try:
        deploy("1.0.0", "size: {type: integer}", "{size: 1}", "{replicas: 2}")
        deploy("1.1.0", "size: {type: integer}, colour: {type: string}", "{size: 1, colour: red}", "{}")
        assert volcano.admin.get("gadgets.example.com", "own", "-n=alpha")["spec"] == {"size": 1, "colour": "red"}
        assert json.loads(volcano.admin.get("configmap", "settings", "-n=gadgets")["data"]["values"]) == {}
        assert project.preview() == {}
    finally:
        volcano.admin.run("delete", "crd", "gadgets.example.com", "--ignore-not-found")
