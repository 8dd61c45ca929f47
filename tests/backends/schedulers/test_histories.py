"""Random histories of a shared pool never break what `capacity` says can always start."""

import copy
import json
import os
import re

import pytest

from blueprint.compiler.pipeline import compile_spec
from blueprint.sandbox.schedulers import kueue as kueue_sandbox
from support.histories import GPU, BrokenPromiseError, History, draw, play, shrink
from support.specs import MINIMAL
from support.waiting import await_policies, await_scheduling_cycle

HISTORIES, SAMPLE, WORKERS = 200, 2, 2


def seeds():
    for scheduler in ("kueue", "volcano"):
        for seed in range(HISTORIES):
            marks = [pytest.mark.long, pytest.mark.xdist_group(f"histories-{scheduler}-{seed % WORKERS}")]
            yield pytest.param(scheduler, seed, marks=marks)
            if seed < SAMPLE:
                yield pytest.param(scheduler, HISTORIES + seed)


@pytest.mark.parametrize(("either", "seed"), list(seeds()), indirect=["either"], scope="module")
def test_no_history_breaks_a_promise(either, seed, tmp_path):
    """With SHRINK set, a failure is reported without the steps that it does not need."""
    history = draw(seed, either.scheduler, tmp_path)
    try:
        play(either, history, tmp_path)
    except BrokenPromiseError as error:
        pytest.fail(f"{error}\n{shrink(either, history, tmp_path) if os.environ.get('SHRINK') else history}")


def unpacked(history):
    spec = copy.deepcopy(history.spec)
    for pool in spec["pools"].values():
        pool["admitByNode"] = False
        # `check` knows that nothing is sure to start then, and accepts that only with this.
        if pool.get("spareNodes"):
            pool["podSize"] = "any"
    return spec


@pytest.mark.long
def test_the_histories_find_a_broken_promise_when_packing_is_off(kueue, tmp_path):
    """Only histories without a cordon are played, so scattered pods are the one possible cause."""
    drawn = (draw(seed, "kueue", tmp_path) for seed in range(HISTORIES))
    with pytest.raises(BrokenPromiseError, match="could not start"):
        for history in drawn:
            is_packed = not re.search("admitByNode|spareNodes", json.dumps(history.spec))
            if is_packed and history.claim[2] > 1 and not any(step[0] == "cordon" for step in history.steps):
                play(kueue, history, tmp_path, unpacked(history))


def two_teams_and_a_borrower(scheduler, nodes, **pool):
    hardware = {"nodes": nodes, "cpu": 64, "memory": "512Gi", "gpu": {"model": "H100", "count": 4}}
    return {
        "version": 1,
        "cluster": {"name": "history", "kubernetes": "1.34", "scheduler": scheduler, "monitoring": False},
        "pools": {
            "general": {"nodes": 1, "cpu": 32, "memory": "128Gi"},
            "gpu": hardware | pool,
        },
        "teams": {
            name: {"groups": f"{name}-eng", "gpus": {"gpu": share}}
            for name, share in (("alpha", 4), ("beta", 0), ("gamma", 0))
        },
    }


@pytest.mark.parametrize(
    ("pool", "steps"),
    [
        pytest.param({}, [("submit", "small", "beta", "pods", 2, 1, "training", "usual")], id="small pods"),
        pytest.param(
            {"spareNodes": 1},
            [("cordon", "gpu-2"), ("submit", "large", "beta", "gang", 1, 4, "training", "usual")],
            id="cordon",
        ),
    ],
)
def test_an_owner_starts_only_if_the_pool_admits_by_node(kueue, tmp_path, pool, steps):
    history = History(two_teams_and_a_borrower("kueue", 2, **pool), steps, ("alpha", 1, 4))
    play(kueue, history, tmp_path)
    with pytest.raises(BrokenPromiseError, match="alpha could not start"):
        play(kueue, history, tmp_path, unpacked(history))


def shared_pool(scheduler, shares, nodes=2, **top):
    spec = two_teams_and_a_borrower(scheduler, nodes) | top
    for team, share in zip(spec["teams"].values(), shares, strict=True):
        team |= {"gpus": {"gpu": share}, "quota": {"backlog": 100}}
    return spec


def changed(spec, *path, value):
    spec = copy.deepcopy(spec)
    *parents, key = path
    holder = spec
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    return spec


def without_homes(history):
    spec = copy.deepcopy(history.spec)
    for team in spec["teams"].values():
        if nodes := team["gpus"]["gpu"].pop("nodes", 0):
            team["gpus"]["gpu"]["guaranteed"] = nodes * spec["pools"]["gpu"]["gpu"]["count"]
    return spec


