"""Starts prometheus-operator, Prometheus and prometheus-adapter, which read from simulated model servers."""

import sys

from blueprint.kube.objects import Object
from blueprint.loopback.certificates import write_certificates
from blueprint.loopback.processes import LOOPBACK
from blueprint.loopback.site import Site, core_object, encoded
from blueprint.objects.monitors import adapter_configuration
from blueprint.plan import Plan
from blueprint.tools import programs

PROGRAMS = [programs.PROMETHEUS_OPERATOR, programs.PROMETHEUS_ADAPTER]
PROJECTS = ["prometheus-operator"]
_APIS = (("custom.metrics.k8s.io", "v1beta1"), ("custom.metrics.k8s.io", "v1beta2"), ("metrics.k8s.io", "v1beta1"))


def start(site: Site, plan: Plan) -> None:
    processes, namespace = site.processes, plan.cluster.monitoring.namespace
    site.kubectl.apply(_prometheus(plan))
    listen = f"{LOOPBACK}:{processes.free_port()}"
    processes.start("prometheus-operator", [programs.PROMETHEUS_OPERATOR.path(), f"--web.listen-address={listen}"])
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
    (site.folder / "prometheus/url").write_text(url)
    processes.wait_for_port("Prometheus", port)
    honor = str(plan.cluster.monitoring.dcgm_honor_labels)
    relay = [sys.executable, "-m", "blueprint.sandbox.relay", namespace, str(prometheus), honor, *site.kubectl.command]
    processes.start("model-servers", relay)
    _start_adapter(site, plan, url)


def _prometheus(plan: Plan) -> Object:
    """Returns a Prometheus object with kube-prometheus-stack's selectors. It has no replicas: we run the server."""
    monitoring = plan.cluster.monitoring
    release = {"matchLabels": {"release": monitoring.release}}
    spec = {
        "version": f"v{programs.PROMETHEUS.version}",
        "replicas": 0,
        "podMonitorSelector": release,
        "podMonitorNamespaceSelector": {},
        "ruleSelector": release,
        "ruleNamespaceSelector": {},
    }
    return core_object("Prometheus", "sandbox", monitoring.namespace, spec=spec) | {
        "apiVersion": "monitoring.coreos.com/v1"
    }


def _start_adapter(site: Site, plan: Plan, prometheus_url: str) -> None:
    port, namespace = site.processes.free_port(), plan.cluster.monitoring.namespace
    subject = f"adapter.{namespace}.svc"
    certificates = write_certificates(site.folder / "certificates/adapter", authority="adapter-ca", subject=subject)
    settings = site.write("adapter.yaml", adapter_configuration(plan) | {"resourceRules": _resource_rules()})
    site.processes.start(
        "prometheus-adapter",
        [
            programs.PROMETHEUS_ADAPTER.path(),
            f"--config={settings}",
            f"--prometheus-url={prometheus_url}",
            "--metrics-relist-interval=5s",
            "--metrics-max-age=1m",
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={certificates}/tls.crt",
            f"--tls-private-key-file={certificates}/tls.key",
            *(f"--{use}-kubeconfig={site.kubeconfig}" for use in ("lister", "authentication", "authorization")),
        ],
    )
    site.processes.wait_for_port("prometheus-adapter", port)
    service = {"name": "adapter", "namespace": namespace, "port": port}
    trust = {"caBundle": encoded(certificates / "ca.crt"), "groupPriorityMinimum": 100, "versionPriority": 100}
    site.kubectl.apply(
        core_object("Service", "adapter", namespace, spec={"type": "ExternalName", "externalName": "localhost"}),
        *(
            core_object(
                "APIService",
                f"{version}.{group}",
                spec={"group": group, "version": version, "service": service, **trust},
            )
            | {"apiVersion": "apiregistration.k8s.io/v1"}
            for group, version in _APIS
        ),
    )
    site.processes.wait_until(
        "the metrics API", lambda: all(site.kubectl.run("get", f"--raw=/apis/{g}/{v}") for g, v in _APIS)
    )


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
