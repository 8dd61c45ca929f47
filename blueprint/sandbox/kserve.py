"""Starts KServe's controller and webhooks, with the serving runtimes that KServe ships."""

from blueprint.addons.releases import default_values
from blueprint.loopback.certificates import write_certificates
from blueprint.loopback.installers import Installer, grant
from blueprint.loopback.site import Site, of_kind, upstream_objects, webhooks_on_loopback
from blueprint.plan import Plan
from blueprint.tools import programs

PROGRAMS = [programs.KSERVE]
PROJECTS = ["kserve"]
_INSTALLER = Installer(programs.KSERVE, "github.com/kserve/kserve", chart="charts/kserve-resources")
_NAMESPACE = "kserve"


def start(site: Site, plan: Plan) -> None:
    port, temporary = site.processes.free_port(), site.folder / "kserve"
    certificates = write_certificates(
        temporary / "k8s-webhook-server/serving-certs", authority="kserve-ca", subject="kserve"
    )
    objects = _INSTALLER.objects("kserve", _NAMESPACE, default_values(plan, "kserve", "kserve"))
    grant(site, objects, _NAMESPACE)
    site.kubectl.apply(
        *of_kind(objects, "ConfigMap", "ClusterStorageContainer"),
        *upstream_objects("kserve"),
        *webhooks_on_loopback(objects, port, certificates),
    )
    site.processes.start(
        "kserve",
        [programs.KSERVE.path(), f"--webhook-port={port}", "--metrics-addr=0", "--health-probe-addr=0"],
        TMPDIR=str(temporary),
        POD_NAMESPACE=_NAMESPACE,
        KUBECONFIG=site.account("kserve-controller-manager"),
    )
    site.processes.wait_for_port("KServe", port)
