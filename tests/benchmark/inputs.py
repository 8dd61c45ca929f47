"""Manifests and saved clusters of any size."""

import json

from support.specs import write

GPU = "nvidia.com/gpu"
_POD = {
    "tolerations": [{"key": GPU, "operator": "Exists"}],
    "containers": [{"name": "main", "image": "train", "resources": {"requests": {"cpu": "1"}, "limits": {GPU: "1"}}}],
}


def _object(api_version, kind, name, namespace=None, **body):
    metadata = {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata | ({"namespace": namespace} if namespace else {}),
        **body,
    }


def jobs(folder, number):
    spec = {"template": {"spec": _POD | {"restartPolicy": "Never"}}}
    documents = (
        json.dumps(_object("batch/v1", "Job", f"job-{each}", "team-0000", spec=spec)) for each in range(number)
    )
    return write(folder / f"{number}-jobs.yaml", "\n---\n".join(documents))


def saved_cluster(folder, nodes):
    """Full nodes of 8 GPUs, with two waiting pods for each, and a team with a Volcano queue for every five."""
    room = {"cpu": "64", "memory": "512Gi", "pods": "110", GPU: "8"}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    items = [_object("v1", "Node", f"node-{each}", spec={}, status=status) for each in range(nodes)]
    teams = [f"team-{each}" for each in range(max(nodes // 5, 1))]
    for team in teams:
        items.append(_object("v1", "Namespace", team))
        items[-1]["metadata"]["annotations"] = {"scheduling.volcano.sh/queue-name": team}
        items.append(_object("scheduling.volcano.sh/v1beta1", "Queue", team, spec={"deserved": {GPU: "8"}}))
    for each in range(nodes * 10):
        placed = {"nodeName": f"node-{each // 8}"} if each < nodes * 8 else {}
        status = {"phase": "Running" if placed else "Pending"}
        items.append(_object("v1", "Pod", f"pod-{each}", teams[each % len(teams)], spec=_POD | placed, status=status))
    return write(folder / f"{nodes}-nodes.json", json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
