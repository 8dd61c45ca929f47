"""Writes a spec's objects as a Kustomize tree for Argo CD or Flux, with the guards that `pulumi up` has."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from blueprint.base.findings import SpecError
from blueprint.base.kube.objects import Object, field_at, identity, labels_of
from blueprint.base.kube.quantity import format_bytes
from blueprint.base.text import yaml_text
from blueprint.base.text.files import shown, write_tree
from blueprint.base.text.prose import listed
from blueprint.cluster.preflight.addons import leaving_releases
from blueprint.cluster.preflight.objects import immutable_differences
from blueprint.compiler.addons.releases import installed_history
from blueprint.compiler.objects.kinds import kind_named
from blueprint.compiler.objects.lifecycle import is_handed_back, is_patch, is_protected, is_retained
from blueprint.compiler.objects.nodes import notes_on_homes, with_homes_kept
from blueprint.compiler.objects.order import precedes_addons
from blueprint.deployment.gitops import argocd, flux, node_script
from blueprint.deployment.gitops.charts import ChartSource, charts
from blueprint.deployment.gitops.earlier import history_in, obstacles, read_file, read_tree
from blueprint.model.plan import Compiled, Plan, names
from blueprint.model.plan.manifest import team_of
from blueprint.model.snapshot.snapshot import Snapshot

_PATCHES = "patches.yaml"
_SETTINGS = "settings.yaml"
_NODE_SCRIPT = "nodes.sh"
_GROUNDWORK = "groundwork.yaml"
_HANDED_BACK = "handed-back.yaml"
_HOME = names.HOME_LABEL
_HEADINGS = {
    _SETTINGS: "# Do not apply this file. Merge the `spec` for your tool into your own Application or Kustomization.\n",
    _PATCHES: f"# Do not apply this file. {_NODE_SCRIPT} changes the Nodes, and any other change is yours to make.\n",
}


def write(compiled: Compiled, folder: Path) -> list[str]:
    """Writes the tree, and returns notes on what it leaves out and on what is left to do by hand."""
    plan = compiled.plan
    earlier_patches = read_file(folder / _PATCHES)
    compiled = with_homes_kept(compiled, earlier_patches)
    grouped = _by_file(compiled)
    files = {name: yaml_text.dump(*items) for name, items in grouped.items()}
    earlier = read_tree(folder, files, grouped)
    if findings := list(obstacles(compiled, earlier)):
        raise SpecError(findings)
    # Each tool prunes by the annotations that it last applied, so these stay until someone says that it has.
    handed_back = [_marked(item, plan, kept=True) for item in earlier.objects if is_handed_back(item, plan)]
    if handed_back:
        files[_HANDED_BACK] = yaml_text.dump(*handed_back)
    # Not the patches: applying a Node replaces all its taints, and pruning a Node or a Cluster deletes it.
    resources = [name for name in files if name != _PATCHES]
    documents = {"kustomization.yaml": _kustomization(resources)}
    documents[_SETTINGS] = [argocd.application_settings(plan), flux.kustomization_settings(plan)]
    settings_note = _note_on_settings(read_file(folder / _SETTINGS), documents[_SETTINGS])
    releases, left_out = charts(plan)
    if plan.installed_addons:
        documents |= _addon_documents(plan, releases, resources)
    script_file = folder / _NODE_SCRIPT
    earlier_script = script_file.read_text("utf-8") if script_file.is_file() else ""
    if script := node_script.script(compiled, earlier_patches, earlier_script):
        files[_NODE_SCRIPT] = script
    files |= {name: yaml_text.dump(*items) for name, items in documents.items()}
    write_tree(folder, {name: _HEADINGS.get(name, "") + text for name, text in files.items()})
    notes = [f"`{name}` has no chart in a repository, so install it yourself." for name in left_out]
    notes += settings_note
    if script and script != earlier_script:
        notes += _notes_on_nodes(script_file, earlier_patches, grouped.get(_PATCHES, []))
    if handed_back:
        notes.append(
            f"{_HANDED_BACK} keeps the services with `managed: false` from being pruned. Once it is synced, delete it "
            "and render again. They then go on running, and are yours to change."
        )
    notes += [*_notes_on_addons(plan, earlier), *_notes_on_history(compiled, earlier)]
    notes += _notes_on_replacements(compiled, earlier)
    notes += notes_on_homes(plan)
    return [f"Note: {note}" for note in notes]


def _by_file(compiled: Compiled) -> dict[str, list[Object]]:
    """Returns the objects by the name of their file, with the annotations that the two tools read."""
    grouped = defaultdict(list)
    for item in compiled.objects:
        if is_patch(item):
            grouped[_PATCHES].append(item)
        else:
            grouped[_file_of(item, compiled.plan)].append(_marked(item, compiled.plan, _is_kept(item)))
    return grouped


def _file_of(item: Object, plan: Plan) -> str:
    if plan.installed_addons and precedes_addons(item):
        return _GROUNDWORK
    team = team_of(item)
    return f"teams/{team}.yaml" if team else "cluster.yaml"


def _addon_documents(plan: Plan, releases: list[ChartSource], resources: list[str]) -> dict[str, list[Object]]:
    after_addons = [f"../../{name}" for name in resources if name != _GROUNDWORK]
    return {
        "argocd/addons.yaml": list(argocd.applications(plan, releases)),
        "argocd/kustomization.yaml": _kustomization(["addons.yaml"]),
        "flux/addons/releases.yaml": list(flux.releases(releases)),
        "flux/addons/kustomization.yaml": _kustomization([f"../../{_GROUNDWORK}", "releases.yaml"]),
        "flux/platform/kustomization.yaml": _kustomization(after_addons),
    }


def _kustomization(resources: list[str]) -> list[Object]:
    return [{"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources}]


def _is_kept(item: Object) -> bool:
    # An add-on's release is never pruned, and so neither is what puts it to work or fences it.
    addon = labels_of(item).get(names.ADDON_LABEL)
    is_of_an_addon = addon and identity(item).name != names.addon_record(addon)
    return is_protected(item) or is_retained(item) or bool(is_of_an_addon)


def _marked(item: Object, plan: Plan, kept: bool) -> Object:
    marks = argocd.annotations(item, kept, plan) | (flux.NEVER_PRUNED if kept else {})
    if kind_named(item["kind"]).replaced_on and not kept:
        marks |= flux.REPLACED_IF_IMMUTABLE
    return item | {"metadata": item["metadata"] | {"annotations": (item["metadata"].get("annotations") or {}) | marks}}


def _notes_on_nodes(script_file: Path, earlier: list[Object], patches: list[Object]) -> Iterator[str]:
    yield f"No work starts until the nodes have their pools' labels. Run `sh {shown(script_file)}`."
    before, after = (
        {identity(item).name: labels_of(item) for item in items if item["kind"] == "Node"}
        for items in (earlier, patches)
    )
    if leaving := sorted(before.keys() - after.keys()):
        yield f"The script takes the labels and taints off {listed(leaving)}. Drain first."
    homes = [name for name in after if before.get(name, after[name]).get(_HOME) != after[name].get(_HOME)]
    if homes:
        yield f"The script gives {listed(homes)} to another owner. Then run `blueprint doctor` for the work to requeue."


def _notes_on_addons(plan: Plan, earlier: Snapshot) -> Iterator[str]:
    if plan.installs("knative") and plan.installs("kserve") and not earlier.of_kind("KnativeServing"):
        namespace = plan.addons["kserve"].namespace
        yield (
            "Flux starts KServe before Knative is ready, and KServe looks for it only once. With Flux, run "
            f"`kubectl rollout restart deployment -n {namespace} kserve-controller-manager` after the sync."
        )
    for _, releases in leaving_releases(plan, earlier):
        yield f"{listed(sorted(releases))} left the tree, and goes on running. To uninstall it, delete it by hand."


def _note_on_settings(earlier: list[Object], settings: list[Object]) -> list[str]:
    def ignored(documents: list[Object]) -> list[object]:
        return [field_at(item, ("spec", key)) for item in documents for key in ("ignoreDifferences", "ignore")]

    if not earlier:
        return [f"Merge {_SETTINGS} into your Argo CD Application or your Flux Kustomization."]
    if not any(ignored(earlier)) or ignored(earlier) == ignored(settings):
        return []
    return [f"{_SETTINGS} has changed. Put its rules in place of those that you merged, or quotas may never be synced."]


def _notes_on_replacements(compiled: Compiled, earlier: Snapshot) -> Iterator[str]:
    # Argo CD's own option for this would delete the objects at every sync, and refuse pods in the meantime.
    for item in compiled.objects:
        key = identity(item)
        before = earlier.by_identity.get(key)
        if before and (fields := immutable_differences(item, before)):
            where = f" -n {key.namespace}" if key.namespace else ""
            command = f"`kubectl delete {key.kind.lower()} {key.name}{where}` just before you sync"
            how = (
                f"Flux replaces it. With Argo CD, run {command}"
                if kind_named(key.kind).replaced_on
                else f"Run {command}"
            )
            yield f"{key} cannot change its {fields[0]}. {how}."


def _notes_on_history(compiled: Compiled, earlier: Snapshot) -> Iterator[str]:
    before = history_in(compiled, earlier)
    after = installed_history(compiled.plan)
    if not after or not after.volume:
        return
    if not before or not before.volume:
        if not after.storage_class:
            yield "Prometheus needs a default StorageClass, or else `cluster.monitoring.history.storageClass`."
        return
    if after.storage_class != before.storage_class:
        yield f"Prometheus' claim in `{after.namespace}` keeps its StorageClass until you delete it, with its samples."
    if before.volume < after.volume:
        yield (
            f"Before you sync, grow Prometheus' claim in `{after.namespace}` to {format_bytes(after.volume)} with "
            "`kubectl edit pvc`. Nothing else resizes it, and Prometheus would fill it."
        )
