"""Starts KServe's controller and webhooks for LLMInferenceServices."""

from blueprint.loopback.installers import Installer
from blueprint.loopback.site import Site
from blueprint.plan import Plan
from blueprint.sandbox import kserve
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
INSTALLERS = [_INSTALLER]


def start(site: Site, plan: Plan) -> None:
    objects = kserve.granted_objects(site, plan, _INSTALLER)
    kserve.start_controller(site, _CONTROLLER, "llmisvc-controller-manager", objects)
