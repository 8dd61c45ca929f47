"""Writes the distributed starters of a team's guide as Volcano Jobs."""

from blueprint.backends.schedulers.volcano import RAY_QUEUE_LABEL, queue_name
from blueprint.base.kube.objects import Object
from blueprint.model.plan import names
from blueprint.model.workloads.starters import WORKERS, Starter, StarterPods


def pytorch(pods: StarterPods, gpus: int) -> list[Object]:
    template = pods.pytorch_worker(gpus, "pytorch-worker-0.pytorch", "VC_TASK_INDEX")
    task = {"name": "worker", "replicas": WORKERS, "template": template}
    return [_job(pods, "pytorch", [task], {"env": []}, one_segment=True)]


def nccl_test(pods: StarterPods, gpus: int, purpose: str) -> Starter:
    launcher = pods.nccl_launcher(gpus, ' --host "$MPI_HOST" --oversubscribe')
    done = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    tasks: list[Object] = [
        {"name": "launcher", "replicas": 1, "policies": done, "template": launcher},
        {"name": "worker", "replicas": WORKERS, "template": pods.nccl_worker(gpus)},
    ]
    plugins = {"ssh": [], "mpi": ["--master=launcher", "--worker=worker", "--port=22"]}
    # A launcher on a CPU node is in no segment, which a hard limit would forbid.
    job = _job(pods, "nccl-test", tasks, plugins, one_segment=not pods.team.cpu_quotas)
    return Starter("nccl-test", purpose, [job])


def ray_labels(pods: StarterPods) -> dict[str, str]:
    # KubeRay reads these labels when its Volcano batch scheduler is on, and makes the pods one gang.
    return {
        RAY_QUEUE_LABEL: queue_name(pods.team.queue, pods.quota.pool.name),
        "ray.io/priority-class-name": names.priority_class(pods.team.batch_tier),
    }


def _job(pods: StarterPods, name: str, tasks: list[Object], plugins: Object, one_segment: bool) -> Object:
    spec = {
        "schedulerName": "volcano",
        "queue": queue_name(pods.team.queue, pods.quota.pool.name),
        "priorityClassName": names.priority_class(pods.team.batch_tier),
        "minAvailable": sum(task["replicas"] for task in tasks),
        "maxRetry": 20,
        "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
        "plugins": {"svc": ["--disable-network-policy=true"], **plugins},
        "tasks": tasks,
    }
    if pods.quota.pool.fabric_label:
        spec["networkTopology"] = {"mode": "hard" if one_segment else "soft", "highestTierAllowed": 1}
    return pods.workload("batch.volcano.sh/v1alpha1", "Job", name, spec=spec)
