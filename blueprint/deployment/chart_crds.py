"""Applies the CRDs in a chart's `crds` folders before its upgrade, since Helm installs those once and never again."""

import re
import shutil
import subprocess
from pathlib import Path

from blueprint.base.findings import CannotRunError
from blueprint.base.kube.kubectl import Kubectl
from blueprint.base.kube.objects import Object
from blueprint.base.text import yaml_text
from blueprint.base.tools import programs
from blueprint.compiler.addons.releases import Release
from blueprint.model.snapshot.snapshot import Snapshot

_SECONDS = 300
_SOURCE = re.compile(r"^# Source: (.*)$", re.MULTILINE)


def upgrade(kubectl: Kubectl, snapshot: Snapshot, release: Release, folder: Path | None) -> None:
    if crds := crds_of(release, folder, snapshot):
        kubectl.apply(*crds)
        names = [f"customresourcedefinition/{crd['metadata']['name']}" for crd in crds]
        kubectl.run("wait", "--for=condition=Established", "--timeout=60s", *names)


def crds_of(release: Release, folder: Path | None, snapshot: Snapshot) -> list[Object]:
    """Returns the CRDs that Helm would install first. Rendering leaves out those of subcharts that are turned off."""
    _, *parts = _SOURCE.split(_rendered(release, folder, snapshot))
    crds = []
    for source, text in zip(parts[::2], parts[1::2], strict=True):
        if "/templates/" not in source:
            crds += [item for item in yaml_text.load_documents(text.encode()) if item]
    return crds


def _rendered(release: Release, folder: Path | None, snapshot: Snapshot) -> str:
    helm = shutil.which("helm") or str(programs.HELM.folder() / "helm")
    command = [helm, "template", release.name, str(folder or release.chart), f"--namespace={release.namespace}"]
    command += ["--include-crds", "--no-hooks", "--values=-", f"--kube-version={snapshot.kubernetes}"]
    for api_version, kind in snapshot.served:
        command.append(f"--api-versions={api_version},{api_version}/{kind}")
    if not folder:
        located = {"version": release.version, "repo": release.repository}
        command += [f"--{flag}={value}" for flag, value in located.items() if value]
    values = yaml_text.dump(release.values)
    try:
        done = subprocess.run(command, input=values, capture_output=True, encoding="utf-8", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise CannotRunError(f"Helm did not fetch the chart of `{release.name}` in {_SECONDS} seconds") from None
    if done.returncode:
        raise CannotRunError(f"`{release.name}` was not upgraded, since its CRDs cannot be read: {done.stderr.strip()}")
    return done.stdout
