"""Packs replicas of different shapes onto a pool's nodes."""

from blueprint.plan.placement import Placement
from blueprint.plan.pools import PoolPlan


def first_unplaced(pool: PoolPlan, placements: list[Placement]) -> Placement | None:
    """Largest first, each on the first node with room. None proves that the minimums fit; a failure proves nothing."""
    free = [pool.per_node for _ in range(min(pool.nodes, sum(each.fewest for each in placements)))]
    for placement in sorted(placements, key=lambda each: each.per_node):
        left = placement.fewest
        for node in free:
            if not left:
                break
            taken = min(left, *(node[resource] // amount for resource, amount in placement.footprint.items()))
            for resource, amount in placement.footprint.items():
                node[resource] -= taken * amount
            left -= taken
        if left:
            return placement
    return None
