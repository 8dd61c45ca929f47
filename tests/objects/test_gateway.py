"""Holds the routes and policies against Envoy Gateway's own translator. No proxy runs."""

import base64
import json
import re
import subprocess

import pytest

import blueprint
from blueprint.loopback.certificates import write_certificates
from blueprint.text import yaml_text
from blueprint.tools.go import GoProgram
from support.specs import ROOT, overlay, write

READER = "internal/gatewayapi/resource/load.go"
SETS = "case KindListenerSet:\nresources.ListenerSets = append(resources.ListenerSets, kobj.(*gwapiv1.ListenerSet))\n"
LABELS = "namespace.Labels = un.GetLabels()\n"
# Its reader of files drops ListenerSets and namespaces' labels, which its controller passes to the same translator.
EDITS = tuple(
    (READER, line, added + line)
    for added, line in ((SETS, "case KindGateway:"), (LABELS, "providedNamespaceMap.Insert(name)"))
)
EGCTL = GoProgram("envoy-translator", "v1.8.3", "./cmd/egctl", 360, module="github.com/envoyproxy/gateway", edits=EDITS)
LARGE = ROOT / "tests/specs/large-models.yaml"
SHARED = """
addons: {envoy-gateway: install}
teams: {llm: {services: {giant: {host: chat.example.com, access: {tls: chat-cert}}}}}
"""


def secret(name, kind="Opaque", **data):
    encoded = {key.replace("_", "."): base64.b64encode(value).decode() for key, value in data.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": "llm"},
        "type": kind,
        "data": encoded,
    }


def translated(folder, secrets):
    kinds = (
        "Namespace",
        "GatewayClass",
        "Gateway",
        "ListenerSet",
        "HTTPRoute",
        "SecurityPolicy",
        "BackendTrafficPolicy",
    )
    objects = [each for each in blueprint.load(overlay(folder, SHARED, LARGE)).objects if each["kind"] in kinds]
    file = write(folder / "objects.yaml", yaml_text.dump(*objects, *secrets))
    command = [
        EGCTL.path(),
        "x",
        "translate",
        "--from=gateway-api",
        "--to=gateway-api,xds",
        "--add-missing-resources",
        "-o=json",
        "-f",
        file,
    ]
    done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(folder)})
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    files = write_certificates(tmp_path_factory.mktemp("tls") / "tls", authority="ca", subject="chat.example.com")
    return secret(
        "chat-cert",
        "kubernetes.io/tls",
        **{f"tls_{each}": (files / f"tls.{each}").read_bytes() for each in ("crt", "key")},
    )


def routes_of(translation):
    (dump,) = translation["xds"].values()
    (routes,) = (each["dynamicRouteConfigs"] for each in dump["configs"] if "Routes" in each["@type"])
    return {
        (each["routeConfig"]["name"].rpartition("/")[2], *host["domains"], route["match"]["pathSeparatedPrefix"]): route
        for each in routes
        for host in each["routeConfig"].get("virtualHosts", ())
        for route in host["routes"]
    }


@pytest.mark.long
def test_two_models_share_a_host_over_https_only_and_one_needs_a_key(tmp_path, certificate):
    routes = routes_of(translated(tmp_path, [certificate, secret("chat-keys", web=b"key")]))
    assert routes.keys() == {("https", "chat.example.com", each) for each in ("/chat", "/giant")}
    chat, giant = (routes["https", "chat.example.com", each] for each in ("/chat", "/giant"))
    filters = chat["typedPerFilterConfig"]
    (keys,), (limit,) = (
        [filters[name] for name in filters if word in name] for word in ("api_key_auth", "local_ratelimit")
    )
    assert (keys["credentials"], keys["keySources"]) == (
        [{"client": "web", "key": "key"}],
        [{"header": "Authorization"}],
    )
    assert (limit["tokenBucket"]["maxTokens"], limit["tokenBucket"]["fillInterval"]) == (600, "60s")
    assert "typedPerFilterConfig" not in giant
    rewrite = giant["route"]["regexRewrite"]
    assert re.sub(rewrite["pattern"]["regex"], rewrite["substitution"], "/giant/v1/models") == "/v1/models"


@pytest.mark.long
def test_without_its_secret_of_keys_a_route_answers_nobody(tmp_path, certificate):
    route = routes_of(translated(tmp_path, [certificate]))["https", "chat.example.com", "/chat"]
    assert (route.get("route"), route["directResponse"]["status"]) == (None, 500)


def test_diff_stops_on_a_host_that_loses_its_keys(cli, tmp_path):
    opened = overlay(tmp_path, "teams: {llm: {services: {chat: {access: {apiKeys: null}}}}}", LARGE)
    done = cli("diff", LARGE, opened, "--fail-on=access")
    assert done.exit_code == 1
    assert (
        "reaches the gateway may now call `llm/chat` at `https://chat.example.com` up to 600 times each minute"
        in done.stdout
    )
