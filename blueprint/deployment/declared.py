"""Says how an object and a spec appear in Pulumi's state. It does not import Pulumi's SDK, which is slow to load."""

import hashlib
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from blueprint.base.kube.objects import Object
from blueprint.compiler.addons.releases import installed_releases
from blueprint.compiler.objects.kinds import KINDS
from blueprint.compiler.objects.lifecycle import is_patch
from blueprint.model.plan import Compiled

_GUARDS = 32
FIELD_MANAGER = "blueprint"
_ANNOTATIONS = {"pulumi.com/patchFieldManager": FIELD_MANAGER, "pulumi.com/patchForce": "true"}
# Services are not awaited: one team's slow or broken model must not hold up the platform.
_AWAITING = {
    **{kind.name: {"pulumi.com/waitFor": kind.ready_when} for kind in KINDS.values() if kind.ready_when},
    "PersistentVolumeClaim": {"pulumi.com/skipAwait": "true"},
}


def type_token(api_version: str, kind: str) -> str:
    """Returns the type of a kind's resources in Pulumi."""
    with_group = api_version if "/" in api_version else f"core/{api_version}"
    return f"kubernetes:{with_group}:{kind}"


def inputs_of(item: Object) -> Object:
    """Returns the object with the annotations that tell Pulumi's provider how to apply and await it."""
    annotations = (item["metadata"].get("annotations") or {}) | _ANNOTATIONS | _AWAITING.get(item["kind"], {})
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def is_plain_object(item: Object) -> bool:
    """Says whether Pulumi's Kubernetes provider manages the object, and not one of Blueprint's own."""
    return item["kind"] != "Node" and not is_patch(item)


def guard_of(team: str) -> str:
    """Names the binding that waits for a team's objects, or with no team for the shared ones.

    An update has to declare all that a binding waits for, so a stack spreads its teams over several.
    """
    return f"teams-{zlib.crc32(team.encode()) % _GUARDS}" if team else "last"


def groundwork_hash(compiled: Compiled) -> str:
    """Hashes all that a stack holds besides plain objects, and the program. It is empty if that cannot be done."""
    plan = compiled.plan
    releases = installed_releases(plan)
    if any(release.is_local for release in releases):
        return ""
    parts = (
        [version(package) for package in ("blueprint-gpu", "pulumi-kubernetes")],
        [(str(file), file.read_bytes()) for file in sorted(_program_files(Path()))],
        releases,
        [item for item in compiled.objects if not is_plain_object(item)],
        [(pool.spec, pool.labels, pool.taints) for pool in plan.pools.values() if pool.spec.nodes.selector],
        [(pool.name, pool.parts) for pool in plan.pools.values() if pool.homes],
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _program_files(folder: Path) -> Iterator[Path]:
    """Yields the project's Python files, without those of a virtual environment or a hidden folder."""
    for path in folder.iterdir():
        if path.suffix == ".py" and path.is_file():
            yield path
        elif path.is_dir() and not (path.name.startswith(".") or path.is_symlink() or (path / "pyvenv.cfg").exists()):
            yield from _program_files(path)
