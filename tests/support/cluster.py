"""Drives a sandbox as its users would."""

import json
import subprocess
import sys
import time

from click.testing import CliRunner

from blueprint.checks.verdict import load_sound
from blueprint.cli import main
from blueprint.deployment.update import QUICK_STATE
from blueprint.kube.kubectl import Kubectl, KubectlError
from blueprint.sandbox import nodes, shell
from blueprint.scaffold import write_project
from blueprint.schedulers.volcano import sandbox as volcano

_OUR_CLUSTER_KINDS = (
    "validatingadmissionpolicybindings,validatingadmissionpolicies,mutatingadmissionpolicybindings,"
    "mutatingadmissionpolicies,clusterrolebindings,clusterroles,priorityclasses,clusterstoragecontainers"
)
_QUEUE_KINDS = {
    "kueue": "clusterqueues,cohorts,resourceflavors,topologies,workloadpriorityclasses",
    "volcano": "queues",
}


def eventually(observe, expected=True, seconds=90):
    """Waits until `observe()` gives `expected`."""
    deadline = time.monotonic() + seconds
    while (seen := observe()) != expected and time.monotonic() < deadline:
        time.sleep(0.5)
    assert seen == expected, f"saw {seen} for {seconds} seconds"


def steadily(observe, expected=True, seconds=5):
    """`observe()` comes to give `expected`, and goes on giving it while the controllers could act."""
    eventually(observe, expected)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert observe() == expected
        time.sleep(0.5)


def condition(item, kind):
    return next((each["status"] for each in item.get("status", {}).get("conditions", []) if each["type"] == kind), None)


class Cluster:
    def __init__(self, site, scheduler):
        self.site, self.scheduler, self.admin = site, scheduler, site.kubectl

    def member(self, team):
        return Kubectl((*self.admin.command, "--as=member", f"--as-group={team}-eng", f"--namespace={team}"))

    def blueprint(self, *arguments):
        """Runs a command with this sandbox as kubectl's cluster."""
        command = [str(each) for each in arguments]
        return CliRunner().invoke(main, command, env=shell.environment(self.site), catch_exceptions=False)

    def add_nodes(self, spec):
        plan = load_sound(spec).plan
        nodes.add(self.site, plan)
        if self.scheduler == "volcano":
            volcano.configure(self.site, plan)

    def apply(self, spec):
        """The spec's objects through kubectl, which is quicker than Pulumi where Pulumi is not under test."""
        self.admin.apply(*load_sound(spec).objects)
        if self.scheduler == "kueue":
            eventually(self.queues_are_active)
        else:
            eventually(
                lambda: all(each.get("status", {}).get("state") == "Open" for each in self.admin.items("queues"))
            )
        # The API server compiles policies, and the quota controller counts, a moment later.
        eventually(
            lambda: all(each["status"].get("hard") == each["spec"]["hard"] for each in self.admin.items("quota", "-A"))
        )
        time.sleep(1.5)

    def queues_are_active(self):
        queues = self.admin.items("clusterqueues")
        return bool(queues) and all(
            (active := each.get("status", {}).get("conditions", [{}])[0]).get("status") == "True"
            and active["observedGeneration"] == each["metadata"]["generation"]
            for each in queues
        )

    def pods(self, namespace, selector=""):
        pods = self.admin.items("pods", f"-n={namespace}", f"--selector={selector}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def running(self, namespace, selector=""):
        return [pod for pod in self.pods(namespace, selector) if pod["status"]["phase"] == "Running"]

    def count(self, namespace, selector=""):
        return len(self.running(namespace, selector))

    def services_not_ready(self):
        services = self.admin.items("inferenceservices", "-A")
        assert services
        return [each["metadata"]["name"] for each in services if condition(each, "Ready") != "True"]

    def clear_workloads(self):
        kinds = "inferenceservices,hpa,deployments,statefulsets,cronjobs.batch,jobs.batch,pytorchjobs,mpijobs,rayjobs"
        self.admin.run("delete", kinds, "--all", "-A", "--wait=false")
        if self.scheduler == "volcano":
            # Pods first. Volcano forgets a job that left pods behind only later, and by name, which loses its namesake.
            self.admin.run("delete", "jobs.batch.volcano.sh", "--all", "-A", "--cascade=foreground", "--wait=false")
        tracked = "pods,workloads" if self.scheduler == "kueue" else "pods,jobs.batch.volcano.sh"

        def left():
            found = self.admin.items(tracked, "-A")
            # As one collection: kubectl would delete five a second.
            for namespace in {each["metadata"]["namespace"] for each in found}:
                self.admin.run("delete", f"--raw=/api/v1/namespaces/{namespace}/pods")
            return [each["metadata"]["name"] for each in found]

        eventually(left, [])

    def reset(self):
        """Leaves the sandbox bare, and without nodes."""
        self.clear_workloads()
        self.admin.run("delete", "namespaces", "-l=blueprint/team")
        self.admin.run("delete", f"{_OUR_CLUSTER_KINDS},{_QUEUE_KINDS[self.scheduler]}", "-l=blueprint/owner")
        self.admin.run("delete", "configmaps,prometheusrules", "-n=monitoring", "-l=blueprint/owner")
        self.admin.run("delete", "nodes", "--all")


def refusal(kubectl, item):
    """What the API server says against an object, or None if it would admit it."""
    try:
        kubectl.run("create", "--dry-run=server", "--validate=false", "-f=-", stdin=json.dumps(item))
    except KubectlError as error:
        return str(error)
    return None


class Project:
    """A project from `blueprint init`, with one stack, run by the real Pulumi."""

    def __init__(self, cluster, folder, spec, stack="sandbox"):
        write_project(folder, cluster.scheduler)
        (folder / ".venv").symlink_to(sys.prefix)
        self.folder = folder
        # Saving the state after every step triples the time, and is Pulumi's own business.
        self.environment = shell.environment(cluster.site) | QUICK_STATE
        self.pulumi("stack", "init", stack)
        self.use(spec)

    def use(self, spec):
        self.pulumi("config", "set", "spec", str(spec))

    def attempt(self, *arguments):
        command = ["pulumi", "--non-interactive", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def pulumi(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def up(self, *arguments):
        return self.pulumi("up", "--yes", "--skip-preview", *arguments)

    def preview(self):
        """The operation planned for each resource that changes, by name."""
        done = self.attempt("preview", "--json")
        report = json.loads(done.stdout[done.stdout.index("{") :])
        assert done.returncode == 0, report["diagnostics"]
        steps = report["steps"]
        changes = (step for step in steps if step["op"] not in ("same", "create-replacement", "delete-replaced"))
        return {step["urn"].rpartition("::")[2]: step["op"] for step in changes}

    def destroy(self):
        self.pulumi("state", "unprotect", "--all", "--yes")
        self.pulumi("destroy", "--yes", "--skip-preview")
