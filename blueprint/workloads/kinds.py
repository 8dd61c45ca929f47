"""Finds the sets of identical pods in each kind of workload."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from blueprint.objects.manifest import Object
from blueprint.spec.reader import KeyPath
from blueprint.workloads.pods import Metadata, Part, PodSpec, is_variable

P = TypeVar("P", bound=Part)

_KSERVE_CONTAINERS = (
    "model",
    "sklearn",
    "xgboost",
    "tensorflow",
    "pytorch",
    "triton",
    "onnx",
    "huggingface",
    "pmml",
    "lightgbm",
    "paddle",
    "art",
)
_KSERVE_DEFAULTS = {"cpu": "1", "memory": "2Gi"}
_SPARK_POD_KEYS = (
    "tolerations",
    "nodeSelector",
    "affinity",
    "priorityClassName",
    "schedulerName",
    "hostNetwork",
    "initContainers",
)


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


def _typed(item: Object, path: KeyPath, shape: type[Any]) -> Any:
    if not isinstance(found := value_at(item, path) or shape(), shape):
        raise MalformedError(path, "a list" if shape is list else "a mapping", found)
    return found


def _entries(item: Object, path: KeyPath, shape: type[Any] = list) -> list[KeyPath]:
    found = _typed(item, path, shape)
    return [(*path, step) for step in (range(len(found)) if shape is list else found)]


def number_at(item: Object, path: KeyPath, default: int = 1) -> int:
    if (found := value_at(item, path)) is None or is_variable(found):
        return default
    if type(found) is not int or found < 0:
        raise MalformedError(path, "a whole number", found)
    return found


def _parsed(model: type[P], value: Any, path: KeyPath) -> P:
    try:
        return model.model_validate(value or {})
    except ValidationError as error:
        first = error.errors()[0]
        expected = {"string": "text in quotes", "list": "a list", "missing": "a value", "too": "an entry"}
        raise MalformedError(
            (*path, *first["loc"]), expected.get(first["type"].partition("_")[0], "a mapping"), first["input"]
        ) from None


def _template(item: Object, path: KeyPath, count: int) -> PodSet:
    spec, metadata = (*path, "spec"), (*path, "metadata")
    return PodSet(
        count, _parsed(PodSpec, value_at(item, spec), spec), _parsed(Metadata, value_at(item, metadata), metadata), spec
    )


def _replicated(item: Object, path: KeyPath) -> PodSet:
    return _template(item, (*path, "template"), number_at(item, (*path, "replicas")))


def _job(item: Object, path: KeyPath, copies: int = 1) -> PodSet:
    at_once = number_at(item, (*path, "parallelism"))
    return _template(item, (*path, "template"), copies * min(at_once, number_at(item, (*path, "completions"), at_once)))


def _job_set(item: Object, path: KeyPath) -> list[PodSet]:
    jobs = _entries(item, (*path, "replicatedJobs"))
    return [_job(item, (*job, "template", "spec"), number_at(item, (*job, "replicas"))) for job in jobs]


def _kubeflow(key: str) -> Callable[[Object], list[PodSet]]:
    return lambda item: [_replicated(item, role) for role in _entries(item, ("spec", key), dict)]


def _ray(item: Object, path: KeyPath) -> Iterator[PodSet]:
    # A RayJob may run on a cluster that exists already.
    if value_at(item, path):
        yield _template(item, (*path, "headGroupSpec", "template"), 1)
    for group in _entries(item, (*path, "workerGroupSpecs")):
        replicas = max(number_at(item, (*group, key), 0) for key in ("replicas", "minReplicas"))
        yield _template(item, (*group, "template"), replicas * number_at(item, (*group, "numOfHosts")))


def _inference_service(item: Object) -> Iterator[PodSet]:
    """KServe fills in each request and limit that is missing, and passes its labels on to the pods."""
    for path in (("spec", part) for part in ("predictor", "transformer", "explainer")):
        if not (spec := _typed(item, path, dict)):
            continue
        places = [*((*path, key) for key in _KSERVE_CONTAINERS if key in spec), *_entries(item, (*path, "containers"))]
        containers = [_typed(item, place, dict) for place in places]
        if not places and path[-1] != "predictor":
            continue
        if places:
            stated = {key: _typed(item, (*places[0], "resources", key), dict) for key in ("requests", "limits")}
            containers[0] = containers[0] | {
                "resources": {key: _KSERVE_DEFAULTS | each for key, each in stated.items()}
            }
        metadata = {
            key: _typed(item, ("metadata", key), dict) | _typed(item, (*path, key), dict)
            for key in ("labels", "annotations")
        }
        pod = _parsed(PodSpec, spec | {"containers": containers}, path)
        yield PodSet(
            max(number_at(item, (*path, "minReplicas")), 1),
            pod,
            _parsed(Metadata, metadata, path),
            path,
            {"resources": dotted((*places[0], "resources"))},
        )


def _spark(item: Object) -> Iterator[PodSet]:
    scheduler = value_at(item, ("spec", "batchScheduler"))
    for role in ("driver", "executor"):
        path = ("spec", role)
        settings, spec = _typed(item, path, dict), _typed(item, (*path, "template", "spec"), dict)
        heap = _spark_mebibytes(settings.get("memory", "1g"))
        # Spark adds a tenth for the JVM, or four tenths for Python and R, and at least 384Mi.
        factor = 0.4 if value_at(item, ("spec", "type")) in ("Python", "R") else 0.1
        overhead = _spark_mebibytes(settings.get("memoryOverhead", 0)) or max(int(heap * factor), 384)
        requests = {"cpu": settings.get("coreRequest") or settings.get("cores") or 1, "memory": f"{heap + overhead}Mi"}
        gpu = _typed(item, (*path, "gpu"), dict)
        limits = {str(gpu.get("name")): gpu.get("quantity", 0)} if gpu else {}
        containers = [{"resources": {"requests": requests, "limits": limits}}, *_typed(item, (*path, "sidecars"), list)]
        shared = {
            "nodeSelector": value_at(item, ("spec", "nodeSelector")),
            # Of its batch schedulers, this one is the default scheduler with a plugin.
            "schedulerName": None if scheduler == "kube-scheduler" else scheduler,
        }
        spec = (
            {key: value for key, value in shared.items() if value}
            | spec
            | {key: settings[key] for key in _SPARK_POD_KEYS if key in settings}
        )
        count = number_at(item, (*path, "instances"))
        elsewhere = {"runtimeClassName": f"spec.{role}.template.spec"}
        yield PodSet(
            count,
            _parsed(PodSpec, spec | {"containers": containers}, path),
            _parsed(Metadata, settings, path),
            path,
            elsewhere,
        )


def _spark_mebibytes(written: object) -> int:
    match = re.fullmatch(r"(\d{1,15})([kmgt]?)b?", str(written).lower(), re.ASCII)
    return int(int(match[1]) * 1024.0 ** ("kmgt".index(match[2] or "m") - 1)) if match else 0


def _train_job(item: Object, neighbours: list[Object]) -> Iterator[PodSet]:
    """Its pods come from a runtime, which Kubeflow Trainer 2.2 lets it patch."""
    name, kind = (value_at(item, ("spec", "runtimeRef", key)) for key in ("name", "kind"))
    wanted = (kind or "ClusterTrainingRuntime", name)
    runtime = next((each for each in neighbours if (each["kind"], each["metadata"].get("name")) == wanted), None)
    spec: Object = {"containers": [{"name": "node"}]}
    for owner, root in [
        (runtime or {}, ("spec",)),
        *((item, (*patch, "trainingRuntimeSpec")) for patch in _entries(item, ("spec", "runtimePatches"))),
    ]:
        for job in _entries(owner, (*root, "template", "spec", "replicatedJobs")):
            if value_at(owner, (*job, "name")) == "node":
                found = _typed(owner, (*job, "template", "spec", "template", "spec"), dict)
                spec |= {key: value for key, value in found.items() if owner is runtime or key != "containers"}
    path = ("spec", "trainer")
    if resources := value_at(item, (*path, "resourcesPerNode")):
        spec["containers"] = [{"name": "node", "resources": resources}]
    count = number_at(item, (*path, "numNodes"), number_at(runtime or {}, ("spec", "mlPolicy", "numNodes")))
    patched = (
        "spec.runtimePatches[].trainingRuntimeSpec.template.spec.replicatedJobs[name=node].template.spec.template.spec"
    )
    elsewhere = dict.fromkeys(
        ("runtimeClassName", "schedulerName", "priorityClassName"), f"the pod's spec in the runtime `{name}`"
    )
    elsewhere |= {"tolerations": patched, "nodeSelector": patched, "resources": "spec.trainer.resourcesPerNode"}
    yield PodSet(count, _parsed(PodSpec, spec, path), Metadata(), path, elsewhere, is_partial=runtime is None)


_SPEC = ("spec",)
_KINDS: dict[tuple[str, str], Callable[[Object], Any]] = {
    ("", "Pod"): lambda item: [_template(item, (), 1)],
    ("apps", "Deployment"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "StatefulSet"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "ReplicaSet"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "DaemonSet"): lambda item: [_replicated(item, _SPEC)],
    ("batch", "Job"): lambda item: [_job(item, _SPEC)],
    ("batch", "CronJob"): lambda item: [_job(item, ("spec", "jobTemplate", "spec"))],
    ("batch.volcano.sh", "Job"): lambda item: [_replicated(item, task) for task in _entries(item, ("spec", "tasks"))],
    ("jobset.x-k8s.io", "JobSet"): lambda item: _job_set(item, _SPEC),
    ("kubeflow.org", "PyTorchJob"): _kubeflow("pytorchReplicaSpecs"),
    ("kubeflow.org", "JAXJob"): _kubeflow("jaxReplicaSpecs"),
    ("kubeflow.org", "MPIJob"): _kubeflow("mpiReplicaSpecs"),
    ("ray.io", "RayCluster"): lambda item: _ray(item, _SPEC),
    ("ray.io", "RayJob"): lambda item: _ray(item, ("spec", "rayClusterSpec")),
    ("serving.kserve.io", "InferenceService"): _inference_service,
    ("sparkoperator.k8s.io", "SparkApplication"): _spark,
}


def workload_of(item: Object, neighbours: list[Object] | None = None) -> Workload | None:
    """None for a kind that makes no pods. Raises MalformedError."""
    key = (str(item["apiVersion"]).rpartition("/")[0], item["kind"])
    if key == ("trainer.kubeflow.org", "TrainJob"):
        pod_sets = _train_job(item, neighbours or [])
    elif key in _KINDS:
        pod_sets = _KINDS[key](item)
    elif groups := [group for group, kind in _KINDS if kind == key[1] and key[0] in ("", "extensions")]:
        raise MalformedError(("apiVersion",), f"the group {groups[0] or 'v1'}", item["apiVersion"])
    else:
        return None
    return Workload(item, _parsed(Metadata, item["metadata"], ("metadata",)), list(pod_sets))
