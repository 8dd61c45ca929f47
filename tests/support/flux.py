"""Runs Flux's real kustomize-controller on a sandbox. A web server on loopback stands in for source-controller."""

import hashlib
import io
import tarfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import yaml

from blueprint.base.tools import go
from support.waiting import condition, eventually
from support.web import serving

_MODULE = "github.com/fluxcd/kustomize-controller"
KUSTOMIZE_CONTROLLER = go.GoProgram(
    "kustomize-controller",
    "v1.9.6",
    ".",
    400,
    module=_MODULE,
    # Its API is a module of its own, which the controller's module does not hold.
    edits=(("go.mod", f"replace {_MODULE}/api => ./api", ""),),
    flags=("-mod=mod",),
)
_SOURCES = "source.toolkit.fluxcd.io"
_SOURCE_KINDS = {"GitRepository": "gitrepositories", "OCIRepository": "ocirepositories", "Bucket": "buckets"}
_NAME = {"name": "platform", "namespace": "default"}


def _source_crd(kind, plural):
    """The controller watches these kinds, and reads nothing of them but the artifact in their status."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{_SOURCES}"},
        "spec": {
            "group": _SOURCES,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


class Flux:
    def __init__(self, admin, address, artifacts):
        self.admin, self.address, self.artifacts = admin, address, artifacts

    def sync(self, tree):
        """Publishes a folder as a new commit, and waits until Flux has applied it with the tree's own settings."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(tree, "deploy")
        path, revision = f"/{len(self.artifacts)}.tar.gz", f"main@sha1:{len(self.artifacts):040}"
        self.artifacts[path] = packed.getvalue()
        digest = f"sha256:{hashlib.sha256(packed.getvalue()).hexdigest()}"
        artifact = {"url": self.address + path, "path": path, "revision": revision, "digest": digest}
        source = {"kind": "GitRepository", "name": _NAME["name"]}
        _, settings = yaml.safe_load_all((tree / "settings.yaml").read_text())
        own = {"interval": "1h", "retryInterval": "3s", "path": "./deploy", "sourceRef": source}
        self.admin.apply(
            {
                "apiVersion": f"{_SOURCES}/v1",
                "kind": "GitRepository",
                "metadata": _NAME,
                "status": {"artifact": artifact},
            },
            settings | {"metadata": _NAME, "spec": settings["spec"] | own},
        )
        eventually(self._state, f"True: Applied revision: {revision}")

    def _state(self):
        kustomization = self.admin.get("kustomizations", _NAME["name"])
        conditions = kustomization.get("status", {}).get("conditions", ())
        message = next((each["message"] for each in conditions if each["type"] == "Ready"), "")
        return f"{condition(kustomization, 'Ready')}: {message}"


@contextmanager
def running(cluster):
    artifacts = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(artifacts[self.path])

    program, admin, processes = KUSTOMIZE_CONTROLLER, cluster.admin, cluster.sandbox.processes
    files = (go.module_folder(_MODULE, program.version) / "config/crd/bases").glob("*.yaml")
    crds = [yaml.safe_load(file.read_text()) for file in files]
    crds += [_source_crd(kind, plural) for kind, plural in _SOURCE_KINDS.items()]
    admin.apply(*crds)
    eventually(lambda: {condition(admin.live(crd), "Established") for crd in crds}, {"True"})
    processes.start(program.name, [program.path(), "--metrics-addr=0", "--health-addr=0"])
    try:
        with serving(Handler) as address:
            yield Flux(admin, address, artifacts)
    finally:
        processes.stop_one(program.name)
        for kustomization in admin.items("kustomizations"):
            admin.patch(kustomization, [("/metadata/finalizers", [])])
        admin.delete(*crds)
