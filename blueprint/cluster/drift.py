"""Says where a live object differs from the one that was applied, leaving out only what the cluster itself adds."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from blueprint.base.kube import quantity, well_known
from blueprint.base.kube.comparison import Entry, FieldChange, Steps, changed_fields
from blueprint.base.kube.objects import FieldPath, Object, within
from blueprint.compiler.objects.kinds import kind_named
from blueprint.model.plan import names
from blueprint.model.plan.object_kind import ANY_VALUE

RESTORE = "blueprint up -- --refresh"
# Other people's labels and annotations may stay, unless Blueprint or a system that it configures obeys them.
_OBEYED_DOMAINS = ("blueprint", *well_known.OBEYED_DOMAINS)
_OBEYED_KEYS = ("pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version")
_OWNER_STEPS = ("metadata", "labels", names.OWNER_LABEL)


def differences(wanted: Object, live: Object) -> list[FieldChange]:
    """Returns the fields that someone has changed, removed or added."""
    defaults = kind_named(wanted["kind"]).defaults
    return [
        change
        for change in possible_differences(wanted, live)
        if change.before is not None or change.is_entry or _was_added(change.steps, live, defaults is not None)
    ]


def possible_differences(wanted: Object, live: Object) -> list[FieldChange]:
    """Returns the differences, and also the added fields that may be defaults which the table of kinds lacks."""
    defaults = kind_named(wanted["kind"]).defaults or {}
    changes = changed_fields(_compared_part(wanted, wanted), _compared_part(live, wanted))
    return [change for change in changes if not _means_the_same(change, defaults)]


def _compared_part(item: Object, wanted: Object) -> Object:
    metadata = {}
    for field in ("labels", "annotations"):
        stated = wanted["metadata"].get(field) or {}
        marks = item["metadata"].get(field) or {}
        metadata[field] = {key: value for key, value in marks.items() if _is_compared(key, stated)}
    body = {key: value for key, value in item.items() if key not in ("apiVersion", "status", "stringData")}
    # The reader of saved files gives every object a `spec`.
    return {"spec": {}} | body | {"metadata": metadata}


def _is_compared(key: str, stated: Mapping[str, str]) -> bool:
    if within(key, "pulumi.com"):
        return False
    return key in stated or key in _OBEYED_KEYS or within(key, *_OBEYED_DOMAINS)


def _means_the_same(change: FieldChange, defaults: Mapping[str, object]) -> bool:
    if change.is_entry:
        return False
    if change.before is None:
        return change.after == [] or _is_default(change.keys, change.after, defaults)
    if change.after is None:
        # The API server leaves out empty values. But an empty selector selects everything, and a missing one nothing.
        return not change.before and not change.keys[-1].endswith("Selector")
    amount = quantity.parse(str(change.before))
    is_name = change.keys[0] in ("metadata", "data") or change.keys[-1] == "name"
    return not is_name and amount is not None and amount == quantity.parse(str(change.after))


def _is_default(keys: FieldPath, value: Any, defaults: Mapping[str, object]) -> bool:
    if (path := ".".join(keys)) in defaults:
        return defaults[path] is ANY_VALUE or defaults[path] == value
    if not isinstance(value, dict) or not value:
        return False
    return all(_is_default((*keys, key), inner, defaults) for key, inner in value.items())


def _was_added(steps: Steps, live: Object, are_defaults_known: bool) -> bool:
    """Says whether a client wrote a field, as the API server's record of each field's writers shows."""
    if not live["metadata"].get("managedFields"):
        # kubectl leaves that record out of a saved file.
        return are_defaults_known or steps[0] == "metadata"
    return any(editors_of(steps, live))


def editors_of(steps: Steps, live: Object) -> Iterator[Object]:
    """Yields the entries of `managedFields` whose writers added a field."""
    for writer in live["metadata"].get("managedFields", ()):
        fields = writer.get("fieldsV1") or {}
        depth = _depth_written(fields, steps, live)
        if writer.get("subresource") or depth is None:
            continue
        # A list that is written as a whole includes its defaults, which are no news if the deployment wrote it.
        is_deployment = writer.get("operation") == "Apply" and _depth_written(fields, _OWNER_STEPS, live) is not None
        if depth == len(steps) or not is_deployment:
            yield writer


def _depth_written(fields: Object, steps: Steps, value: Any) -> int | None:
    """Counts the steps to the field, or to the part around it that a writer wrote whole. It is None for neither."""
    for depth, step in enumerate(steps):
        if depth and not fields:
            return depth
        if isinstance(step, Entry):
            value = value[step.position]
            key = next(_keys_of_entry(fields, value), "")
        else:
            value = value[step]
            key = f"f:{step}"
        if key not in fields:
            return None
        fields = fields[key]
    return len(steps)


def _keys_of_entry(fields: Object, entry: Object) -> Iterator[str]:
    return (key for key in fields if key.startswith("k:") and json.loads(key[2:]).items() <= entry.items())
