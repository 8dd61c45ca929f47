"""A team's `services` block."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from blueprint.spec.base import ByProfile, InvalidValueError, Model, OrOne
from blueprint.spec.model_store import ModelAddress, ModelStore
from blueprint.spec.network import Caller
from blueprint.spec.scaling import Latency, Pace, Percent, Replicas, ScaleOn, WholePercent
from blueprint.spec.values import (
    Bytes,
    Count,
    DnsName,
    Name,
    Positive,
    Seconds,
    SomeBytes,
    SomeMillicores,
    Text,
    lowercased,
    matching,
)

RuntimeName = Literal[
    "vllm", "huggingface", "triton", "onnx", "tensorrt", "torchserve", "tensorflow", "sklearn", "custom"
]
_OTHER_SPELLINGS = {"tf-serving": "tensorflow", "scikit-learn": "sklearn", "hugging-face": "huggingface"}


def _runtime_name(value: Any) -> Any:
    return _OTHER_SPELLINGS.get(str(value).lower().replace(" ", "-"), lowercased(value))


def _not_a_go_template(text: str) -> str:
    if "{{" in text:
        raise InvalidValueError(
            "KServe would run `{{` as a Go template",
            "Put the text in a file beside the model, or in a Secret.",
        )
    return text


ContainerText = Annotated[Text, AfterValidator(_not_a_go_template)]
Image = Annotated[
    str,
    matching(
        r"[-\w./:]+(:(?!latest$)\w[-\w.]*|@sha256:[0-9a-f]{64})",
        "a pinned image",
        "End it with a digest, or with a tag other than `latest`.",
    ),
]
Port = Annotated[int, Field(ge=1, le=65535)]
UrlPath = Annotated[str, matching(r"/[-\w./]*", "a path", "Write it like `/health`.")]
EnvName = Annotated[
    str,
    matching(
        r"(?!PYTHONPATH$)[A-Za-z_][\w.]*",
        "a variable that KServe accepts",
        "Use letters, digits and underscores; set PYTHONPATH in the image.",
    ),
]


class EnvValue(Model):
    """A variable's value. Plain text is short for `{value: text}`."""

    short_form = {"type": ["string", "number", "boolean"]}

    value: ContainerText | None = None
    secret: DnsName | None = None
    """A Secret in the team's namespace."""
    key: Annotated[str, matching(r"[-\w.]+", "a Secret's key", "Use letters, digits and `-_.`.")] | None = None
    """The key in that Secret. The default is the variable's name."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"value": short}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.value is None) == (self.secret is None):
            raise InvalidValueError("it needs a value or a Secret", 'Write text (`""` is empty), or `{secret: name}`.')
        return self


class Size(Model):
    """Where a replica runs, and what it takes."""

    pool: Name | None = None
    """The default is the team's default pool if it needs GPUs, and else its first untainted CPU pool by name."""
    gpus: Annotated[dict[str, Count], ByProfile()] = {}
    """Per replica, and by profile where MIG profiles are mixed."""
    gpu_memory: SomeBytes | None = None
    """What the model needs. Without `gpus` it gets the team's smallest slice or card that holds it."""
    cpu: SomeMillicores | None = None
    """The request. The default is three quarters of its GPUs' share of the node, or 1."""
    memory: SomeBytes | None = None
    """The request and the limit. The default is three quarters of its GPUs' share of the node, or `2Gi`."""

    @property
    def wants_gpus(self) -> bool:
        return bool(any(self.gpus.values()) or self.gpu_memory)


class Prefill(Size):
    """The prefill side of a disaggregated LLM. The service's own size is then the decode side."""

    replicas: Positive = 1


class Canary(Model):
    """A second version that takes part of the traffic at `host`."""

    traffic: WholePercent
    """Percent of requests. 0 rolls back, and 100 promotes: the service itself then runs this version."""
    model: ModelAddress | None = None
    image: Image | None = None
    replicas: Positive = 1

    @model_validator(mode="after")
    def _differs(self) -> Self:
        if not self.model and not self.image:
            raise InvalidValueError("the canary is the same as the service", "Give it a `model` or an `image`.")
        return self


