"""Writes the commands that label and taint existing nodes, which neither Argo CD nor Flux can do safely."""

import re
import shlex
from collections.abc import Iterator

from blueprint.base.kube.objects import Object, identity, labels_of
from blueprint.model.plan import Compiled, names

_HEAD = """\
#!/bin/sh
# Gives the pools' nodes their labels and taints. Run it against the cluster whenever this file changes or a node joins.
set -eu
"""
_MAY_FAIL = " || true"
_REMOVAL = re.compile(rf"^kubectl (label|taint) nodes (\S+)((?: \S+-)+){re.escape(_MAY_FAIL)}$", re.MULTILINE)


def script(compiled: Compiled, earlier: list[Object], earlier_script: str) -> str | None:
    """Returns the script, or None if the spec names and selects no node. `earlier` has the last tree's patches."""
    patches = {identity(item).name: item for item in compiled.objects if item["kind"] == "Node"}
    before = {identity(item).name: item for item in earlier if item["kind"] == "Node"}
    commands: list[list[str]] = []
    for pool in compiled.plan.pools.values():
        if selector := pool.spec.nodes.selector:
            nodes = "--selector=" + ",".join(f"{key}={value}" for key, value in selector.items())
            labels = pool.labels | {names.OWNER_LABEL: compiled.plan.cluster.name}
            commands += _setting(nodes, labels, [taint.model_dump() for taint in pool.taints])
            queue_labels = [*pool.selector, *filter(None, [compiled.plan.scheduler.node_group_label])]
            for name in pool.spec.out_of_service:
                commands.append(["label", "nodes", name, *(f"{key}-" for key in queue_labels)])
    removals = list(_still_to_remove(earlier_script, patches))
    removals += [command for name, patch in before.items() for command in _removing(name, patch, patches.get(name))]
    for name, patch in patches.items():
        commands += _setting(name, labels_of(patch), _taints(patch))
    if not commands and not removals:
        return None
    # Removing what is not there fails, and so would a second run.
    lines = [f"{shlex.join(['kubectl', *command])}{_MAY_FAIL}\n" for command in removals]
    return _HEAD + "".join([*lines, *(f"{shlex.join(['kubectl', *command])}\n" for command in commands)])


def _still_to_remove(earlier_script: str, patches: dict[str, Object]) -> Iterator[list[str]]:
    """Yields the earlier script's removals that still hold, since nothing says whether it has been run."""
    for verb, name, written in _REMOVAL.findall(earlier_script):
        removals = written.split()
        patch = patches.get(name, {"metadata": {}})
        wanted = [*labels_of(patch), *(f"{taint['key']}:{taint['effect']}" for taint in _taints(patch))]
        if left := [removal for removal in removals if removal.removesuffix("-") not in wanted]:
            yield [verb, "nodes", name, *left]


def _taints(patch: Object | None) -> list[Object]:
    return list((patch or {}).get("spec", {}).get("taints", ()))


def _setting(nodes: str, labels: dict[str, str], taints: list[Object]) -> Iterator[list[str]]:
    yield ["label", "nodes", nodes, "--overwrite", *(f"{key}={value}" for key, value in labels.items())]
    if taints:
        written = (f"{taint['key']}={taint['value']}:{taint['effect']}" for taint in taints)
        yield ["taint", "nodes", nodes, "--overwrite", *written]


def _removing(name: str, before: Object, after: Object | None) -> Iterator[list[str]]:
    if labels := [key for key in labels_of(before) if not after or key not in labels_of(after)]:
        yield ["label", "nodes", name, *(f"{key}-" for key in labels)]
    staying = {(taint["key"], taint["effect"]) for taint in _taints(after)}
    for taint in _taints(before):
        if (taint["key"], taint["effect"]) not in staying:
            yield ["taint", "nodes", name, f"{taint['key']}:{taint['effect']}-"]
