"""Lists every change to an object that the table of kinds does not call harmless, and that nothing else explains."""

from collections import defaultdict
from collections.abc import Container, Iterator

from blueprint.base.kube import quantity
from blueprint.base.kube.comparison import FieldChange, changed_fields
from blueprint.base.kube.objects import Object, identity
from blueprint.base.text.prose import listed
from blueprint.compiler.objects.kinds import kind_named
from blueprint.model.plan import names
from blueprint.model.plan.manifest import service_of, team_of
from blueprint.model.plan.object_kind import HARMLESS, MAY_GRANT_ANYTHING, Meaning
from blueprint.offline.diff.access import AccessChange
from blueprint.offline.diff.effects import Effect
from blueprint.offline.diff.resources import RELEASE, ResourceChange

# Nothing obeys these, or the spec's own changes explain them.
_BOOKKEEPING = (
    *("apiVersion", "kind", "metadata.name", "metadata.namespace"),
    *(f"metadata.labels.{label}" for label in (names.OWNER_LABEL, names.TEAM_LABEL)),
    *(f"metadata.annotations.{key}" for key in (names.DELETABLE_ANNOTATION, names.TIMETABLE_ANNOTATION)),
)


def unexplained(resources: list[ResourceChange], old_teams: Container[str]) -> tuple[list[AccessChange], list[Effect]]:
    access = []
    alike: defaultdict[tuple[Meaning, str, str], list[tuple[str, str]]] = defaultdict(list)
    for change, meaning, what in _doubtful(resources, old_teams):
        if meaning.section == "access":
            access.append(AccessChange(change.action != "delete", change.name, what, is_understood=False))
        else:
            alike[meaning, change.item["kind"], team_of(change.item)].append((change.name, what))
    effects = []
    for (meaning, kind, team), changes in alike.items():
        if meaning.section == "access" or meaning.section == "harmless":
            continue
        subjects = [f"{name} {what}" for name, what in changes]
        if team and len(changes) > 1:
            subjects = [f"{len(changes)} {kind}s of `{team}` change"]
        effects += [Effect(meaning.section, f"{subject}: {meaning.words}") for subject in subjects]
    return access, effects


def _doubtful(
    resources: list[ResourceChange], old_teams: Container[str]
) -> Iterator[tuple[ResourceChange, Meaning, str]]:
    """Yields each change that needs a line, with words such as `changes in spec.rules`."""
    new_namespaces = {identity(change.item).name for change in resources if _is_new(change, "Namespace")}
    for change in resources:
        item = change.item
        kind = kind_named(item["kind"])
        meaning = _meaning_of(change)
        if item["kind"] == RELEASE:
            if change.action == "create":
                yield change, MAY_GRANT_ANYTHING, "is installed"
            continue
        told = (*_BOOKKEEPING, *(kind.told_of_extras if change.is_extra else kind.told))
        if change.before and change.after:
            if paths := [
                field.path for field in change.fields if not field.is_under(*told) and not _loosens(item, field)
            ]:
                yield change, meaning, f"changes in {listed(dict.fromkeys(paths), 3)}"
        elif change.is_extra:
            if any(not field.is_under(*told) for field in _all_fields(item)):
                yield change, meaning, "is created" if change.after else "is deleted"
        elif (
            change.after
            and (not team_of(item) or team_of(item) in old_teams)
            and _narrows_what_runs(item, meaning, new_namespaces)
        ):
            yield change, meaning, "is created"


def _meaning_of(change: ResourceChange) -> Meaning:
    kind = kind_named(change.item["kind"])
    if not change.is_extra or kind.grants_nothing:
        return kind.meaning
    return HARMLESS if kind.is_members_own and team_of(change.item) else MAY_GRANT_ANYTHING


def _is_new(change: ResourceChange, kind: str) -> bool:
    return change.action == "create" and change.item["kind"] == kind


def _all_fields(item: Object) -> Iterator[FieldChange]:
    return changed_fields({"metadata": {"labels": {}, "annotations": {}}, "spec": {}}, _with_empty_parts(item))


def _with_empty_parts(item: Object) -> Object:
    return {"spec": {}} | item | {"metadata": {"labels": {}, "annotations": {}} | item["metadata"]}


def _narrows_what_runs(item: Object, meaning: Meaning, new_namespaces: set[str]) -> bool:
    """Says whether a new generated object limits work that exists, rather than coming with a new team or service."""
    if meaning.section != "changes admission" or service_of(item) or identity(item).namespace in new_namespaces:
        return False
    return bool(team_of(item)) or "AdmissionPolicyBinding" in item["kind"]


def _loosens(item: Object, field: FieldChange) -> bool:
    """Says whether a change only raises or lifts a limit."""
    limits = kind_named(item["kind"]).may_rise
    if not field.is_under(*limits):
        return False
    if field.after is None:
        return field.path not in limits or isinstance(field.before, dict)
    before, after = (quantity.parse(str(amount)) for amount in (field.before, field.after))
    return before is not None and after is not None and after >= before
