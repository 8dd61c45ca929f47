"""What every Kubernetes object has in common."""

from typing import Any, NamedTuple

from blueprint.plan import names
from blueprint.plan.services import ServicePlan
from blueprint.plan.teams import TeamPlan
from blueprint.provisioners import nkp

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


def team_of(item: Object) -> str:
    """Empty for an object that all teams share."""
    return str(item["metadata"]["labels"].get(names.TEAM_LABEL, ""))


def service_of(item: Object) -> str:
    return str(item["metadata"]["labels"].get(names.SERVICE_LABEL, ""))


def is_patch(item: Object) -> bool:
    """Whether it is our part of an object that someone else owns."""
    return item["kind"] == "Node" or nkp.is_patch(item)


def present(**fields: Any) -> Object:
    """The fields that are set. Zero and False count as set; an empty mapping or list does not."""
    return {key: value for key, value in fields.items() if value is not None and value != {} and value != []}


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
    metadata["labels"] = ({names.TEAM_LABEL: team.name} if team else {}) | (labels or {})
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata | present(annotations=annotations),
        **body,
    }


def in_namespace(team: TeamPlan, api_version: str, kind: str, name: str, **fields: Any) -> Object:
    return manifest(api_version, kind, name, namespace=team.namespace, team=team, **fields)


def for_service(
    team: TeamPlan,
    service: ServicePlan,
    api_version: str,
    kind: str,
    name: str,
    labels: dict[str, str] | None = None,
    **fields: Any,
) -> Object:
    own = {names.SERVICE_LABEL: service.name} | (labels or {})
    return in_namespace(team, api_version, kind, name, labels=own, **fields)
