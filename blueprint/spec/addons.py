"""The `addons` block."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from blueprint.spec.base import Model, OrOne
from blueprint.spec.values import DnsName, Line, Name, matching

AddonMode = Literal["install", "existing", "off"]


def _mode(value: Any) -> Any:
    # A tool that rewrites YAML 1.1 turns `off` into `false`.
    return "off" if str(value).lower() == "false" else value


class Mirror(Model):
    """Where an air-gapped site keeps copies."""

    charts: Annotated[str, matching(r"(oci|https?)://[-\w.:/]+", "a repository", "Write `oci://host/path`.")] | None = (
        None
    )
    """An OCI folder or a Helm repository that holds each chart under its own name."""
    images: Annotated[str, matching(r"[-\w.]+(:\d+)?(/[-\w.]+)*", "a registry", "Write `host/path`.")] | None = None
    """Put before each default image's full name, as in `MIRROR/docker.io/vllm/vllm-openai`."""

    def image(self, name: str) -> str:
        if not self.images:
            return name
        has_host = "." in name.partition("/")[0]
        return f"{self.images}/{name if has_host else f'docker.io/{name}'}"


class Addon(Model):
    """An operator. `kueue: install` is short for `{mode: install}`."""

    short_form = {"enum": ["install", "existing", "off", False]}

    mode: Annotated[AddonMode, BeforeValidator(_mode)] = "install"
    namespace: Name | None = None
    """The default is the catalogue's."""
    version: Line | None = None
    """The chart's version. The default is the catalogue's."""
    values: dict[str, Any] = {}
    """Helm values, merged over Blueprint's. For an add-on of several charts, by release name."""
    chart: Line | None = None
    """An `oci://` address, a name in `repository`, or a folder such as `./charts/mine`, relative to this file."""
    repository: Line | None = None
    needs: Annotated[list[Name], OrOne()] = []
    """Add-ons to install before this one."""
    provides: Annotated[list[DnsName], OrOne()] = []
    """CRDs that it brings, such as `gadgets.example.com`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"mode": short}
