"""Declares one Pulumi resource for each object."""

from collections import defaultdict

import pulumi
import pulumi_kubernetes

from blueprint import provisioners
from blueprint.deployment import cluster_entry, node_resource
from blueprint.objects.manifest import Object, identity, is_patch, team_of
from blueprint.objects.order import prerequisites
from blueprint.plan import names

_PROTECTED = ("Namespace", "PersistentVolumeClaim", *provisioners.KINDS)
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
    "KnativeServing": {"pulumi.com/waitFor": "condition=Ready"},
    "PersistentVolumeClaim": {"pulumi.com/skipAwait": "true"},
}
_API_VERSIONS = ("v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v1", "v2")


class Resources:
    def __init__(self, context: str, management_context: str | None) -> None:
        self.context, self.management_context = context, management_context
        self.provider = _provider(context)
        self.declared: defaultdict[tuple[str, str], list[pulumi.Resource]] = defaultdict(list)

    def declare(self, item: Object, after: list[pulumi.Resource]) -> pulumi.Resource:
        if item["kind"] == "Node":
            resource = node_resource.declare(item, self.context)
        elif is_patch(item):
            assert self.management_context
            resource = cluster_entry.declare(item, self.management_context)
        else:
            resource = self._object(item, after)
        self.declared[item["kind"], team_of(item)].append(resource)
        return resource

    def _object(self, item: Object, after: list[pulumi.Resource]) -> pulumi.Resource:
        kind, owners = item["kind"], sorted({"", team_of(item)})
        # An add-on's namespace may hold its data, and stays when the add-on goes.
        retained = kind == "Namespace" and not team_of(item)
        options = pulumi.ResourceOptions(
            provider=self.provider,
            depends_on=[
                *after,
                *(each for before in prerequisites(kind) for owner in owners for each in self.declared[before, owner]),
            ],
            protect=kind in _PROTECTED and not retained,
            retain_on_delete=retained,
            replace_on_changes=_REPLACED_ON.get(kind),
            delete_before_replace=True,
            aliases=_other_versions(item),
        )
        annotations = (item["metadata"].get("annotations") or {}) | _ANNOTATIONS | _AWAITING.get(kind, {})
        properties = item | {"metadata": item["metadata"] | {"annotations": annotations}}
        return pulumi.CustomResource(_token(item["apiVersion"], kind), str(identity(item)), properties, options)


def _provider(context: str) -> pulumi.ProviderResource:
    return pulumi_kubernetes.Provider(
        "cluster",
        # The ambient kubeconfig, so that neither its path nor its credentials are stored.
        kubeconfig="",
        # Stored, so that `pulumi destroy` goes to the same cluster after a switch of context.
        context=context or None,
        cluster_identifier="blueprint",
        enable_server_side_apply=True,
        enable_config_map_mutable=True,
        # Others' objects were refused beforehand, so this only takes back our own after a crash.
        upsert_existing_objects=True,
    )


def _token(api_version: str, kind: str) -> str:
    return f"kubernetes:{api_version if '/' in api_version else f'core/{api_version}'}:{kind}"


def _other_versions(item: Object) -> list[pulumi.Alias]:
    """The API version is part of a resource's type. Without an alias, moving to another would delete the object."""
    group, _, version = item["apiVersion"].rpartition("/")
    others = [other for other in _API_VERSIONS if group and other != version]
    return [pulumi.Alias(type_=_token(f"{group}/{other}", item["kind"])) for other in others]
