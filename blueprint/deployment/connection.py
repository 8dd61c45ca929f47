import json
import os

from blueprint.findings import CannotRunError
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.tools import programs


def connect(context: str) -> Kubectl:
    return Kubectl((programs.kubectl(), *([f"--context={context}"] if context else [])))


def current_context() -> str:
    """Returns the kubeconfig's context, or empty text inside a pod, which uses its service account."""
    try:
        return connect("").run("config", "current-context").strip()
    except KubectlError as error:
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            return ""
        raise CannotRunError(
            f"no cluster is chosen ({error}). Set KUBECONFIG, or run `pulumi config set context NAME`."
        ) from None


def cluster_id(kubectl: Kubectl) -> str:
    """Returns an id that stays the same when the cluster's credentials or address change."""
    return str(json.loads(kubectl.run("get", "--raw=/api/v1/namespaces/kube-system"))["metadata"]["uid"])


def reach(context: str) -> str:
    try:
        return cluster_id(connect(context))
    except KubectlError as error:
        raise CannotRunError(f"cannot reach the cluster of context `{context}`: {error}") from None
