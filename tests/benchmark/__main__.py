"""Runs Blueprint beside Helm and kubectl, and prints the ratios. `make benchmark` runs all of it.

Arguments choose parts: offline, deploy (10 and 100 teams), large (1,000 teams).
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmark.specs import chart_of, spec_of
from blueprint.checks.verdict import load_sound
from blueprint.deployment.update import QUICK_STATE
from blueprint.loopback.site import Site
from blueprint.sandbox import lifecycle
from blueprint.tools import programs
from support.cluster import Cluster, Project
from support.specs import STACKS

BLUEPRINT = Path(sys.prefix, "bin/blueprint")
# They would share the cores with the tool under test, and start a pod for every service.
BUSY_CONTROLLERS = ("deployment", "horizontal-pod-autoscaler")
ROUNDS = 5


class Run(NamedTuple):
    seconds: float
    megabytes: float
    documents: int


def run(*command, **options):
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{output.read().decode()[-4000:]}")
        return Run(seconds, usage.ru_maxrss / 1024, sum(line.startswith(b"kind: ") for line in output))


def in_turns(*commands):
    """The median of each, after one run to fill the caches."""
    rounds = [[run(*command) for command in commands] for _ in range(ROUNDS + 1)][1:]
    return [Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def row(work, ours, theirs, target, ratio=None):
    print(f"| {work} | {ours:.2f} s | {theirs:.2f} s | {ratio or ours / theirs:.2f} | {target} |", flush=True)


def offline(folder):
    for teams in (10, 100, 1000):
        helm = (programs.HELM.folder() / "helm", "template", chart_of(folder / f"chart-{teams}", teams))
        ours, theirs = in_turns((BLUEPRINT, "render", spec_of(folder, teams)), helm)
        # A child starts from this process's own peak, which hides a small one.
        memory = f", {ours.megabytes:.0f} MB" if teams == 1000 else ""
        work = f"`render`, {teams:,} teams ({ours.documents:,.0f} objects{memory}), against `helm template`"
        per_object = ours.seconds / ours.documents / (theirs.seconds / theirs.documents)
        row(work, ours.seconds, theirs.seconds, "0.8; 300 MB" if teams == 1000 else "", per_object)
    (media,) = in_turns((BLUEPRINT, "check", STACKS / "media"))
    print(f"| `check stacks/media` | {media.seconds:.2f} s | | | 1 s |", flush=True)
    specs = {teams: (spec_of(folder, teams), spec_of(folder, teams + 1, teams)) for teams in (1000, 100)}
    for name, count in (("check", 1), ("diff", 2)):
        large, small = in_turns(*((BLUEPRINT, name, *each[:count]) for each in specs.values()))
        row(f"`{name}`, 1,000 teams, against 100", large.seconds, small.seconds, 11)


@contextmanager
def fresh_sandbox(spec):
    site = Site(f"benchmark-{os.getpid()}")
    try:
        lifecycle.up(site, load_sound(spec).plan, with_workload_kinds=False, without_controllers=BUSY_CONTROLLERS)
        yield Cluster(site, "kueue")
    finally:
        lifecycle.down(site)


def settle(cluster):
    """Until the controllers have stopped working on the last change."""
    processes = cluster.site.processes.running().values()
    for _ in range(30):
        before = sum(sum(each.cpu_times()[:2]) for each in processes)
        time.sleep(2)
        if sum(sum(each.cpu_times()[:2]) for each in processes) - before < 0.5:
            return


def deployment(folder, teams, tool, onboard=True):
    """Seconds for the first deployment, and for one more team."""
    specs = [spec_of(folder, teams), *[spec_of(folder, teams + 1, teams)] * onboard]
    with fresh_sandbox(specs[0]) as cluster:
        project, seconds = Project(cluster, folder / f"{tool}-{teams}", specs[0]), []
        environment = {key: value for key, value in project.environment.items() if key not in QUICK_STATE}
        for spec in specs:
            project.use(spec)
            tree = folder / "tree.yaml"
            tree.write_bytes(subprocess.check_output([BLUEPRINT, "render", spec]))
            command = {
                "kubectl": (*cluster.admin.command, "apply", "--server-side", "-f", tree),
                "blueprint": (BLUEPRINT, "up", "--yes"),
            }[tool]
            settle(cluster)
            seconds.append(run(*command, cwd=project.folder, env=environment).seconds)
    return seconds


def main(parts):
    print("| Work | Blueprint | Other | Ratio | Target |\n|---|--:|--:|--:|--:|")
    with lifecycle.signals_as_exits(), tempfile.TemporaryDirectory(prefix="blueprint-benchmark-") as scratch:
        folder = Path(scratch)
        if "offline" in parts:
            offline(folder)
        for teams in (10, 100) if "deploy" in parts else (100,) if "large" in parts else ():
            ours, theirs = (deployment(folder, teams, tool) for tool in ("blueprint", "kubectl"))
            row(
                f"First `blueprint up`, {teams} teams, against `kubectl apply`",
                ours[0],
                theirs[0],
                3 if teams == 100 else "",
            )
            row(
                f"One more team among {teams}, against `kubectl apply` of all",
                ours[1],
                theirs[1],
                2 if teams == 100 else "",
            )
        if "large" in parts:
            row(
                "First `blueprint up`, 1,000 teams, against 100",
                deployment(folder, 1000, "blueprint", onboard=False)[0],
                ours[0],
                12,
            )


main(sys.argv[1:] or ["offline", "deploy", "large"])
