"""Work for the job operators, as a team member would write it."""

from support.workloads import job


def job_set(name, template, size):
    jobs = [{"name": "workers", "template": {"spec": job(name, template, size)["spec"]}}]
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": name},
        "spec": {"replicatedJobs": jobs},
    }


def leader_worker_set(name, template, size):
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name},
        "spec": {"leaderWorkerTemplate": {"size": size, "workerTemplate": template}},
    }


def training_runtime(name, template, scheduler):
    """An administrator writes this, and under Volcano it is what makes a TrainJob a gang."""
    pods = template | {
        "spec": template["spec"] | {"containers": [template["spec"]["containers"][0] | {"name": "node"}]}
    }
    step = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    jobs = [{"name": "node", "template": {"metadata": step, "spec": {"template": pods}}}]
    gang = {"podGroupPolicy": {"volcano": {}}} if scheduler == "volcano" else {}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": name},
        "spec": {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": jobs}}, **gang},
    }


def train_job(name, runtime, size):
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": name},
        "spec": {"runtimeRef": {"name": runtime}, "trainer": {"numNodes": size}},
    }
