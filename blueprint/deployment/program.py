"""The Pulumi program: checks first, then one resource for each object."""

from collections import defaultdict
from pathlib import Path

import pulumi
import pulumi_kubernetes

from blueprint.deployment import node_resource, preflight
from blueprint.deployment.connection import current_context
from blueprint.findings import CannotRunError, Finding, errors_among
from blueprint.objects.manifest import Object, identity, team_of
from blueprint.objects.order import prerequisites
from blueprint.plan import names
from blueprint.prose import count
from blueprint.verdict import examine

_PROTECTED = ("Namespace", "PersistentVolumeClaim")
# The provider does not know that these are immutable.
_REPLACED_ON = {
    "PriorityClass": ["value", "preemptionPolicy"],
    "LocalQueue": ["spec.clusterQueue"],
    "InferenceService": [f'metadata.annotations["{names.DEPLOYMENT_MODE_ANNOTATION}"]'],
}
_ANNOTATIONS = {"pulumi.com/patchFieldManager": "blueprint", "pulumi.com/patchForce": "true"}
# Services are not awaited: one team's slow or broken model must not hold up the platform.
_AWAITING = {
    "ClusterQueue": {"pulumi.com/waitFor": "condition=Active"},
    "Queue": {"pulumi.com/waitFor": "jsonpath={.status.state}=Open"},
    "PersistentVolumeClaim": {"pulumi.com/skipAwait": "true"},
}
_API_VERSIONS = ("v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v1", "v2")


def run(spec: Path | None) -> None:
    config = pulumi.Config()
    try:
        compiled, findings = examine(spec or Path(config.get("spec") or f"stacks/{pulumi.get_stack()}"))
        _report(findings)
        assert compiled
        context = config.get("context") or current_context()
        nodes, findings = preflight.inspect(compiled, context)
        _report(findings)
    except CannotRunError as error:
        raise pulumi.RunError(f"{error}\nNothing was changed.") from None
    _declare(nodes + [item for item in compiled.objects if item["kind"] != "Node"], context)


def _report(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.severity == "warning":
            pulumi.log.warn(str(finding))
    if errors := errors_among(findings):
        raise pulumi.RunError("\n".join([f"{count(len(errors), 'error')}; nothing was changed.", *map(str, errors)]))


def _declare(objects: list[Object], context: str) -> None:
    provider = pulumi_kubernetes.Provider(
        "cluster",
        # The ambient kubeconfig, so that neither its path nor its credentials are stored.
        kubeconfig="",
        # Stored, so that `pulumi destroy` goes to the same cluster after a switch of context.
        context=context or None,
        cluster_identifier="blueprint",
        enable_server_side_apply=True,
        enable_config_map_mutable=True,
        # Others' objects were refused above, so this only takes back our own after a crash.
        upsert_existing_objects=True,
    )
    declared: defaultdict[tuple[str, str], list[pulumi.Resource]] = defaultdict(list)
    for item in objects:
        kind, team = item["kind"], team_of(item)
        if kind == "Node":
            declared[kind, team].append(node_resource.declare(item, context))
            continue
        options = pulumi.ResourceOptions(
            provider=provider,
            depends_on=[
                each
                for before in prerequisites(kind)
                for owner in sorted({"", team})
                for each in declared[before, owner]
            ],
            protect=kind in _PROTECTED,
            replace_on_changes=_REPLACED_ON.get(kind),
            delete_before_replace=True,
            aliases=_other_versions(item),
        )
        annotations = (item["metadata"].get("annotations") or {}) | _ANNOTATIONS | _AWAITING.get(kind, {})
        properties = item | {"metadata": item["metadata"] | {"annotations": annotations}}
        declared[kind, team].append(
            pulumi.CustomResource(_token(item["apiVersion"], kind), str(identity(item)), properties, options)
        )


def _token(api_version: str, kind: str) -> str:
    return f"kubernetes:{api_version if '/' in api_version else f'core/{api_version}'}:{kind}"


def _other_versions(item: Object) -> list[pulumi.Alias]:
    """The API version is part of a resource's type. Without an alias, moving to another would delete the object."""
    group, _, version = item["apiVersion"].rpartition("/")
    others = [other for other in _API_VERSIONS if group and other != version]
    return [pulumi.Alias(type_=_token(f"{group}/{other}", item["kind"])) for other in others]
