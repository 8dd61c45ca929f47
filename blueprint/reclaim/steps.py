"""Decides whether to warn or to stop each piece of idle work, and does it."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from blueprint.cluster import edits
from blueprint.cluster.edits import Edit
from blueprint.cluster.snapshot import Snapshot
from blueprint.kube.kubectl import Kubectl
from blueprint.kube.objects import Identity, Object, identity, present
from blueprint.live.queues import Queues
from blueprint.plan import Plan
from blueprint.reclaim.choice import choose
from blueprint.reclaim.idleness import IdleWork, Survey
from blueprint.schedulers import scheduler_of
from blueprint.text.prose import count
from blueprint.text.times import date_text, duration_text, timestamp
from blueprint.workloads import Trait

Action = Literal["warn", "wait", "stop", "leave", "resume"]
_SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "LeaderWorkerSet")


class Step(NamedTuple):
    owner: Identity
    action: Action
    gpus: int
    reason: str
    waiter: Identity | None = None
    edit: Edit | None = None

    def resume_patch(self) -> str:
        """A member may not edit a queue's own object, so a later run does that once the marks are gone."""
        assert self.edit
        return edits.resume_patch(self.edit.undo if identity(self.edit.target) == self.owner else [])


def _pause(plan: Plan, snapshot: Snapshot, item: Object | None) -> Edit | None:
    if item and item["kind"] in _SCALED:
        return Edit(item, {("spec", "replicas"): 0})
    return scheduler_of(plan).status.pause(snapshot, item) if item else None


def _notice_ends(work: IdleWork, at: int) -> int:
    return (work.warned_at or at) + (work.team.spec.idle_limit or 0) // 4


def steps_for(plan: Plan, snapshot: Snapshot, found: Survey) -> Iterator[Step]:
    pauses = {each.owner: _pause(plan, snapshot, each.item) for each in found.idle}
    left = {each.owner: each for each in found.idle}
    for waiter, victims in choose(Queues(snapshot), [each for each in found.idle if pauses[each.owner]]):
        # Stopping only some of them would free nothing that the waiting work can use.
        due = max(_notice_ends(each, plan.at) for each in victims)
        is_due = due <= plan.at and all(each.warned_at for each in victims)
        for each in victims:
            del left[each.owner]
            # Its owner is not told what another team runs.
            idle = (
                f"its {count(each.gpus, 'GPU')} had been idle for {duration_text(each.team.spec.idle_limit or 0)} "
                "while other work waited"
            )
            if is_due:
                yield Step(
                    each.owner, "stop", each.gpus, f"at {date_text(plan.at)}, {idle}", waiter, pauses[each.owner]
                )
            else:
                reason = f"{idle}, so it may be stopped from {date_text(due)}"
                yield Step(each.owner, "wait" if each.warned_at else "warn", each.gpus, reason, waiter)
    for owner, each in left.items():
        why = (
            "no waiting work would start if it stopped" if pauses[owner] else "it cannot be stopped without deleting it"
        )
        yield Step(owner, "leave", each.gpus, f"it is idle, and {why}")
    yield from (
        Step(owner, "leave", 0, "some of its GPUs have no samples for the whole limit") for owner in found.unmeasured
    )
    yield from _resumed(plan, snapshot)


def _resumed(plan: Plan, snapshot: Snapshot) -> Iterator[Step]:
    """Finds the queue's objects that were stopped for a job whose owner has since taken its marks off."""
    for item in snapshot.objects:
        if edits.mark(item, edits.HELD_BACK) and (job := snapshot.run_of(item)) and not edits.mark(job, edits.STOPPED):
            pause = _pause(plan, snapshot, job)
            if pause and pause.target is item:
                yield Step(
                    identity(job),
                    "resume",
                    0,
                    "its owner has asked for it back",
                    edit=Edit(item, dict.fromkeys(pause.values)),
                )


def carry_out(step: Step, snapshot: Snapshot, kubectl: Kubectl, at: int) -> None:
    item = snapshot.by_identity.get(step.owner) or {}
    if step.action == "warn":
        _annotate(kubectl, item, {edits.WARNED: timestamp(at)})
        kubectl.create(_event(item, "IdleWarning", step.reason, at))
    elif step.edit and step.action == "stop":
        _annotate(kubectl, item, {edits.WARNED: None, edits.STOPPED: step.reason, edits.RESUME: step.resume_patch()})
        if step.edit.target is not item:
            _annotate(kubectl, step.edit.target, {edits.HELD_BACK: "true"})
        _patch(kubectl, step.edit)
        resume = edits.resume_command(item, step.resume_patch())
        kubectl.create(_event(item, "IdleStopped", f"{step.reason}. To resume it, run: {resume}", at))
    elif step.edit:
        _patch(kubectl, step.edit)
        _annotate(kubectl, step.edit.target, {edits.HELD_BACK: None})


def withdraw_marks(steps: list[Step], snapshot: Snapshot, kubectl: Kubectl) -> None:
    """Takes the marks off running work that is no longer at risk, so that a later warning gives its full notice."""
    at_risk = {each.owner for each in steps if each.action in ("warn", "wait", "stop")}
    running = {snapshot.owner_of(pod.item, below="CronJob") for pods in snapshot.pods_by_owner.values() for pod in pods}
    for item in snapshot.workloads(Trait.GUARDED | Trait.QUEUED):
        marks = [key for key in (edits.WARNED, edits.STOPPED, edits.RESUME) if edits.mark(item, key)]
        if marks and identity(item) in running - at_risk:
            _annotate(kubectl, item, dict.fromkeys(marks))


def _annotate(kubectl: Kubectl, item: Object, annotations: dict[str, str | None]) -> None:
    patch = json.dumps({"metadata": {"annotations": annotations}})
    kubectl.run("patch", *edits.kubectl_name(item), "--type=merge", f"--patch={patch}")


def _patch(kubectl: Kubectl, edit: Edit) -> None:
    kubectl.run("patch", *edits.kubectl_name(edit.target), "--type=json", f"--patch={json.dumps(edit.patch)}")


def _event(item: Object, reason: str, message: str, at: int) -> Object:
    key = identity(item)
    subject = present(
        apiVersion=item["apiVersion"],
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        uid=item["metadata"].get("uid"),
    )
    return {
        **{
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": "blueprint-idle-", "namespace": key.namespace},
        },
        **{"involvedObject": subject, "type": "Warning", "reason": reason, "message": message},
        **{"source": {"component": "blueprint"}, "firstTimestamp": timestamp(at), "lastTimestamp": timestamp(at)},
    }
