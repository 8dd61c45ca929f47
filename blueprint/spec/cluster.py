"""The `cluster` block."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from blueprint.spec.addons import Mirror
from blueprint.spec.base import InvalidValueError, Model, OrOne
from blueprint.spec.values import DnsName, LabelKey, Line, Name, Seconds, lowercased

# ValidatingAdmissionPolicy is stable from 1.30; the schemas that we check against end at 1.37.
OLDEST_MINOR, NEWEST_MINOR = 30, 37
DEFAULT_POOL_LABEL = "blueprint/pool"

GuardrailMode = Annotated[Literal["enforce", "warn"], BeforeValidator(lowercased)]


def minor_version(value: Any) -> str:
    match = re.fullmatch(r"v?1\.(\d{1,3})(?:\.\d+(?:[-+].*)?)?", str(value), re.ASCII)
    if not match or not OLDEST_MINOR <= int(match[1]) <= NEWEST_MINOR:
        raise InvalidValueError(
            f"{value!r} is not a Kubernetes version that Blueprint knows",
            f'Write a version from "1.{OLDEST_MINOR}" to "1.{NEWEST_MINOR}".',
        )
    return f"1.{int(match[1])}"


class Monitoring(Model):
    """The kube-prometheus-stack that scrapes the teams' services. `false` is short for `{enabled: false}`."""

    short_form = {"type": "boolean"}

    enabled: bool = True
    """Off, there are no monitors, alerts or dashboards, and services scale only on CPU."""
    namespace: Name = "monitoring"
    """Where Prometheus and prometheus-adapter run."""
    release: Name = "kube-prometheus-stack"
    """Its Helm release. Prometheus reads only monitors and rules with this `release` label."""
    dcgm_honor_labels: bool = False
    """Whether the GPU exporter is scraped with `honorLabels`, so that `pod` names the workload's pod."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"enabled": short}


class Gateway(Model):
    """The Gateway API gateway that carries requests from outside."""

    name: DnsName = "kserve-ingress-gateway"
    """The Gateway object's name."""
    namespace: Name = "kserve"
    """The Gateway object's namespace."""
    proxy_namespace: Name = "envoy-gateway-system"
    """Where its proxy pods run. They may call every team."""


class Guardrails(Model):
    """What the API server refuses. `guardrails: warn` is short for `{mode: warn}`."""

    short_form = {"enum": ["enforce", "warn"]}

    mode: GuardrailMode = "enforce"
    """`warn` admits the workload and prints the message."""
    inject: bool | None = None
    """Add what a GPU pod lacks instead of refusing it. On from 1.36; 1.34 and 1.35 need the feature gate."""
    gpu_namespaces: Annotated[list[Name], OrOne()] = []
    """Namespaces of no team that may request GPUs, beside the GPU Operator's."""
    priority_classes: Annotated[list[DnsName], OrOne()] = []
    """PriorityClasses of your own that every team may use, such as a global default."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"mode": short}


class Priorities(Model):
    """The tiers' values. Training is always 0, as for a pod with no class. A running pod keeps its old value."""

    critical: Annotated[int, Field(le=1_000_000_000)] = 1_000_000
    serving: Annotated[int, Field(ge=1)] = 100_000
    preemptible: Annotated[int, Field(ge=-1_000_000_000, le=-1)] = -5
    """cluster-autoscaler adds no node for a pod below -10."""

    @model_validator(mode="after")
    def _are_in_order(self) -> Self:
        if self.critical <= self.serving:
            raise InvalidValueError(
                "`critical` is not above `serving`", f"Write `critical: {self.serving + 1}` or more."
            )
        return self

    def by_tier(self) -> dict[str, int]:
        return {"critical": self.critical, "serving": self.serving, "training": 0, "preemptible": self.preemptible}


class Cluster(Model):
    """Facts about the whole cluster."""

    name: Name
    """Marks every object as this spec's. Keep it: objects with another owner are refused."""
    kubernetes: Annotated[str, BeforeValidator(minor_version), WithJsonSchema({"type": ["string", "number"]})]
    """The version that objects are checked against, such as "1.34"."""
    scheduler: Annotated[Literal["kueue", "volcano"], BeforeValidator(lowercased)] = "kueue"
    """What shares the GPUs out."""
    autoscaler: Annotated[Literal["hpa", "keda"], BeforeValidator(lowercased)] = "hpa"
    """What scales services: HPAs through prometheus-adapter, or KEDA."""
    runtime_class: DnsName | None = None
    """The RuntimeClass that GPU pods need. Omit it with the GPU Operator's CDI default."""
    mig_strategy: Literal["mixed", "single"] = "mixed"
    """MIG slices are advertised as `nvidia.com/mig-<profile>`, or with `single` as `nvidia.com/gpu`."""
    install_addons: bool = False
    """Install the add-ons that the spec needs and `addons` does not mention. Otherwise they must exist."""
    mirror: Mirror = Mirror()
    pool_label: LabelKey = DEFAULT_POOL_LABEL
    """The node label whose value names a node's pool."""
    start_timeout: Seconds = Field(default=1800, ge=1, json_schema_extra={"default": "30m"})
    """Under Kueue, how long admitted pods may take to become ready before they are all requeued."""
    admit_by_node: bool = False
    """Have Kueue admit work only where each pod has room on a node. A pool's `fabric.label` turns it on too."""
    monitoring: Monitoring = Monitoring()
    gateway: Gateway = Gateway()
    operator_namespaces: Annotated[list[Name], OrOne()] = []
    """More namespaces whose pods may call every team, beside the operators' usual ones."""
    guardrails: Guardrails = Guardrails()
    priorities: Priorities = Priorities()
    currency: Annotated[Line, Field(max_length=12)] = "USD"
    """Of the pools' prices."""

    @property
    def minor(self) -> int:
        return int(self.kubernetes.removeprefix("1."))
