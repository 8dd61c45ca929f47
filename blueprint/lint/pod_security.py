"""Predicts what the Pod Security level of a team's namespace rejects."""

from collections.abc import Iterator

from blueprint.findings import rules
from blueprint.kube.objects import field_at
from blueprint.text.prose import listed
from blueprint.workloads import PodSet, Prediction, Target, Workload, is_variable
from blueprint.workloads.fields import value_at

_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
}
_RESTRICTED_FIX = (
    "Give the pod `securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: "
    "RuntimeDefault}}`, and "
    "each container `securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`."
)


def pod_security_faults(workload: Workload, pods: PodSet, target: Target) -> Iterator[Prediction]:
    level = target.team.pod_security if target.team else "privileged"
    if level != "privileged" and (found := sorted(set(_beyond_baseline(pods)))):
        rdma = " For RDMA, the team needs `rdma: true` in the spec." if "the capability IPC_LOCK" in found else ""
        message = f"Pod Security `{level}` forbids {listed(found)}"
        yield target.refused(rules.POD_SECURITY, pods.path, message, f"Remove it.{rdma}")
    elif level == "restricted" and (found := sorted(set(_beyond_restricted(pods)))):
        message = f"Pod Security `restricted` forbids {listed(found)}"
        if workload.kind.templates:
            yield target.refused(rules.POD_SECURITY, pods.path, message, _RESTRICTED_FIX)
        else:
            yield target.risk(
                rules.NOT_JUDGED, pods.path, f"unless its operator sees to it, {message}", _RESTRICTED_FIX
            )


def _beyond_baseline(pods: PodSet) -> Iterator[str]:
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if (pods.pod.model_extra or {}).get(key) is True)
    yield from ("hostPath volumes" for volume in pods.pod.volumes if "hostPath" in volume)
    for container in [*pods.pod.containers, *pods.pod.init_containers]:
        context = container.security_context
        if context.get("privileged") is True:
            yield "privileged containers"
        added = value_at(context, ("capabilities", "add"))
        for each in added if isinstance(added, list) else ():
            if str(each) not in _BASELINE_CAPABILITIES and not is_variable(each):
                yield f"the capability {each}"
        yield from ("hostPort" for port in container.ports if port.get("hostPort"))


def _beyond_restricted(pods: PodSet) -> Iterator[str]:
    shared = (pods.pod.model_extra or {}).get("securityContext")
    yield from (f"{key} volumes" for volume in pods.pod.volumes for key in volume.keys() - _RESTRICTED_VOLUMES)
    for context in (each.security_context for each in [*pods.pod.containers, *pods.pod.init_containers]):

        def stated(*path: str, context: object = context) -> set[str]:
            return {str(value) for each in (shared, context) if (value := field_at(each, path)) is not None}

        dropped, added = (field_at(context, ("capabilities", key)) for key in ("drop", "add"))
        profiles = stated("seccompProfile", "type")
        faults = {
            "privilege escalation": context.get("allowPrivilegeEscalation") is not False,
            "running as root": stated("runAsNonRoot") != {"True"} or "0" in stated("runAsUser"),
            "running without a seccomp profile": not profiles or "Unconfined" in profiles,
            "capabilities": not isinstance(dropped, list)
            or "ALL" not in dropped
            or added not in (None, [], ["NET_BIND_SERVICE"]),
        }
        yield from (fault for fault, holds in faults.items() if holds)
