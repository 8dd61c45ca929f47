"""Which kinds must exist before which."""

from blueprint.kube.objects import Object, identity
from blueprint.plan.manifest import team_of

_BEFORE_PODS = (
    "Node",
    "NodePool",
    "ComputeClass",
    "PriorityClass",
    "WorkloadPriorityClass",
    "ClusterStorageContainer",
    "Namespace",
    "LocalQueue",
    "LimitRange",
    "ResourceQuota",
    "ServiceAccount",
    "ConfigMap",
    "PersistentVolumeClaim",
)

# In the order of application. An object waits for its own team's objects of these kinds, and for shared ones.
PREREQUISITES: dict[str, tuple[str, ...]] = {
    "Node": (),
    **dict.fromkeys(("EC2NodeClass", "AKSNodeClass", "ComputeClass", "Cluster"), ()),
    "NodePool": ("EC2NodeClass", "AKSNodeClass"),
    "PriorityClass": (),
    "WorkloadPriorityClass": (),
    "ClusterRole": (),
    "ClusterRoleBinding": ("ClusterRole",),
    "ClusterStorageContainer": (),
    "ValidatingAdmissionPolicy": (),
    "ValidatingAdmissionPolicyBinding": ("ValidatingAdmissionPolicy",),
    "MutatingAdmissionPolicy": (),
    "MutatingAdmissionPolicyBinding": ("MutatingAdmissionPolicy",),
    "Topology": (),
    "ResourceFlavor": ("Topology",),
    "Cohort": ("ResourceFlavor",),
    "ClusterQueue": ("ResourceFlavor", "Cohort"),
    "Queue": (),
    # So that on the way out the namespace goes first: a queue cannot be deleted while it holds work.
    "Namespace": ("ClusterQueue", "Queue"),
    **dict.fromkeys(
        (
            "LimitRange",
            "ResourceQuota",
            "LocalQueue",
            "NetworkPolicy",
            "ServiceAccount",
            "ConfigMap",
            "PersistentVolumeClaim",
            "PodMonitor",
            "PrometheusRule",
            "PodDisruptionBudget",
        ),
        ("Namespace",),
    ),
    "RoleBinding": ("Namespace", "ClusterRole"),
    "InferenceService": _BEFORE_PODS,
    "LLMInferenceService": _BEFORE_PODS,
    **dict.fromkeys(("HorizontalPodAutoscaler", "ScaledObject", "HTTPRoute"), ("Namespace", "InferenceService")),
}
_RANK = {kind: rank for rank, kind in enumerate(PREREQUISITES)}


def prerequisites(kind: str) -> tuple[str, ...]:
    return PREREQUISITES.get(kind, _BEFORE_PODS)


def sort_key(item: Object) -> tuple[object, ...]:
    """Shared objects first, then each team's, in an order that `kubectl apply` can follow."""
    return team_of(item), _RANK.get(item["kind"], len(_RANK)), identity(item)
