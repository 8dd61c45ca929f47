"""The real LeaderWorkerSet controller, with the values that Blueprint gives its chart."""

import os

import pytest

from blueprint.addons.derived import DERIVED
from blueprint.checks.verdict import load_sound
from blueprint.kube.kubectl import KubectlError
from blueprint.loopback.certificates import write_certificates
from blueprint.loopback.processes import LOOPBACK
from blueprint.loopback.site import Site, webhooks_on_loopback
from blueprint.sandbox import crds, lifecycle
from blueprint.text import yaml_text
from blueprint.tools import go
from support.cluster import Cluster
from support.specs import ROOT, overlay
from support.waiting import eventually
from support.workloads import gpu_template

pytestmark = [pytest.mark.sandbox, pytest.mark.long, pytest.mark.xdist_group("leader-worker-set")]

LWS = go.GoProgram("lws", "v0.8.0", "./cmd", 120, module="sigs.k8s.io/lws")
TEAMS = "{alpha: {gpus: {h100: {guaranteed: 2, max: 2}}}}"


def start_controller(site, plan):
    source, port = go.module_folder(LWS.module, LWS.version), site.processes.free_port()
    certificates = write_certificates(site.folder / "certificates/lws", authority="lws-ca", subject="lws")
    settings = {
        "apiVersion": "config.lws.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    # The chart copies these values into the configuration as they are.
    path = site.write("lws.yaml", settings | DERIVED["lws"](plan))
    command = [LWS.path(), f"--config={path}", f"--kubeconfig={site.kubeconfig}", "--metrics-bind-address=0"]
    site.processes.start("lws", command)
    site.processes.wait_for_port("LeaderWorkerSet", port)
    webhooks = webhooks_on_loopback(
        yaml_text.load_documents((source / "config/webhook/manifests.yaml").read_bytes()), port, certificates
    )
    site.kubectl.apply(*(each | {"metadata": {"name": f"lws-{each['metadata']['name']}"}} for each in webhooks))


@pytest.fixture
def cluster(request, tmp_path, monkeypatch):
    spec = overlay(
        tmp_path, f"cluster: {{scheduler: {request.param}}}\nteams: {TEAMS}", ROOT / "tests/specs/sharing.yaml"
    )
    cluster, plan = Cluster(Site(f"lws-{os.getpid()}"), request.param), load_sound(spec).plan
    LWS.path()
    (definition,) = (go.module_folder(LWS.module, LWS.version) / "config/crd/bases").iterdir()
    # With the other CRDs, so that Kueue finds it as it starts.
    monkeypatch.setattr(crds, "of_provisioners", lambda _: yaml_text.load_documents(definition.read_bytes()))
    try:
        lifecycle.up(cluster.site, plan)
        start_controller(cluster.site, plan)
        cluster.apply(spec)
        yield cluster
    finally:
        lifecycle.down(cluster.site)


def group(scheduler, name, size):
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name},
        "spec": {"leaderWorkerTemplate": {"size": size, "workerTemplate": gpu_template(scheduler)}},
    }


@pytest.mark.parametrize("cluster", ["volcano"], indirect=True)
def test_under_volcano_a_group_starts_whole_or_not_at_all(cluster):
    member = cluster.member("alpha")
    (large,) = member.create(group("volcano", "large", 3))
    eventually(lambda: len(cluster.pods("alpha")), 3)
    eventually(
        lambda: [(each["spec"]["queue"], each["spec"]["minMember"]) for each in member.items("podgroups")],
        [("alpha-h100", 3)],
    )
    cluster.settles_on(lambda: cluster.count("alpha"), 0)
    member.delete(large)
    member.create(group("volcano", "small", 2))
    eventually(lambda: cluster.count("alpha"), 2)


@pytest.mark.parametrize("cluster", ["kueue"], indirect=True)
def test_under_kueue_an_admitted_group_cannot_grow(cluster):
    member = cluster.member("alpha")
    (admitted,) = member.create(group("kueue", "model", 2))
    eventually(lambda: cluster.count("alpha"), 2)
    with pytest.raises(KubectlError, match="does not count the pods that a new size adds"):
        member.patch(admitted, [("/spec/leaderWorkerTemplate/size", 4)])
    # Each replica is a Workload of its own, which waits at the team's `max`.
    member.patch(admitted, [("/spec/replicas", 2)])
    eventually(lambda: (len(member.items("workloads")), cluster.count("alpha")), (2, 2))
