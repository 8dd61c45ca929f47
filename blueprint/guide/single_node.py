import json
from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.text import templates
from blueprint.workloads.starters import PYTORCH_IMAGE, Starter, StarterPods, checkpoint_environment, job_spec

_RBAC = "rbac.authorization.k8s.io"


def starters(pods: StarterPods) -> Iterator[Starter]:
    job = pods.workload("batch/v1", "Job", "train", spec=_training(pods, "train"))
    yield Starter("job", "Trains in one pod, and resumes when preempted", [job])
    nightly = _cron_job(pods, "nightly", "0 2 * * *", _training(pods, "nightly"))
    yield Starter("nightly", "The same, every night at 02:00 UTC", [nightly])
    yield Starter("statefulset", "A long-running pod with a volume of its own", [_stateful_set(pods)])
    yield Starter("drift-check", "Compares two samples every hour, and queues retraining on drift", _drift_check(pods))


def _training(pods: StarterPods, run: str) -> Object:
    command = ["python", "-u", "-c", templates.render("guide/train.py")]
    container = {"image": PYTORCH_IMAGE, "command": command, "env": checkpoint_environment(run)}
    return job_spec(pods.template(container, gpus=1))


def _cron_job(pods: StarterPods, name: str, schedule: str, job: Object) -> Object:
    # Forbid, so that runs do not pile up while the queue is full.
    spec = {"schedule": schedule, "timeZone": "Etc/UTC", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}}
    return pods.workload("batch/v1", "CronJob", name, spec=spec)


def _stateful_set(pods: StarterPods) -> Object:
    container = {"image": PYTORCH_IMAGE, "command": ["bash", "-c", "trap exit TERM; sleep infinity & wait"]}
    template = pods.template(container, gpus=1, restartPolicy="Always")
    template["metadata"]["labels"]["app"] = "workspace"
    template["spec"]["containers"][0]["volumeMounts"].append({"name": "work", "mountPath": "/work"})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}}
    spec = {
        "serviceName": "workspace",
        "replicas": 1,
        "selector": {"matchLabels": {"app": "workspace"}},
        "template": template,
        "volumeClaimTemplates": [{"metadata": {"name": "work"}, "spec": claim}],
    }
    return pods.workload("apps/v1", "StatefulSet", "workspace", spec=spec)


def _drift_check(pods: StarterPods) -> list[Object]:
    name = "drift-check"
    # One name and a time to live, so that a drift that lasts queues one job at a time.
    retraining = pods.workload(
        "batch/v1", "Job", "retrain", spec=_training(pods, "retrain") | {"ttlSecondsAfterFinished": 3600}
    )
    settings = {
        "REFERENCE": "/volumes/datasets/reference.txt",
        "CURRENT": "/volumes/datasets/current.txt",
        "RETRAINING_JOB": json.dumps(retraining),
    }
    container = {
        "image": "python:3.13-slim",
        "command": ["python", "-c", templates.render("guide/drift.py")],
        "env": [{"name": key, "value": value} for key, value in settings.items()],
    }
    role = {"apiGroup": _RBAC, "kind": "Role", "name": name}
    account = {"kind": "ServiceAccount", "name": name, "namespace": pods.team.namespace}
    return [
        pods.workload("v1", "ServiceAccount", name),
        pods.workload(
            f"{_RBAC}/v1", "Role", name, rules=[{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]}]
        ),
        pods.workload(f"{_RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[account]),
        _cron_job(pods, name, "0 * * * *", job_spec(pods.template(container, gpus=0, serviceAccountName=name))),
    ]
