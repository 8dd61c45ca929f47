"""Starts objects with the labels that say whose they are, and reads those labels."""

from typing import Any, NamedTuple

from blueprint.base.kube.objects import Object, present
from blueprint.model.plan import names
from blueprint.model.plan.services import ServicePlan
from blueprint.model.plan.teams import TeamPlan


def team_of(item: Object) -> str:
    """Returns the object's team, or empty text if all teams share the object."""
    return str(item["metadata"]["labels"].get(names.TEAM_LABEL, ""))


def service_of(item: Object) -> str:
    return str(item["metadata"]["labels"].get(names.SERVICE_LABEL, ""))


def manifest(
    api_version: str,
    kind: str,
    name: str,
    *,
    namespace: str | None = None,
    team: TeamPlan | None = None,
    labels: dict[str, str] | None = None,
    annotations: dict[str, str] | None = None,
    **body: Any,
) -> Object:
    metadata = present(name=name, namespace=namespace)
    team_label = {names.TEAM_LABEL: team.name} if team else {}
    metadata["labels"] = team_label | (labels or {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | present(annotations=annotations), **body}


def in_namespace(team: TeamPlan, api_version: str, kind: str, name: str, **fields: Any) -> Object:
    return manifest(api_version, kind, name, namespace=team.namespace, team=team, **fields)


def in_each_namespace(team: TeamPlan, api_version: str, kind: str, name: str, **fields: Any) -> list[Object]:
    return [
        manifest(api_version, kind, name, namespace=namespace, team=team, **fields) for namespace in team.namespaces
    ]


def team_queue(team: TeamPlan, api_version: str, kind: str, name: str, spec: Object) -> Object:
    """Returns a team's queue, annotated with the team's namespaces."""
    # A member can list queues and not namespaces, so a queue says where its team works.
    # Not on every queue: after an update of only a queue's metadata, Pulumi's provider can record the queue as it
    # was before, and then a second update shows a change.
    annotations = {}
    if team.namespaces != [team.name]:
        annotations[names.NAMESPACES_ANNOTATION] = ", ".join(team.namespaces)
    return manifest(api_version, kind, name, team=team, annotations=annotations, spec=spec)


def for_service(
    team: TeamPlan,
    service: ServicePlan,
    api_version: str,
    kind: str,
    name: str,
    labels: dict[str, str] | None = None,
    **fields: Any,
) -> Object:
    all_labels = {names.SERVICE_LABEL: service.name} | (labels or {})
    return in_namespace(team, api_version, kind, name, labels=all_labels, **fields)


class DatedQueue(NamedTuple):
    """This is an object that holds a share of the GPUs, and so may change when a loan starts or ends."""

    item: Object
    gpus: int
