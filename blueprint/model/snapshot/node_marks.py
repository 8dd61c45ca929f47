"""Reads the labels and taints that Blueprint adds to a node."""

import json
from typing import Any

from blueprint.base.kube.objects import Object, labels_of
from blueprint.model.plan import names

ADDED = "blueprint/added"
"""This annotation on a node lists what Blueprint added, so that nothing else is ever removed."""


def added_to(node: Object) -> dict[str, Any]:
    """Returns the keys of our `labels` and `taints`, and the earlier value of each label that a home has `narrowed`."""
    added: dict[str, Any] = json.loads(node["metadata"].get("annotations", {}).get(ADDED, "{}"))
    return {"labels": [], "taints": [], "narrowed": {}} | added


def may_overwrite(node: Object, key: str, labels: dict[str, str]) -> bool:
    """Says whether Blueprint may give one of these labels to a node that has another value for it."""
    # The GPU Operator writes a MIG label of its own on every node that has none. A home's may be set by hand.
    if key in (names.MIG_CONFIG_LABEL, names.HOME_LABEL) or is_narrowed(node, key, labels):
        return True
    return key in added_to(node)["labels"]


def is_narrowed(node: Object, key: str, labels: dict[str, str]) -> bool:
    """Says whether one of these labels moves a node from its pool's node group to that of a home in the pool."""
    owner = labels.get(names.HOME_LABEL, names.COMMON)
    return owner != names.COMMON and labels[key] == names.node_group(labels_of(node).get(key, ""), owner)


def taint_key(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"


def lacking_from(node: Object, patch: Object) -> list[str]:
    """Names the labels and the taints of a patch that the node does not have."""
    labels = labels_of(node)
    lacking_labels = [f"{key}={value}" for key, value in labels_of(patch).items() if labels.get(key) != value]
    taints = {taint_key(taint) for taint in node["spec"].get("taints", [])}
    wanted_taints = [taint_key(taint) for taint in patch.get("spec", {}).get("taints", [])]
    return lacking_labels + [key for key in wanted_taints if key not in taints]
