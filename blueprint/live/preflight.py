"""Holds the spec against the live cluster, before anything is changed."""

from collections.abc import Iterator

from blueprint.cluster.snapshot import Snapshot
from blueprint.deployment.connection import cluster_id, connect
from blueprint.findings import CannotRunError, Finding, in_reading_order, rules
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.kube.objects import Object, identity
from blueprint.live.addons import check_addons
from blueprint.live.nodes import match_nodes
from blueprint.live.objects import Served, data_at_risk, foreign_objects, not_ours, served_kinds
from blueprint.live.pools import check_pool
from blueprint.objects.lifecycle import is_patch
from blueprint.plan import names
from blueprint.plan.compiled import Compiled
from blueprint.text.prose import listed

_PROVIDERS = {
    "kueue.x-k8s.io": "Install Kueue 0.17 or later",
    "scheduling.volcano.sh": "Install Volcano 1.15 or later",
    "serving.kserve.io": "Install KServe 0.20 or later",
    "monitoring.coreos.com": "Install kube-prometheus-stack, or write `monitoring: false` under `cluster`",
    "karpenter.sh": "Install Karpenter",
    "keda.sh": "Install KEDA",
    "gateway.networking.k8s.io": "Install a Gateway API controller",
    "admissionregistration.k8s.io": "Correct `cluster.kubernetes`, or write `inject: false` under `cluster.guardrails`",
}


def reach(kubectl: Kubectl, context: str) -> str:
    """The cluster's identity."""
    try:
        return cluster_id(kubectl)
    except KubectlError as error:
        raise CannotRunError(f"cannot reach the cluster of context `{context}`: {error}") from None


def inspect(compiled: Compiled, context: str, management_context: str | None) -> tuple[list[Object], list[Finding]]:
    """The patches for the nodes that the spec names or selects, and what stands in the way."""
    kubectl = connect(context)
    nodes, findings = match_nodes(compiled, Snapshot(kubectl.items("nodes")))
    objects = [item for item in compiled.objects if not is_patch(item)]
    resources = served_kinds(kubectl, objects)
    findings += [
        *_version_differs(compiled, kubectl.server_version()),
        *_missing_kinds(compiled, objects, resources),
        *_missing_namespaces(compiled, objects, kubectl),
        *_missing_secrets(compiled, kubectl),
        *(not_ours(compiled, each) for each in foreign_objects(compiled, resources, kubectl)),
        *data_at_risk(compiled, kubectl),
        *check_addons(compiled, kubectl),
    ]
    for item in (item for item in compiled.objects if names.NODE_POOL_LABEL in item["metadata"]["labels"]):
        if is_patch(item):
            if not management_context:
                raise CannotRunError(
                    "an `nkp` pool needs its management cluster: `pulumi config set managementContext NAME`."
                )
            findings += check_pool(compiled, item, connect(management_context))
        elif (item["apiVersion"], item["kind"]) in resources:
            findings += check_pool(compiled, item, kubectl)
    return nodes, in_reading_order(findings)


def _version_differs(compiled: Compiled, live: str) -> Iterator[Finding]:
    if live != (stated := compiled.plan.cluster.kubernetes):
        message = f"the spec was checked against Kubernetes {stated}, and the cluster runs {live}"
        yield compiled.finding(
            rules.CLUSTER_VERSION, ("cluster", "kubernetes"), message, f'Write `kubernetes: "{live}"`.'
        )


def _missing_kinds(compiled: Compiled, objects: list[Object], resources: Served) -> Iterator[Finding]:
    missing: dict[str, dict[str, Object]] = {}
    installing = (addon for addon in compiled.plan.addons.values() if addon.installed)
    coming = {resource.partition(".")[2] for addon in installing for resource in addon.provides}
    coming |= {
        item["apiVersion"].partition("/")[0] for item in objects if names.ADDON_LABEL in item["metadata"]["labels"]
    }
    for item in objects:
        if (item["apiVersion"], item["kind"]) not in resources and item["apiVersion"].partition("/")[0] not in coming:
            missing.setdefault(item["apiVersion"], {}).setdefault(item["kind"], item)
    for api_version, kinds in missing.items():
        message = f"the cluster does not serve {listed(sorted(kinds))} in {api_version}"
        fix = _PROVIDERS.get(api_version.partition("/")[0], "Install the operator that defines it")
        yield compiled.finding(rules.CLUSTER_LACKS, next(iter(kinds.values())), message, f"{fix}.")


def _missing_namespaces(compiled: Compiled, objects: list[Object], kubectl: Kubectl) -> Iterator[Finding]:
    known = {
        "",
        *(item["metadata"]["name"] for item in objects + kubectl.items("namespaces") if item["kind"] == "Namespace"),
    }
    for item in objects:
        if (namespace := identity(item).namespace) not in known:
            known.add(namespace)
            monitoring = namespace == compiled.plan.cluster.monitoring.namespace
            fix = "Set `cluster.monitoring.namespace` to where Prometheus runs." if monitoring else "Create it."
            yield compiled.finding(rules.CLUSTER_LACKS, item, f"the cluster has no namespace `{namespace}`", fix)


def _missing_secrets(compiled: Compiled, kubectl: Kubectl) -> Iterator[Finding]:
    """A warning only: a new team's Secrets can be made only after its namespace."""
    wanted = {
        f"{team.namespace}/{secret}": ("teams", team.name, "services", service.name)
        for team, service in compiled.plan.services
        for secret in (service.store.secret, *(source.secret for source in service.spec.env.values()))
        if secret and service.spec.managed
    }
    stubs = [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": dict(zip(("namespace", "name"), key.split("/"), strict=True)),
        }
        for key in wanted
    ]
    try:
        found = kubectl.existing(*stubs) if stubs else set()
    except KubectlError as error:
        yield compiled.finding(
            rules.SECRET_MISSING, ("teams",), f"Secrets were not checked: {error}", "Check them yourself."
        )
        return
    for key in wanted.keys() - found:
        message = f"Secret {key} does not exist, and pods that need it cannot start"
        yield compiled.finding(rules.SECRET_MISSING, wanted[key], message, "Create it once the namespace exists.")
