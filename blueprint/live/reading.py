"""Reads a snapshot from a cluster. Nothing here judges what it reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from blueprint.cluster import devices, provisioning
from blueprint.cluster.snapshot import HelmRevision, Snapshot
from blueprint.findings import CannotRunError
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.kube.objects import Object, identity, labels_of
from blueprint.live.addon_clashes import API_SERVICES, HELM_RELEASES, crds_to_read
from blueprint.live.addons import goes_with, leaving_releases, new_addons
from blueprint.objects.lifecycle import is_patch
from blueprint.plan import Compiled, Plan, names
from blueprint.plan.manifest import manifest
from blueprint.schedulers import SCHEDULERS, scheduler_of
from blueprint.workloads import Trait, kinds_with

RESOURCES = (
    *("nodes", "namespaces", "resourcequotas", "limitranges", "persistentvolumeclaims"),
    *("horizontalpodautoscalers.autoscaling", "poddisruptionbudgets.policy", "rolebindings.rbac.authorization.k8s.io"),
    *(kind.qualified(kind.resource) for kind in kinds_with(Trait.LISTED | Trait.GUARDED | Trait.QUEUED)),
    *devices.RESOURCES,
    *provisioning.RESOURCES,
    *(resource for each in SCHEDULERS.values() for resource in each.doctor.RESOURCES),
    "queues.scheduling.run.ai",
    "prometheuses.monitoring.coreos.com",
)
_EVERYWHERE = "--all-namespaces"


def read_cluster(kubectl: Kubectl, compiled: Compiled | None = None) -> Snapshot:
    """Reads the nodes, workloads and queues that this identity may list, and the objects of a spec if one is given."""
    snapshot = _discover(kubectl, compiled.objects if compiled else [])

    def listed(resources: list[str], *flags: str) -> list[Object]:
        try:
            return kubectl.items(",".join(resources), _EVERYWHERE, *flags) if resources else []
        except KubectlError as error:
            if not error.is_reason("Forbidden") or resources in (["nodes"], ["pods"]):
                raise
            if len(resources) > 1:
                return [item for each in resources for item in listed([each], *flags)]
            snapshot.unread[resources[0]] = str(error)
            return []

    objects = listed([each for each in RESOURCES if each in snapshot.resources])
    for selector in ("type=Warning", f"reason={provisioning.EVENT_REASON}"):
        objects += listed(["events"], f"--field-selector={selector}")
    for each in SCHEDULERS.values():
        objects += listed(["configmaps"], f"--field-selector=metadata.name={each.objects.CONFIG[0]}")
    if compiled:
        objects += listed(_resources_of(compiled.objects, snapshot), f"--selector={names.OWNER_LABEL}")
    return replace(snapshot, objects=objects)


def read_namesakes(kubectl: Kubectl, compiled: Compiled) -> Snapshot:
    """Reads the objects of the spec's kinds that the spec does not own."""
    snapshot = _discover(kubectl, compiled.objects)
    kinds = ",".join(_resources_of([item for item in compiled.objects if not is_patch(item)], snapshot))
    not_ours = f"--selector={names.OWNER_LABEL}!={compiled.plan.cluster.name}"
    return replace(snapshot, objects=kubectl.items(kinds, _EVERYWHERE, not_ours))


def read_for_update(kubectl: Kubectl, management: Kubectl | None, compiled: Compiled) -> Snapshot:
    """Reads all that the rules before an update need. `management` reaches a Cluster API management cluster."""
    plan, snapshot = compiled.plan, read_namesakes(kubectl, compiled)
    ours = f"--selector={names.OWNER_LABEL}={plan.cluster.name}"
    objects = snapshot.objects + kubectl.items("nodes,namespaces")
    objects += kubectl.items("persistentvolumeclaims", _EVERYWHERE, f"{ours},{names.TEAM_LABEL}")
    objects += kubectl.items("configmaps", _EVERYWHERE, f"{ours},{names.ADDON_LABEL}")
    settings, _ = scheduler_of(plan).objects.CONFIG
    objects += kubectl.items("configmaps", _EVERYWHERE, f"--field-selector=metadata.name={settings}")
    for item in (item for item in compiled.objects if names.NODE_POOL_LABEL in labels_of(item)):
        if not (holder := management if is_patch(item) else kubectl):
            raise CannotRunError(
                "an `nkp` pool needs its management cluster: `pulumi config set managementContext NAME`."
            )
        if is_patch(item) and not snapshot.management_apis:
            snapshot.management_apis.update(holder.run("api-versions").split())
        if item["apiVersion"] in snapshot.management_apis if is_patch(item) else snapshot.resource_of(item):
            key = identity(item)
            scope = [f"--namespace={key.namespace}"] if key.namespace else []
            objects += filter(None, [holder.get(f"{key.kind}.{key.group}", key.name, *scope)])
    snapshot = replace(snapshot, objects=objects)
    _read_secret_names(kubectl, plan, snapshot)
    if plan.installed_addons:
        _read_helm_revisions(kubectl, snapshot)
    of_addons = [*_in_the_way_of_new_addons(kubectl, plan, snapshot), *_removed_by_helm(kubectl, plan, snapshot)]
    return replace(snapshot, objects=objects + of_addons)


