"""Reads addon_catalogue.yaml, which lists the add-ons in the order of installation."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from blueprint.text import yaml_text


@dataclass(frozen=True)
class Chart:
    version: str | None = None
    chart: str | None = None
    repository: str | None = None
    manifests: dict[str, Any] | None = None
    """The repository, tag and Kustomize folder of a project that publishes no chart."""
    values: dict[str, Any] = field(default_factory=dict)
    tolerations: list[str] = field(default_factory=list)
    """The paths of the values that take the GPU pools' tolerations when there is no CPU pool."""
    every_node: list[str] = field(default_factory=list)
    """The paths of the values that take every pool's tolerations."""
    images: dict[str, str] = field(default_factory=dict)
    """The paths of the values that hold a registry, each with its default."""


@dataclass(frozen=True)
class Entry:
    namespace: str
    releases: dict[str, Chart]
    privileged: bool = False
    needs: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """The add-ons that must come earlier in the file, in addition to those in `needs`."""
    provides: list[str] = field(default_factory=list)
    oldest_minor: int = 0


def _entry(releases: dict[str, Any], **fields: Any) -> Entry:
    charts = {name: Chart(every_node=each.pop("everyNode", []), **each) for name, each in releases.items()}
    return Entry(releases=charts, oldest_minor=fields.pop("oldestMinor", 0), **fields)


(_DATA,) = yaml_text.load_documents(files(__package__).joinpath("addon_catalogue.yaml").read_bytes())
ADDONS = {name: _entry(**fields) for name, fields in _DATA.items()}
