"""Where a model's files are, and how to reach them."""

import re
from typing import Annotated

from pydantic import AfterValidator

from blueprint.spec.base import InvalidValueError, Model
from blueprint.spec.values import DnsName, Name, matching

_SCHEMES = ("s3", "gs", "hf", "pvc", "oci", "https", "http")


def _model_address(text: str) -> str:
    scheme, _, rest = text.partition("://")
    # Neither message repeats the address, which may hold a secret.
    if re.match(r"[^/]*:[^/]*@", rest) or "?" in rest:
        raise InvalidValueError(
            "the address holds a password or a signature",
            "Remove it, and name a Secret in `modelStore.secret`.",
        )
    if scheme.lower() not in _SCHEMES or not re.fullmatch(r"[^\s{}/][^\s{}]*", rest):
        raise InvalidValueError(
            "this is not a model's address",
            "Write `s3://bucket/path`, `gs://bucket/path`, `hf://owner/model`, `pvc://claim/path`, "
            "`oci://registry/image:tag` or `https://host/file`.",
        )
    return f"{scheme.lower()}://{rest}"


ModelAddress = Annotated[str, AfterValidator(_model_address)]
Endpoint = Annotated[
    str, matching(r"https?://[-\w.]+(:\d+)?/?", "an endpoint", "Write `https://host` or `https://host:port`.")
]


class ModelStore(Model):
    """Access to the store that models are downloaded from."""

    secret: DnsName | None = None
    """A Secret in the team's namespace, with the keys that KServe reads for that store."""
    endpoint: Endpoint | None = None
    """An S3-compatible store other than Amazon's."""
    region: Name | None = None
    """The S3 region."""
    ca_config_map: DnsName | None = None
    """A ConfigMap in the team's namespace whose `cabundle.crt` signs the endpoint's certificate."""
