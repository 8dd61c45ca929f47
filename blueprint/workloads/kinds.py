"""Finds the sets of identical pods in each kind of workload."""

from collections.abc import Callable, Iterator
from typing import Any

from blueprint.kube.objects import Object
from blueprint.spec.reader import KeyPath
from blueprint.workloads.operators import inference_service, spark_application, train_job
from blueprint.workloads.pods import Metadata, PodSpec
from blueprint.workloads.workload import (
    MalformedError,
    PodSet,
    Workload,
    entries_at,
    number_at,
    parsed,
    value_at,
)


def _template(item: Object, path: KeyPath, count: int) -> PodSet:
    spec, metadata = (*path, "spec"), (*path, "metadata")
    return PodSet(
        count, parsed(PodSpec, value_at(item, spec), spec), parsed(Metadata, value_at(item, metadata), metadata), spec
    )


def _replicated(item: Object, path: KeyPath) -> PodSet:
    return _template(item, (*path, "template"), number_at(item, (*path, "replicas")))


def _job(item: Object, path: KeyPath, copies: int = 1) -> PodSet:
    at_once = number_at(item, (*path, "parallelism"))
    return _template(item, (*path, "template"), copies * min(at_once, number_at(item, (*path, "completions"), at_once)))


def _job_set(item: Object, path: KeyPath) -> list[PodSet]:
    jobs = entries_at(item, (*path, "replicatedJobs"))
    return [_job(item, (*job, "template", "spec"), number_at(item, (*job, "replicas"))) for job in jobs]


def _kubeflow(key: str) -> Callable[[Object], list[PodSet]]:
    return lambda item: [_replicated(item, role) for role in entries_at(item, ("spec", key), dict)]


def _ray(item: Object, path: KeyPath) -> Iterator[PodSet]:
    # A RayJob may run on a cluster that exists already.
    if value_at(item, path):
        yield _template(item, (*path, "headGroupSpec", "template"), 1)
    for group in entries_at(item, (*path, "workerGroupSpecs")):
        replicas = max(number_at(item, (*group, key), 0) for key in ("replicas", "minReplicas"))
        yield _template(item, (*group, "template"), replicas * number_at(item, (*group, "numOfHosts")))


_SPEC = ("spec",)
_KINDS: dict[tuple[str, str], Callable[[Object], Any]] = {
    ("", "Pod"): lambda item: [_template(item, (), 1)],
    ("apps", "Deployment"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "StatefulSet"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "ReplicaSet"): lambda item: [_replicated(item, _SPEC)],
    ("apps", "DaemonSet"): lambda item: [_replicated(item, _SPEC)],
    ("batch", "Job"): lambda item: [_job(item, _SPEC)],
    ("batch", "CronJob"): lambda item: [_job(item, ("spec", "jobTemplate", "spec"))],
    ("batch.volcano.sh", "Job"): lambda item: [_replicated(item, task) for task in entries_at(item, ("spec", "tasks"))],
    ("jobset.x-k8s.io", "JobSet"): lambda item: _job_set(item, _SPEC),
    ("kubeflow.org", "PyTorchJob"): _kubeflow("pytorchReplicaSpecs"),
    ("kubeflow.org", "JAXJob"): _kubeflow("jaxReplicaSpecs"),
    ("kubeflow.org", "MPIJob"): _kubeflow("mpiReplicaSpecs"),
    ("ray.io", "RayCluster"): lambda item: _ray(item, _SPEC),
    ("ray.io", "RayJob"): lambda item: _ray(item, ("spec", "rayClusterSpec")),
    ("serving.kserve.io", "InferenceService"): inference_service,
    ("sparkoperator.k8s.io", "SparkApplication"): spark_application,
}


def workload_of(item: Object, neighbours: list[Object] | None = None) -> Workload | None:
    """None for a kind that makes no pods. Raises MalformedError."""
    key = (str(item["apiVersion"]).rpartition("/")[0], item["kind"])
    if key == ("trainer.kubeflow.org", "TrainJob"):
        pod_sets = train_job(item, neighbours or [])
    elif key in _KINDS:
        pod_sets = _KINDS[key](item)
    elif groups := [group for group, kind in _KINDS if kind == key[1] and key[0] in ("", "extensions")]:
        raise MalformedError(("apiVersion",), f"the group {groups[0] or 'v1'}", item["apiVersion"])
    elif kinds := [kind for group, kind in _KINDS if (group, kind.lower()) == (key[0], key[1].lower())]:
        raise MalformedError(("kind",), f"the spelling {kinds[0]}", item["kind"])
    else:
        return None
    if not (item["metadata"].get("name") or item["metadata"].get("generateName")):
        raise MalformedError(("metadata", "name"), "a value", None)
    return Workload(item, parsed(Metadata, item["metadata"], ("metadata",)), list(pod_sets))
