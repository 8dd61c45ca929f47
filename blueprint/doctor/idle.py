"""Asks Prometheus which GPUs are held and not used."""

from collections import Counter
from collections.abc import Iterator

from blueprint.cluster.snapshot import Snapshot
from blueprint.findings import Finding, rules
from blueprint.kube.objects import Identity, identity
from blueprint.live.prometheus import Prometheus
from blueprint.plan import signals
from blueprint.plan.series import IDLE_PERCENT
from blueprint.text.prose import count

# Which pair names the workload's pod depends on how the exporter is scraped.
_POD_LABELS = (("exported_namespace", "exported_pod"), ("namespace", "pod"))


def idle_gpus(snapshot: Snapshot, address: str) -> Iterator[Finding]:
    peaks: dict[tuple[str, str], float] = {}
    for namespace, pod in _POD_LABELS:
        busy = signals.query("gpuUtilization", f'{pod}!=""', f"{namespace}, {pod}")
        # The present is asked for apart, since a new pod may have no whole minute yet.
        for expression in (f"max_over_time(({busy})[1h:1m])", busy):
            for series in Prometheus(address).query(expression):
                key = (series["metric"].get(namespace, ""), series["metric"][pod])
                peaks[key] = max(peaks.get(key, 0), float(series["value"][1]))
    holding = {identity(each.item)[1:3]: each for each in snapshot.pods if each.gpus and each.spec.node_name}
    idle: Counter[Identity] = Counter()
    for key, each in holding.items():
        if peaks.get(key, IDLE_PERCENT) < IDLE_PERCENT:
            idle[each.owner] += sum(each.gpus.values())
    for owner, gpus in idle.most_common():
        message = f"it holds {count(gpus, 'GPU')} that stayed under {IDLE_PERCENT}% busy in the last hour"
        yield rules.GPU_IDLE.about(owner, message, "Scale it down, or move it to a shared card.")
    if unmeasured := len(holding.keys() - peaks.keys()):
        message = f"Prometheus has no GPU use for {unmeasured} of the {count(len(holding), 'pod')} that hold GPUs"
        fix = "Scrape the DCGM exporter. Shared cards have no figure for each pod."
        yield rules.NOT_EXAMINED.about("cluster", message, fix)
