"""What every Kubernetes object has in common."""

from typing import Any, NamedTuple

Object = dict[str, Any]


class Identity(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


def identity(item: Object) -> Identity:
    return Identity(item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"])


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def present(**fields: Any) -> Object:
    """The fields that are set. Zero and False count as set; an empty mapping or list does not."""
    return {key: value for key, value in fields.items() if value is not None and value != {} and value != []}


FieldPath = tuple[str, ...]


def field_at(item: Any, path: FieldPath) -> Any:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def condition_of(item: Object, kind: str) -> Object:
    return next((each for each in item.get("status", {}).get("conditions") or [] if each.get("type") == kind), {})
