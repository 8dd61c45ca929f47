"""How many replicas a service has, and what changes that."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from blueprint.spec.base import InvalidValueError, Model
from blueprint.spec.values import Count, Positive, Seconds

_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|`[^`]*`|#.*')


def _latency_seconds(value: Any) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(ms|s)", str(value), re.ASCII)
    if not match:
        raise InvalidValueError(f"{value!r} is not a latency", "Write a number and a unit: `250ms`, `2s`.")
    return float(match[1]) / (1000 if match[2] == "ms" else 1)


def _percent(value: Any) -> Any:
    if re.fullmatch(r"0?\.\d+", str(value), re.ASCII):
        raise InvalidValueError(
            f"{value} could be a fraction or a percentage", f"Write `{float(value) * 100:g}%`, or `{value}%`."
        )
    return value.removesuffix("%") if isinstance(value, str) else value


def _one_expression(query: str) -> str:
    """The query is wrapped in `sum(...)`, so it must not be able to close that bracket."""
    code = _STRING_OR_COMMENT.sub("", query)
    brackets = re.sub(r"[^][(){}\"'`]", "", code)
    while (paired := re.sub(r"\(\)|\[\]|\{\}", "", brackets)) != brackets:
        brackets = paired
    if brackets or not code.strip():
        raise InvalidValueError(
            "the query is empty, or its brackets or quotes do not pair up", "Write one PromQL expression."
        )
    return query.strip()


def reading_of(signal: str, written: str) -> float:
    """A signal's value, written as its target is."""
    if signal == "p95Latency":
        return _latency_seconds(written)
    number = _percent(written) if signal in ("kvCache", "gpuUtilization", "cpu") else written
    if not re.fullmatch(r"\d{0,12}\.?\d{1,6}", number, re.ASCII):
        raise InvalidValueError(f"{written!r} is not a reading", f"Write a number: `{signal}=12`.")
    return float(number)


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
# prometheus-adapter keeps thousandths.
SignalTarget = Annotated[float, Field(ge=0.001, le=10**9)]
Latency = Annotated[SignalTarget, BeforeValidator(_latency_seconds), WithJsonSchema({"type": "string"})]
Percent = Annotated[float, Field(ge=0.001, le=100), BeforeValidator(_percent), _TEXT_OR_NUMBER]
WholePercent = Annotated[int, Field(ge=0, le=100), BeforeValidator(_percent), _TEXT_OR_NUMBER]


class Replicas(Model):
    """`replicas: 2` is short for `{min: 2, max: 2}`."""

    short_form = {"type": "integer"}

    min: Count | None = None
    """The default is 1, or 2 for a critical service."""
    max: Positive | None = None
    """The default is `min`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"min": short}

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min == 0 and self.max is None:
            raise InvalidValueError("it never has a replica", "Add a `max`, or remove the service.")
        if self.min and self.max and self.min > self.max:
            raise InvalidValueError(f"min {self.min} is above max {self.max}", f"Write `max: {self.min}`.")
        return self


class CustomSignal(Model):
    """Your own measure of demand."""

    query: Annotated[str, AfterValidator(_one_expression)]
    """PromQL. Its series are summed into one figure for the whole service."""
    target: SignalTarget
    """How much of that figure one replica handles."""


class ScaleOn(Model):
    """Targets per replica. With several, the one that asks for the most replicas wins."""

    queue_depth: SignalTarget | None = None
    """Requests waiting."""
    concurrency: SignalTarget | None = None
    """Requests running."""
    p95_latency: Latency | None = None
    """Such as `800ms`."""
    request_rate: SignalTarget | None = None
    """Requests a second."""
    kv_cache: Percent | None = None
    """Percent of the KV cache in use."""
    gpu_utilization: Percent | None = None
    """Percent."""
    cpu: Annotated[WholePercent, Field(ge=1)] | None = None
    """Percent of the CPU request."""
    custom: CustomSignal | None = None

    def targets(self) -> dict[str, float]:
        """By signal, as the spec spells it."""
        chosen = self.model_dump(by_alias=True, exclude_none=True)
        return chosen | ({"custom": self.custom.target} if self.custom else {})


class Pace(Model):
    """How fast the number of replicas moves in one direction."""

    after: Annotated[Seconds, Field(le=3600)] | None = None
    """How long the signal must call for it. The default is at once going up, and `5m` going down."""
    per_minute: Positive | None = None
    """The most replicas to add or remove in a minute. The default is Kubernetes' own."""
