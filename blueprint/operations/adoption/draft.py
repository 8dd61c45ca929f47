"""Drafts a spec from a running cluster."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from blueprint.backends.schedulers import DEFAULT, SCHEDULERS
from blueprint.backends.schedulers.protocol import Scheduler
from blueprint.base.findings import CannotRunError
from blueprint.base.kube.gpus import NVIDIA_GPU
from blueprint.base.kube.objects import Object, identity, present
from blueprint.base.text import yaml_text
from blueprint.base.text.prose import listed
from blueprint.model.plan import names
from blueprint.model.plan.addon_catalogue import ADDONS
from blueprint.model.snapshot.core_kinds import Pod
from blueprint.model.snapshot.snapshot import Snapshot
from blueprint.model.workloads.pods import DEFAULT_SCHEDULER
from blueprint.operations.adoption import kai
from blueprint.operations.adoption.draft_pools import DraftPool, draft_pools, is_blueprints
from blueprint.operations.adoption.draft_review import differences
from blueprint.operations.adoption.draft_shares import limit_borrowing
from blueprint.operations.adoption.draft_teams import draft_teams, gather_teams
from blueprint.spec.base import InvalidValueError
from blueprint.spec.cluster import PLATFORM_CLASS, minor_version
from blueprint.spec.root import FORMAT_VERSION

_ASSUMED_KUBERNETES = "1.34"
_NOTE_ON_A_QUEUE = re.compile(r"(Of \w+ )(`[^`]*`)(.*)")


def draft(snapshot: Snapshot, name: str) -> tuple[str, list[str]]:
    """Returns the spec's text, and notes on what it could not express."""
    notes = []
    if snapshot.unread:
        notes.append(f"This identity may not list {listed(sorted(snapshot.unread))}.")
    running_scheduler = _scheduler(snapshot, notes)
    scheduler = running_scheduler or DEFAULT
    pools, models = draft_pools(snapshot, scheduler, notes)
    if not pools:
        raise CannotRunError("the cluster has no worker node to make a pool of")
    monitoring = _monitoring(snapshot, notes)
    drafts = gather_teams(snapshot, pools, _system_namespaces(snapshot, monitoring), notes)
    if not scheduler.objects.TRAITS.reclaims_loans and not is_blueprints(snapshot):
        limit_borrowing(drafts, pools)
    teams, departments = draft_teams(snapshot, drafts, pools, scheduler.objects.TRAITS, notes)
    notes += scheduler.adoption.priorities_left_out(snapshot)
    cluster = present(
        name=name,
        kubernetes=_kubernetes(snapshot, notes),
        scheduler=running_scheduler.name if running_scheduler else None,
        runtimeClass=_usual_runtime_class(snapshot),
        migStrategy="single" if any(map(_offers_slices_as_cards, pools.values())) else None,
        monitoring=monitoring or False,
        guardrails=present(mode="warn", priorityClasses=_other_priority_classes(snapshot, teams)),
    )
    spec = present(
        version=FORMAT_VERSION,
        cluster=cluster,
        gpuModels=models,
        pools={pool_name: pool.spec for pool_name, pool in pools.items()},
        departments=departments,
        teams=teams,
    )
    notes += differences(snapshot, spec, drafts, pools)
    distinct_notes = dict.fromkeys(notes)
    notes = _merged(" ".join(note.split()) for note in distinct_notes)
    return _as_comment(notes) + yaml_text.dump(spec), notes


def _system_namespaces(snapshot: Snapshot, monitoring: Object | None) -> set[str]:
    """Returns the namespaces that are taken to be infrastructure, and so are no teams."""
    return {
        (monitoring or {}).get("namespace", "monitoring"),
        *(addon.namespace for addon in ADDONS.values()),
        *(pod.namespace for pod in snapshot.find_all(Pod) if pod.namespace.endswith("-system")),
        *kai.NAMESPACES,
    }


def _usual_runtime_class(snapshot: Snapshot) -> str | None:
    """Returns the runtime class that the most GPU pods name."""
    uses = Counter(pod.spec.runtime_class_name for pod in snapshot.pods if pod.gpus and pod.spec.runtime_class_name)
    return max(uses, key=lambda name: uses[name], default=None)


