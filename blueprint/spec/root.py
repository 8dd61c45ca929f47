"""The whole spec."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from blueprint.spec.addons import Addon
from blueprint.spec.base import InvalidValueError, Model, OrOne
from blueprint.spec.cluster import Cluster
from blueprint.spec.gpu_models import GpuModel
from blueprint.spec.pools import Pool
from blueprint.spec.teams import Department, Team
from blueprint.spec.values import Line, Name, matching

FORMAT_VERSION = 1

ObjectName = Annotated[
    str,
    matching(
        r"[A-Z]\w*(/[-a-z0-9.]+){1,3}",
        "an object's name",
        "Write it as the preview does: `Namespace/search`, `PersistentVolumeClaim/search/datasets`.",
    ),
]


def _format_version(value: Any) -> int:
    if str(value) not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
        raise InvalidValueError(
            f"this release reads format {FORMAT_VERSION}, not {value!r}",
            f"Write `version: {FORMAT_VERSION}`, or upgrade Blueprint.",
        )
    return FORMAT_VERSION


class Spec(Model):
    """A GPU cluster and its teams."""

    version: Annotated[int, BeforeValidator(_format_version), WithJsonSchema({"const": FORMAT_VERSION})]
    """The format of this file."""
    extends: Line | None = None
    """Another spec, file or folder, relative to this file. This one then states only what differs."""
    cluster: Cluster
    pools: Annotated[dict[Name, Pool], Field(min_length=1)]
    teams: dict[Name, Team] = {}
    departments: dict[Name, Department] = {}
    addons: dict[Name, Addon] = {}
    """Operators, by their name in the catalogue or by one of your own."""
    gpu_models: dict[Line, GpuModel] = {}
    """Cards that the catalogue lacks."""
    extras: Annotated[list[Line], OrOne()] = []
    """Jinja2 templates of more manifests, rendered for every team. Paths are relative to this file."""
    crds: Annotated[list[Line], OrOne()] = []
    """Files with the CRDs of kinds that `extras` use and Blueprint has no schema for."""
    allow_deletion: Annotated[list[ObjectName], OrOne()] = []
    """Namespaces, volume claims and node pools that a later change may delete, such as `Namespace/search`."""
