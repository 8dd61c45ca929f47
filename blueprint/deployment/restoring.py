"""Puts live objects back as the spec has them, where Pulumi's provider sees no difference.

The provider compares only the keys and list entries that it was given, and without a refresh only with its state.
"""

import json
from collections.abc import Iterable

from blueprint.base.findings import CannotRunError
from blueprint.base.kube.comparison import Entry, FieldChange
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object, field_at, identity
from blueprint.base.text.prose import listed
from blueprint.cluster.drift import differences, editors_of
from blueprint.cluster.preflight.objects import immutable_differences
from blueprint.compiler.objects.lifecycle import is_precious
from blueprint.deployment.declared import FIELD_MANAGER, inputs_of

# Each round removes what the one before has uncovered.
_ROUNDS = 3
_WITH_WRITERS = ("--output=json", "--show-managed-fields")


def needs_creating(wanted: Object, live: Object | None) -> bool:
    return live is None or "deletionTimestamp" in live["metadata"] or bool(immutable_differences(wanted, live))


def restore(kubectl: Kubectl, wanted: Object, live: Object | None) -> None:
    """Makes one object as it is wanted, or raises CannotRunError."""
    if live and needs_creating(wanted, live):
        if is_precious(wanted) and "deletionTimestamp" not in live["metadata"]:
            raise CannotRunError(f"{identity(wanted)} could be put back only by deleting it, with all that it holds")
        delete(kubectl, [live], "--timeout=120s")
    for _ in range(_ROUNDS):
        live = _apply(kubectl, wanted)
        if not (left := differences(wanted, live)):
            return
        if removals := _removals(left):
            _disown_defaults(kubectl, wanted, _patch(kubectl, live, removals), {change.path for change in left})
    raise CannotRunError(f"something keeps changing {listed(change.path for change in left)} of {identity(wanted)}")


def _disown_defaults(kubectl: Kubectl, wanted: Object, patched: Object, removed: set[str]) -> None:
    """Forgets who wrote the removed fields that came back at once: the server credits its defaults to a writer."""
    defaults = [change for change in differences(wanted, patched) if change.before is None and change.path in removed]
    editors = [writer for change in defaults for writer in editors_of(change.steps, patched)]
    if editors:
        others = [writer for writer in patched["metadata"]["managedFields"] if writer not in editors]
        _patch(kubectl, patched, [{"op": "replace", "path": "/metadata/managedFields", "value": others}])


def _patch(kubectl: Kubectl, live: Object, operations: list[Object]) -> Object:
    same_object = {"op": "test", "path": "/metadata/uid", "value": live["metadata"]["uid"]}
    flags = ("--type=json", f"--patch={json.dumps([same_object, *operations])}", *_WITH_WRITERS)
    patched: Object = json.loads(kubectl.run("patch", *flags, "--filename=-", stdin=json.dumps(_reference(live))))
    return patched


def _apply(kubectl: Kubectl, wanted: Object) -> Object:
    flags = ("--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}", "--validate=false")
    live: Object = json.loads(
        kubectl.run("apply", *flags, *_WITH_WRITERS, "--filename=-", stdin=json.dumps(inputs_of(wanted)))
    )
    return live


def _removals(changes: list[FieldChange]) -> list[Object]:
    """Returns the JSON patch that removes what others have added, which an apply leaves alone."""
    operations = []
    # From the end, so that removing one entry of a list does not move the next.
    for change in reversed(changes):
        if change.before is None or _is_longer_list(change):
            steps = (str(step.position) if isinstance(step, Entry) else _escaped(step) for step in change.steps)
            path = "/" + "/".join(steps)
            operations += [{"op": "test", "path": path, "value": change.after}, *_removal(path, change)]
    return operations


def _is_longer_list(change: FieldChange) -> bool:
    return isinstance(change.before, list) and isinstance(change.after, list) and len(change.after) > len(change.before)


def _removal(path: str, change: FieldChange) -> list[Object]:
    if change.before is None:
        return [{"op": "remove", "path": path}]
    extra = [position for position, value in enumerate(change.after) if value not in change.before]
    return [{"op": "remove", "path": f"{path}/{position}"} for position in reversed(extra)]


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _reference(item: Object) -> Object:
    metadata = {key: value for key in ("name", "namespace") if (value := field_at(item, ("metadata", key)))}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}


def delete(kubectl: Kubectl, objects: Iterable[Object], *flags: str) -> None:
    if references := [_reference(item) for item in objects]:
        stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": references})
        kubectl.run("delete", "--ignore-not-found", *flags, "--filename=-", stdin=stdin)
