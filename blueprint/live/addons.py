"""Holds the spec's add-ons against what the cluster runs."""

from collections.abc import Iterator
from typing import Any

import yaml

from blueprint.addons.releases import releases_of
from blueprint.findings import Finding, rules
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.kube.objects import Object, identity, labels_of
from blueprint.plan import names
from blueprint.plan.cluster import Plan
from blueprint.plan.compiled import Compiled
from blueprint.schedulers.kueue import objects as kueue
from blueprint.schedulers.volcano import objects as volcano
from blueprint.text.prose import count, listed


def check_addons(compiled: Compiled, kubectl: Kubectl) -> Iterator[Finding]:
    plan = compiled.plan
    ours = f"--selector={names.ADDON_LABEL},{names.OWNER_LABEL}={plan.cluster.name}"
    records = kubectl.items("configmaps", "--all-namespaces", ours)
    yield from _absent(compiled, kubectl)
    yield from _installed_by_others(compiled, kubectl, records)
    for record in records:
        yield from _removal(compiled, kubectl, record)
    if (scheduler := plan.addons.get(plan.cluster.scheduler)) and not scheduler.installed:
        fix = f"Give its Helm release the output of `blueprint values SPEC {scheduler.name}`."
        name, _ = names.SCHEDULER_CONFIG[scheduler.name]
        settings = kubectl.items("configmaps", "--all-namespaces", f"--field-selector=metadata.name={name}")
        for message in scheduler_faults(plan, settings):
            yield compiled.finding(rules.ADDON_MISCONFIGURED, ("cluster", "scheduler"), message, fix)


def _absent(compiled: Compiled, kubectl: Kubectl) -> Iterator[Finding]:
    addons = compiled.plan.addons.values()
    # Others are judged by the kinds that the spec's objects use, since another product may stand in for them.
    needed = {name for addon in addons if addon.installed for name in [*addon.entry.needs, *addon.settings.needs]}
    expected = [addon for addon in addons if not addon.installed and (addon.is_stated or addon.name in needed)]
    served = set(kubectl.api_resources("--output=name")) if expected else set()
    for addon in expected:
        if missing := [resource for resource in addon.provides if resource not in served]:
            message = f"`{addon.name}` should exist, and the cluster does not serve {listed(missing)}"
            fix = f"Install it, or write `{addon.name}: install` under `addons`."
            yield compiled.finding(rules.CLUSTER_LACKS, ("addons", addon.name), message, fix)


def _installed_by_others(compiled: Compiled, kubectl: Kubectl, records: list[Object]) -> Iterator[Finding]:
    recorded = {record["metadata"]["labels"][names.ADDON_LABEL] for record in records}
    new = [addon for addon in compiled.plan.addons.values() if addon.installed and addon.name not in recorded]
    if not new:
        return
    # Helm keeps its releases in Secrets. Only their names are read back.
    helm = (
        "secrets",
        "--all-namespaces",
        "--selector=owner=helm",
        "--output=jsonpath={.items[*].metadata.labels.name}",
    )
    try:
        present = set(kubectl.run("get", *helm).split())
    except KubectlError as error:
        if not error.is_reason("Forbidden"):
            raise
        message = "this identity may not list Secrets, so it was not checked whether the new Helm releases exist"
        yield compiled.finding(rules.NOT_OURS, ("addons",), message, "The update checks it.", severity="warning")
        return
    for addon in new:
        for name in present & {release.name for release in releases_of(compiled.plan, addon)}:
            message = f"the Helm release `{name}` already exists, and Blueprint did not install it"
            yield compiled.finding(rules.NOT_OURS, ("addons", addon.name), message, f"Write `{addon.name}: existing`.")


