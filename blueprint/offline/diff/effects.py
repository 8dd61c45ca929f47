"""Works out what a change does to data, nodes and running workloads."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, get_args

from blueprint.base.kube import quantity
from blueprint.base.kube.objects import Object, field_at, identity
from blueprint.base.text.prose import amount_text, count, listed
from blueprint.base.text.times import duration_text
from blueprint.compiler.addons.history import loss_between
from blueprint.compiler.addons.releases import installed_history
from blueprint.compiler.objects.lifecycle import holds_data, how_to_remove, is_precious, is_protected, is_retained
from blueprint.model.capacity.advice import sharing_by_hand
from blueprint.model.plan import Plan, PoolPlan, names
from blueprint.model.plan.manifest import team_of
from blueprint.model.plan.object_kind import EffectKind
from blueprint.offline.diff.homes import changes_of_homes
from blueprint.offline.diff.resources import RELEASE, ResourceChange
from blueprint.offline.diff.shares import ShareChange

_GRAVEST_FIRST: tuple[EffectKind, ...] = get_args(EffectKind)
DESTRUCTIVE: tuple[EffectKind, ...] = ("unknown", "refused", "deletes data", "drains", "deletes", "replaces")

_SERVICES = ("InferenceService", "LLMInferenceService")
# KServe leaves these out of the pod template.
_NO_ROLLOUT = ("Replicas", ".replicas", ".maxSurge", ".maxUnavailable")
# The driver's DaemonSet is made from these parts of the GPU Operator's release.
_OF_THE_DRIVER = ("version", "chart", "values.driver", "values.daemonsets", "values.gds", "values.gdrcopy")


class Effect(NamedTuple):
    kind: EffectKind
    message: str


def effects_of(old: Plan, new: Plan, resources: list[ResourceChange], shares: list[ShareChange]) -> list[Effect]:
    """Returns what the change does to data, nodes and running work."""
    renamed = {name for pair in renamed_teams(old, new) for name in pair}
    return [
        *_of_removals([change for change in resources if not _is_renamed_binding(change, renamed)], new),
        *_of_updates(resources, new),
        *_of_shares([share for share in shares if share.pool in old.pools and share.team not in renamed], old, new),
        *_of_fewer_replicas(old, new),
        *_of_mixed_admission(old, new),
        *_of_cpu_shares(old, new),
        *_of_loans(old, new),
        *_of_time_limits(old, new),
        *_of_history(old, new),
        *_of_driver(resources),
        *_of_handing_back(old, new),
        *_of_pools(old, new),
        *(Effect("changes admission", message) for message in changes_of_homes(old, new)),
        *_of_cluster(old, new),
    ]


def gravest_first(effects: list[Effect]) -> list[Effect]:
    return sorted(dict.fromkeys(effects), key=lambda effect: _GRAVEST_FIRST.index(effect.kind))


def renamed_teams(old: Plan, new: Plan) -> list[tuple[str, str]]:
    """Returns the old and the new name of each team that keeps its namespace under another name."""
    successors = ((name, new.by_namespace.get(team.namespace)) for name, team in old.teams.items())
    return [
        (name, team.name) for name, team in successors if team and name not in new.teams and team.name not in old.teams
    ]


def _is_renamed_binding(change: ResourceChange, renamed: set[str]) -> bool:
    # It has the team's name, so the same binding is created under the new one.
    return change.item["kind"] == "ClusterRoleBinding" and not change.is_extra and team_of(change.item) in renamed


def _of_handing_back(old: Plan, new: Plan) -> Iterator[Effect]:
    for team, service in sorted(new.unmanaged_services - old.unmanaged_services):
        if team in old.teams and service in old.teams[team].spec.services:
            yield Effect("hands back", f"`{team}/{service}` goes on running, and updates no longer change it")
    for team, service in sorted(old.unmanaged_services - new.unmanaged_services):
        if team in new.teams and service in new.teams[team].spec.services:
            yield Effect("restarts", f"`{team}/{service}` is managed again, so the spec overwrites what runs there")


def _of_cluster(old: Plan, new: Plan) -> Iterator[Effect]:
    if old.cluster.name != new.cluster.name:
        yield Effect("refused", f"the cluster's objects belong to `{old.cluster.name}`. Keep that name.")
    if old.scheduler is not new.scheduler:
        yield Effect(
            "changes admission",
            f"the queues of every pool move from {old.scheduler.title} to {new.scheduler.title}. What runs counts "
            "against no share until it ends or restarts, and what waits has to be submitted again",
        )
    if old.cluster.priorities != new.cluster.priorities:
        yield Effect("evicts", "running pods keep their old priority, so new pods of the same tier may displace them")


def _of_removals(resources: list[ResourceChange], plan: Plan) -> Iterator[Effect]:
    removals = [change for change in resources if change.action in ("delete", "replace")]
    removed_namespaces = {identity(change.item).name for change in removals if change.item["kind"] == "Namespace"}
    others: defaultdict[tuple[EffectKind, str], list[str]] = defaultdict(list)
    for change in removals:
        item = change.item
        goes_with_its_namespace = team_of(item) and identity(item).namespace in removed_namespaces
        if is_retained(item) or item["kind"] == "Node" or goes_with_its_namespace:
            continue
        if is_protected(item):
            yield Effect("refused", f"{change.name} is protected, so the update stops. {how_to_remove(item)}")
        elif holds_data(item):
            yield Effect("deletes data", f"{change.name} is deleted, with all that it holds")
        elif is_precious(item):
            yield Effect("drains", f"{change.name} is deleted, and its nodes with it")
        elif item["kind"] in _SERVICES:
            yield _service_outage(change, plan)
        else:
            kind: EffectKind = "deletes" if change.action == "delete" else "replaces"
            others[kind, team_of(item)].append(change.name)
    for (kind, team), objects in others.items():
        whose = f" of `{team}`" if team else ""
        yield Effect(kind, f"{count(len(objects), 'object')}{whose}: {listed(objects, 6)}")


def _service_outage(change: ResourceChange, plan: Plan) -> Effect:
    if change.action == "delete":
        return Effect("deletes", f"{change.name} stops serving")
    message = f"{change.name} is down until its new pods have loaded"
    if change.item["kind"] == "LLMInferenceService":
        message += f", because {plan.scheduler.title} refuses a change to the nodes or the "
        message += "resources of a running replica"
    return Effect("replaces", message)


def _of_updates(resources: list[ResourceChange], plan: Plan) -> Iterator[Effect]:
    for change in resources:
        if change.action == "update" and change.after:
            yield from _of_update(change, change.after, plan)


def _of_update(change: ResourceChange, after: Object, plan: Plan) -> Iterator[Effect]:
    kind = change.item["kind"]
    pool = change.item["metadata"]["labels"].get(names.NODE_POOL_LABEL)
    paths = [field.path for field in change.fields]
    if kind in _SERVICES and any(not path.endswith(_NO_ROLLOUT) for path in paths):
        yield Effect("restarts", f"{change.name} rolls its pods{_downtime(after)}")
    elif kind == "PersistentVolumeClaim" and _size(after) < _size(change.before):
        yield Effect("refused", f"{change.name} cannot shrink. Keep its size, or make a new volume.")
    elif kind == RELEASE:
        yield Effect("restarts", f"{change.name} is upgraded, which may restart its pods")
    elif kind in ("Deployment", "StatefulSet", "DaemonSet"):
        if any(path.startswith("spec.template") for path in paths):
            yield Effect("restarts", f"{change.name} rolls its pods")
    elif pool and any(path.endswith(names.node_template_annotation(pool)) for path in paths):
        if plan.pools[pool].replaces_nodes:
            yield Effect("drains", f"the nodes of `{pool}` are made another way, so each is drained and replaced")
        else:
            message = f"new nodes of `{pool}` are made another way, and the running ones stay until they are empty"
            yield Effect("changes admission", message)


def _size(claim: Object | None) -> Fraction:
    return quantity.parse(str(field_at(claim, ("spec", "resources", "requests", "storage")))) or Fraction(0)


def _downtime(service: Object) -> str:
    if "worker" in service["spec"]:
        return ", and its only replica stops first" if service["spec"].get("replicas") == 1 else ", a replica at a time"
    predictor = service["spec"].get("predictor", {})
    stops_first = predictor.get("deploymentStrategy", {}).get("rollingUpdate", {}).get("maxSurge") == 0
    return ", and its only replica stops first" if stops_first and predictor.get("minReplicas") == 1 else ""


def _of_shares(shares: list[ShareChange], old: Plan, new: Plan) -> Iterator[Effect]:
    gainers: defaultdict[str, list[str]] = defaultdict(list)
    for team, pool, resource, before, after in shares:
        if (lost := before.guaranteed - after.guaranteed) > 0:
            message = (
                f"`{team}` is guaranteed {amount_text(resource, lost)} less in `{pool}`; what it runs beyond "
                f"{after.guaranteed} is then borrowed, and can be taken back"
            )
            if pool in new.pools and not new.scheduler.reclaims_in(new.pools[pool]):
                message += f". {new.scheduler.title} may leave it running, as it does a gang that is partly guaranteed"
                message += ", so have the team stop it"
            yield Effect("evicts", message)
        elif after.cards > before.cards and _may_hold_borrowers(pool, old, shares):
            gainers[pool].append(f"`{team}`")
        kept = after.guaranteed - after.lends
        if after.lends < before.lends and kept > before.guaranteed - before.lends:
            yield Effect(
                "changes admission", f"nobody may borrow {amount_text(resource, kept)} of `{team}` in `{pool}`"
            )
    for pool, teams in gainers.items():
        yield Effect("evicts", f"work on borrowed GPUs of `{pool}` gives way to the new guarantees of {listed(teams)}")


def _may_hold_borrowers(pool: str, old: Plan, shares: list[ShareChange]) -> bool:
    if any(share.pool == pool and share.after.guaranteed < share.before.guaranteed for share in shares):
        return True
    quotas = (team.quotas[pool] for team in old.teams.values() if pool in team.quotas)
    resources = [gpu_kind.resource for gpu_kind in old.pools[pool].gpu_kinds.values()]
    return any(quota.ceiling.get(each, 0) > quota.guaranteed.get(each, 0) for quota in quotas for each in resources)


def _of_fewer_replicas(old: Plan, new: Plan) -> Iterator[Effect]:
    old_maximums = {(team.name, service.name): service.spec.most for team, service in old.services}
    for team, service in new.services:
        before = old_maximums.get((team.name, service.name), 0)
        after = service.spec.most
        if service.spec.managed and before > after:
            yield Effect("evicts", f"`{team.name}/{service.name}` is cut from at most {before} replicas to {after}")


def _of_mixed_admission(old: Plan, new: Plan) -> Iterator[Effect]:
    newly_mixed = [
        f"`{name}`"
        for name in sorted(old.teams.keys() & new.teams.keys())
        if new.teams[name].has_mixed_admission and not old.teams[name].has_mixed_admission
    ]
    if newly_mixed:
        remedy = "which the cluster adds" if new.injects else "so give the teams their new guides"
        yield Effect(
            "changes admission",
            f"new pods of {listed(newly_mixed)} need the annotation {new.scheduler.by_node_annotation} in a pool with "
            f"`admitByNode`, {remedy}",
        )


def _of_cpu_shares(old: Plan, new: Plan) -> Iterator[Effect]:
    # A team that states no share of a CPU pool is guaranteed what its services need, so a service changes it.
    for name, team in new.teams.items():
        for quota in team.cpu_quotas:
            pool = quota.pool.name
            earlier = old.teams[name].quotas.get(pool) if name in old.teams else None
            gains = []
            for resource in ("cpu", "memory"):
                # What comes with guaranteed GPUs is left out, since their change is an effect already.
                more = quota.own_guarantee[resource] - (earlier.own_guarantee.get(resource, 0) if earlier else 0)
                if more < 0:
                    yield Effect("evicts", f"`{name}` is guaranteed {amount_text(resource, -more)} less in `{pool}`")
                elif more:
                    gains.append(amount_text(resource, more))
            if gains and pool in old.pools:
                gained = " and ".join(gains)
                yield Effect("evicts", f"`{name}` is guaranteed {gained} more in `{pool}`, and borrowers give way")


def _of_history(old: Plan, new: Plan) -> Iterator[Effect]:
    before = installed_history(old)
    after = installed_history(new)
    if not before or not after:
        return
    if loss := loss_between(before, after):
        is_accepted = before.name in new.spec.allow_deletion
        stop = "" if is_accepted else f". The update stops until `allowDeletion` lists `{before.name}`"
        yield Effect("deletes data", loss + stop)
    elif before.volume and (before.volume, before.storage_class) != (after.volume, after.storage_class):
        yield Effect("refused", "Prometheus' volume claim does not follow the spec. The update says how to change it")


def _of_driver(resources: list[ResourceChange]) -> Iterator[Effect]:
    for change in resources:
        if change.action != "update" or (change.item["kind"], identity(change.item).name) != (RELEASE, "gpu-operator"):
            continue
        is_installed = any(field_at(side, ("values", "driver", "enabled")) for side in (change.before, change.after))
        paths = [field.path for field in change.fields if not field.path.startswith("values.driver.upgradePolicy")]
        if is_installed and any(path.startswith(_OF_THE_DRIVER) for path in paths):
            message = "the GPU driver's pods change, so the operator may cordon each GPU node and evict its GPU pods"
            yield Effect("drains", message)


def _of_loans(old: Plan, new: Plan) -> Iterator[Effect]:
    for name, loan in new.loans.items():
        if loan.spec.end > new.at and old.loans.get(name) != loan:
            yield Effect("evicts", f"when `{name}` starts and when it ends, work beyond the new guarantees gives way")
    for name, loan in old.loans.items():
        is_running = loan.spec.start <= new.at < loan.spec.end
        if is_running and name not in new.loans and not new.scheduler.reclaims_loans:
            yield Effect("by hand", f"removing `{name}` recalls nothing. To get its GPUs back, set its `end` instead")


def _of_time_limits(old: Plan, new: Plan) -> Iterator[Effect]:
    for name in sorted(old.teams.keys() & new.teams.keys()):
        before = old.teams[name].spec.time_limit
        after = new.teams[name].spec.time_limit
        if after and (not before or after.max < before.max):
            message = f"a new job of `{name}` is rejected if its time limit is over {duration_text(after.max)}"
            yield Effect("changes admission", message if new.injects else f"{message} or missing")


def _of_pools(old: Plan, new: Plan) -> Iterator[Effect]:
    has_flavors = old.scheduler is new.scheduler and new.scheduler.by_node_annotation
    for name, before in old.pools.items():
        after = new.pools.get(name)
        yield from _of_lost_nodes(before, after)
        if after:
            yield from _of_pool_admission(before, after)
            if has_flavors:
                yield from _of_flavor(before, after)
            yield from _of_node_settings(before, after, new)


def _of_lost_nodes(old: PoolPlan, new: PoolPlan | None) -> Iterator[Effect]:
    leaving = sorted(set(old.spec.nodes.names) - set(new.spec.nodes.names if new else ()))
    fewer = old.spec.nodes.most - (new.spec.nodes.most if new else 0)
    if leaving and not (new and new.spec.nodes.selector):
        yield Effect("drains", f"`{old.name}` loses {listed(leaving)}, and its labels and taints come off. Drain first")
    elif fewer > 0:
        yield Effect("drains", f"`{old.name}` loses {count(fewer, 'node')}, whose pods must move")


def _of_pool_admission(old: PoolPlan, new: PoolPlan) -> Iterator[Effect]:
    if broken := [name for name in new.spec.out_of_service if name not in old.spec.out_of_service]:
        message = f"`{old.name}` sends no new work to {listed(broken)}. Pods that run there stay until you drain them"
        yield Effect("changes admission", message)
    if new.pod_size == "any" != old.pod_size:
        yield Effect("changes admission", f"`{old.name}` takes pods of any size, which can strand other teams' GPUs")
    elif new.pod_size != old.pod_size:
        message = f"`{old.name}` rejects new pods that are not `{new.pod_size}`, also those of running workloads"
        yield Effect("changes admission", message)


def _of_flavor(old: PoolPlan, new: PoolPlan) -> Iterator[Effect]:
    if old.admits_by_node != new.admits_by_node:
        yield Effect(
            "changes admission",
            f"`{old.name}` gets a new flavor. What runs there goes on, but until it ends or restarts it counts against "
            "no share and cannot be preempted",
        )


def _of_node_settings(old: PoolPlan, new: PoolPlan, plan: Plan) -> Iterator[Effect]:
    is_shared_otherwise = (old.mig_config, old.device_plugin_config) != (new.mig_config, new.device_plugin_config)
    if is_shared_otherwise and not plan.installs("gpu-operator") and not new.provisioner:
        steps = sharing_by_hand(plan, new) or f"take the labels for sharing off the nodes of `{old.name}`"
        yield Effect(
            "by hand", f"the GPU Operator is not Blueprint's, so no card is shared otherwise until you {steps}"
        )
    elif old.mig_config != new.mig_config:
        yield Effect(
            "drains", f"the cards of `{old.name}` are repartitioned, which needs them idle and may reboot their nodes"
        )
    elif old.device_plugin_config != new.device_plugin_config:
        yield Effect(
            "restarts",
            f"the device plugin of `{old.name}` restarts. Running pods keep their cards, which new pods may then share",
        )
    for taint in new.taints:
        if taint.effect == "NoExecute" and taint not in old.taints:
            yield Effect(
                "evicts", f"the taint {taint.key}:NoExecute evicts the pods of `{old.name}` that do not tolerate it"
            )
    marks = [f"`{key}`" for key in sorted(old.labels | new.labels) if old.labels.get(key) != new.labels.get(key)]
    marks += [
        f"the taint `{taint.key}`"
        for taint in [*old.taints, *new.taints]
        if (taint in old.taints) != (taint in new.taints)
    ]
    if marks:
        changed = listed(dict.fromkeys(marks))
        message = f"the nodes of `{old.name}` change in {changed}, which pods may select or have to tolerate"
        yield Effect("changes admission", message)
