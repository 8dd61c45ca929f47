"""The PromQL behind each signal, for each family of metrics that a runtime exposes."""

from collections.abc import Iterable

from pydantic.alias_generators import to_snake

from blueprint.spec.cluster import Monitoring

CUSTOM_SERIES = "blueprint:custom_signal"

# `{}` takes the label matchers and `by ()` the labels to group by.
_RATE = "sum by () (rate(%s{}[1m]))"
_P95 = "histogram_quantile(0.95, sum by (le, ) (rate(%s_bucket{}[1m])))"


def _failing_percent(failed: str, every: str) -> str:
    return f"100 * {failed} / ({every})"


FAMILIES: dict[str, dict[str, str]] = {
    "vllm": {
        "queueDepth": "sum by () (vllm:num_requests_waiting{})",
        "concurrency": "sum by () (vllm:num_requests_running{})",
        "kvCache": "100 * avg by () (vllm:kv_cache_usage_perc{})",
        "p95Latency": _P95 % "vllm:e2e_request_latency_seconds",
        "requestRate": _RATE % "vllm:e2e_request_latency_seconds_count",
        "errorRate": _failing_percent(
            'sum by () (rate(http_requests_total{status="5xx",}[1m]))',
            # Readiness probes would dilute the failures.
            'sum by () (rate(http_requests_total{handler!~"/v1/models|/health|/metrics",}[1m]))',
        ),
    },
    "triton": {
        "queueDepth": "sum by () (nv_inference_pending_request_count{})",
        "p95Latency": 'max by () (nv_inference_request_summary_us{quantile="0.95",}) / 1e6',
        "requestRate": _RATE % "nv_inference_request_success",
        "errorRate": _failing_percent(
            _RATE % "nv_inference_request_failure",
            f"{_RATE % 'nv_inference_request_failure'} + {_RATE % 'nv_inference_request_success'}",
        ),
    },
    "torchserve": {
        "requestRate": _RATE % "ts_inference_requests_total",
        "errorRate": _failing_percent(_RATE % "Requests5XX", _RATE % "ts_inference_requests_total"),
    },
    "tensorflow": {
        "p95Latency": _P95 % ":tensorflow:serving:request_latency" + " / 1e6",
        "requestRate": _RATE % ":tensorflow:serving:request_count",
        "errorRate": _failing_percent(
            'sum by () (rate(:tensorflow:serving:request_count{status!="OK",}[1m]))',
            _RATE % ":tensorflow:serving:request_count",
        ),
    },
    "kserve": {
        "p95Latency": _P95 % "request_predict_seconds",
        "requestRate": _RATE % "request_predict_seconds_count",
    },
    "recorded": {"custom": f"max by () ({CUSTOM_SERIES}{{}})"},
    "dcgm": {
        # MIG slices report only the second.
        "gpuUtilization": "avg by () (DCGM_FI_DEV_GPU_UTIL{}) or 100 * avg by () (DCGM_FI_PROF_GR_ENGINE_ACTIVE{})",
    },
}

SERVER_SIGNALS = ("queueDepth", "concurrency", "p95Latency", "requestRate", "kvCache")
SERVICE_TARGET_LABEL = "blueprint_service"
"""On every series scraped from a service: the name of its InferenceService."""

# From kube-state-metrics, which exports no namespace labels by default; every team has this quota.
TEAM_NAMESPACES = 'kube_resourcequota{resourcequota="blueprint-serving"}'
GPU_RESOURCES = 'resource=~"nvidia_com_(gpu|mig).*"'


def supplied(signal: str, families: Iterable[str]) -> bool:
    return any(signal in FAMILIES[family] for family in families)


def query(signal: str, matchers: str, group_by: str, families: Iterable[str] = FAMILIES) -> str:
    """A signal from whichever of these families a pod exposes. The arguments hold only validated names."""
    templates = [FAMILIES[family][signal] for family in families if signal in FAMILIES[family]]
    joined = templates[0] if len(templates) == 1 else " or ".join(f"({template})" for template in templates)
    for empty, filled in (("{}", f"{{{matchers}}}"), (",}", f",{matchers}}}"), ("by ()", f"by ({group_by})")):
        joined = joined.replace(empty, filled)
    return joined.replace("by (le, )", f"by (le, {group_by})")


def metric_name(signal: str) -> str:
    """What an HPA asks prometheus-adapter for."""
    return "blueprint_" + to_snake(signal).replace("p_95", "p95")


def gpu_pod_labels(monitoring: Monitoring) -> tuple[str, str]:
    """The labels that name the workload's namespace and pod, not the exporter's, on GPU series."""
    return ("namespace", "pod") if monitoring.dcgm_honor_labels else ("exported_namespace", "exported_pod")


def held_gpus(matchers: str) -> str:
    return _gpu_requests_of_pods("Running", matchers)


def pending_gpu_pods(matchers: str) -> str:
    return _gpu_requests_of_pods("Pending", matchers)


def _gpu_requests_of_pods(phase: str, matchers: str) -> str:
    requests = f"kube_pod_container_resource_requests{{{GPU_RESOURCES},{matchers}}} > 0"
    in_phase = f'kube_pod_status_phase{{phase="{phase}"}} == 1'
    return f"(sum by (namespace, pod, resource) ({requests}) and on (namespace, pod) ({in_phase}))"
