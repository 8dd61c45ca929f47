"""Works out which Pulumi resources a change creates, updates, replaces and deletes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from blueprint.base.findings.passwords import HIDDEN
from blueprint.base.kube.comparison import FieldChange, changed_fields
from blueprint.base.kube.objects import Object, field_at, group_of
from blueprint.compiler.addons.releases import releases_of
from blueprint.compiler.objects.lifecycle import immutable_fields, resource_name
from blueprint.model.plan import Compiled

Action = Literal["delete", "replace", "update", "create"]
ACTIONS: tuple[Action, ...] = get_args(Action)
RELEASE = "Release"


@dataclass(frozen=True)
class ResourceChange:
    name: str
    action: Action
    before: Object | None
    after: Object | None
    fields: list[FieldChange]
    is_extra: bool
    """This is true if the user's own templates made the object, before or after."""

    @property
    def item(self) -> Object:
        """Returns the object as it was, or as it will be if it is new."""
        item = self.before or self.after
        assert item
        return item


def changed_resources(old: Compiled | None, new: Compiled) -> list[ResourceChange]:
    before = _by_name_and_group(old) if old else {}
    after = _by_name_and_group(new)
    extras = {*new.extra_origins, *(old.extra_origins if old else ())}
    changes = []
    for (name, group), item in before.items():
        if (name, group) not in after:
            changes.append(ResourceChange(name, "delete", item, None, [], id(item) in extras))
    for (name, group), item in after.items():
        if not (earlier := before.get((name, group))):
            changes.append(ResourceChange(name, "create", None, item, [], id(item) in extras))
        elif fields := list(changed_fields(earlier, item)):
            replaced = any(field_at(earlier, path) != field_at(item, path) for path in immutable_fields(item["kind"]))
            is_extra = not extras.isdisjoint((id(item), id(earlier)))
            changes.append(ResourceChange(name, "replace" if replaced else "update", earlier, item, fields, is_extra))
    return sorted(changes, key=lambda change: ACTIONS.index(change.action))


def without_secrets(fields: list[FieldChange], secrets: set[str]) -> list[FieldChange]:
    """Returns the fields with the secrets hidden, or the change that takes one out of a spec would print it."""
    longest_first = sorted(secrets, key=len, reverse=True)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [hidden(inner) for inner in value]
        if isinstance(value, str):
            for secret in longest_first:
                value = value.replace(secret, HIDDEN)
        return value

    return [FieldChange(steps, hidden(old), hidden(new)) for steps, old, new in fields]


def _by_name_and_group(compiled: Compiled) -> dict[tuple[str, str], Object]:
    return {(resource_name(item), group_of(item)): item for item in resources_of(compiled)}


def resources_of(compiled: Compiled) -> Iterator[Object]:
    """Yields each object and Helm release, except nodes that a selector matches, which only the cluster knows."""
    yield from compiled.objects
    for addon in compiled.plan.installed_addons:
        for release in releases_of(compiled.plan, addon):
            metadata = {"name": release.name, "namespace": release.namespace, "labels": {}}
            yield {"kind": RELEASE, "metadata": metadata, **asdict(release)}