def scattered_pods(scheduler):
    spec = shared_pool(scheduler, [{"nodes": 1}, {"guaranteed": 4}, {"guaranteed": 0}])
    # The owner's own work leaves room for one pod on the first node, and then ends.
    steps = [
        *(("submit", "gap", "alpha", "pods", 3, 1, None, "usual"), ("gpus_in_use",)),
        *(("submit", "small", "beta", "pods", 2, 1, None, "usual"), ("gpus_in_use",)),
        ("finish", "gap"),
    ]
    history = History(spec, steps, ("alpha", 1, 4))
    return history, {"deployed": without_homes(history)}, "alpha could not start"


def greedy_pods(scheduler):
    spec = shared_pool(scheduler, [4, 4, 0])
    steps = [("submit", "modest", "beta", "pods", 2, 1, None, "greedy"), ("gpus_in_use",)]
    history = History(spec, steps, ("alpha", 4, 1))
    return history, {"deployed": changed(spec, "pools", "gpu", "podSize", value="any")}, "could not start|were evicted"


def a_class_that_preempts(scheduler):
    def let_it_preempt(cluster):
        old = cluster.admin.get("priorityclass", "blueprint-serving")
        cluster.admin.delete(old)
        cluster.admin.create(
            old
            | {
                "metadata": {"name": "blueprint-serving", "labels": old["metadata"]["labels"]},
                "preemptionPolicy": "PreemptLowerPriority",
            }
        )

    spec = changed(shared_pool(scheduler, [4, 4, 0]), "pools", "gpu", "admitByNode", value=False)
    steps = [
        ("submit", "modest", "beta", "pods", 4, 1, "training", "usual"),
        ("submit", "large", "alpha", "service", 1, 4, "serving", "usual"),
        ("gpus_in_use",),
    ]
    return History(spec, steps, ("alpha", 1, 1)), {"tamper": let_it_preempt}, "were evicted"


def limits_without_requests(scheduler):
    def admit_them(cluster):
        bindings = cluster.admin.items("validatingadmissionpolicybindings")
        cluster.admin.delete(*(each for each in bindings if each["spec"]["policyName"] == "blueprint-counted-jobs"))
        await_policies(cluster.admin)

    steps = [("submit", "uncounted", "beta", "gang", 2, 1, None, "only limits")]
    return (
        History(shared_pool(scheduler, [4, 4, 0]), steps, ("alpha", 1, 1)),
        {"tamper": admit_them},
        "request more CPU",
    )


def a_department_as_a_shield(scheduler):
    spec = shared_pool(scheduler, [4, 4, 0], departments={"lab": {}})
    for team in ("beta", "gamma"):
        spec["teams"][team]["department"] = "lab"

    def count_gpus_once(cluster):
        kueue_sandbox.configure(cluster.sandbox, compile_spec(MINIMAL).plan)
        await_scheduling_cycle(cluster.admin, "kueue")

    # This leaves one pod on each node, which together are within the department's GPUs.
    steps = [("submit", "sweep", "gamma", "pods", 8, 1, None, "usual"), ("one_on_each_node", "sweep")]
    return History(spec, steps, ("alpha", 1, 4)), {"tamper": count_gpus_once}, "alpha could not start"


def an_owner_that_borrows(scheduler):
    def let_it_borrow(cluster):
        for team in ("alpha", "beta"):
            queue = cluster.admin.get("queue", f"{team}-gpu")
            cluster.admin.patch(queue, [("/spec/capability", {GPU: "8"}), ("/spec/guarantee", {})])

    spec = shared_pool(scheduler, [4, 4, 0])
    history = History(spec, [("submit", "large", "beta", "gang", 2, 4, None, "usual")], ("alpha", 4, 1))
    return history, {"tamper": let_it_borrow}, "beta holds 8 GPUs"


@pytest.mark.long
@pytest.mark.parametrize(
    ("either", "fault"),
    [
        ("kueue", scattered_pods),
        ("kueue", greedy_pods),
        ("kueue", limits_without_requests),
        ("kueue", a_department_as_a_shield),
        ("kueue", a_class_that_preempts),
        ("volcano", scattered_pods),
        ("volcano", greedy_pods),
        ("volcano", an_owner_that_borrows),
    ],
    indirect=["either"],
    scope="module",
)
def test_a_history_catches_each_fault_when_its_cure_is_taken_out(either, fault, tmp_path):
    history, without_the_cure, words = fault(either.scheduler)
    play(either, history, tmp_path)
    try:
        with pytest.raises(BrokenPromiseError, match=words):
            play(either, history, tmp_path, **without_the_cure)
    finally:
        either.reset()
