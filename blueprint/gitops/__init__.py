"""Writes a spec's objects as a Kustomize tree for Argo CD or Flux, with the guards that `pulumi up` has."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import yaml

from blueprint.findings import CannotRunError, Finding, SpecError, rules
from blueprint.gitops import argocd, flux
from blueprint.gitops.charts import charts
from blueprint.kube.objects import Object, identity
from blueprint.objects.lifecycle import how_to_remove, is_patch, is_protected, is_retained
from blueprint.objects.order import precedes_addons
from blueprint.plan import Compiled
from blueprint.plan.manifest import team_of
from blueprint.text import yaml_text
from blueprint.text.files import shown, write_tree, written_files

_PATCHES, _GROUNDWORK = "patches.yaml", "groundwork.yaml"


def write(compiled: Compiled, folder: Path) -> list[str]:
    """Returns notes on what the tree leaves out."""
    plan, grouped = compiled.plan, defaultdict(list)
    for item in compiled.objects:
        if is_patch(item):
            grouped[_PATCHES].append(item)
        elif plan.installed_addons and precedes_addons(item):
            grouped[_GROUNDWORK].append(_marked(item))
        else:
            grouped[f"teams/{team_of(item)}.yaml" if team_of(item) else "cluster.yaml"].append(_marked(item))
    # Not the patches: applying a Node replaces all its taints, and pruning a Node or a Cluster deletes it.
    resources = [name for name in grouped if name != _PATCHES]
    documents = {**grouped, "kustomization.yaml": _kustomization(resources)}
    documents["settings.yaml"] = [argocd.application_settings(compiled), flux.kustomization_settings(compiled)]
    releases, left_out = charts(plan)
    if plan.installed_addons:
        documents |= {
            "argocd/addons.yaml": [*argocd.applications(plan, releases)],
            "argocd/kustomization.yaml": _kustomization(["addons.yaml"]),
            "flux/addons/releases.yaml": [*flux.releases(releases)],
            "flux/addons/kustomization.yaml": _kustomization([f"../../{_GROUNDWORK}", "releases.yaml"]),
            "flux/platform/kustomization.yaml": _kustomization(
                [f"../../{each}" for each in resources if each != _GROUNDWORK]
            ),
        }
    files = {name: yaml_text.dump(*items) for name, items in documents.items()}
    if findings := list(_data_at_risk(compiled, folder, files)):
        raise SpecError(findings)
    write_tree(folder, files)
    return [f"Note: `{name}` has no chart in a repository, so install it yourself." for name in left_out]


def _kustomization(resources: list[str]) -> list[Object]:
    return [{"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources}]


def _marked(item: Object) -> Object:
    is_kept = is_protected(item) or is_retained(item)
    marks = argocd.annotations(item, is_kept) | (flux.NEVER_PRUNED if is_kept else {})
    return item | {"metadata": item["metadata"] | {"annotations": marks | (item["metadata"].get("annotations") or {})}}


def _data_at_risk(compiled: Compiled, folder: Path, files: dict[str, str]) -> Iterator[Finding]:
    """The annotations keep a namespace from being pruned, but its queue and its rules would still go."""
    staying = set(map(identity, compiled.objects))
    for path in (folder / name for name in sorted(written_files(folder)) if (folder / name).is_file()):
        if (text := path.read_bytes()) == files.get(path.relative_to(folder).as_posix(), "").encode():
            continue
        try:
            earlier = [
                each for each in yaml_text.load_documents(text) if "metadata" in each and "labels" in each["metadata"]
            ]
            lost = [
                each for each in earlier if is_protected(each) and not is_patch(each) and identity(each) not in staying
            ]
        except (yaml.YAMLError, LookupError, TypeError, AttributeError):
            raise CannotRunError(f"{shown(path)} is not as Blueprint wrote it. Restore it, or delete it.") from None
        for item in (each for each in lost if identity(each).namespace not in {identity(one).name for one in lost}):
            message = f"{identity(item)} is in {shown(path)}, and has left the spec"
            yield compiled.finding(rules.DATA_AT_RISK, ("teams", team_of(item)), message, how_to_remove(item))
