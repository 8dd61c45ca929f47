"""Prometheus' HTTP API."""

import json
import urllib.parse
import urllib.request


def get(url, path, **parameters):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as answer:
        return json.load(answer)["data"]


def query(url, expression):
    return get(url, "query", query=expression)["result"]
