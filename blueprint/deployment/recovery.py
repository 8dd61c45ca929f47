"""Finds what Pulumi's state does not know of the cluster, and puts it right before and after Pulumi's own steps.

That is what someone edited by hand, which a refresh restores, and what an unfinished update did, which the next does.
"""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pulumi

from blueprint.base.findings import Finding, rules
from blueprint.base.kube.kubectl import Kubectl, KubectlError
from blueprint.base.kube.objects import Identity, Object, field_at, identity, labels_of
from blueprint.base.text.prose import listed
from blueprint.cluster import drift
from blueprint.cluster.preflight.objects import on_schedule
from blueprint.cluster.reading import read_own_objects, resources_of
from blueprint.compiler.objects.lifecycle import holds_data, is_handed_back, is_precious, is_retained
from blueprint.compiler.objects.order import sort_key
from blueprint.deployment import node_resource, restoring, update_record
from blueprint.deployment.declared import is_plain_object
from blueprint.deployment.state import saved_resources
from blueprint.deployment.update_record import UpdateRecord
from blueprint.model.plan import Compiled, names
from blueprint.model.snapshot.node_marks import added_to, lacking_from, taint_key
from blueprint.model.snapshot.snapshot import Snapshot

_IN_EVERY_NAMESPACE = ("ServiceAccount default", "ConfigMap kube-root-ca.crt")


