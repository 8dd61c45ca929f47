"""A workload as sets of identical pods, and how its manifest is read when it may have any shape."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from blueprint.kube.objects import Object
from blueprint.spec.reader import KeyPath
from blueprint.workloads.pods import Metadata, Part, PodSpec, amount_of, is_variable

P = TypeVar("P", bound=Part)


class MalformedError(Exception):
    """The API server would not take the value at this path."""

    def __init__(self, path: KeyPath, expected: str, found: Any) -> None:
        super().__init__(expected)
        self.path, self.found = path, found


@dataclass(frozen=True)
class PodSet:
    count: int
    pod: PodSpec
    metadata: Metadata
    path: KeyPath
    """Of the mapping that takes a pod's settings."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """Where a setting goes instead, in words."""
    is_partial: bool = False
    """Its template is in an object that we have not seen."""

    def place_of(self, key: str) -> str:
        return self.elsewhere.get(key) or dotted(self.path)

    def path_of_request(self, resource: str) -> KeyPath:
        """In the container that asks for the most of it."""
        written: dict[KeyPath, int] = {
            (key, index, "resources", side, resource): amount_of(resource, amounts[resource])
            for key, containers in (("containers", self.pod.containers), ("initContainers", self.pod.init_containers))
            for index, container in enumerate(containers)
            for side, amounts in (("requests", container.resources.requests), ("limits", container.resources.limits))
            if resource in amounts and (side == "requests" or resource not in container.resources.requests)
        }
        return (*self.path, *max(written, key=written.__getitem__, default=("resources",)))


class Workload(NamedTuple):
    item: Object
    metadata: Metadata
    pod_sets: list[PodSet]

    @property
    def kind(self) -> str:
        return "Volcano Job" if self.is_volcano_job else str(self.item["kind"])

    @property
    def is_volcano_job(self) -> bool:
        return str(self.item["apiVersion"]).startswith("batch.volcano.sh/")

    @property
    def is_long_running(self) -> bool:
        return self.kind in ("Deployment", "StatefulSet", "ReplicaSet", "InferenceService")

    def text_at(self, *path: str) -> str:
        return str(value_at(self.item, path) or "")


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def value_at(item: Any, path: KeyPath) -> Any:
    for depth, step in enumerate(path):
        if item is None:
            return None
        if not isinstance(item, list if isinstance(step, int) else dict):
            raise MalformedError(path[:depth], "a list" if isinstance(step, int) else "a mapping", item)
        item = item.get(step) if isinstance(item, dict) else item[int(step)]
    return item


def typed_at(item: Object, path: KeyPath, shape: type[Any]) -> Any:
    if not isinstance(found := value_at(item, path) or shape(), shape):
        raise MalformedError(path, "a list" if shape is list else "a mapping", found)
    return found


def entries_at(item: Object, path: KeyPath, shape: type[Any] = list) -> list[KeyPath]:
    found = typed_at(item, path, shape)
    return [(*path, step) for step in (range(len(found)) if shape is list else found)]


def number_at(item: Object, path: KeyPath, default: int = 1) -> int:
    if (found := value_at(item, path)) is None or is_variable(found):
        return default
    if type(found) is not int or found < 0:
        raise MalformedError(path, "a whole number", found)
    return found


def parsed(model: type[P], value: Any, path: KeyPath) -> P:
    try:
        return model.model_validate(value or {})
    except ValidationError as error:
        first = error.errors()[0]
        expected = {"string": "text in quotes", "list": "a list", "missing": "a value", "too": "an entry"}
        raise MalformedError(
            (*path, *first["loc"]), expected.get(first["type"].partition("_")[0], "a mapping"), first["input"]
        ) from None
