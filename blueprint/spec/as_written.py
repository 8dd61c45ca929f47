"""Keeps the Python data that a `Spec` was made from, and carries later edits of the `Spec` over to it."""

from collections.abc import Mapping
from typing import Any

from blueprint.spec.base import WHOLE, Model


def plain(value: Any) -> Any:
    """Returns a copy of Python data in which each model is replaced by the keys that it was given."""
    if isinstance(value, Model):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def with_edits(written: Any, before: Any, after: Any, dumped: Any = None) -> Any:
    """Returns what was `written`, with the parts in which `after` differs from `before` replaced by their dump."""
    if isinstance(after, Model) and type(before) is type(after):
        keys = {field.alias or name: name for name, field in type(after).model_fields.items()}
        before, after, dumped = (
            {key: getattr(before, name) for key, name in keys.items()},
            {key: getattr(after, name) for key, name in keys.items()},
            after.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        )
    if before == after:
        return written
    if not all(isinstance(value, dict) for value in (written, before, after, dumped)) or WHOLE in after:
        return dumped
    edited = {key: value for key, value in written.items() if key in after or key not in before}
    for key, value in after.items():
        if key not in before or before[key] != value:
            edited[key] = with_edits(written.get(key), before.get(key), value, dumped.get(key))
    return edited
