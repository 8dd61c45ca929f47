"""A client for a sandbox's API server that starts no process, so that polling costs almost nothing."""

import http.client
import json
import math
import ssl
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import yaml

from blueprint.base.kube.kubectl import Kubectl, KubectlError

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_QUERIES = {"-l": "labelSelector", "--selector": "labelSelector", "--field-selector": "fieldSelector"}


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace=None, name=None):
        root = "apis" if "/" in self.api_version else "api"
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        return "/".join(["", root, self.api_version, *scope, self.plural, *filter(None, [name])])


class Server:
    """The address and credentials of one sandbox, and the kinds that it serves."""

    def __init__(self, sandbox):
        self.sandbox, self.resources, self._thread = sandbox, {}, threading.local()

    @cached_property
    def _login(self):
        settings = yaml.safe_load(self.sandbox.kubeconfig.read_text())
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.load_verify_locations(self.sandbox.folder / "certificates/api/ca.crt")
        return (
            urlsplit(settings["clusters"][0]["cluster"]["server"]).netloc,
            trust,
            settings["users"][0]["user"]["token"],
        )

    def request(self, method, path, body, headers):
        address, trust, token = self._login
        own = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # A handshake costs the server more than most requests. It closes a connection that is idle for 90 seconds.
        if time.monotonic() - getattr(self._thread, "used", -math.inf) > 30:
            self._thread.connection = http.client.HTTPSConnection(address, context=trust, timeout=120)
        self._thread.used = -math.inf
        self._thread.connection.request(method, path, body and json.dumps(body), own | headers)
        response = self._thread.connection.getresponse()
        answer, self._thread.used = json.load(response), time.monotonic()
        if response.status >= 400:
            raise KubectlError(f"Error from server ({answer.get('reason')}): {answer['message']}")
        return answer

    def resource(self, key):
        """Looks a resource up by any name that kubectl takes for it, or by its API version and kind."""
        if key not in self.resources:
            self._discover()
        if key not in self.resources:
            raise KubectlError(f"the server doesn't have a resource type {key}")
        return self.resources[key]

    def _discover(self):
        lists = [self.request("GET", root, None, {"Accept": _DISCOVERY}) for root in ("/api", "/apis")]
        for group in (group for each in lists for group in each["items"]):
            suffix = group["metadata"].get("name", "")
            for version in group["versions"] if not suffix.endswith("metrics.k8s.io") else ():
                api_version = f"{suffix}/{version['version']}".lstrip("/")
                for each in version.get("resources", ()):
                    kind = each["responseKind"]["kind"]
                    found = Resource(api_version, kind, each["resource"], each["scope"] == "Namespaced")
                    names = [found.plural, kind, kind.lower(), *each.get("shortNames", ())]
                    # The server lists groups and versions in its order of preference.
                    for key in [(api_version, kind), *names, *(f"{name}.{suffix}" for name in names)]:
                        self.resources.setdefault(key, found)


@dataclass(frozen=True)
class Api(Kubectl):
    """Takes kubectl's arguments. `run` starts the real kubectl, and the methods below call the server directly."""

    server: Server
    namespace: str = "default"
    group: str | None = None

    def inside(self, namespace, group=None):
        """Returns a client for that namespace, which acts as a member of the group if one is given."""
        flags = (f"--namespace={namespace}", *(("--as=member", f"--as-group={group}") if group else ()))
        return Api((*self.command, *flags), self.server, namespace, group)

    def get(self, *arguments):
        words, namespace, _ = self._parse(arguments)
        kind, name = "/".join(words).split("/")
        return self._unless_missing("GET", self.server.resource(kind).path(namespace, name))

    def items(self, *arguments):
        (kinds,), namespace, query = self._parse(arguments)
        return [
            {"apiVersion": resource.api_version, "kind": resource.kind} | item
            for resource in map(self.server.resource, kinds.split(","))
            for item in self._request("GET", resource.path(namespace), **query)["items"]
        ]

    def create(self, *objects, **query):
        return [self._post(item, fieldValidation="Ignore", **query) for item in objects]

    def apply(self, *objects, manager="kubectl"):
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Ignore"}
        return [
            self._request("PATCH", self._path(item, named=True), item, "application/apply-patch+yaml", **query)
            for item in objects
        ]

    def annotate(self, annotations, *objects):
        """Skips an object that has been deleted since it was listed."""
        patch = {"metadata": {"annotations": annotations}}
        for item in objects:
            self._unless_missing("PATCH", self._path(item, named=True), patch, "application/merge-patch+json")

    def patch(self, item, values):
        """Sets each value at its JSON pointer, or removes what is there if the value is None."""
        steps = [{"op": "remove" if value is None else "add", "path": path, "value": value} for path, value in values]
        return self._request("PATCH", self._path(item, named=True), steps, "application/json-patch+json")

    def as_stored(self, item):
        """Returns what the server would store, defaults included, if `item` took the place of the live object."""
        while True:
            metadata = item["metadata"] | {"resourceVersion": self.live(item)["metadata"]["resourceVersion"]}
            try:
                return self._request("PUT", self._path(item, named=True), item | {"metadata": metadata}, dryRun="All")
            except KubectlError as error:
                if not error.is_reason("Conflict"):
                    raise

    def live(self, item):
        return self._unless_missing("GET", self._path(item, named=True))

    def delete(self, *objects, cascade="Background"):
        """Does not wait for the objects to go, and skips one that is already gone."""
        for item in objects:
            self._unless_missing("DELETE", self._path(item, named=True), {"propagationPolicy": cascade})

    def _parse(self, arguments):
        words, namespace, query = [], self.namespace, {}
        for argument in arguments:
            flag, _, value = argument.partition("=")
            if flag in ("-n", "-A"):
                namespace = value
            elif flag.startswith("-"):
                query[_QUERIES[flag]] = value
            else:
                words.append(argument)
        return words, namespace, query

    def _path(self, item, named=False):
        resource, metadata = self.server.resource((item["apiVersion"], item["kind"])), item["metadata"]
        return resource.path(metadata.get("namespace", self.namespace), metadata["name"] if named else None)

    def _request(self, method, path, body=None, content_type="application/json", **query):
        member = {"Impersonate-User": "member", "Impersonate-Group": self.group} if self.group else {}
        return self.server.request(method, f"{path}?{urlencode(query)}", body, member | {"Content-Type": content_type})

    def _post(self, item, retries=10, **query):
        try:
            return self._request("POST", self._path(item), item, **query)
        except KubectlError as error:
            # Quota admission retries three times against the quota controller's writes, and leaves the rest to us.
            if not (retries and error.is_reason("Conflict")):
                raise
        return self._post(item, retries - 1, **query)

    def _unless_missing(self, *request):
        try:
            return self._request(*request)
        except KubectlError as error:
            if not error.is_reason("NotFound"):
                raise
            return None
