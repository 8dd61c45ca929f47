"""Clears the Helm history that a killed update left behind.

Pulumi installs a release that its state lacks, and Helm refuses a name that has a history. Helm also refuses to upgrade
a release whose last revision is pending. Without those revisions it goes on, and takes over the objects that exist.
"""

import re
from collections.abc import Iterable

import pulumi

from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object, field_at
from blueprint.cluster.preflight.addons import recorded_releases
from blueprint.compiler.addons.releases import Release, installed_releases
from blueprint.deployment.state import saved_resources
from blueprint.model.plan import Plan
from blueprint.model.snapshot.snapshot import HelmRevision, Snapshot


def left_behind(plan: Plan, snapshot: Snapshot) -> list[HelmRevision]:
    """Returns the revisions of Blueprint's releases that are pending, or whose release Pulumi's state lacks."""
    wanted = {(release.namespace, release.name) for release in installed_releases(plan)}
    ours = wanted & recorded_releases(plan, snapshot)
    revisions = [revision for revision in snapshot.helm_revisions if (revision.namespace, revision.release) in ours]
    if not revisions:
        return []
    saved = _saved_releases()
    if saved is None:
        pulumi.log.warn("`pulumi stack export` failed, so Helm releases that a killed update left were not looked for.")

    def is_unsaved(revision: HelmRevision) -> bool:
        return saved is not None and f"{revision.namespace}/{revision.release}" not in saved

    return [revision for revision in revisions if revision.status.startswith("pending-") or is_unsaved(revision)]


def clear(kubectl: Kubectl, revisions: Iterable[HelmRevision]) -> None:
    for revision in revisions:
        kubectl.run("delete", "secret", revision.secret, f"--namespace={revision.namespace}", "--ignore-not-found")


def _revisions_of(release: Release, snapshot: Snapshot) -> list[int]:
    own = [rev for rev in snapshot.helm_revisions if (rev.namespace, rev.release) == (release.namespace, release.name)]
    return [int(revision.secret.rpartition(".v")[2]) for revision in own]


def _saved_release(release: Release) -> Object:
    return (_saved_releases() or {}).get(f"{release.namespace}/{release.name}", {})


def description_of(release: Release, snapshot: Snapshot, follows_unfinished: bool) -> str | None:
    """Returns a new description if an unfinished update has upgraded the release, so that Pulumi applies it again."""
    saved = _saved_release(release)
    latest = max(_revisions_of(release, snapshot), default=None)
    if saved and follows_unfinished and latest and latest != field_at(saved, ("outputs", "status", "revision")):
        return f"Applied again over revision {latest}"
    description: str | None = field_at(saved, ("inputs", "description"))
    return description or None


def may_have_new_crds(release: Release, snapshot: Snapshot) -> bool:
    """Says whether the update gives an installed release another chart, other than an older version."""
    if release.manifests or not _revisions_of(release, snapshot):
        return False
    saved = _saved_release(release).get("inputs")
    if release.is_local or not saved:
        return True
    before, after = (_numbers(version) for version in (saved.get("version"), release.version))
    # An older CRD would drop fields of the objects that exist.
    return after > before or (after == before and saved.get("chart") != release.chart)


def _numbers(version: str | None) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version or "")]


def _saved_releases() -> dict[str, Object] | None:
    """Returns the releases in the stack's state by their ids, or None if it cannot be read."""
    if (resources := saved_resources()) is None:
        return None
    releases = (resource for resource in resources if resource["type"] == "kubernetes:helm.sh/v3:Release")
    return {release.get("id", ""): release for release in releases}
