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
    """For a project that publishes no chart: its repository, tag and Kustomize folder."""
    values: dict[str, Any] = field(default_factory=dict)
    tolerations: list[str] = field(default_factory=list)
    """Paths of values that take the GPU pools' tolerations when there is no CPU pool."""
    every_node: list[str] = field(default_factory=list)
    """Paths of values that take every pool's tolerations."""
    images: dict[str, str] = field(default_factory=dict)
    """Paths of values that hold a registry, with their defaults."""


@dataclass(frozen=True)
class Entry:
    namespace: str
    releases: dict[str, Chart]
    privileged: bool = False
    needs: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """What must stand before it in the file, beside what it needs."""
    provides: list[str] = field(default_factory=list)
    oldest_minor: int = 0


def _entry(releases: dict[str, Any], **fields: Any) -> Entry:
    charts = {name: Chart(every_node=each.pop("everyNode", []), **each) for name, each in releases.items()}
    return Entry(releases=charts, oldest_minor=fields.pop("oldestMinor", 0), **fields)


(_DATA,) = yaml_text.load_documents(files(__package__).joinpath("addon_catalogue.yaml").read_bytes())
ADDONS = {name: _entry(**fields) for name, fields in _DATA.items()}
