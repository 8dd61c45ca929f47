"""A spec that is deployed by the real Pulumi, and a judge of the cluster that shares no comparison with Blueprint."""

import json

from blueprint.base.kube.objects import identity
from blueprint.checks.verdict import load_valid
from support.cluster import Project
from support.specs import write
from support.updates import BLUEPRINT_UP, start

RESTORE = (*BLUEPRINT_UP, "--", "--refresh")
DRIFT_CHECK = ("pulumi", "preview", "--refresh", "--expect-no-changes", "--non-interactive")
# Controllers and clients write these.
_OTHERS_MARKS = ("pulumi.com/", "kubernetes.io/metadata.name", "app.kubernetes.io/managed-by")


def essence(item):
    """Returns all of an object but what the cluster writes by itself."""
    marks = {
        field: {
            key: value for key, value in item["metadata"].get(field, {}).items() if not key.startswith(_OTHERS_MARKS)
        }
        for field in ("labels", "annotations")
    }
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": marks}


def is_same(one, other):
    # A quantity may be written as a number or as a string.
    first, second = (json.loads(json.dumps(essence(item)), parse_int=str) for item in (one, other))
    return first == second


class Deployed:
    def __init__(self, cluster, folder, spec):
        self.cluster, self.file = cluster, folder / "spec.yaml"
        self.name, self.kinds = spec["cluster"]["name"], set()
        self.use(spec)
        cluster.reset()
        cluster.add_nodes(self.file)
        # A project is named after its folder, and the modules on one sandbox share its backend.
        self.project = Project(cluster, folder / folder.name, self.file, quick=False)
        self.run()

    def use(self, spec):
        write(self.file, json.dumps(spec))
        self.objects = load_valid(self.file).objects
        self.kinds |= {(item["apiVersion"], item["kind"]) for item in self.objects}

    def run(self, command=BLUEPRINT_UP, status=0):
        process = start(self.project, command)
        output = process.communicate()[0]
        assert bool(process.returncode) == bool(status), output
        return output

    def assert_equal_to_the_spec(self):
        admin = self.cluster.admin
        resources = (admin.server.resource(kind) for kind in self.kinds)
        lists = ",".join(f"{each.plural}.{each.api_version.rpartition('/')[0]}" for each in resources)
        live = {
            identity(item): item
            for item in admin.items(lists, "-A", f"-l=blueprint/owner={self.name}")
            if "deletionTimestamp" not in item["metadata"] and not item["metadata"].get("ownerReferences")
        }
        assert sorted(map(str, live)) == sorted(str(identity(item)) for item in self.objects)
        for item in self.objects:
            found = live[identity(item)]
            if item["kind"] == "Node":
                assert _marks_of_the_spec(found) == _marks_of_the_spec(item), identity(item)
            else:
                assert is_same(found, admin.as_stored(item)), (essence(found), item)


def _marks_of_the_spec(node):
    labels = {
        key: value for key, value in node["metadata"]["labels"].items() if key.startswith(("blueprint", "example"))
    }
    taints = {(taint["key"], taint["effect"]) for taint in node.get("spec", {}).get("taints", ())}
    return labels, taints
