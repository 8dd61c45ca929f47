"""Measures what a home gives its owner and costs the pool, on a sandbox with the real scheduler.

Run it as `PYTHONPATH=tests .venv/bin/python -m benchmark.homes kueue`. docs/homes.md has the method and the results.
"""

import copy
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from blueprint.checks.verdict import load_valid
from blueprint.sandbox import lifecycle
from blueprint.sandbox.loopback.sandbox import Sandbox
from support.cluster import Cluster
from support.histories import BrokenPromiseError, History, play
from support.specs import MINIMAL

SEEDS = 10
GPUS, WANTED = 64, 96
# The number of jobs by (nodes, GPUs on each), from the Helios traces of SenseTime's cluster Venus (CC BY 4.0;
# Hu et al., SC '21): two tenants, in September 2020. It leaves out the jobs that the pool could not hold.
SIZES = {
    (1, 1): 75,
    (1, 2): 79,
    (1, 3): 6,
    (1, 4): 123,
    (1, 5): 6,
    (1, 6): 12,
    (1, 8): 691,
    (2, 8): 181,
    (3, 8): 15,
    (4, 8): 33,
    (5, 8): 6,
    (6, 8): 5,
    (7, 8): 18,
    (8, 8): 28,
}
SHARES = {"alpha": 24, "beta": 20, "gamma": 12, "delta": 0}


def spec_of(scheduler, has_home):
    teams = {
        name: {"groups": f"{name}-eng", "gpus": {"gpu": {"guaranteed": gpus, "lend": gpus}}, "quota": {"backlog": 100}}
        for name, gpus in SHARES.items()
    }
    if has_home:
        teams["alpha"]["gpus"]["gpu"] = {"nodes": 3}
    return {
        "version": 1,
        "cluster": {"name": "history", "kubernetes": "1.34", "scheduler": scheduler, "monitoring": False},
        "pools": {
            "general": {"nodes": 1, "cpu": 32, "memory": "128Gi"},
            "gpu": {"nodes": 8, "cpu": 64, "memory": "512Gi", "gpu": {"model": "H100", "count": 8}},
        },
        "teams": teams,
    }


def steps_of(seed):
    """Three teams fill the queues, half of their jobs end, and they fill the queues again."""
    chance = random.Random(seed)
    steps, live = [], {}
    for has_churn in (True, False):
        while sum(live.values()) < WANTED:
            ((pods, gpus),) = chance.choices(list(SIZES), list(SIZES.values()))
            name = f"j{len(steps)}"
            live[name] = pods * gpus
            steps.append(("submit", name, chance.choice(["beta", "gamma", "delta"]), "gang", pods, gpus, None, "usual"))
        for name in chance.sample(sorted(live), len(live) // 2) if has_churn else ():
            del live[name]
            steps.append(("finish", name))
    return steps


def measure(cluster, has_home, folder):
    spec = spec_of(cluster.scheduler, has_home)
    in_use, started = [], 0
    for seed in range(SEEDS):
        history = History(spec, steps_of(seed), ("alpha", 3, 8))
        try:
            play(cluster, history, folder, deployed=copy.deepcopy(spec), before_claim=in_use.append)
            started += 1
        except BrokenPromiseError as error:
            if "could not start" not in str(error):
                raise
    design = "with a home" if has_home else "without homes"
    print(
        f"{design}: the gang started {started} of {SEEDS} times, {statistics.mean(in_use) / GPUS:.0%} in use {in_use}"
    )


def main(scheduler):
    cluster = Cluster(Sandbox(f"homes-{scheduler}-{os.getpid()}"), scheduler)
    # The tests' own sandbox, which has every kind of workload that a history clears away.
    lifecycle.up(cluster.sandbox, load_valid({"extends": str(MINIMAL), "cluster": {"scheduler": scheduler}}).plan)
    try:
        with tempfile.TemporaryDirectory() as folder:
            for has_home in (False, True):
                measure(cluster, has_home, Path(folder))
    finally:
        lifecycle.down(cluster.sandbox)


if __name__ == "__main__":
    main(sys.argv[1])
