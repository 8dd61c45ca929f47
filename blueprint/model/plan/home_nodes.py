"""Decides which nodes make up each home. A node changes hands only if a home has too many or too few."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from blueprint.model.plan.names import COMMON
from blueprint.model.plan.pools import PoolPlan


class Candidate(NamedTuple):
    """A candidate is a node of the pool that is in service, with whatever is known of it."""

    name: str
    owner: str = COMMON
    """Whose it is before the update."""
    works: bool = True
    held_gpus: int = 0
    segment: str = ""


def owners_of(pool: PoolPlan, candidates: Iterable[Candidate]) -> dict[str, str]:
    """Returns the owner of each node, or nothing if no team owns nodes in the pool."""
    if not pool.homes:
        return {}
    # The idlest change hands first, since work on such a node has to be requeued.
    nodes = sorted(candidates, key=lambda node: (not node.works, node.held_gpus, node.name))
    owners: dict[str, str] = {}
    for team, home in pool.homes.items():
        own = [node for node in nodes if node.owner == team]
        own.sort(key=lambda node: (not node.works, -node.held_gpus, node.name))
        owners |= {node.name: team for node in own[: home.nodes]}
    for team, home in pool.homes.items():
        own = [node for node in nodes if owners.get(node.name) == team]
        free = [node for node in nodes if node.name not in owners]
        owners |= {node.name: team for node in _additions(own, free, home.nodes - len(own))}
    return {node.name: owners.get(node.name, COMMON) for node in nodes}


def _additions(own: list[Candidate], free: list[Candidate], lacking: int) -> list[Candidate]:
    """Returns the free nodes that a home takes, from one segment of the fabric if it can."""
    working = Counter(node.segment for node in free if node.works)
    roomy = [segment for segment, nodes in working.items() if nodes >= lacking]
    preferred = {node.segment for node in own} or set(roomy[:1])
    return sorted(free, key=lambda node: (not node.works, node.segment not in preferred))[:lacking]
