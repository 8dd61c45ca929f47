"""An update is killed at a random moment. Whichever spec comes next, the cluster ends equal to it."""

import copy
import random
import time

import pytest

from support.deployed import DRIFT_CHECK, Deployed
from support.updates import BLUEPRINT_UP, PULUMI_UP, kill, read_until, start

pytestmark = [pytest.mark.xdist_group("updates"), pytest.mark.long]

FIRST = {
    "version": 1,
    "cluster": {"name": "killed", "kubernetes": "1.34", "monitoring": False},
    "pools": {"g": {"nodes": ["g1", "g2"], "cpu": 64, "memory": "512Gi", "gpu": {"model": "L40S", "count": 8}}},
    "teams": {name: {"groups": [name], "gpus": {"g": 2}} for name in "ab"},
}
CHOICES = {
    "groups": [["staff"], ["staff", "contractors"], []],
    "viewers": [[], ["finance"]],
    "gpus": [{"g": 1}, {"g": 3}, {"g": {"guaranteed": 2, "max": 4, "lend": 0}}],
    "podSecurity": ["baseline", "restricted", "privileged"],
    "egress": [None, []],
    "timeLimit": [None, "1d"],
    "automation": [[], ["ci"]],
    "tiers": [["training"], ["critical", "serving", "training", "preemptible"]],
}


def random_spec(chance, teams):
    spec = copy.deepcopy(FIRST)
    spec["teams"] = {name: {key: chance.choice(values) for key, values in CHOICES.items()} for name in teams}
    if chance.random() < 0.3:
        spec["pools"]["g"] |= {
            "labels": {"example.com/rack": chance.choice("ab")},
            "taints": "example.com/lab:NoSchedule",
        }
    if chance.random() < 0.2:
        spec["cluster"]["priorities"] = {"serving": chance.randint(1000, 1003)}
    return spec


@pytest.fixture(scope="module")
def stack(kueue, tmp_path_factory):
    deployed = Deployed(kueue, tmp_path_factory.mktemp("killed"), FIRST)
    deployed.spec = FIRST
    return deployed


def killed_update(stack, chance, spec):
    """Returns whether the update was still running when it was killed."""
    stack.use(spec)
    process = start(stack.project, chance.choice([BLUEPRINT_UP, BLUEPRINT_UP, PULUMI_UP]))
    # By lines and not by seconds, so that the moments are spread over the steps on a machine of any speed.
    steps = (line for line in process.stdout if "ing (" in line or "ed (" in line)
    for _ in range(chance.randrange(40)):
        next(steps, None)
    time.sleep(chance.random() / 4)
    was_running = process.poll() is None
    if was_running:
        kill(process)
        stack.project.attempt("cancel", "--yes")
    else:
        process.communicate()
        stack.spec = spec
    return was_running


@pytest.mark.parametrize("seed", range(50))
def test_the_next_update_leaves_the_cluster_as_its_spec_says(stack, seed):
    chance = random.Random(seed)
    # Only a few, since a team that an update has finished onboarding cannot be dropped in one step.
    newcomer = [f"new-{seed}"] if len(stack.spec["teams"]) < 4 and chance.random() < 0.4 else []
    cut_short = random_spec(chance, [*stack.spec["teams"], *newcomer])
    while not killed_update(stack, chance, cut_short):
        cut_short = random_spec(chance, cut_short["teams"])
    stack.spec = chance.choice([stack.spec, stack.spec, cut_short, random_spec(chance, stack.spec["teams"])])
    stack.use(stack.spec)
    print(stack.run())
    stack.assert_equal_to_the_spec()


def test_a_revert_takes_back_the_rights_that_a_killed_update_gave(stack):
    stack.spec = stack.spec | {"teams": stack.spec["teams"] | {"b": {"groups": ["staff"]}}}
    stack.use(stack.spec)
    stack.run()
    granted = copy.deepcopy(stack.spec)
    granted["teams"]["b"]["groups"] = ["staff", "outsiders"]
    stack.use(granted)
    process = start(stack.project, BLUEPRINT_UP)
    read_until(process, r"RoleBinding/b/blueprint-team-member updated")
    kill(process)
    stack.project.pulumi("cancel", "--yes")
    assert "outsiders" in str(stack.cluster.admin.items("rolebindings", "-n=b"))
    stack.use(stack.spec)
    assert "RoleBinding/b/blueprint-team-member" in stack.run(DRIFT_CHECK, status=1)
    assert "the last update did not finish" in stack.run()
    stack.assert_equal_to_the_spec()


@pytest.mark.parametrize("is_used", [False, True])
def test_a_revert_drops_the_team_that_a_killed_pulumi_up_saved_unless_it_has_begun_to_work(stack, is_used):
    name = f"begun-{is_used}".lower()
    with_team = stack.spec | {"teams": stack.spec["teams"] | {name: {"volumes": {"data": "1Gi"}, "groups": ["staff"]}}}
    stack.use(with_team)
    process = start(stack.project, PULUMI_UP)
    read_until(process, rf"Namespace/{name} created")
    time.sleep(0.5)
    kill(process)
    stack.project.pulumi("cancel", "--yes")
    assert any(urn.endswith(f"::Namespace/{name}") for urn in stack.project.urns())
    stack.use(stack.spec)
    if is_used:
        stack.cluster.admin.run("create", "secret", "generic", "theirs", f"-n={name}")
        assert "[data-at-risk]" in stack.run(status=1)
        stack.spec = with_team
        stack.use(with_team)
    for _ in range(2):
        stack.run()
        stack.assert_equal_to_the_spec()
    stack.run(DRIFT_CHECK)