def _discover(kubectl: Kubectl, objects: list[Object]) -> Snapshot:
    try:
        version = kubectl.server_version()
    except KubectlError as error:
        raise CannotRunError(f"cannot reach the cluster: {error}") from None
    rows = (line.split() for line in kubectl.api_resources("--no-headers"))
    served = {(api_version, kind): plural for plural, *_, api_version, _, kind in rows}
    # That lists one version of each kind, and a group may serve more.
    unlisted = {item["apiVersion"] for item in objects if (item["apiVersion"], item["kind"]) not in served}
    for api in unlisted & set(kubectl.run("api-versions").split()) if unlisted else ():
        resources = json.loads(kubectl.run("get", f"--raw=/{'apis' if '/' in api else 'api'}/{api}"))["resources"]
        served |= {(api, each["kind"]): each["name"] for each in resources if "/" not in each["name"]}
    return Snapshot([], version, served=served)


def _resources_of(objects: list[Object], snapshot: Snapshot) -> list[str]:
    return sorted(set(filter(None, map(snapshot.resource_of, objects))))


def _read_secret_names(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> None:
    stubs = [manifest("v1", "Secret", name, namespace=namespace) for namespace, name in plan.secrets]
    try:
        snapshot.secret_names.update(kubectl.existing(*stubs) if stubs else ())
    except KubectlError as error:
        snapshot.unread["secrets"] = str(error)


def _read_helm_revisions(kubectl: Kubectl, snapshot: Snapshot) -> None:
    """Helm keeps each revision of a release in a Secret."""
    columns = ",".join(f"{key}:.metadata.{key}" for key in ("namespace", "name", "labels.name", "labels.status"))
    flags = ("--selector=owner=helm", "--no-headers", f"--output=custom-columns={columns}")
    with _unless_forbidden(snapshot, HELM_RELEASES):
        rows = kubectl.run("get", "secrets", _EVERYWHERE, *flags).splitlines()
        snapshot.helm_revisions.extend(HelmRevision(*row.split()) for row in rows)


def _in_the_way_of_new_addons(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> Iterator[Object]:
    for addon in new_addons(plan, snapshot):
        served = (name for name in crds_to_read(addon) if name in snapshot.resources)
        yield from filter(None, (kubectl.get("customresourcedefinition", name) for name in served))
        with _unless_forbidden(snapshot, API_SERVICES):
            yield from filter(None, (kubectl.get("apiservice", name) for name in addon.entry.apis))


@contextmanager
def _unless_forbidden(snapshot: Snapshot, what: str) -> Iterator[None]:
    try:
        yield
    except KubectlError as error:
        if not error.is_reason("Forbidden"):
            raise
        snapshot.unread[what] = str(error)


def _removed_by_helm(kubectl: Kubectl, plan: Plan, snapshot: Snapshot) -> Iterator[Object]:
    by_helm = "--selector=app.kubernetes.io/managed-by=Helm"
    for record, releases in leaving_releases(plan, snapshot):
        yield from kubectl.items("persistentvolumeclaims", f"--namespace={identity(record).namespace}", by_helm)
        for crd in (crd for crd in kubectl.items("customresourcedefinitions", by_helm) if goes_with(releases, crd)):
            yield from (crd, *kubectl.items(identity(crd).name, _EVERYWHERE))
