"""Declares an add-on's Helm releases as Pulumi resources."""

import os
from functools import partial
from pathlib import Path

import pulumi
from pulumi_kubernetes.helm import v3

from blueprint.base.kube.objects import Object
from blueprint.base.text import yaml_text
from blueprint.compiler.addons.releases import releases_of
from blueprint.deployment import chart_crds, helm_history, steps
from blueprint.deployment.resources import StackResources
from blueprint.deployment.steps import After
from blueprint.deployment.wrapped_chart import wrap
from blueprint.model.plan import Compiled
from blueprint.model.plan.addons import AddonPlan

_TIMEOUT_SECONDS = 900


def prepare(compiled: Compiled) -> dict[str, Path]:
    """Returns the folder of each local chart, by release. It can fail, so call it before declaring anything."""
    folders = {}
    for addon in compiled.plan.installed_addons:
        for release in releases_of(compiled.plan, addon):
            if release.manifests:
                folders[release.name] = wrap(compiled.plan, release)
            elif release.is_local:
                folders[release.name] = compiled.chart_folder(addon.name)
    return folders


def declare(
    compiled: Compiled,
    addon: AddonPlan,
    folders: dict[str, Path],
    resources: StackResources,
    after: After,
    follows_unfinished: bool,
) -> pulumi.Resource:
    """Declares an add-on's releases one after another, and returns the last."""
    for release in releases_of(compiled.plan, addon):
        folder = folders.get(release.name)
        nulls = _nulls(release.values)
        description = None
        if live := resources.live:
            description = helm_history.description_of(release, live.snapshot, follows_unfinished)
            if helm_history.may_have_new_crds(release, live.snapshot):
                after = steps.then(after, partial(chart_crds.upgrade, live.kubectl, live.snapshot, release, folder))
        # A Release, and not a Chart, because several add-ons rely on Helm's hooks.
        resource = v3.Release(
            f"{resources.destination.prefix}Release/{release.namespace}/{release.name}",
            name=release.name,
            namespace=release.namespace,
            # Relative, so that the state is the same on every machine.
            chart=f"./{os.path.relpath(folder)}" if folder else release.chart,
            version=None if folder else release.version,
            repository_opts=v3.RepositoryOptsArgs(repo=release.repository) if release.repository else None,
            values=release.values,
            # Pulumi's Python SDK drops a null, with which Helm removes a chart's default. A file keeps it.
            value_yaml_files=[pulumi.StringAsset(yaml_text.dump(nulls))] if nulls else None,
            # Otherwise Helm keeps the earlier values when the last one is removed.
            reset_values=True,
            description=description,
            wait_for_jobs=True,
            timeout=_TIMEOUT_SECONDS,
            opts=pulumi.ResourceOptions(provider=resources.provider, depends_on=after, delete_before_replace=True),
        )
        after = [resource]
    return resource


def _nulls(values: Object) -> Object:
    """Returns only the values that are null, in the mappings that hold them."""
    nulls: Object = {}
    for key, value in values.items():
        if value is None:
            nulls[key] = None
        elif isinstance(value, dict) and (nested := _nulls(value)):
            nulls[key] = nested
    return nulls
