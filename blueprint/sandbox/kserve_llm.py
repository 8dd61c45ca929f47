"""Starts KServe's controller and webhooks for LLMInferenceServices."""

from blueprint.addons.releases import default_values
from blueprint.loopback.certificates import write_certificates
from blueprint.loopback.installers import Installer, grant
from blueprint.loopback.site import Site, webhooks_on_loopback
from blueprint.plan import Plan
from blueprint.tools import programs
from blueprint.tools.go import GoProgram

_CONTROLLER = GoProgram(
    "kserve-llm",
    programs.KSERVE.version,
    "./cmd/llmisvc",
    60,
    module=programs.KSERVE.module,
    # It has no flag for this, and would listen on every address.
    edits=(("cmd/llmisvc/main.go", "Port: options.webhookPort,", 'Host: "127.0.0.1", Port: options.webhookPort,'),),
)
PROGRAMS = [_CONTROLLER]
PROJECTS = ["kserve-llm", "kserve-llm-presets"]
_INSTALLER = Installer(_CONTROLLER, "github.com/kserve/kserve", chart="charts/kserve-llmisvc-resources")
_NAMESPACE = "kserve"


def start(site: Site, plan: Plan) -> None:
    port, temporary = site.processes.free_port(), site.folder / "kserve-llm"
    certificates = write_certificates(
        temporary / "k8s-webhook-server/serving-certs", authority="kserve-llm-ca", subject="kserve-llm"
    )
    objects = _INSTALLER.objects("kserve-llm", _NAMESPACE, default_values(plan, "kserve-llm", "kserve-llm"))
    grant(site, objects, _NAMESPACE)
    site.processes.start(
        "kserve-llm",
        [_CONTROLLER.path(), f"--webhook-port={port}", "--metrics-addr=0", "--health-probe-addr=0"],
        TMPDIR=str(temporary),
        POD_NAMESPACE=_NAMESPACE,
        KUBECONFIG=site.account("llmisvc-controller-manager"),
    )
    site.processes.wait_for_port("KServe's LLM controller", port)
    site.kubectl.apply(*webhooks_on_loopback(objects, port, certificates))