@dataclass(frozen=True)
class Recovery:
    compiled: Compiled
    kubectl: Kubectl
    snapshot: Snapshot
    prefix: str
    is_quick: bool
    """A quick update reads only the record, and gives way to a whole one if that calls for more."""
    update: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def record(self) -> UpdateRecord:
        return update_record.read(self.kubectl)

    @cached_property
    def _saved(self) -> dict[str, Object] | None:
        """Returns the inputs of this platform's resources by name, or None if the state cannot be read."""
        if (resources := saved_resources()) is None:
            pulumi.log.warn("`pulumi stack export` failed, so it is not known whether the last update finished.")
            return None
        named = ((resource["urn"].split("::", 3)[3], resource.get("inputs") or {}) for resource in resources)
        return {name.removeprefix(self.prefix): inputs for name, inputs in named if name.startswith(self.prefix)}

    @cached_property
    def follows_unfinished(self) -> bool:
        if self.is_quick or not self.record.update:
            return False
        return bool(field_at(self._saved, ("ClusterBinding/last", "update")) != self.record.update)

    @cached_property
    def _wanted(self) -> dict[Identity, Object]:
        return {identity(item): item for item in self.compiled.objects if is_plain_object(item)}

    @cached_property
    def _kinds(self) -> list[str]:
        """Returns the spec's kinds and those of any unfinished update, each as `apiVersion/kind`."""
        earlier = self.record.kinds if self.follows_unfinished else ()
        return sorted({*earlier, *(f"{item['apiVersion']}/{item['kind']}" for item in self._wanted.values())})

    def _read(self) -> Snapshot:
        split = (kind.rpartition("/") for kind in self._kinds)
        resources = resources_of([{"apiVersion": version, "kind": kind} for version, _, kind in split], self.snapshot)
        return read_own_objects(self.kubectl, self.snapshot, self.compiled.plan.cluster.name, resources)

    @cached_property
    def _live(self) -> Snapshot:
        return self._read()

    def _is_saved(self, key: Identity) -> bool:
        return self._saved is not None and str(key) in self._saved

    @cached_property
    def edited(self) -> list[Finding]:
        """Returns a finding for each object that is no longer as the last update left it."""
        if self.is_quick or not self._saved:
            return []
        findings = []
        editor = "by an unfinished update or by hand" if self.follows_unfinished else "in the cluster"
        # The loans' CronJob changes these, so the state does not have their present figures.
        dated = on_schedule(self.compiled, self._live)
        for key, item in self._wanted.items():
            live = self._live.by_identity.get(key)
            applied = item if key in dated else self._saved.get(str(key))
            if not live or not applied or not self._is_saved(key) or _is_dated(applied) != (key in dated):
                continue
            if changes := drift.differences(applied, live):
                message = f"{key} was edited {editor}, in {listed((change.path for change in changes), 4)}"
                fix = f"Run `{drift.RESTORE}` to put it back, or change the spec."
                findings.append(self.compiled.finding(rules.OBJECT_DIFFERS, item, message, fix, severity="warning"))
        return findings

    @property
    def is_state_wrong(self) -> bool:
        return bool(self.edited) or self.follows_unfinished

    @cached_property
    def _leftovers(self) -> list[Object]:
        """Returns what an unfinished update created, and neither this spec nor the state has."""
        if not self.follows_unfinished or self._saved is None:
            return []
        created = [
            item
            for key, item in self._live.by_identity.items()
            if key not in self._wanted
            and not self._is_saved(key)
            and item["metadata"]["creationTimestamp"] >= self.record.since
            and not item["metadata"].get("ownerReferences")
            and not (is_retained(item) or is_handed_back(item, self.compiled.plan))
        ]
        return [item for item in created if not is_precious(item) or self._is_unused(item)]

    def _is_unused(self, item: Object) -> bool:
        if not holds_data(item):
            return False
        if item["kind"] != "Namespace":
            return bool(field_at(item, ("status", "phase")) == "Pending")
        claims = self._live.in_namespace(identity(item).name, "PersistentVolumeClaim")
        return all(map(self._is_unused, claims)) and not any(self._others_objects_in(identity(item).name))

    def _others_objects_in(self, namespace: str) -> Iterator[str]:
        listable = self.kubectl.api_resources("--namespaced", "--verbs=list,delete", "--output=name")
        resources = ",".join(name for name in listable if not name.startswith("events"))
        columns = "--output=custom-columns=KIND:.kind,NAME:.metadata.name,OWNER:.metadata.ownerReferences[0].kind"
        flags = (f"--namespace={namespace}", f"--selector=!{names.OWNER_LABEL}", "--no-headers", columns)
        try:
            rows = [row.split() for row in self.kubectl.run("get", resources, *flags).splitlines()]
        except KubectlError:
            yield "what could not be listed"
            return
        for kind, name, owner in rows:
            if owner == "<none>" and kind != "Endpoints" and f"{kind} {name}" not in _IN_EVERY_NAMESPACE:
                yield f"{kind}/{name}"

    def without_leftovers(self, snapshot: Snapshot) -> Snapshot:
        """Returns the cluster as the checks are to see it, since what is about to be cleared away holds no data."""
        if not (leftovers := set(map(identity, self._leftovers))):
            return snapshot
        return replace(snapshot, objects=[item for item in snapshot.objects if identity(item) not in leftovers])

    def begin(self) -> None:
        """Records that this update has started, and creates what the state has and the cluster lacks."""
        update_record.write(self.kubectl, self.update, self._kinds, self.follows_unfinished)
        if self.is_quick:
            return
        for key, item in self._wanted.items():
            live = self._live.by_identity.get(key)
            saved = self._saved.get(str(key)) if self._saved else None
            is_unread = self.snapshot.resource_of(item) is None or self._live.unread
            # Pulumi cannot update such an object. If a fault lasts, Pulumi's own step or `finish` reports it.
            if saved and not is_unread and restoring.needs_creating(saved, live) and self._may_create(live):
                with contextlib.suppress(KubectlError):
                    restoring.restore(self.kubectl, saved, live)

    def _may_create(self, live: Object | None) -> bool:
        return live is None or self.follows_unfinished

    def finish(self, nodes: list[Object], is_refreshed: bool) -> None:
        """Makes the cluster as the spec says, once Pulumi has done what it saw the need for."""
        if not self.follows_unfinished and not is_refreshed:
            return
        live = self._read()
        # The record of who wrote a field cannot tell an unfinished update from this one.
        compare = drift.possible_differences if self.follows_unfinished else drift.differences
        for key, item in self._wanted.items():
            now = live.by_identity.get(key)
            if self.snapshot.resource_of(item) and (not now or compare(item, now)):
                restoring.restore(self.kubectl, item, now)
        leftovers = sorted(self._leftovers, key=sort_key, reverse=True)
        restoring.delete(self.kubectl, leftovers, "--wait=false")
        if leftovers:
            pulumi.log.warn(f"Deleted what an unfinished update had left: {listed(map(str, map(identity, leftovers)))}")
        self._settle_nodes({identity(patch).name: patch for patch in nodes})

    def _settle_nodes(self, patches: dict[str, Object]) -> None:
        for node in self.kubectl.items("nodes"):
            key = identity(node)
            patch = patches.get(key.name)
            if patch:
                labels, taints = labels_of(patch), patch.get("spec", {}).get("taints", [])
                added = added_to(node)
                has_more = set(added["labels"]) - labels.keys() or set(added["taints"]) - set(map(taint_key, taints))
                if has_more or lacking_from(node, patch):
                    node_resource.settle(self.kubectl, key.name, labels, taints)
            elif self.follows_unfinished and labels_of(node).get(names.OWNER_LABEL) == self.compiled.plan.cluster.name:
                node_resource.settle(self.kubectl, key.name, {}, [])


def _is_dated(item: Object) -> bool:
    return bool(field_at(item, ("metadata", "annotations", names.TIMETABLE_ANNOTATION)))
