"""Compares two objects field by field. `diff`, the drift check and the quick update all see changes through this."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from blueprint.base.kube.objects import FieldPath


class Entry(NamedTuple):
    """This step of a path leads to one entry of a list."""

    label: str
    """The entry's name if all entries have one, and otherwise its position."""
    position: int | None
    """Its position in the second list, or None if only the first has it."""


Steps = tuple[str | Entry, ...]


class FieldChange(NamedTuple):
    """A field that is absent has the value None."""

    steps: Steps
    before: Any
    after: Any

    @property
    def path(self) -> str:
        parts = (f"[{step.label}]" if isinstance(step, Entry) else f".{step}" for step in self.steps)
        return "".join(parts).removeprefix(".")

    @property
    def keys(self) -> FieldPath:
        """Returns the path without its steps into lists."""
        return tuple(step for step in self.steps if not isinstance(step, Entry))

    @property
    def is_entry(self) -> bool:
        return bool(self.steps) and isinstance(self.steps[-1], Entry)

    def is_under(self, *paths: str) -> bool:
        """Says whether the field is, or is inside, one of these dotted paths."""
        dotted = ".".join(self.keys) + "."
        return any(dotted.startswith(f"{path}.") for path in paths)


def changed_fields(before: Any, after: Any, steps: Steps = ()) -> Iterator[FieldChange]:
    """Yields the innermost fields that differ. A key whose value is None counts as absent."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from changed_fields(before.get(key), after.get(key), (*steps, str(key)))
    elif _is_list_of_mappings(before) and _is_list_of_mappings(after):
        yield from _changed_entries(before, after, steps)
    elif not (isinstance(before, list | tuple) and isinstance(after, list | tuple) and list(before) == list(after)):
        yield FieldChange(steps, before, after)


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, dict) for entry in value)


def _changed_entries(before: list[Any], after: list[Any], steps: Steps) -> Iterator[FieldChange]:
    # By name where that is possible, so that an insertion is one change.
    by_name = all(
        len({str(entry["name"]) for entry in side if "name" in entry}) == len(side) for side in (before, after)
    )
    old, new = (
        {str(entry["name"] if by_name else position): entry for position, entry in enumerate(side)}
        for side in (before, after)
    )
    positions = {label: position for position, label in enumerate(new)}
    for label in old | new:
        yield from changed_fields(old.get(label), new.get(label), (*steps, Entry(label, positions.get(label))))
    if [label for label in old if label in new] != [label for label in new if label in old]:
        yield FieldChange(steps, list(old), list(new))
