"""What a team's members may do.

The built-in `edit` role is not used: it can rewrite NetworkPolicies, and add-ons aggregate their own rights into it.
"""

from collections.abc import Iterator

from blueprint.kube.objects import Object
from blueprint.plan.cluster import Plan
from blueprint.plan.manifest import in_namespace, manifest

_API = "rbac.authorization.k8s.io/v1"
_MEMBER, _OBSERVER = "blueprint-team-member", "blueprint-cluster-observer"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete", "deletecollection"]

_WRITABLE = {
    "": "configmaps persistentvolumeclaims pods pods/attach pods/ephemeralcontainers pods/eviction pods/exec"
    " pods/portforward pods/proxy secrets serviceaccounts services services/proxy",
    "apps": "deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "batch.volcano.sh": "cronjobs jobs",
    "jobset.x-k8s.io": "jobsets",
    "kubeflow.org": "jaxjobs mpijobs pytorchjobs",
    "kubernetes.dask.org": "daskautoscalers daskclusters daskjobs daskworkergroups daskworkergroups/scale",
    "leaderworkerset.x-k8s.io": "leaderworkersets",
    "monitoring.coreos.com": "podmonitors servicemonitors",
    "policy": "poddisruptionbudgets",
    "ray.io": "rayclusters rayjobs rayservices",
    "scheduling.volcano.sh": "podgroups",
    "serving.kserve.io": "inferenceservices",
    "sparkoperator.k8s.io": "sparkapplications",
    "trainer.kubeflow.org": "trainjobs",
    # Kubernetes lets a member grant only rights that they hold.
    "rbac.authorization.k8s.io": "rolebindings roles",
}
_READABLE = {
    "": "endpoints events limitranges namespaces pods/log resourcequotas",
    "events.k8s.io": "events",
    "gateway.networking.k8s.io": "httproutes",
    "keda.sh": "scaledobjects",
    "kueue.x-k8s.io": "localqueues workloads",
    "metrics.k8s.io": "pods",
    "networking.k8s.io": "networkpolicies",
    "serving.kserve.io": "llminferenceservices",
}
_OBSERVABLE = {
    "": "nodes",
    "kueue.x-k8s.io": "clusterqueues cohorts resourceflavors workloadpriorityclasses",
    "scheduling.k8s.io": "priorityclasses",
    "scheduling.volcano.sh": "queues",
    "storage.k8s.io": "storageclasses",
}


def objects(plan: Plan) -> Iterator[Object]:
    yield manifest(_API, "ClusterRole", _MEMBER, rules=_rules(_WRITABLE, _WRITE) + _rules(_READABLE, _READ))
    yield manifest(_API, "ClusterRole", _OBSERVER, rules=_rules(_OBSERVABLE, _READ))
    for team in plan.teams.values():
        if subjects := [_reference("Group", group) for group in team.groups]:
            member, observer = (_reference("ClusterRole", role) for role in (_MEMBER, _OBSERVER))
            yield in_namespace(team, _API, "RoleBinding", _MEMBER, roleRef=member, subjects=subjects)
            name = f"{_OBSERVER}-{team.name}"
            yield manifest(_API, "ClusterRoleBinding", name, team=team, roleRef=observer, subjects=subjects)


def _rules(resources: dict[str, str], verbs: list[str]) -> list[Object]:
    return [{"apiGroups": [group], "resources": each.split(), "verbs": verbs} for group, each in resources.items()]


def _reference(kind: str, name: str) -> Object:
    return {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name}
