"""Objects as `kubectl get -o yaml` saves them, with only the fields that matter."""

from support.workloads import TOLERATION

GPU, PRODUCT = "nvidia.com/gpu", "nvidia.com/gpu.product"


def node(name, labels=None, taints=(), memory="500Gi", **gpus):
    size = {"cpu": "64", "memory": memory, "pods": "110"} | {
        f"nvidia.com/{key}": str(value) for key, value in gpus.items()
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"taints": [*taints]},
        "status": {"allocatable": size, "nodeInfo": {"kubeletVersion": "v1.33.4-eks-1"}},
    }


def within(namespace, kind, name, **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **body}


def pod(namespace, name, limits, **spec):
    containers = [{"name": "main", "resources": {"limits": limits}}]
    return within(namespace, "Pod", name, spec={"containers": containers, "tolerations": [TOLERATION], **spec})


def kueue(kind, name, namespace="", **body):
    return within(namespace, kind, name, **body) | {"apiVersion": "kueue.x-k8s.io/v1beta2"}


def flavor(name, **spec):
    return kueue("ResourceFlavor", name, spec=spec)


def queue(name, gpus_by_flavor, **spec):
    flavors = [{"name": each, "resources": [{"name": GPU, "nominalQuota": n}]} for each, n in gpus_by_flavor.items()]
    return kueue(
        "ClusterQueue", name, spec={"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}], **spec}
    )


def local_queue(team):
    return kueue("LocalQueue", "default", team, spec={"clusterQueue": team})