def _removal(compiled: Compiled, kubectl: Kubectl, record: Object) -> Iterator[Finding]:
    """Uninstalling deletes a chart's templated CRDs, and with them every object of those kinds."""
    name, namespace = record["metadata"]["labels"][names.ADDON_LABEL], record["metadata"]["namespace"]
    releases, addon, path = set(record["data"]["releases"].split()), compiled.plan.addons.get(name), ("addons", name)
    if addon and addon.installed and addon.namespace == namespace:
        releases -= {release.name for release in releases_of(compiled.plan, addon)}
    if not releases:
        return
    if addon and not addon.installed:
        yield compiled.finding(
            rules.ADDON_IN_USE,
            path,
            f"Blueprint installed `{name}`, and would uninstall it now that the spec expects it to exist",
            "To hand it over, run `pulumi state delete --force` on its Release "
            f"resources ({listed(sorted(releases))}), "
            f"and `kubectl delete configmap {record['metadata']['name']} -n {namespace}`.",
        )
        return
    staying = {identity(item) for item in compiled.objects}
    if claims := list(_deleted_with(kubectl, releases, "persistentvolumeclaims", f"--namespace={namespace}")):
        message = f"uninstalling `{name}` would delete the data in its volume claims: {listed(claims)}"
        fix = (
            f"Keep the add-on, or save the data and run `kubectl delete pvc -n {namespace} "
            f"{' '.join(claims)} --wait=false`."
        )
        yield compiled.finding(rules.ADDON_IN_USE, path, message, fix)
    for crd in _deleted_with(kubectl, releases, "customresourcedefinitions"):
        # Ours that leave the spec are deleted first, and the chart's own go with it.
        held = [
            str(identity(item))
            for item in kubectl.items(crd, "--all-namespaces")
            if _release_of(item) not in releases
            and (identity(item) in staying or labels_of(item).get(names.OWNER_LABEL) != compiled.plan.cluster.name)
        ]
        if held:
            message = (
                f"uninstalling `{name}` would delete {crd}, which holds {count(len(held), 'object')}: {listed(held, 5)}"
            )
            yield compiled.finding(rules.ADDON_IN_USE, path, message, "Delete them first, or keep the add-on.")


def _release_of(item: Object) -> str | None:
    release: str | None = item["metadata"].get("annotations", {}).get("meta.helm.sh/release-name")
    return release


def _deleted_with(kubectl: Kubectl, releases: set[str], *listing: str) -> Iterator[str]:
    for item in kubectl.items(*listing, "--selector=app.kubernetes.io/managed-by=Helm"):
        metadata = item["metadata"]
        kept = metadata.get("annotations", {}).get("helm.sh/resource-policy") == "keep"
        if _release_of(item) in releases and not kept and "deletionTimestamp" not in metadata:
            yield metadata["name"]


def scheduler_faults(plan: Plan, config_maps: list[Object]) -> Iterator[str]:
    scheduler = plan.cluster.scheduler
    name, key = names.SCHEDULER_CONFIG[scheduler]
    try:
        live = yaml.safe_load(config_maps[0]["data"][key])
        faults = list(kueue_faults(plan, live) if scheduler == "kueue" else _volcano_faults(plan, live))
    except (LookupError, TypeError, AttributeError, yaml.YAMLError):
        faults = [f"the configuration of {scheduler} was not checked: no ConfigMap {name} holds a readable {key}"]
    yield from faults


def kueue_faults(plan: Plan, live: Any) -> Iterator[str]:
    wanted = kueue.configuration(plan)
    if not live.get("fairSharing"):
        yield "Kueue's fair sharing is off, so weights do nothing, and a team that borrows cannot preempt its own jobs"
    if not live.get("waitForPodsReady"):
        yield "Kueue has no `waitForPodsReady`, so a gang that only partly starts may hold its GPUs for ever"
    if missing := set(wanted["integrations"]["frameworks"]) - set(live.get("integrations", {}).get("frameworks", [])):
        yield f"Kueue does not queue {listed(sorted(missing))}"
    excluded = tuple(live.get("resources", {}).get("excludeResourcePrefixes", []))
    fabrics = {pool.spec.fabric.resource for pool in plan.pools.values() if pool.spec.fabric}
    if counted := sorted(resource for resource in fabrics if resource and not resource.startswith(excluded)):
        yield f"Kueue counts {listed(counted)}, which no queue covers, so RDMA jobs are never admitted"


def _volcano_faults(plan: Plan, live: Any) -> Iterator[str]:
    def plugins(configuration: Any) -> dict[str, Object]:
        return {plugin["name"]: plugin for tier in configuration["tiers"] for plugin in tier["plugins"]}

    has, wanted = plugins(live), plugins(volcano.scheduler_configuration(plan))
    if "capacity" not in [plugin["name"] for plugin in live["tiers"][0]["plugins"]] or "proportion" in has:
        yield "Volcano lacks the capacity plugin in its first tier, or has proportion, so it ignores `deserved`"
    if not {"gangreclaim", "gangpreempt"} <= {action.strip() for action in live["actions"].split(",")}:
        yield "Volcano lacks gangreclaim or gangpreempt, so borrowed GPUs never come back and serving displaces nothing"
    if missing := wanted.keys() & {"nodegroup", "network-topology-aware"} - has.keys():
        yield f"Volcano lacks the plugins {listed(sorted(missing))}, so jobs can land in the wrong pool or segment"
    if any(name in has and not wanted[name].items() <= has[name].items() for name in ("gang", "capacity")):
        yield "Volcano's gang or capacity plugin has its default settings, so a service cannot scale up in a full queue"
