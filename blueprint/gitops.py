"""Lays objects out as files for a GitOps tool."""

from collections import defaultdict

from blueprint import yaml_text
from blueprint.objects.manifest import Object, team_of

NODES_FILE = "nodes.yaml"


def as_files(objects: list[Object]) -> dict[str, str]:
    grouped: defaultdict[str, list[Object]] = defaultdict(list)
    for item in objects:
        team = team_of(item)
        grouped[NODES_FILE if item["kind"] == "Node" else f"teams/{team}.yaml" if team else "cluster.yaml"].append(item)
    # Not the nodes: applying one replaces all its taints, and pruning it deletes the node.
    resources = [name for name in grouped if name != NODES_FILE]
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": resources,
    }
    return {name: yaml_text.dump(*items) for name, items in (grouped | {"kustomization.yaml": [kustomization]}).items()}
