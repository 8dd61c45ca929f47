"""Declares one Pulumi resource for each object."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property

import pulumi
import pulumi_kubernetes

from blueprint.deployment import cluster_entry, node_resource
from blueprint.deployment.connection import connect
from blueprint.deployment.steps import After
from blueprint.kube.objects import Object
from blueprint.live.objects import immutable_differences
from blueprint.objects.lifecycle import REPLACED_ON, is_patch, is_protected, is_retained, resource_name
from blueprint.objects.order import CONTRIBUTED, prerequisites
from blueprint.plan.manifest import team_of

_ANNOTATIONS = {"pulumi.com/patchFieldManager": "blueprint", "pulumi.com/patchForce": "true"}
# Services are not awaited: one team's slow or broken model must not hold up the platform.
_AWAITING = {
    **{kind.name: {"pulumi.com/waitFor": kind.ready_when} for kind in CONTRIBUTED if kind.ready_when},
    "KnativeServing": {"pulumi.com/waitFor": "condition=Ready"},
    "PersistentVolumeClaim": {"pulumi.com/skipAwait": "true"},
}
_API_VERSIONS = ("v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v1", "v2")


class StackResources:
    def __init__(
        self, context: str, management_context: str | None, binding: pulumi.Resource, extras: Container[int]
    ) -> None:
        """`extras` holds the `id` of each object that the user wrote."""
        self.extras = extras
        self.context, self.management_context, self.binding = context, management_context, binding
        self.provider = _provider(context, binding)
        self.declared: defaultdict[tuple[str, str], list[pulumi.Resource]] = defaultdict(list)
        self.awaited: set[tuple[str, str]] = set()

    @property
    def last(self) -> list[pulumi.Resource]:
        """Returns the resources that no other resource waits for."""
        return [each for group, resources in self.declared.items() if group not in self.awaited for each in resources]

    def declare(self, item: Object, after: After) -> pulumi.Resource:
        if item["kind"] == "Node":
            resource = node_resource.declare(item, self.context, self.binding)
        elif is_patch(item):
            assert self.management_context
            resource = cluster_entry.declare(item, self.management_context, self.binding)
        else:
            resource = self._object(item, after)
        self.declared[item["kind"], team_of(item)].append(resource)
        return resource

    @cached_property
    def _priority_classes(self) -> dict[str, Object]:
        return {each["metadata"]["name"]: each for each in connect(self.context).items("priorityclasses")}

    def _is_outdated(self, priority_class: Object) -> bool:
        live = self._priority_classes.get(priority_class["metadata"]["name"])
        return bool(live and immutable_differences(priority_class, live))

    def _object(self, item: Object, after: After) -> pulumi.Resource:
        kind, owners = item["kind"], sorted({"", team_of(item)})
        groups = [
            (before, owner) for before in prerequisites(kind) for owner in owners if (before, owner) in self.declared
        ]
        self.awaited.update(groups)
        options = pulumi.ResourceOptions(
            provider=self.provider,
            depends_on=[*after, *(each for group in groups for each in self.declared[group])],
            protect=is_protected(item),
            retain_on_delete=is_retained(item),
            replace_on_changes=["".join(f'["{key}"]' for key in path) for path in REPLACED_ON.get(kind, [])],
            delete_before_replace=True,
            aliases=_other_versions(item) if id(item) in self.extras or kind.startswith("MutatingAdmission") else None,
        )
        annotations = (item["metadata"].get("annotations") or {}) | _ANNOTATIONS | _AWAITING.get(kind, {})
        properties = item | {"metadata": item["metadata"] | {"annotations": annotations}}
        if kind == "PriorityClass" and pulumi.runtime.is_dry_run() and self._is_outdated(item):
            # The provider would try the new value on the old class, and fail the preview. It tries no unknown.
            properties["description"] = pulumi.Output.from_input(pulumi.UNKNOWN)
        return pulumi.CustomResource(_token(item["apiVersion"], kind), resource_name(item), properties, options)


def _provider(context: str, binding: pulumi.Resource) -> pulumi.ProviderResource:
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
        opts=pulumi.ResourceOptions(depends_on=[binding]),
    )


def _token(api_version: str, kind: str) -> str:
    return f"kubernetes:{api_version if '/' in api_version else f'core/{api_version}'}:{kind}"


def _other_versions(item: Object) -> list[pulumi.Alias]:
    """The API version is part of a resource's type. Without an alias, moving to another would delete the object.

    Aliases are slow, so they go only to objects whose version a spec can change.
    """
    group, _, version = item["apiVersion"].rpartition("/")
    others = [other for other in _API_VERSIONS if group and other != version]
    return [pulumi.Alias(type_=_token(f"{group}/{other}", item["kind"])) for other in others]
