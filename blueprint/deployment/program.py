"""The Pulumi program runs every check, and then declares one resource for each object."""

import gc
import signal
import threading
from functools import partial
from pathlib import Path

import pulumi

from blueprint import provisioners
from blueprint.checks.verdict import examine
from blueprint.cluster.snapshot import HelmRevision
from blueprint.deployment import binding, helm, helm_history, steps
from blueprint.deployment.connection import connect, current_context, reach
from blueprint.deployment.resources import StackResources
from blueprint.findings import CannotRunError, Finding, errors_among
from blueprint.kube.objects import Object, labels_of
from blueprint.live import preflight
from blueprint.live.reading import read_for_update
from blueprint.plan import Compiled, names
from blueprint.plan.manifest import team_of
from blueprint.text.prose import count

_BEFORE_ADDONS = ("Node", *provisioners.KINDS, "Namespace", "ResourceQuota", "ConfigMap")


def run(spec: Path | None) -> None:
    # Every resource lives to the end, and looking through them all for garbage grows faster than the spec.
    gc.set_threshold(200_000)
    if threading.current_thread() is threading.main_thread():
        # After a failed step Pulumi interrupts the program, whose traceback would bury the real error.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    config = pulumi.Config()
    try:
        compiled, findings = examine(spec or Path(config.get("spec") or f"stacks/{pulumi.get_stack()}"))
        _report(findings)
        assert compiled
        context = config.get("context") or current_context()
        management_context = config.get("managementContext")
        cluster, management = reach(context), connect(management_context) if management_context else None
        snapshot = read_for_update(connect(context), management, compiled)
        nodes, findings = preflight.inspect(compiled, snapshot)
        _report(findings)
        charts = helm.prepare(compiled)
    except CannotRunError as error:
        raise pulumi.RunError(f"{error}\nNothing was changed.") from None
    leftovers = helm_history.left_behind(compiled.plan, snapshot)
    for name in sorted({each.release for each in leftovers}):
        pulumi.log.warn(f"An earlier update did not finish the Helm release `{name}`, so it is applied again.")
    first = binding.declare("first", context, cluster, config.get("clusterId"), [])
    resources = StackResources(context, management_context, first, compiled.templates)
    _declare(compiled, nodes, charts, leftovers, resources)
    binding.declare("last", context, cluster, config.get("clusterId"), resources.last)


def _report(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.severity == "warning":
            pulumi.log.warn(str(finding))
    if errors := errors_among(findings):
        raise pulumi.RunError("\n".join([f"{count(len(errors), 'error')}; nothing was changed.", *map(str, errors)]))


def _declare(
    compiled: Compiled,
    nodes: list[Object],
    charts: dict[str, Path],
    leftovers: list[HelmRevision],
    resources: StackResources,
) -> None:
    """Declares nodes and namespaces, then the add-ons, and then everything that may need an add-on."""
    objects = nodes + [item for item in compiled.objects if item["kind"] != "Node"]
    early = [item for item in objects if not team_of(item) and item["kind"] in _BEFORE_ADDONS]
    later = [item for item in objects if team_of(item) or item["kind"] not in _BEFORE_ADDONS]
    groundwork, kubectl = [resources.declare(item, []) for item in early], connect(resources.context)
    after: steps.After = []
    if compiled.plan.installed_addons:
        after = steps.then(groundwork, partial(helm_history.clear, kubectl, leftovers))
    # One at a time: while an add-on starts, its webhooks refuse other charts' objects.
    for addon in compiled.plan.installed_addons:
        release, probe = helm.declare(compiled, addon, charts, resources.provider, after), addon.entry.probe
        after = steps.then([release], partial(steps.await_webhook, kubectl, probe)) if probe else [release]
        after += [
            resources.declare(item, after) for item in later if labels_of(item).get(names.ADDON_LABEL) == addon.name
        ]
    for item in later:
        if names.ADDON_LABEL not in labels_of(item):
            resources.declare(item, after)
