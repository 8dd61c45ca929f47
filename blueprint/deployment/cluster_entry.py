"""Manages a pool's entry in a Cluster API Cluster that someone else owns.

The provider's patches will not do: they compare lists by position, so beside other entries ours always differs.
Pulumi's state refers to `EntryProvider` by module and name, so both must stay.
"""

import json
from typing import Any

import pulumi
from pulumi import dynamic

from blueprint.base.kube.objects import Object
from blueprint.cluster.connection import connect
from blueprint.compiler.objects.lifecycle import is_protected, resource_name
from blueprint.deployment.own_provider import OwnProvider
from blueprint.deployment.steps import After
from blueprint.model.plan import names


def declare(patch: Object, context: str, prefix: str, after: After) -> pulumi.Resource:
    pool = patch["metadata"]["labels"][names.NODE_POOL_LABEL]
    # Our labels would mark the whole Cluster as ours.
    metadata = {key: value for key, value in patch["metadata"].items() if key != "labels"}
    metadata["annotations"] = {
        key: value for key, value in metadata["annotations"].items() if key != names.DELETABLE_ANNOTATION
    }
    # As text, because Pulumi would turn its whole numbers into floats.
    properties = {"pool": pool, "context": context, "patch": json.dumps(patch | {"metadata": metadata})}
    options = pulumi.ResourceOptions(protect=is_protected(patch), depends_on=after)
    return _Entry(EntryProvider(), prefix + resource_name(patch), properties, options)


class _Entry(dynamic.Resource, module="blueprint", name="MachineDeployment"):
    pass


class EntryProvider(OwnProvider):
    inputs = ("context", "patch")

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        _apply(props, props["patch"])
        return dynamic.CreateResult(props["pool"], props)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        patch = json.loads(_props["patch"])
        metadata = {key: patch["metadata"][key] for key in ("name", "namespace")}
        empty_patch = {"apiVersion": patch["apiVersion"], "kind": patch["kind"], "metadata": metadata}
        # Applying to a Cluster that is gone would create one.
        if connect(_props["context"]).existing(empty_patch):
            _apply(_props, json.dumps(empty_patch))


def _apply(props: dict[str, Any], patch: str) -> None:
    """Applies under the pool's own field manager, so that what the patch omits is removed, and nothing else."""
    manager = f"--field-manager=blueprint-{props['pool']}"
    connect(props["context"]).run("apply", "--server-side", "--force-conflicts", manager, "--filename=-", stdin=patch)
