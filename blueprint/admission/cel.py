"""Builds CEL that finds the pod templates in any kind of workload, and tests them."""

import json

from blueprint.kube.gpus import Vendor
from blueprint.kube.objects import Object
from blueprint.workloads import Trait, kinds_with
from blueprint.workloads.workload import JOB_SCHEDULER

_GUARDED = kinds_with(Trait.GUARDED)
_EDITABLE = dict.fromkeys(kind.resource for kind in kinds_with(Trait.EDITABLE))

IS_POD = "request.resource.resource == 'pods'"
IS_EDITABLE = "request.resource.resource in [" + ", ".join(f"'{resource}'" for resource in _EDITABLE) + "]"
HAS_JOB_SETTINGS = " || ".join(
    {f"request.resource.group == '{kind.group}'": 0 for kind in _GUARDED if kind.job_settings}
)
JOB_SETTINGS = "object.spec.?jobTemplate.?spec.orValue(object.spec)"


def text(value: str) -> str:
    """Returns the value as a CEL string literal."""
    return json.dumps(value)


def resource_rules(*operations: str) -> list[Object]:
    groups = dict.fromkeys(kind.group for kind in _GUARDED)
    return [
        {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "operations": list(operations),
            "resources": [kind.resource for kind in _GUARDED if kind.group == group],
        }
        for group in groups
    ]


def templates(root: str = "object") -> str:
    """Returns CEL for the list of a workload's pod templates, in which a Pod is its own template."""
    found = _by_workload([" + ".join(_templates_at(root, path) for path in each.templates) for each in _GUARDED])
    return f"({found}).filter(t, has(t.spec) && has(t.spec.containers))"


def located_templates() -> str:
    """Returns CEL for a list of `{path, template}`, where the path is a JSON pointer. It needs Kubernetes 1.33."""
    found = _by_workload([" + ".join(_located_at(path) for path in each.templates) for each in _GUARDED])
    return f"({found}).filter(t, has(t.template.spec) && has(t.template.spec.containers))"


def gpu_resources(template: str, *of: Vendor) -> str:
    """Returns CEL for the names of these vendors' resources that a template requests, which always have a limit."""
    is_gpu = " || ".join(f"k.startsWith({text(prefix)})" for vendor in of for prefix in vendor.prefixes)
    limits = f"{containers(template)}.map(c, c.?resources.?limits.orValue({{}}))"
    per_container = f"{limits}.map(l, l.filter(k, ({is_gpu}) && string(l[k]) != '0').join(','))"
    # Joined and split again, because CEL cannot flatten a list before Kubernetes 1.33.
    return f"{per_container}.join(',').split(',').filter(k, k != '')"


def wants_gpus(template: str, *of: Vendor) -> str:
    return f"size({gpu_resources(template, *of)}) > 0"


def containers(template: str) -> str:
    return f"({template}.spec.containers + {template}.spec.?initContainers.orValue([]))"


def tolerates(template: str, vendor: Vendor) -> str:
    return (
        f"{template}.spec.?tolerations.orValue([]).exists(o, o.?effect.orValue('') in ['', 'NoSchedule'] && ("
        f"o.?operator.orValue('') == 'Exists' ? o.?key.orValue('') in ['', {text(vendor.taint)}]"
        f" : o.?key.orValue('') == {text(vendor.taint)} && o.?value.orValue('') == 'true'))"
    )


def names_scheduler(template: str, scheduler: str) -> str:
    inherited = f"{HAS_JOB_SETTINGS} ? {JOB_SETTINGS}.?schedulerName.orValue('{JOB_SCHEDULER}') : ''"
    return f"{template}.spec.?schedulerName.orValue({inherited}) == '{scheduler}'"


def _by_workload(lists: list[str]) -> str:
    branches = (
        f"request.resource.group == '{kind.group}' && request.resource.resource == '{kind.resource}' ? {found}"
        for kind, found in zip(_GUARDED, lists, strict=True)
    )
    return " :\n".join([*branches, "[]"])


def _get(root: str, path: str, otherwise: str = "{}") -> str:
    return f"{root}.?{path.replace('.', '.?')}.orValue({otherwise})" if path else root


def _templates_at(root: str, path: str) -> str:
    if "[]" in path:
        items, inner = path.split("[]")
        return f"{_get(root, items, '[]')}.map(x, {_get('x', inner)})"
    if "{}" in path:
        items, inner = path.split("{}")
        return f"{_get(root, items)}.map(k, {_get(f'{root}.{items}[k]', inner)})"
    return f"[{_get(root, path)}]"


def _located_at(path: str) -> str:
    def pointer(dotted: str) -> str:
        return "".join(f"/{step}" for step in dotted.split(".") if step)

    for marker in ("[]", "{}"):
        if marker in path:
            items, inner = path.split(marker)
            where = f"'{pointer(items)}/' + string(i) + '{pointer(inner)}'"
            located = f"{{'path': dyn({where}), 'template': dyn({_get('x', inner)})}}"
            return f"{_get('object', items, marker)}.transformList(i, x, {located})"
    return f"[{{'path': dyn('{pointer(path)}'), 'template': dyn({_get('object', path)})}}]"
