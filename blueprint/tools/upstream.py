"""Upstream's CRDs and manifests. Each is pinned by SHA-256, so where a copy comes from does not matter."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache as remembered
from importlib.resources import files
from pathlib import Path

from blueprint import yaml_text
from blueprint.findings import CannotRunError
from blueprint.tools import cache, go


@dataclass(frozen=True)
class PinnedFile:
    module: str
    version: str
    path: str
    sha256: str
    crd: str | None = None
    """The `Kind.group` that it defines."""

    def read(self) -> bytes:
        cached = cache.root() / "files" / self.sha256
        if cached.exists():
            return cached.read_bytes()
        for copy in self._copies():
            if hashlib.sha256(content := copy.read_bytes()).hexdigest() == self.sha256:
                cache.write_whole(cached, content)
                return content
        raise CannotRunError(f"{self.path} of {self.module} {self.version} does not have SHA-256 {self.sha256}")

    def _copies(self) -> Iterator[Path]:
        if mirror := os.environ.get("BLUEPRINT_MIRROR"):
            candidates = (Path(mirror, name) for name in (self.sha256, Path(self.path).name))
            yield from filter(Path.is_file, candidates)
        yield _module_folder(self.module, self.version) / self.path


@remembered
def _module_folder(module: str, version: str) -> Path:
    cache.progress(f"Fetching the CRDs of {module} {version}")
    return go.module_folder(module, version)


@remembered
def _projects() -> dict[str, list[PinnedFile]]:
    (projects,) = yaml_text.load_documents(files(__package__).joinpath("upstream.yaml").read_bytes())
    return {
        name: [PinnedFile(project["module"], project["version"], path, **pin) for path, pin in project["files"].items()]
        for name, project in projects.items()
    }


def files_of(project: str) -> list[PinnedFile]:
    return _projects()[project]


def crd_of(group: str, kind: str) -> PinnedFile | None:
    return next((file for pins in _projects().values() for file in pins if file.crd == f"{kind}.{group}"), None)