class Alerts(Model):
    """When this service's own alerts fire."""

    error_rate: Percent | None = None
    """Percent of requests that fail. The default is 5."""
    p95_latency: Latency | None = None
    """The default is twice the `scaleOn` target, or else `60s` for language models and `2s` for others."""


class Service(Size):
    """A model behind an HTTP port."""

    runtime: Annotated[RuntimeName, BeforeValidator(_runtime_name)]
    model: ModelAddress | None = None
    """Where its files are. Only `custom` can do without."""
    replicas: Replicas = Replicas()
    scale_on: ScaleOn = ScaleOn()
    scale_up: Pace = Pace()
    scale_down: Pace = Pace()
    priority: Literal["critical", "serving"] = "serving"
    """A critical service has at least 2 replicas, a disruption budget, and spreads over nodes."""
    survives_node_loss: bool = False
    """A promise that `check` proves. Its replicas must then spread over nodes, and wait if they cannot."""
    managed: bool = True
    """Off, it is counted against the team's share, and its InferenceService is left as someone else made it."""
    image: Image | None = None
    """The default is the runtime's pinned image."""
    args: Annotated[list[ContainerText], OrOne()] = []
    """Added after the runtime's own."""
    env: dict[EnvName, EnvValue] = {}
    model_store: ModelStore | None = None
    """The default is the team's."""
    host: DnsName | None = None
    """Serve it at this name through the gateway. Without one it is internal."""
    callers: Annotated[list[Caller], OrOne()] = []
    """Who else may connect to it."""
    cpu_limit: SomeMillicores | None = None
    """The default is twice `cpu`."""
    disk: Bytes | None = None
    """Node disk to reserve for the downloaded model. The default is `10Gi` with GPUs and `1Gi` without."""
    load_time: Seconds = Field(default=1200, ge=10, json_schema_extra={"default": "20m"})
    """How long the server may take to become ready before it is restarted."""
    drain_time: Seconds | None = None
    """How long a stopping replica goes on serving. The default is `60s` for language models and `10s` for others."""
    rollout: Literal["surge", "replace"] | None = None
    """Start the new replica first, or stop the old one first. The default is to surge if a GPU is spare."""
    mode: Annotated[Literal["standard", "knative"], BeforeValidator(lowercased)] = "standard"
    """Knative can scale to zero, and holds requests while the service wakes."""
    canary: Canary | None = None
    prefill: Prefill | None = None
    alerts: Alerts = Alerts()
    command: Annotated[list[ContainerText], OrOne()] = []
    """Replaces the image's or the runtime's."""
    port: Port | None = None
    """For `custom`: its HTTP port. The default is 8080."""
    metrics_port: Port | None = None
    """For `custom`: the port of its `/metrics`, if it has any."""
    ready_path: UrlPath | None = None
    """A path that answers once the model is loaded. The default is the runtime's, or an open port for `custom`."""

    @model_validator(mode="after")
    def _suits_its_runtime(self) -> Self:
        if self.runtime == "custom" and not self.image:
            raise InvalidValueError("a custom runtime has no image of its own", "Add `image`.")
        if self.runtime != "custom" and not self.model:
            raise InvalidValueError("`model` is missing", "Add `model`, such as `s3://bucket/path`.")
        if self.runtime != "custom" and (self.port or self.metrics_port):
            raise InvalidValueError(f"{self.runtime} has its own ports", "Remove `port` and `metricsPort`.")
        return self

    @property
    def fewest(self) -> int:
        default = min(2 if self.priority == "critical" else 1, self.replicas.max or 2)
        return default if self.replicas.min is None else self.replicas.min

    @property
    def most(self) -> int:
        return self.replicas.max or self.fewest
