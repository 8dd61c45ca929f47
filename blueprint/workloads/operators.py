"""Works out the pods of kinds that have no pod template, as their operators would create them."""

import re
from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.workloads.fields import dotted, entries_at, number_at, parsed, typed_at, value_at
from blueprint.workloads.pods import SCHEDULING_KEYS, Metadata, PodSpec
from blueprint.workloads.workload import PodSet, WorkloadKind

_KSERVE_CONTAINERS = (
    *("model", "sklearn", "xgboost", "tensorflow", "pytorch", "triton"),
    *("onnx", "huggingface", "pmml", "lightgbm", "paddle", "art"),
)
_KSERVE_DEFAULTS = {"cpu": "1", "memory": "2Gi"}
_SPARK_POD_KEYS = (*SCHEDULING_KEYS, "hostNetwork", "initContainers")


def inference_service(_kind: WorkloadKind, item: Object, _neighbours: list[Object]) -> Iterator[PodSet]:
    """KServe fills in each request and limit that is missing, and passes its labels on to the pods."""
    for path in (("spec", part) for part in ("predictor", "transformer", "explainer")):
        if not (spec := typed_at(item, path, dict)):
            continue
        places = [
            *((*path, key) for key in _KSERVE_CONTAINERS if key in spec),
            *entries_at(item, (*path, "containers")),
        ]
        containers = [typed_at(item, place, dict) for place in places]
        if not places and path[-1] != "predictor":
            continue
        if places:
            stated = {key: typed_at(item, (*places[0], "resources", key), dict) for key in ("requests", "limits")}
            containers[0] = containers[0] | {
                "resources": {key: _KSERVE_DEFAULTS | each for key, each in stated.items()}
            }
        metadata = {
            key: typed_at(item, ("metadata", key), dict) | typed_at(item, (*path, key), dict)
            for key in ("labels", "annotations")
        }
        pod = parsed(PodSpec, spec | {"containers": containers}, path)
        count, elsewhere = number_at(item, (*path, "minReplicas")), {"resources": dotted((*places[0], "resources"))}
        yield PodSet(max(count, 1), pod, parsed(Metadata, metadata, path), path, elsewhere)


def spark_application(_kind: WorkloadKind, item: Object, _neighbours: list[Object]) -> Iterator[PodSet]:
    scheduler = value_at(item, ("spec", "batchScheduler"))
    for role in ("driver", "executor"):
        path = ("spec", role)
        settings, spec = typed_at(item, path, dict), typed_at(item, (*path, "template", "spec"), dict)
        heap = _spark_mebibytes(settings.get("memory", "1g"))
        # Spark adds a tenth for the JVM, or four tenths for Python and R, and at least 384Mi.
        factor = 0.4 if value_at(item, ("spec", "type")) in ("Python", "R") else 0.1
        overhead = _spark_mebibytes(settings.get("memoryOverhead", 0)) or max(int(heap * factor), 384)
        requests = {"cpu": settings.get("coreRequest") or settings.get("cores") or 1, "memory": f"{heap + overhead}Mi"}
        gpu = typed_at(item, (*path, "gpu"), dict)
        limits = {str(gpu.get("name")): gpu.get("quantity", 0)} if gpu else {}
        containers = [
            {"resources": {"requests": requests, "limits": limits}},
            *typed_at(item, (*path, "sidecars"), list),
        ]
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
        pod = parsed(PodSpec, spec | {"containers": containers}, path)
        yield PodSet(count, pod, parsed(Metadata, settings, path), path, elsewhere)


def _spark_mebibytes(written: object) -> int:
    match = re.fullmatch(r"(\d{1,15})([kmgt]?)b?", str(written).lower(), re.ASCII)
    return int(int(match[1]) * 1024.0 ** ("kmgt".index(match[2] or "m") - 1)) if match else 0


def train_job(_kind: WorkloadKind, item: Object, neighbours: list[Object]) -> Iterator[PodSet]:
    """A TrainJob's pods come from a runtime, which Kubeflow Trainer 2.2 lets the job patch."""
    name, kind = (value_at(item, ("spec", "runtimeRef", key)) for key in ("name", "kind"))
    wanted = (kind or "ClusterTrainingRuntime", name)
    runtime = next((each for each in neighbours if (each["kind"], each["metadata"].get("name")) == wanted), None)
    spec: Object = {"containers": [{"name": "node"}]}
    for owner, root in [
        (runtime or {}, ("spec",)),
        *((item, (*patch, "trainingRuntimeSpec")) for patch in entries_at(item, ("spec", "runtimePatches"))),
    ]:
        for job in entries_at(owner, (*root, "template", "spec", "replicatedJobs")):
            if value_at(owner, (*job, "name")) == "node":
                found = typed_at(owner, (*job, "template", "spec", "template", "spec"), dict)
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
    yield PodSet(count, parsed(PodSpec, spec, path), Metadata(), path, elsewhere, is_partial=runtime is None)
