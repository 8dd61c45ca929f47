"""Manages a pool's labels and taints on an existing node.

The provider's NodePatch will not do: a node's taints are one atomic list, so applying ours erases everyone else's.
Pulumi's state refers to `NodeProvider` by module and name, so both must stay.
"""

import json
from typing import Any

import pulumi
from pulumi import dynamic

from blueprint.base.kube.kubectl import Kubectl, KubectlError
from blueprint.base.kube.objects import Object, labels_of, present
from blueprint.cluster.connection import Destination, connect_with
from blueprint.compiler.objects.lifecycle import resource_name
from blueprint.deployment.own_provider import OwnProvider
from blueprint.deployment.steps import After
from blueprint.model.snapshot.node_marks import ADDED, added_to, is_narrowed, may_overwrite, taint_key

_ATTEMPTS = 8


def declare(patch: Object, destination: Destination, after: After) -> pulumi.Resource:
    properties = {
        "node": patch["metadata"]["name"],
        **destination.properties,
        "labels": patch["metadata"]["labels"],
        "taints": patch.get("spec", {}).get("taints", []),
    }
    return _Node(
        NodeProvider(),
        destination.prefix + resource_name(patch),
        properties,
        pulumi.ResourceOptions(depends_on=after),
    )


class _Node(dynamic.Resource, module="blueprint", name="Node"):
    pass


class NodeProvider(OwnProvider):
    inputs = ("context", "labels", "taints")

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        settle(connect_with(props), props["node"], props["labels"], props["taints"])
        return dynamic.CreateResult(props["node"], props)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        settle(connect_with(_props), _props["node"], {}, [])

    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        node = connect_with(props).get("node", id_) or {"metadata": {}, "spec": {}}
        tainted = {taint_key(taint) for taint in node["spec"].get("taints", [])}
        still_there = {
            "labels": dict(props["labels"].items() & labels_of(node).items()),
            "taints": [taint for taint in props["taints"] if taint_key(taint) in tainted],
        }
        return dynamic.ReadResult(id_, props | still_there)


def settle(kubectl: Kubectl, name: str, labels: dict[str, str], taints: list[Object]) -> None:
    """Makes these the labels and taints that Blueprint has on a node, and tries again if someone else writes it."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        if not (node := kubectl.get("node", name)):
            return
        patch = json.dumps(_merge(node, labels, taints))
        try:
            kubectl.run("patch", "node", name, "--type=merge", f"--patch={patch}")
            return
        except KubectlError as error:
            if not error.is_reason("Conflict") or not attempts_left:
                raise


def _merge(node: Object, labels: dict[str, str], taints: list[Object]) -> Object:
    """Returns a merge patch that applies only if nobody else has written the node since it was read."""
    before = added_to(node)
    live = labels_of(node)
    our_labels = {key: value for key, value in labels.items() if key not in live or may_overwrite(node, key, labels)}
    # Someone else's label that a home has narrowed is theirs again, with their value, when Blueprint lets go of it.
    narrowed = {key: live[key] for key in our_labels.keys() - set(before["labels"]) if is_narrowed(node, key, labels)}
    narrowed |= {key: value for key, value in before["narrowed"].items() if key in our_labels}
    foreign_taints = [taint for taint in node["spec"].get("taints", []) if taint_key(taint) not in before["taints"]]
    foreign_keys = [taint_key(taint) for taint in foreign_taints]
    our_taints = [taint for taint in taints if taint_key(taint) not in foreign_keys]
    added = {"labels": sorted(our_labels), "taints": sorted(map(taint_key, our_taints))} | present(narrowed=narrowed)
    return {
        "metadata": {
            "resourceVersion": node["metadata"]["resourceVersion"],
            # A null removes a label that Blueprint added before and no longer wants.
            "labels": dict.fromkeys(before["labels"]) | before["narrowed"] | our_labels,
            "annotations": {ADDED: json.dumps(added) if our_labels or our_taints else None},
        },
        "spec": {"taints": foreign_taints + our_taints},
    }
