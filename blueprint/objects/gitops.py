"""Lays objects out as files for a GitOps tool."""

from collections import defaultdict

from blueprint.kube.objects import Object
from blueprint.objects.lifecycle import is_patch
from blueprint.plan.manifest import team_of
from blueprint.text import yaml_text

_PATCHES = "patches.yaml"


def as_files(objects: list[Object]) -> dict[str, str]:
    grouped: defaultdict[str, list[Object]] = defaultdict(list)
    for item in objects:
        team = team_of(item)
        grouped[_PATCHES if is_patch(item) else f"teams/{team}.yaml" if team else "cluster.yaml"].append(item)
    # Not the patches: applying a Node replaces all its taints, and pruning a Node or a Cluster deletes it.
    resources = [name for name in grouped if name != _PATCHES]
    kustomization = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources}
    return {name: yaml_text.dump(*items) for name, items in (grouped | {"kustomization.yaml": [kustomization]}).items()}
