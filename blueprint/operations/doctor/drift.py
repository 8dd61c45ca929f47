"""Finds where a cluster's nodes and objects differ from its spec."""

from collections.abc import Iterator

from blueprint.base.findings import Finding, rules
from blueprint.base.kube.objects import Identity, Object, identity, labels_of
from blueprint.base.text.prose import count, listed
from blueprint.cluster.drift import RESTORE, differences
from blueprint.cluster.preflight.nodes import match_nodes
from blueprint.compiler.objects.lifecycle import is_handed_back, is_patch, is_retained
from blueprint.model.plan import Compiled, Plan, names
from blueprint.model.snapshot.node_marks import lacking_from
from blueprint.model.snapshot.snapshot import Snapshot

_DEPLOY = f"Run `{RESTORE}`, or change the spec."


def findings(snapshot: Snapshot, compiled: Compiled) -> Iterator[Finding]:
    ours = {identity(item): item for item in compiled.objects if not is_patch(item)}
    yield from _differing_nodes(snapshot, compiled)
    yield from _missing_objects(snapshot, compiled, ours)
    for key, live in snapshot.by_identity.items():
        if key in ours:
            if paths := [change.path for change in differences(ours[key], live)]:
                yield compiled.finding(rules.OBJECT_DIFFERS, ours[key], f"{key} differs in {listed(paths, 4)}", _DEPLOY)
        elif _should_be_in_the_spec(live, compiled.plan):
            message = f"{key} is marked as this spec's, and is not in it"
            yield compiled.finding(rules.OBJECT_DIFFERS, ("cluster",), message, "Run `pulumi up`, or delete it.")


def _differing_nodes(snapshot: Snapshot, compiled: Compiled) -> Iterator[Finding]:
    patches, node_findings = match_nodes(compiled, snapshot)
    yield from node_findings
    for patch in patches:
        key = identity(patch)
        if lacking := lacking_from(snapshot.by_identity[key], patch):
            message = f"node `{key.name}` lacks {listed(lacking)}"
            yield compiled.finding(rules.NODE_DIFFERS, ("pools",), message, _DEPLOY)


def _missing_objects(snapshot: Snapshot, compiled: Compiled, ours: dict[Identity, Object]) -> Iterator[Finding]:
    kinds = {key.kind for key in ours}
    unsaved_kinds = {kind for kind in kinds if snapshot.is_saved and not snapshot.of_kind(kind)}
    if unsaved_kinds:
        message = f"the files hold no {listed(sorted(unsaved_kinds))}, so those were not compared"
        yield compiled.finding(rules.NOT_EXAMINED, ("cluster",), message, "Save them too.")
    if missing := [str(key) for key in ours if key not in snapshot.by_identity and key.kind not in unsaved_kinds]:
        message = f"the cluster lacks {count(len(missing), 'object')} of the spec: {listed(missing, 6)}"
        yield compiled.finding(rules.OBJECT_DIFFERS, ("cluster",), message, _DEPLOY)


def _should_be_in_the_spec(live: Object, plan: Plan) -> bool:
    return (
        labels_of(live).get(names.OWNER_LABEL) == plan.cluster.name
        and live["kind"] != "Node"
        and not is_retained(live)
        and not is_handed_back(live, plan)
        # Controllers copy their owners' labels on to what they make.
        and not live["metadata"].get("ownerReferences")
    )
