"""Applies an edit that a command suggests to a loaded spec, so that the result can be judged before it is printed."""

from collections.abc import Mapping
from typing import Any

from blueprint.spec.base import WHOLE, Model
from blueprint.spec.reader import KeyPath
from blueprint.spec.root import ASSEMBLED, Spec


def path_to_key(spec: Spec, near: KeyPath, key: str) -> KeyPath | None:
    """Returns the path of a key in the innermost block along `near` that can have it, as a reader would find it."""
    found = None
    path: list[str] = []
    value: Any = spec
    for step in (*near, None):
        if isinstance(value, dict) and list(value) == [WHOLE]:
            value = value[WHOLE]
        if isinstance(value, Model) and key in value.keys():  # noqa: SIM118
            found = (*path, key)
        if step == WHOLE:
            continue
        if not isinstance(step, str) or (value := _inside(value, step)) is None:
            break
        path.append(step)
    return found


def _inside(value: Any, key: str) -> Any:
    if isinstance(value, Model):
        name = next((name for name, field in type(value).model_fields.items() if (field.alias or name) == key), None)
        return getattr(value, name) if name else None
    return value.get(key) if isinstance(value, dict) else None


def edited(spec: Spec, values: Mapping[KeyPath, Any]) -> Spec:
    """Returns a loaded spec with these values. It raises Pydantic's ValidationError if the result is no spec."""
    data = spec.model_dump(mode="json", by_alias=True, exclude_unset=True)
    for (*parents, key), value in values.items():
        holder: Any = data
        for parent in parents:
            if holder.get(parent) is None:
                holder[parent] = {}
            holder = holder[parent]
        earlier = holder.get(key)
        holder[key] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    return Spec.model_validate(data, context=ASSEMBLED)
