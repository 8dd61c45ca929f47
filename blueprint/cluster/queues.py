"""Describes a live queue in terms that any scheduler's can be put in."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from blueprint.cluster.nodes import LiveNode


class Reach(IntEnum):
    """A quota belongs to the pools that it reaches best."""

    NEVER = 0
    IF_TOLERATED = 1
    OPEN = 2
    BY_TOLERATION = 3


class QueueQuota(NamedTuple):
    resource: str
    guaranteed: int
    ceiling: int | None
    kept: int = 0
    """The part of the guarantee that is never lent."""
    reach: Callable[[LiveNode], Reach] = lambda _: Reach.OPEN
    flavor: str = ""


class LiveQueue(NamedTuple):
    quotas: list[QueueQuota]
    notes: list[str]
    """These name the queue's settings that a spec changes or cannot express."""
    weight: float = 1
    department: tuple[str, float] | None = None
    """The name and the weight of the group of queues that it lends to first."""
    is_alone: bool = False
    """This is true if the queue neither borrows nor lends."""
