"""Decides each thing once, without I/O: names, placement, shares and peaks.

A part of the spec that refers to something missing is left out of the plan. The rules report it, and
can still judge the rest.
"""

from blueprint.plan.cluster import Plan
from blueprint.plan.compiled import Compiled
from blueprint.plan.ledger import Holding, add_up, times
from blueprint.plan.load import PoolLoad
from blueprint.plan.packing import copies_in, pack
from blueprint.plan.pools import DISK, PODS, Amounts, PoolPlan
from blueprint.plan.rule import Found, RuleSet, service_path
from blueprint.plan.services import Server, ServicePlan
from blueprint.plan.teams import TeamPlan
