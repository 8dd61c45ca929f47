import re
from typing import Annotated

from blueprint.spec.base import Model
from blueprint.spec.values import DnsName, matching

_UNITS = {"s": "Second", "m": "Minute", "h": "Hour", "d": "Day"}
_RATE = r"([1-9]\d{0,8}) ?(?:/|per) ?(s|sec|second|m|min|minute|h|hour|d|day)"
Rate = Annotated[str, matching(_RATE, "a rate", "Write it like `600/minute`, with second, minute, hour or day.")]


class Access(Model):
    """These settings protect a service's `host` at the gateway. `{}` says that it is open on purpose."""

    api_keys: DnsName | None = None
    """The Secret in the team's namespace that holds one API key for each caller, under the caller's name."""
    rate_limit: Rate | None = None
    """The most requests that each of the gateway's proxies lets through, such as `600/minute`."""
    tls: DnsName | None = None
    """The TLS Secret in the team's namespace with the host's certificate. The host then answers only to HTTPS."""

    @property
    def rate(self) -> tuple[int, str] | None:
        match = re.fullmatch(_RATE, self.rate_limit or "")
        return (int(match[1]), _UNITS[match[2][0]]) if match else None
