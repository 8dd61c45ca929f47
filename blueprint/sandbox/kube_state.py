"""Stands in for kube-state-metrics, with the series that the alerts read about services' pods and Deployments."""

from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.sandbox.servers.proxy import is_ready


def metrics(items: list[Object]) -> str:
    # Every namespace with a service is a team's, which the alerts recognise by this quota.
    namespaces = {item["metadata"]["namespace"] for item in items}
    lines = [f'kube_resourcequota{{namespace="{each}",resourcequota="blueprint-serving"}} 1' for each in namespaces]
    for item in items:
        own = f'namespace="{item["metadata"]["namespace"]}",{item["kind"].lower()}="{item["metadata"]["name"]}"'
        lines += _pod(item, own) if item["kind"] == "Pod" else _deployment(item, own)
    return "".join(f"{line}\n" for line in lines)


def _pod(pod: Object, own: str) -> Iterator[str]:
    yield f'kube_pod_status_phase{{{own},phase="{pod["status"]["phase"]}"}} 1'
    yield f'kube_pod_status_ready{{{own},condition="false"}} {int(not is_ready(pod))}'
    for key, kind in (("initContainerStatuses", "init_container"), ("containerStatuses", "container")):
        for status in pod["status"].get(key, ()):
            if reason := status["state"].get("waiting", {}).get("reason"):
                yield f'kube_pod_{kind}_status_waiting_reason{{{own},container="{status["name"]}",reason="{reason}"}} 1'


def _deployment(deployment: Object, own: str) -> Iterator[str]:
    yield f"kube_deployment_spec_replicas{{{own}}} {deployment['spec']['replicas']}"
    yield f"kube_deployment_status_replicas_available{{{own}}} {deployment['status'].get('availableReplicas', 0)}"
