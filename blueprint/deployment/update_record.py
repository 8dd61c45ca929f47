"""Keeps the id of the last update that started in the cluster, where a killed update cannot lose it.

The state gets the same id as the update finishes. If the two differ, the state does not describe the cluster.
The record is a ClusterRole without rules, which needs no namespace, and which a preview may read.
"""

from typing import NamedTuple

from blueprint.base.kube.kubectl import Kubectl

_NAME = "blueprint-last-update"
_ID = "blueprint/update"
_KINDS = "blueprint/kinds"


class UpdateRecord(NamedTuple):
    update: str = ""
    since: str = ""
    """When the first of the updates began that have run since one last finished, by the API server's clock."""
    kinds: tuple[str, ...] = ()
    """The kinds of which those updates may have created objects, each as `apiVersion/kind`."""


def read(kubectl: Kubectl) -> UpdateRecord:
    if not (live := kubectl.get("clusterrole", _NAME)):
        return UpdateRecord()
    annotations = live["metadata"].get("annotations", {})
    kinds = tuple(annotations.get(_KINDS, "").split())
    return UpdateRecord(annotations.get(_ID, ""), live["metadata"]["creationTimestamp"], kinds)


def write(kubectl: Kubectl, update: str, kinds: list[str], follows_unfinished: bool) -> None:
    if not follows_unfinished:
        # A new object, so that its creation says when this update began.
        delete(kubectl)
    annotations = {_ID: update, _KINDS: " ".join(kinds)}
    metadata = {"name": _NAME, "annotations": annotations}
    kubectl.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata})


def delete(kubectl: Kubectl) -> None:
    kubectl.run("delete", "clusterrole", _NAME, "--ignore-not-found", "--wait=false")
