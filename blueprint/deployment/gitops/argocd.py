"""Says what Argo CD needs in order to apply the tree safely."""

from collections.abc import Iterator
from itertools import takewhile

from blueprint.base.kube.objects import Object, field_at, group_of, labels_of, present
from blueprint.compiler.addons.releases import releases_of
from blueprint.compiler.objects.kinds import kind_named
from blueprint.compiler.objects.loans import dated_kinds
from blueprint.compiler.objects.order import precedes_addons, prerequisites
from blueprint.deployment.gitops.charts import ChartSource
from blueprint.model.plan import Plan, names

_API = "argoproj.io/v1alpha1"
_WAVE = "argocd.argoproj.io/sync-wave"
_OPTIONS = "argocd.argoproj.io/sync-options"
_NEVER_PRUNED = ("Prune=false", "Delete=false")
_GROUNDWORK_WAVE = -1000
_FIRST_ADDON_WAVE = -900
_LAST_WAVE = 10


def _depth(kind: str) -> int:
    """Returns the length of the longest chain of kinds that must exist before this one."""
    return max((_depth(earlier) + 1 for earlier in prerequisites(kind)), default=0)


def _addon_wave(plan: Plan, addon: str) -> int:
    """Returns the wave of an add-on's first release. Its other releases and its own objects have the next ones."""
    wave = _FIRST_ADDON_WAVE
    for earlier in takewhile(lambda other: other.name != addon, plan.installed_addons):
        wave += len(earlier.entry.releases) + 1
    return wave


def _wave(item: Object, plan: Plan) -> int:
    kind = kind_named(item["kind"])
    if precedes_addons(item) or kind.name == "CustomResourceDefinition":
        return _GROUNDWORK_WAVE
    addon = labels_of(item).get(names.ADDON_LABEL, "")
    if plan.installs(addon):
        # A later add-on may look for what this puts to work, as KServe does for Knative.
        return _addon_wave(plan, addon) + len(plan.addons[addon].entry.releases)
    # A wave waits until the one before is healthy.
    return _LAST_WAVE if kind.may_stay_unhealthy or kind.waits_for is None else _depth(kind.name)


def _sync_options(item: Object) -> list[str]:
    options = field_at(item, ("metadata", "annotations", _OPTIONS))
    return str(options).split(",") if options else []


def is_kept(item: Object) -> bool:
    return set(_NEVER_PRUNED) <= set(_sync_options(item))


def annotations(item: Object, kept: bool, plan: Plan) -> dict[str, str]:
    """Returns the annotations that give an object its sync wave and its sync options."""
    # The object's own sync options stay, and cannot take the place of those that keep it.
    options = _sync_options(item)
    if kept:
        options += _NEVER_PRUNED
    if "." in group_of(item):
        # An add-on brings its CRDs only after the dry run of the whole sync.
        options.append("SkipDryRunOnMissingResource=true")
    wave = field_at(item, ("metadata", "annotations", _WAVE)) or str(_wave(item, plan))
    if not options:
        return {_WAVE: wave}
    return {_WAVE: wave, _OPTIONS: ",".join(dict.fromkeys(options))}


def place_of(plan: Plan, release: str) -> tuple[str, str]:
    """Returns the name and the namespace of a release's Application."""
    return f"{plan.cluster.name}-{release}", plan.cluster.argocd.namespace


def application_settings(plan: Plan) -> Object:
    # By the annotation and not by name, so that the settings are right whichever loans the spec has.
    has_timetable = f'select(.metadata.annotations["{names.TIMETABLE_ANNOTATION}"])'
    ignored = [
        {
            "group": plan.scheduler.api_groups[0],
            "kind": kind,
            "jqPathExpressions": [f"{has_timetable} | .spec.{key}" for key in keys],
        }
        for kind, keys in dated_kinds(plan).items()
    ]
    options = ["ServerSideApply=true", "RespectIgnoreDifferences=true"]
    spec = {"ignoreDifferences": ignored, "syncPolicy": {"syncOptions": options}}
    return {"apiVersion": _API, "kind": "Application", "metadata": {"name": plan.cluster.name}, "spec": spec}


def _destination(plan: Plan) -> dict[str, str]:
    stated = plan.cluster.argocd.destination or "https://kubernetes.default.svc"
    return {"server" if "://" in stated else "name": stated}


def applications(plan: Plan, charts: list[ChartSource]) -> Iterator[Object]:
    waves = {
        release.name: _addon_wave(plan, addon.name) + position
        for addon in plan.installed_addons
        for position, release in enumerate(releases_of(plan, addon))
    }
    for release, repository, chart in charts:
        helm = present(releaseName=release.name, valuesObject=release.values)
        source = {
            "repoURL": repository.removeprefix("oci://"),
            "chart": chart,
            "targetRevision": release.version or "*",
        }
        application, namespace = place_of(plan, release.name)
        metadata = {
            "name": application,
            "namespace": namespace,
            "labels": {names.OWNER_LABEL: plan.cluster.name},
            # Argo CD runs a chart's post-delete hooks even without cascading, and NVIDIA's strips the nodes' labels.
            "annotations": {_WAVE: str(waves[release.name]), _OPTIONS: ",".join(_NEVER_PRUNED)},
        }
        spec = {
            "project": plan.cluster.argocd.project,
            "source": source | {"helm": helm},
            "destination": _destination(plan) | {"namespace": release.namespace},
            # Several charts have CRDs that are too large for a client-side apply.
            "syncPolicy": {"automated": {}, "syncOptions": ["ServerSideApply=true"]},
        }
        yield {"apiVersion": _API, "kind": "Application", "metadata": metadata, "spec": spec}
