"""Says which kinds must exist before which."""

from blueprint.backends import provisioners
from blueprint.base.kube.objects import Object, identity, labels_of
from blueprint.compiler.objects.kinds import BEFORE_PODS, KINDS, kind_named
from blueprint.model.plan import names
from blueprint.model.plan.manifest import team_of
from blueprint.spec.cluster import PLATFORM_CLASS

_BEFORE_ADDONS = ("Node", *provisioners.KINDS, "Namespace", "ResourceQuota", "ConfigMap")
_RANK = {name: rank for rank, name in enumerate(name for name, kind in KINDS.items() if kind.waits_for is not None)}


def is_platform_class(item: Object) -> bool:
    return item["kind"] == "PriorityClass" and identity(item).name == PLATFORM_CLASS


def precedes_addons(item: Object) -> bool:
    if item["kind"] == "NetworkPolicy":
        # So that an add-on is never there without its fence.
        return names.ADDON_LABEL in labels_of(item)
    return is_platform_class(item) or (not team_of(item) and item["kind"] in _BEFORE_ADDONS)


def prerequisites(kind: str) -> tuple[str, ...]:
    """Returns the kinds that an object waits for, among its own team's objects and the shared ones."""
    waits_for = kind_named(kind).waits_for
    return BEFORE_PODS if waits_for is None else waits_for


def sort_key(item: Object) -> tuple[object, ...]:
    """Sorts shared objects first and then each team's, in an order that `kubectl apply` can follow."""
    return team_of(item), _RANK.get(item["kind"], len(_RANK)), identity(item)
