"""Assembles a spec from its files: a folder of teams, and the specs that it extends."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from blueprint.findings import CannotRunError, Finding, SpecError
from blueprint.spec.explain import explain
from blueprint.spec.reader import Node, read
from blueprint.spec.root import Spec
from blueprint.text.files import shown

_SUFFIXES = (".yaml", ".yml")
_MAX_EXTENDS = 16


@dataclass(frozen=True)
class Source:
    spec: Spec
    tree: Node

    def paths(self, key: str) -> list[tuple[Path, Node]]:
        """Returns the files that a top-level key lists, each resolved against the file that lists it."""
        nodes = [self.tree.at((key, index)) for index in range(len(getattr(self.spec, key)))]
        return [(Path(node.file).parent / str(node.value), node) for node in nodes]


def load_source(path: Path) -> Source:
    tree = _assemble(path, ())
    # `x-` keys only hold anchors.
    data = {key: value for key, value in tree.plain().items() if not key.startswith("x-")}
    addons = data.get("addons")
    for name, addon in addons.items() if isinstance(addons, dict) else ():
        if isinstance(addon, dict) and "values" in addon:
            addon["values"] = tree.at(("addons", name, "values")).typed()
    try:
        return Source(Spec.model_validate(data), tree)
    except ValidationError as error:
        raise SpecError(explain(error, tree)) from None


def _assemble(path: Path, extended_by: tuple[Path, ...]) -> Node:
    main = _main_file(path)
    tree = read(main)
    if not isinstance(tree.value, dict):
        tree.refuse(
            "the file is empty" if tree.value is None else "a spec is a mapping, and this is not",
            "Start from `version`, `cluster` and `pools`; `blueprint init` writes an example.",
        )
    parent = tree.value.get("extends")
    if main.stem == "platform":
        tree = _with_team_files(tree, main.parent / "teams")
    if parent is None or not isinstance(parent.value, str):
        return tree
    chain = (*extended_by, main.resolve())
    try:
        base = _main_file(main.parent / parent.value)
    except CannotRunError as error:
        parent.refuse(f"extends: {error}", "Name a spec file or folder, relative to this file.")
    if base.resolve() in chain or len(chain) > _MAX_EXTENDS:
        parent.refuse(f"`extends` leads back to {shown(base)}", "Remove `extends` from the base spec.")
    return _overlay(_assemble(base, chain), tree)


def _main_file(path: Path) -> Path:
    try:
        if not path.is_dir():
            path.stat()
            return path
    except (OSError, ValueError):
        raise CannotRunError(f"there is no spec at {shown(path)}") from None
    found = [file for suffix in _SUFFIXES if (file := path / f"platform{suffix}").exists()]
    if len(found) != 1:
        raise CannotRunError(f"{shown(path)} must hold one platform.yaml, and holds {len(found)}")
    return found[0]


def _with_team_files(tree: Node, folder: Path) -> Node:
    assert isinstance(tree.value, dict)
    block = tree.value.get("teams", replace(tree, value=None))
    if not folder.is_dir() or isinstance(block.value, list | str):
        return tree
    teams = dict(block.value or {})
    problems: list[Finding] = []
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if hidden or file.suffix.lower() not in _SUFFIXES:
            continue
        try:
            team = read(file)
            if earlier := teams.get(file.stem):
                team.refuse(f"team `{file.stem}` is also in {earlier.file}:{earlier.line}", "Keep one of the two.")
            teams[file.stem] = team
        except SpecError as error:
            problems += error.findings
    if problems:
        raise SpecError(problems)
    return replace(tree, value=tree.value | {"teams": replace(block, value=teams, erases=False)})


def _overlay(base: Node, change: Node) -> Node:
    """Merges mappings key by key; any other value replaces the base's, and an explicit null removes it."""
    if change.value is None and not change.erases:
        return base
    if not isinstance(base.value, dict) or not isinstance(change.value, dict):
        return change
    merged = dict(base.value)
    for key, node in change.value.items():
        merged[key] = _overlay(merged[key], node) if key in merged else node
    return replace(change, value=merged)
