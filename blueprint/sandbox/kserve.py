"""Starts KServe's controller and webhooks, with the serving runtimes that KServe ships."""

import json

from blueprint.loopback.certificates import write_certificates
from blueprint.loopback.site import Site, core_object, of_kind, upstream_objects, webhooks_on_loopback
from blueprint.plan import Plan
from blueprint.tools import programs

PROGRAMS = [programs.KSERVE]
PROJECTS = ["kserve"]
_NAMESPACE = "kserve"


def start(site: Site, _: Plan) -> None:
    port, objects, temporary = site.processes.free_port(), upstream_objects("kserve"), site.folder / "kserve"
    certificates = write_certificates(
        temporary / "k8s-webhook-server/serving-certs", authority="kserve-ca", subject="kserve"
    )
    (settings,) = of_kind(objects, "ConfigMap")
    # What `blueprint values SPEC kserve` has the chart set.
    for key, change in (
        ("deploy", {"defaultDeploymentMode": "Standard"}),
        ("ingress", {"disableIngressCreation": True}),
    ):
        settings["data"][key] = json.dumps(json.loads(settings["data"][key]) | change)
    site.kubectl.apply(
        core_object("Namespace", _NAMESPACE),
        settings,
        *of_kind(objects, "ClusterServingRuntime", "ClusterStorageContainer"),
        *webhooks_on_loopback(objects, port, certificates),
    )
    command = [str(programs.KSERVE.path()), f"--webhook-port={port}", "--metrics-addr=0", "--health-probe-addr=0"]
    site.processes.start("kserve", command, TMPDIR=str(temporary), POD_NAMESPACE=_NAMESPACE)
    site.processes.wait_for_port("KServe", port)
