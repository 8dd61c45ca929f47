"""Says what Argo CD needs in order to apply the tree safely."""

from collections.abc import Iterator

from blueprint.gitops.charts import Chart
from blueprint.kube.objects import Object, group_of, present
from blueprint.objects.loans import dated_fields
from blueprint.objects.order import PREREQUISITES, precedes_addons, prerequisites
from blueprint.plan import Compiled, Plan, names

_API = "argoproj.io/v1alpha1"
_WAVE, _OPTIONS = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/sync-options"
_GROUNDWORK_WAVE, _FIRST_ADDON_WAVE, _LAST_WAVE = -100, -90, 10
# A wave waits until the one before is healthy, and one team's Pending claim or slow model must hold nobody up.
_MAY_STAY_UNHEALTHY = (
    "PersistentVolumeClaim",
    "InferenceService",
    "LLMInferenceService",
    "HorizontalPodAutoscaler",
    "ScaledObject",
    "HTTPRoute",
)


def _depth(kind: str) -> int:
    return max((_depth(each) + 1 for each in prerequisites(kind)), default=0)


def _wave(item: Object) -> int:
    kind = item["kind"]
    if precedes_addons(item) or kind == "CustomResourceDefinition":
        return _GROUNDWORK_WAVE
    if kind in _MAY_STAY_UNHEALTHY or kind not in PREREQUISITES:
        return _LAST_WAVE
    return _depth(kind)


def annotations(item: Object, is_kept: bool) -> dict[str, str]:
    # An add-on brings its CRDs only after the dry run of the whole sync.
    options = ["Prune=false", "Delete=false"] * is_kept + ["SkipDryRunOnMissingResource=true"] * ("." in group_of(item))
    return {_WAVE: str(_wave(item)), **present(**{_OPTIONS: ",".join(options) or None})}


def application_settings(compiled: Compiled) -> Object:
    ignored = [
        {"group": key.group, "kind": key.kind, "name": key.name, "jsonPointers": pointers}
        for key, pointers in dated_fields(compiled.objects).items()
    ]
    options = ["ServerSideApply=true", "RespectIgnoreDifferences=true"]
    spec = present(ignoreDifferences=ignored, syncPolicy={"syncOptions": options})
    return {"apiVersion": _API, "kind": "Application", "metadata": {"name": compiled.plan.cluster.name}, "spec": spec}


def applications(plan: Plan, charts: list[Chart]) -> Iterator[Object]:
    for index, (release, repository, name) in enumerate(charts):
        helm = present(releaseName=release.name, valuesObject=release.values)
        source = {"repoURL": repository.removeprefix("oci://"), "chart": name, "targetRevision": release.version or "*"}
        metadata = {
            **{"name": f"{plan.cluster.name}-{release.name}", "namespace": "argocd"},
            "labels": {names.OWNER_LABEL: plan.cluster.name},
            "annotations": {_WAVE: str(_FIRST_ADDON_WAVE + index)},
        }
        spec = {
            "project": "default",
            "source": source | {"helm": helm},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": release.namespace},
            # Several charts have CRDs that are too large for a client-side apply.
            "syncPolicy": {"automated": {}, "syncOptions": ["ServerSideApply=true"]},
        }
        yield {"apiVersion": _API, "kind": "Application", "metadata": metadata, "spec": spec}
