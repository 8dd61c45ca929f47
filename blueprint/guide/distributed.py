"""Starters that run as a gang of pods."""

from collections.abc import Iterator

from blueprint.guide.pods import PYTORCH_IMAGE, Starter, StarterPods, checkpoint_environment, job_spec
from blueprint.kube.objects import Object
from blueprint.plan import names
from blueprint.text import templates

_WORKERS = 2
_NCCL_IMAGE = "ghcr.io/coreweave/nccl-tests:12.8.1-devel-ubuntu22.04-nccl2.26.2-1-0708d2e"
_RAY_VERSION = "2.46.0"


def starters(pods: StarterPods) -> Iterator[Starter]:
    if not pods.slot:
        return
    holding, resource = pods.holding, pods.slot.resource
    yield Starter("ray", "A Ray job with a GPU worker. It needs KubeRay", [_ray(pods)])
    if holding.ceiling[resource] < _WORKERS:
        return
    free = holding.guaranteed[resource] - holding.serving_floor[resource]
    gpus = max(min(pods.slot.per_pod, free // _WORKERS), 1) if holding.pool.has_whole_gpus else 1
    yield Starter("pytorch", "Trains across two pods, which start together", _pytorch(pods, gpus))
    if holding.pool.has_whole_gpus:
        needs = "" if pods.volcano else ". It needs the MPI Operator"
        yield Starter("nccl-test", f"Measures all-reduce bandwidth between two pods{needs}", [_nccl_test(pods, gpus)])


def _worker(pods: StarterPods, container: Object, gpus: int, **spec: object) -> Object:
    template = pods.template(container, gpus=gpus, fabric=True, gang=True, **spec)
    if (label := pods.holding.pool.fabric_label) and not pods.volcano:
        template["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"] = label
    return template


def _volcano_job(pods: StarterPods, name: str, tasks: list[Object], plugins: Object, one_segment: bool) -> Object:
    spec = {
        "schedulerName": "volcano",
        "queue": names.volcano_queue(pods.team.name, pods.holding.pool.name),
        "priorityClassName": names.priority_class(pods.team.batch_tier),
        "minAvailable": sum(task["replicas"] for task in tasks),
        "maxRetry": 20,
        "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
        "plugins": {"svc": ["--disable-network-policy=true"], **plugins},
        "tasks": tasks,
    }
    if pods.holding.pool.fabric_label:
        spec["networkTopology"] = {"mode": "hard" if one_segment else "soft", "highestTierAllowed": 1}
    return pods.workload("batch.volcano.sh/v1alpha1", "Job", name, spec=spec)


def _pytorch(pods: StarterPods, gpus: int) -> list[Object]:
    name = "pytorch"
    first, rank = (f"{name}-worker-0", "VC_TASK_INDEX") if pods.volcano else (f"{name}-0", "JOB_COMPLETION_INDEX")
    launch = [
        f"--nnodes={_WORKERS}",
        f"--nproc-per-node={gpus}",
        f"--node-rank=$({rank})",
        f"--master-addr={first}.{name}",
    ]
    backend = {"name": "BACKEND", "value": "nccl" if pods.holding.pool.has_whole_gpus else "gloo"}
    container = {
        "image": PYTORCH_IMAGE,
        "command": ["torchrun", *launch, "--no-python", "python", "-u", "-c", templates.render("guide/train.py")],
        "env": [*checkpoint_environment(name), backend],
    }
    if pods.volcano:
        task = {"name": "worker", "replicas": _WORKERS, "template": _worker(pods, container, gpus)}
        return [_volcano_job(pods, name, [task], {"env": []}, one_segment=True)]
    template = _worker(pods, container, gpus, subdomain=name)
    hosts = {"clusterIP": "None", "selector": {"batch.kubernetes.io/job-name": name}, "publishNotReadyAddresses": True}
    spec = job_spec(template, completionMode="Indexed", completions=_WORKERS, parallelism=_WORKERS)
    return [pods.workload("v1", "Service", name, spec=hosts), pods.workload("batch/v1", "Job", name, spec=spec)]


def _nccl_test(pods: StarterPods, gpus: int) -> Object:
    hosts = ' --host "$MPI_HOST" --oversubscribe' if pods.volcano else ""
    measure = (
        f"mpirun --allow-run-as-root{hosts} -np {_WORKERS * gpus} --map-by ppr:{gpus}:node --bind-to none"
        " -x LD_LIBRARY_PATH -x NCCL_DEBUG=INFO /opt/nccl_tests/build/all_reduce_perf -b 8 -e 1G -f 2 -g 1"
    )
    # OnFailure, because the workers may not be listening yet.
    launcher = pods.template(
        {"image": _NCCL_IMAGE, "command": ["bash", "-c", measure]}, gpus=0, gang=True, restartPolicy="OnFailure"
    )
    listen = "mkdir -p /run/sshd && exec /usr/sbin/sshd -De"
    worker = _worker(pods, {"image": _NCCL_IMAGE, "command": ["bash", "-c", listen]}, gpus)
    if pods.volcano:
        done = [{"event": "TaskCompleted", "action": "CompleteJob"}]
        tasks: list[Object] = [
            {"name": "launcher", "replicas": 1, "policies": done, "template": launcher},
            {"name": "worker", "replicas": _WORKERS, "template": worker},
        ]
        plugins = {"ssh": [], "mpi": ["--master=launcher", "--worker=worker", "--port=22"]}
        # A launcher on a CPU node is in no segment, which a hard limit would forbid.
        return _volcano_job(pods, "nccl-test", tasks, plugins, one_segment=not pods.team.cpu_holdings)
    replicas = {"Launcher": {"replicas": 1, "template": launcher}, "Worker": {"replicas": _WORKERS, "template": worker}}
    spec = {"slotsPerWorker": gpus, "runPolicy": {"cleanPodPolicy": "Running"}, "mpiReplicaSpecs": replicas}
    return pods.workload("kubeflow.org/v2beta1", "MPIJob", "nccl-test", spec=spec)


def _ray(pods: StarterPods) -> Object:
    container = {"image": f"rayproject/ray:{_RAY_VERSION}-gpu"}
    task = "import ray; print(ray.get(ray.remote(num_gpus=1)(lambda: ray.get_gpu_ids()).remote()))"
    cluster = {
        "rayVersion": _RAY_VERSION,
        "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": pods.template(container, gpus=0, gang=True)},
        "workerGroupSpecs": [
            {
                "groupName": "gpu",
                **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), 1),
                "rayStartParams": {"num-gpus": "1"},
                "template": pods.template(container, gpus=1),
            }
        ],
    }
    spec = {
        "entrypoint": f"python -c '{task}'",
        # The operator submits it, which saves a pod.
        "submissionMode": "HTTPMode",
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": cluster,
    }
    job = pods.workload("ray.io/v1", "RayJob", "ray", spec=spec)
    if pods.volcano:
        # Read by KubeRay when its Volcano batch scheduler is on, which makes the pods one gang.
        job["metadata"]["labels"] = {
            "volcano.sh/queue-name": names.volcano_queue(pods.team.name, pods.holding.pool.name)
        }
    return job