def _offers_slices_as_cards(pool: DraftPool) -> bool:
    return "mig" in pool.spec.get("gpu", {}) and NVIDIA_GPU in pool.profiles


def _other_priority_classes(snapshot: Snapshot, teams: Object) -> list[str]:
    """Returns the priority classes that the teams' pods use, other than Blueprint's own."""
    namespaces = {team.get("namespace", name) for name, team in teams.items()}
    in_use = {pod.spec.priority_class_name for pod in snapshot.pods if pod.owner.namespace in namespaces}
    ours = {PLATFORM_CLASS, *map(names.priority_class, names.TIERS)}
    return sorted(in_use - ours - {""})


def _as_comment(notes: list[str]) -> str:
    if not notes:
        return ""
    return "# To review, and then delete:\n" + "".join(f"# - {note}\n" for note in notes)


def _merged(notes: Iterable[str]) -> list[str]:
    """Makes one note of those that say the same of several queues."""
    queues_by_wording: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for note in notes:
        match = _NOTE_ON_A_QUEUE.fullmatch(note)
        lead, queue, rest = match.groups() if match else ("", "", note)
        queues_by_wording[lead, rest].append(queue)
    return [f"{lead}{', '.join(queues)}{rest}" for (lead, rest), queues in queues_by_wording.items()]


def _kubernetes(snapshot: Snapshot, notes: list[str]) -> str:
    version = snapshot.kubernetes or snapshot.nodes[0].status.node_info.kubelet_version
    try:
        return minor_version(version)
    except InvalidValueError as error:
        cause = str(error) if version else "No node states its Kubernetes version"
        notes.append(f"{cause}, so {_ASSUMED_KUBERNETES} is assumed.")
        return _ASSUMED_KUBERNETES


def _scheduler(snapshot: Snapshot, notes: list[str]) -> Scheduler | None:
    """Returns the scheduler that the cluster runs, if a spec can name it."""
    running = [scheduler for scheduler in SCHEDULERS.values() if _is_running(snapshot, scheduler)]
    if others := _other_schedulers(snapshot, running):
        notes.append(
            f"The cluster runs {listed(sorted(others))}, which a spec cannot express. Its work must move to the "
            "spec's scheduler."
        )
    if not running:
        notes.append(
            "No scheduler that a spec can name was found, so the draft has no `cluster.scheduler`. Choose one, and "
            "install it through `addons`."
        )
    elif len(running) > 1:
        both = " and ".join(scheduler.objects.TRAITS.title for scheduler in running)
        notes.append(f"The cluster has both {both}, and a spec has one. The draft has the one with more queues.")
    return max(running, key=lambda scheduler: _count_queues(snapshot, scheduler), default=None)


def _is_running(snapshot: Snapshot, scheduler: Scheduler) -> bool:
    config_map, _ = scheduler.objects.CONFIG
    return bool(snapshot.of_kind(scheduler.adoption.QUEUE_KIND) or snapshot.config_map(config_map))


def _count_queues(snapshot: Snapshot, scheduler: Scheduler) -> int:
    """Counts the scheduler's queues, without those that come with its installation."""
    queues = snapshot.of_kind(scheduler.adoption.QUEUE_KIND)
    return len([queue for queue in queues if identity(queue).name not in ("default", "root")])


def _other_schedulers(snapshot: Snapshot, running: list[Scheduler]) -> set[str]:
    """Returns the names of the schedulers in use that a spec cannot name."""
    known = {"", DEFAULT_SCHEDULER, *(scheduler.objects.TRAITS.pod_scheduler for scheduler in running)}
    others = {pod.spec.scheduler_name for pod in snapshot.pods} - known
    if kai.is_running(snapshot):
        return {"KAI", *(name for name in others if "kai" not in name)}
    return others


def _monitoring(snapshot: Snapshot, notes: list[str]) -> Object | None:
    prometheuses = snapshot.of_kind("Prometheus")
    if not prometheuses:
        lead = "The files hold" if snapshot.is_saved else "The cluster has"
        notes.append(f"{lead} no Prometheus, so monitoring is off.")
        return None
    prometheus = prometheuses[0]
    release = prometheus["spec"].get("podMonitorSelector", {}).get("matchLabels", {}).get("release")
    return present(namespace=prometheus["metadata"]["namespace"], release=release)
