"""Queries Prometheus' HTTP API."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from typing import Any, NamedTuple

from blueprint.findings import CannotRunError

Series = dict[str, Any]


class Prometheus(NamedTuple):
    address: str

    def query(self, expression: str) -> list[Series]:
        return self._get("query", query=expression)

    def query_range(self, expression: str, start: float, end: float, step: float) -> list[Series]:
        return self._get("query_range", query=expression, start=f"{start:.3f}", end=f"{end:.3f}", step=f"{step:.3f}")

    def _get(self, path: str, **parameters: str) -> list[Series]:
        try:
            if urllib.parse.urlsplit(self.address).scheme not in ("http", "https"):
                raise urllib.error.URLError("it is not an http:// or https:// address")
            url = f"{self.address.rstrip('/')}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
            with urllib.request.urlopen(url, timeout=130) as answer:
                return list(json.load(answer)["data"]["result"])
        except urllib.error.HTTPError as error:
            cause = f"it answers {error.code} {error.reason}"
            with suppress(ValueError, LookupError, TypeError):
                cause += f": {json.load(error)['error']}"
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        except (ValueError, LookupError, TypeError):
            cause = "what answers there is not Prometheus"
        raise CannotRunError(
            f"cannot query Prometheus at {self.address}: {cause}. To reach the cluster's, run `kubectl port-forward "
            "-n monitoring service/prometheus-operated 9090` and give http://127.0.0.1:9090."
        )
