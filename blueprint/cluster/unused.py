"""Says whether a namespace or a volume claim holds nothing that anyone would miss."""

from collections.abc import Iterator

from blueprint.base.kube.kubectl import Kubectl, KubectlError
from blueprint.base.kube.objects import Object, field_at, identity
from blueprint.model.plan import names
from blueprint.model.snapshot.snapshot import Snapshot

_CLAIM = "PersistentVolumeClaim"
_IN_EVERY_NAMESPACE = ("ServiceAccount default", "ConfigMap kube-root-ca.crt")


def is_unused(kubectl: Kubectl, own_objects: Snapshot, item: Object) -> bool:
    if item["kind"] == _CLAIM:
        return bool(field_at(item, ("status", "phase")) == "Pending")
    if item["kind"] != "Namespace":
        return False
    name = identity(item).name
    if not all(is_unused(kubectl, own_objects, claim) for claim in own_objects.in_namespace(name, _CLAIM)):
        return False
    try:
        return not any(_others_objects_in(kubectl, name))
    except KubectlError:
        return False


def _others_objects_in(kubectl: Kubectl, namespace: str) -> Iterator[str]:
    listable = kubectl.api_resources("--namespaced", "--verbs=list,delete", "--output=name")
    resources = ",".join(name for name in listable if not name.startswith("events"))
    columns = "--output=custom-columns=KIND:.kind,NAME:.metadata.name,OWNER:.metadata.ownerReferences[0].kind"
    flags = (f"--namespace={namespace}", f"--selector=!{names.OWNER_LABEL}", "--no-headers", columns)
    for row in kubectl.run("get", resources, *flags).splitlines():
        kind, name, owner = row.split()
        if owner == "<none>" and kind != "Endpoints" and f"{kind} {name}" not in _IN_EVERY_NAMESPACE:
            yield f"{kind}/{name}"
