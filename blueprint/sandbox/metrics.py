"""Starts prometheus-operator, Prometheus, kube-state-metrics and prometheus-adapter."""

import sys
from pathlib import Path

from blueprint.addons.releases import default_values
from blueprint.kube.objects import Object
from blueprint.loopback.aggregation import AggregatedServer
from blueprint.loopback.installers import Installer, grant
from blueprint.loopback.processes import LOOPBACK
from blueprint.loopback.site import Site, core_object
from blueprint.objects.monitors import adapter_configuration
from blueprint.plan import Plan
from blueprint.tools import programs

PROGRAMS = [programs.PROMETHEUS_OPERATOR, programs.PROMETHEUS_ADAPTER, programs.KUBE_STATE_METRICS]
PROJECTS = ["prometheus-operator"]
_APIS = (("custom.metrics.k8s.io", "v1beta1"), ("custom.metrics.k8s.io", "v1beta2"), ("metrics.k8s.io", "v1beta1"))
# Their charts are in no Go module, so the rights are those of each project's own manifests.
INSTALLERS = [
    Installer(
        programs.PROMETHEUS_OPERATOR,
        "github.com/prometheus-operator/prometheus-operator",
        manifests=("example/rbac/prometheus/*.yaml", "example/rbac/prometheus-operator/*.yaml"),
    ),
    Installer(programs.PROMETHEUS_ADAPTER, "sigs.k8s.io/prometheus-adapter", manifests=("deploy/manifests/*.yaml",)),
    Installer(programs.KUBE_STATE_METRICS, "k8s.io/kube-state-metrics/v2", manifests=("examples/standard/*.yaml",)),
]


def start(site: Site, plan: Plan) -> None:
    processes, namespace = site.processes, plan.cluster.monitoring.namespace
    grant(site, [item for each in INSTALLERS for item in each.objects(each.program.name, namespace, {})], namespace)
    site.kubectl.apply(_prometheus(plan))
    listen = f"{LOOPBACK}:{processes.free_port()}"
    processes.start(
        "prometheus-operator",
        [programs.PROMETHEUS_OPERATOR.path(), f"--web.listen-address={listen}"],
        KUBECONFIG=site.account("prometheus-operator"),
    )
    port = processes.free_port()
    prometheus = processes.start(
        "prometheus",
        [
            programs.PROMETHEUS.folder() / "prometheus",
            f"--config.file={site.write('prometheus/prometheus.yaml', {})}",
            "--storage.tsdb.path=prometheus/data",
            f"--web.listen-address={LOOPBACK}:{port}",
        ],
    )
    url = f"http://{LOOPBACK}:{port}"
    url_file(site).write_text(url)
    processes.wait_for_port("Prometheus", port)
    honor = str(plan.cluster.monitoring.dcgm_honor_labels)
    settings = [namespace, str(prometheus), honor, _start_kube_state_metrics(site, plan)]
    relay = [sys.executable, "-m", "blueprint.sandbox.relay", *settings, *site.kubectl.command]
    processes.start("model-servers", relay, KUBECONFIG=site.account("prometheus"))
    _start_adapter(site, plan, url)


def url_file(site: Site) -> Path:
    return site.folder / "prometheus/url"


def _start_kube_state_metrics(site: Site, plan: Plan) -> str:
    """Returns the address that serves its metrics."""
    port, own_port = site.processes.free_port(), site.processes.free_port()
    values = default_values(plan, "kube-prometheus-stack", "kube-prometheus-stack").get("kube-state-metrics", {})
    command = [
        str(programs.KUBE_STATE_METRICS.path()),
        f"--kubeconfig={site.account('kube-state-metrics')}",
        f"--host={LOOPBACK}",
        f"--port={port}",
        f"--telemetry-host={LOOPBACK}",
        f"--telemetry-port={own_port}",
        *(f"--metric-labels-allowlist={each}" for each in values.get("metricLabelsAllowlist", ())),
    ]
    site.processes.start("kube-state-metrics", command)
    return f"{LOOPBACK}:{port}"


def _prometheus(plan: Plan) -> Object:
    """Returns a Prometheus object with kube-prometheus-stack's selectors. It has no replicas: we run the server."""
    monitoring = plan.cluster.monitoring
    release = {"matchLabels": {"release": monitoring.release}}
    spec = {
        "version": f"v{programs.PROMETHEUS.version}",
        "replicas": 0,
        "podMonitorSelector": release,
        "podMonitorNamespaceSelector": {},
        "serviceMonitorSelector": release,
        "serviceMonitorNamespaceSelector": {},
        "ruleSelector": release,
        "ruleNamespaceSelector": {},
    }
    return core_object("Prometheus", "sandbox", monitoring.namespace, spec=spec) | {
        "apiVersion": "monitoring.coreos.com/v1"
    }


def _start_adapter(site: Site, plan: Plan, prometheus_url: str) -> None:
    server = AggregatedServer(site, "adapter", plan.cluster.monitoring.namespace)
    settings = site.write("adapter.yaml", adapter_configuration(plan) | {"resourceRules": _resource_rules()})
    site.processes.start(
        "prometheus-adapter",
        [
            programs.PROMETHEUS_ADAPTER.path(),
            f"--config={settings}",
            f"--prometheus-url={prometheus_url}",
            "--metrics-relist-interval=5s",
            "--metrics-max-age=1m",
            *server.flags("prometheus-adapter"),
        ],
    )
    server.register(_APIS)


def _resource_rules() -> Object:
    """Returns the adapter rules that serve CPU and memory use in place of metrics-server."""

    def rule(series: str) -> Object:
        query = f"sum by (<<.GroupBy>>) ({series}{{<<.LabelMatchers>>}})"
        overrides = {label: {"resource": label} for label in ("namespace", "pod", "node")}
        return {
            "containerQuery": query,
            "nodeQuery": query,
            "resources": {"overrides": overrides},
            "containerLabel": "container",
        }

    return {"cpu": rule("sandbox_cpu_cores"), "memory": rule("sandbox_memory_bytes"), "window": "10s"}
