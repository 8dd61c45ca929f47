"""Compares the spec's add-ons with what the cluster runs."""

from collections.abc import Callable, Iterator
from functools import partial

from blueprint.backends.schedulers import scheduler_of
from blueprint.base.findings import Finding, Severity, rules
from blueprint.base.kube.objects import Object, field_at, group_of, identity, labels_of
from blueprint.base.text.prose import count, listed
from blueprint.cluster.preflight.objects import owned
from blueprint.compiler.addons.releases import releases_of
from blueprint.model.plan import Compiled, Plan, names
from blueprint.model.plan.addons import AddonPlan
from blueprint.model.snapshot.queues import Misconfiguration
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads.fields import MalformedError, dotted

OF_LEAVING_ADDONS = "the objects that go with an add-on"


def check_addons(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    plan = compiled.plan
    yield from _absent(compiled, snapshot)
    for record, releases in leaving_releases(plan, snapshot):
        yield from _removal(compiled, snapshot, record, releases)
    scheduler = plan.addons.get(plan.cluster.scheduler)
    if scheduler and not scheduler.installed:
        report = partial(compiled.finding, rules.ADDON_MISCONFIGURED, ("cluster", "scheduler"))
        yield from scheduler_faults(plan, snapshot, report)


def _records(plan: Plan, snapshot: Snapshot) -> list[Object]:
    """Returns the ConfigMaps in which updates of this spec have recorded each add-on's releases."""
    return list(owned(plan, snapshot, names.ADDON_LABEL, "ConfigMap"))


def _addon_name(record: Object) -> str:
    return labels_of(record)[names.ADDON_LABEL]


def _releases_in(record: Object) -> set[str]:
    return set(record["data"]["releases"].split())


def new_addons(plan: Plan, snapshot: Snapshot) -> list[AddonPlan]:
    recorded = {_addon_name(record) for record in _records(plan, snapshot)}
    return [addon for addon in plan.addons.values() if addon.installed and addon.name not in recorded]


def recorded_releases(plan: Plan, snapshot: Snapshot) -> set[tuple[str, str]]:
    """Returns the namespace and name of each release that an update of this spec has set out to install."""
    return {(identity(record).namespace, name) for record in _records(plan, snapshot) for name in _releases_in(record)}


def leaving_releases(plan: Plan, snapshot: Snapshot) -> Iterator[tuple[Object, set[str]]]:
    """Yields the record of each installed add-on that the update uninstalls releases of, with those releases."""
    for record in _records(plan, snapshot):
        releases = _releases_in(record)
        addon = plan.addons.get(_addon_name(record))
        if addon and addon.installed and addon.namespace == identity(record).namespace:
            releases -= {release.name for release in releases_of(plan, addon)}
        if releases:
            yield record, releases


def scheduler_faults(plan: Plan, snapshot: Snapshot, report: Callable[[str, str, Severity], Finding]) -> list[Finding]:
    fix = f"Give its Helm release the output of `blueprint values SPEC {scheduler_of(plan).name}`."
    return [
        report(fault.message, fix, "error" if fault.voids_guarantees else "warning")
        for fault in _misconfigurations(plan, snapshot)
    ]


def _misconfigurations(plan: Plan, snapshot: Snapshot) -> list[Misconfiguration]:
    scheduler = scheduler_of(plan)
    name, key = scheduler.objects.CONFIG
    unread = f"the configuration of {scheduler.name} was not checked: no ConfigMap {name} holds a readable {key}"
    live = snapshot.settings(name, key)
    if live is None:
        return [Misconfiguration(unread)]
    try:
        return list(scheduler.doctor.configuration_faults(plan, live))
    except MalformedError as error:
        return [Misconfiguration(f"{unread}, since `{dotted(error.path)}` needs {error}")]


def _absent(compiled: Compiled, snapshot: Snapshot) -> Iterator[Finding]:
    addons = compiled.plan.addons.values()
    # Others are judged by the kinds that the spec's objects use, since another product may stand in for them.
    needed = {name for addon in addons if addon.installed for name in [*addon.entry.needs, *addon.settings.needs]}
    expected = [addon for addon in addons if not addon.installed and (addon.is_stated or addon.name in needed)]
    for addon in expected:
        if missing := [resource for resource in addon.provides if resource not in snapshot.resources]:
            message = f"`{addon.name}` should exist, and the cluster does not serve {listed(missing)}"
            fix = f"Install it, or write `{addon.name}: install` under `addons`."
            yield compiled.finding(rules.CLUSTER_LACKS, ("addons", addon.name), message, fix)


def _removal(compiled: Compiled, snapshot: Snapshot, record: Object, releases: set[str]) -> Iterator[Finding]:
    """Yields what would be lost if the update uninstalled these releases of an add-on."""
    name = _addon_name(record)
    key = identity(record)
    report = partial(compiled.finding, rules.ADDON_IN_USE, ("addons", name))
    addon = compiled.plan.addons.get(name)
    if addon and not addon.installed:
        message = f"Blueprint installed `{name}`, and would uninstall it now that the spec expects it to exist"
        fix = (
            "To hand it over, run `pulumi state delete --force --target-dependents` on its Release "
            f"resources ({listed(sorted(releases))}), "
            f"and `kubectl delete configmap {key.name} -n {key.namespace}`."
        )
        yield report(message, fix)
        return
    in_namespace = snapshot.in_namespace(key.namespace, "PersistentVolumeClaim")
    if claims := [identity(claim).name for claim in in_namespace if goes_with(releases, claim)]:
        message = f"uninstalling `{name}` would delete the data in its volume claims: {listed(claims)}"
        fix = (
            f"Keep the add-on, or save the data and run `kubectl delete pvc -n {key.namespace} "
            f"{' '.join(claims)} --wait=false`."
        )
        yield report(message, fix)
    # Uninstalling deletes a chart's templated CRDs, and with them every object of those kinds.
    for crd in snapshot.of_kind("CustomResourceDefinition"):
        if goes_with(releases, crd) and (lost := _lost_with(compiled, snapshot, crd, releases)):
            message = (
                f"uninstalling `{name}` would delete {identity(crd).name}, which holds "
                f"{count(len(lost), 'object')}: {listed(lost, 5)}"
            )
            yield report(message, "Delete them first, or keep the add-on.")


def _lost_with(compiled: Compiled, snapshot: Snapshot, crd: Object, releases: set[str]) -> list[str]:
    """Names the objects of a CRD's kind that nobody means to delete."""
    staying = {identity(item) for item in compiled.objects if item["kind"] == crd["spec"]["names"]["kind"]}
    lost = []
    for item in snapshot.of_kind(f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"):
        # Ours that leave the spec are deleted first, and the chart's own go with it.
        is_ours = labels_of(item).get(names.OWNER_LABEL) == compiled.plan.cluster.name
        leaves_the_spec = is_ours and identity(item) not in staying
        if group_of(item) and release_of(item) not in releases and not leaves_the_spec:
            lost.append(str(identity(item)))
    return lost


def release_of(item: Object) -> str | None:
    release: str | None = item["metadata"].get("annotations", {}).get("meta.helm.sh/release-name")
    return release


def goes_with(releases: set[str], item: Object) -> bool:
    """Says whether uninstalling these releases deletes the object."""
    is_kept = field_at(item, ("metadata", "annotations", "helm.sh/resource-policy")) == "keep"
    return release_of(item) in releases and not is_kept and "deletionTimestamp" not in item["metadata"]
