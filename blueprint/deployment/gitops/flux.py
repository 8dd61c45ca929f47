"""Says what Flux needs in order to apply the tree safely."""

import re
from collections.abc import Iterator

from blueprint.base.kube.objects import Object, present
from blueprint.compiler.objects.loans import dated_kinds
from blueprint.deployment.gitops.charts import ChartSource
from blueprint.model.plan import Plan, names

_GROUP = "kustomize.toolkit.fluxcd.io"
NEVER_PRUNED = {f"{_GROUP}/prune": "disabled"}
REPLACED_IF_IMMUTABLE = {f"{_GROUP}/force": "enabled"}
# Without this, one failed release stops all that come after it until someone steps in.
_RETRIED = {"strategy": {"name": "RetryOnFailure", "retryInterval": "5m"}}


def kustomization_settings(plan: Plan) -> Object:
    # By the annotation and not by name, so that the settings are right whichever loans the spec has.
    target = {"group": re.escape(plan.scheduler.api_groups[0]), "annotationSelector": names.TIMETABLE_ANNOTATION}
    ignored = [
        {"paths": [f"/spec/{key}" for key in keys], "target": target | {"kind": kind}}
        for kind, keys in dated_kinds(plan).items()
    ]
    metadata = {"name": plan.cluster.name}
    return {
        "apiVersion": f"{_GROUP}/v1",
        "kind": "Kustomization",
        "metadata": metadata,
        "spec": present(prune=True, ignore=ignored),
    }


def releases(charts: list[ChartSource]) -> Iterator[Object]:
    """Yields a HelmRepository and a HelmRelease for each chart."""
    # Each release waits for the one before, because an add-on's webhooks refuse objects while it starts.
    after: list[Object] = []
    for release, repository, name in charts:
        metadata = {"name": release.name, "namespace": release.namespace}
        # Uninstalling an add-on can delete its CRDs, and all their objects with them.
        kept = metadata | {"annotations": NEVER_PRUNED}
        source = present(url=repository, type="oci" if repository.startswith("oci://") else None, interval="1h")
        yield {
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "HelmRepository",
            "metadata": kept,
            "spec": source,
        }
        chart = present(chart=name, version=release.version, sourceRef={"kind": "HelmRepository", "name": release.name})
        spec = present(interval="1h", timeout="15m", chart={"spec": chart}, dependsOn=after, values=release.values)
        # By default Flux never upgrades a chart's CRDs, and also waits for every GPU node to be validated.
        spec |= {
            "install": _RETRIED,
            "upgrade": _RETRIED | {"crds": "CreateReplace"},
            "waitStrategy": {"name": "legacy"},
        }
        yield {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": kept, "spec": spec}
        after = [metadata]
