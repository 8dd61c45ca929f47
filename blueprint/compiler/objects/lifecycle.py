"""Says what an update does to an object: its resource's name, when it is replaced, and if it may be deleted."""

from blueprint.backends import provisioners
from blueprint.base.kube.objects import FieldPath, Object, field_at, identity
from blueprint.compiler.objects.kinds import kind_named
from blueprint.compiler.objects.order import is_platform_class
from blueprint.model.plan import Plan, names
from blueprint.model.plan.manifest import service_of, team_of


def resource_name(item: Object) -> str:
    """Returns the name of an object's resource in Pulumi's state."""
    # Several pools may have an entry in one Cluster API Cluster.
    pool = item["metadata"]["labels"].get(names.NODE_POOL_LABEL) if item["kind"] == "Cluster" else None
    return f"{identity(item)}/{pool}" if pool else str(identity(item))


def immutable_fields(kind: str) -> list[FieldPath]:
    return [*kind_named(kind).replaced_on, *kind_named(kind).provider_replaces_on]


def holds_data(item: Object) -> bool:
    return kind_named(item["kind"]).holds_data


def is_retained(item: Object) -> bool:
    """Says whether the object stays in the cluster when it leaves the spec."""
    # An add-on's namespace may hold its data, and an add-on that is handed over still needs its quota and class.
    is_quota = (item["kind"], item["metadata"]["name"]) == ("ResourceQuota", names.CRITICAL_PODS_QUOTA)
    return (item["kind"] == "Namespace" or is_quota or is_platform_class(item)) and not team_of(item)


def is_handed_back(item: Object, plan: Plan) -> bool:
    """Says whether the object is of a service with `managed: false`. If Blueprint made it, it stays as it is."""
    if item["kind"] == "ListenerSet" and not service_of(item):
        # It has its host's name, and no other service may share the host of such a service.
        return (team_of(item), identity(item).name) in plan.unmanaged_hosts
    return (team_of(item), service_of(item)) in plan.unmanaged_services


def is_precious(item: Object) -> bool:
    """Says whether deleting the object loses data or nodes."""
    return (holds_data(item) or item["kind"] in provisioners.KINDS) and not is_retained(item)


def is_named_for_deletion(item: Object, allowed: list[str]) -> bool:
    if not allowed or not is_precious(item):
        return False
    namespace = f"Namespace/{identity(item).namespace}" if holds_data(item) else None
    return resource_name(item) in allowed or namespace in allowed


def is_protected(item: Object) -> bool:
    return is_precious(item) and not field_at(item, ("metadata", "annotations", names.DELETABLE_ANNOTATION))


def how_to_remove(item: Object) -> str:
    confirm = f"list `{resource_name(item)}` under `allowDeletion` and deploy that first"
    if item["kind"] != "Namespace":
        return f"Put it back as it was. To delete it, {confirm}."
    return (
        "To offboard the team, put it back with `retired: true`; to rename it, write "
        f"`namespace: {identity(item).name}`"
        f" under its new name. To delete a retired team's data or one of its `extraNamespaces`, {confirm}."
    )


def is_patch(item: Object) -> bool:
    """Says whether the object is only Blueprint's part of one that someone else owns."""
    return item["kind"] == "Node" or provisioners.is_patch(item)


def is_stopped(live: Object) -> bool:
    """Says whether someone has stopped a queue, which then never becomes ready."""
    stopped_by = kind_named(live["kind"]).stopped_by
    return stopped_by is not None and field_at(live, stopped_by[0]) in stopped_by[1]
