"""Formats a cluster's status as text and as JSON."""

from typing import Any

from blueprint.base.text.prose import listed, table
from blueprint.base.text.times import date_text, duration_text, timestamp
from blueprint.model.snapshot.causes import amount
from blueprint.operations.status import ClusterStatus
from blueprint.operations.status.pools import PoolRows, TeamRow
from blueprint.operations.status.work import State, Work

_WORK_COLUMNS: dict[State, list[str]] = {
    "running": ["Team", "Work", "Pool", "GPUs", "Age", "Time left", "Borrowed"],
    "waiting": ["Place", "Team", "Work", "Pool", "GPUs", "Age"],
    "stopped": ["Team", "Work", "Age"],
}


def _shown_rows(pool: PoolRows, team: str | None) -> list[TeamRow]:
    return [row for row in pool.teams if team is None or row.share.team == team]


def _shown_work(status: ClusterStatus, team: str | None) -> list[Work]:
    return [work for work in status.work if team is None or work.team == team]


def as_json(status: ClusterStatus, team: str | None) -> dict[str, Any]:
    return {
        "at": timestamp(status.at),
        "pools": [_pool_json(pool, team) for pool in status.pools],
        "work": [_work_json(work, status.at) for work in _shown_work(status, team)],
        "onlyNamespaces": status.only_namespaces,
        "unread": status.unread,
        "lacksPods": status.lacks_pods,
    }


def _pool_json(pool: PoolRows, team: str | None) -> dict[str, Any]:
    return {
        "pool": pool.pool,
        "resource": pool.resource,
        "total": pool.total,
        "cordoned": pool.closed["cordoned"],
        "notReady": pool.closed["not ready"],
        "outOfService": pool.closed["out of service"],
        "unhealthy": pool.unhealthy,
        "guaranteed": pool.guaranteed,
        "inUse": pool.used,
        "teams": {row.share.team: _team_json(row) for row in _shown_rows(pool, team)},
    }


def _team_json(row: TeamRow) -> dict[str, Any]:
    return {
        "guaranteed": row.share.guaranteed,
        "max": row.share.ceiling,
        "inUse": row.share.used,
        "borrowed": row.share.borrowed,
        "waiting": row.waiting,
    }


def _work_json(work: Work, at: int) -> dict[str, Any]:
    return {
        "kind": work.owner.kind,
        "namespace": work.owner.namespace,
        "name": work.owner.name,
        "team": work.team,
        "state": work.state,
        "pool": work.pool,
        "gpus": work.gpus,
        "place": work.place,
        "ageSeconds": None if work.since is None else max(at - work.since, 0),
        "secondsLeft": None if work.deadline is None else max(work.deadline - at, 0),
        "borrowed": work.borrowed,
        "evictable": work.is_evictable,
        "onNodesOf": list(work.hosts),
        "reason": work.reason,
        "fix": work.fix,
    }


def as_text(status: ClusterStatus, team: str | None, is_saved: bool) -> str:
    paragraphs = [_pool_lines(pool, team) for pool in status.pools]
    if not status.pools:
        paragraphs.append(["The cluster has no GPUs."])
    shown = _shown_work(status, team)
    for state in _WORK_COLUMNS:
        if in_state := [work for work in shown if work.state == state]:
            paragraphs.append(_work_lines(state, in_state, status.at))
    if notes := _notes(status, has_work=bool(shown), is_saved=is_saved):
        paragraphs.append(notes)
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _notes(status: ClusterStatus, has_work: bool, is_saved: bool) -> list[str]:
    notes = []
    if status.lacks_pods:
        notes.append("The files hold no Pod, so what runs is not known. Save the pods too, if the cluster has any.")
    elif not has_work:
        notes.append("Nothing runs or waits.")
    if is_saved and status.at:
        notes.append(f"Times are counted to {date_text(status.at)}, the newest in the files.")
    if status.only_namespaces is not None:
        notes.append(f"You can see the work in {listed(status.only_namespaces)}. Of other teams you see only totals.")
    elif status.unread:
        notes.append(f"This identity may not list {listed(status.unread)}, so the figures may be incomplete.")
    return notes


def _pool_lines(pool: PoolRows, team: str | None) -> list[str]:
    name = pool.pool or "Nodes in no pool"
    lines = [f"{name}: {_total_text(pool)}, {pool.guaranteed} guaranteed, {pool.used} in use"]
    if rows := [_team_cells(row) for row in _shown_rows(pool, team)]:
        lines += [f"  {line}" for line in table(["Team", "Guaranteed", "In use", "Borrowed", "Waiting"], rows)]
    return lines


def _total_text(pool: PoolRows) -> str:
    faults = [f"{gpus} {outage}" for outage, gpus in sorted(pool.closed.items())]
    if pool.unhealthy:
        faults.append(f"another {pool.unhealthy} unhealthy")
    total = amount(pool.resource, pool.total)
    return f"{total} ({listed(faults)})" if faults else total


def _team_cells(row: TeamRow) -> list[str]:
    share = row.share
    waiting = "?" if row.waiting is None else str(row.waiting)
    return [share.team, str(share.guaranteed), str(share.used), str(share.borrowed), waiting]


def _work_lines(state: State, in_state: list[Work], at: int) -> list[str]:
    columns = _WORK_COLUMNS[state]
    header, *rows = table(columns, [_work_cells(work, columns, at) for work in in_state])
    lines = [state.capitalize(), f"  {header}"]
    for work, row in zip(in_state, rows, strict=True):
        lines.append(f"  {row}")
        if work.reason:
            lines.append(f"      {_explanation(work)}")
    return lines


def _work_cells(work: Work, columns: list[str], at: int) -> list[str]:
    cells = {
        "Place": str(work.place or "-"),
        "Team": work.team,
        "Work": f"{work.owner.kind}/{work.owner.name}",
        "Pool": work.pool or "-",
        "GPUs": str(sum(work.gpus.values())),
        "Age": "?" if work.since is None else duration_text(at - work.since, 2),
        "Time left": "no limit" if work.deadline is None else duration_text(work.deadline - at, 2),
        "Borrowed": _borrowing(work) + (f", on nodes of {listed(work.hosts)}" if work.hosts else ""),
    }
    return [cells[column] for column in columns]


def _borrowing(work: Work) -> str:
    if work.is_evictable:
        return f"{work.borrowed}, can be evicted" if work.borrowed else "can be evicted"
    if work.is_misplaced:
        return f"{sum(work.gpus.values())}, cannot be evicted"
    return f"{work.borrowed}, too few to evict it" if work.borrowed else "no"


def _explanation(work: Work) -> str:
    """Returns the reason as a sentence, followed by the fix unless the work merely waits."""
    sentence = f"{work.reason[0].upper()}{work.reason[1:].removesuffix('.')}."
    return sentence if work.state == "waiting" else f"{sentence} {work.fix}"
