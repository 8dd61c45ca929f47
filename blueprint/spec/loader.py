"""Assembles a spec from its files: a folder of teams, the specs that it extends, and its defaults for teams."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from blueprint.base.findings import CannotRunError, Finding, SpecError
from blueprint.base.text.files import shown
from blueprint.base.text.limits import MAX_EXTENDS
from blueprint.spec.explain import explain
from blueprint.spec.migrations import migrated
from blueprint.spec.reader import YamlNode, read, tree_of
from blueprint.spec.root import ASSEMBLED, Spec
from blueprint.spec.team_files import TeamFileKey, TeamFiles

_SUFFIXES = (".yaml", ".yml")

SpecInput = str | PathLike[str] | Mapping[str, Any] | Spec


@dataclass(frozen=True)
class Source:
    """A source is a validated spec, with the tree that says where each of its values was written."""

    spec: Spec
    tree: YamlNode
    team_files: TeamFiles

    def paths(self, key: str) -> list[tuple[Path, YamlNode]]:
        """Returns the files that a top-level key lists, each resolved against the file that lists it."""
        nodes = _entries(_keys(self.tree).get(key))
        return [(Path(node.file).parent / str(node.value), node) for node in nodes]


def load_source(given: SpecInput) -> Source:
    """Reads and validates a spec from a file, a folder or Python data. Raises SpecError with all its mistakes."""
    layers = _Layers()
    if isinstance(given, Spec):
        given = given.as_data()
    if isinstance(given, Mapping):
        layers.add(tree_of(given), chain=())
    else:
        layers.add_file(_main_file(Path(given)), extended_by=())
    tree = _with_defaults(reduce(_overlay, layers.trees))
    try:
        spec = Spec.model_validate(_data_of(tree), context=ASSEMBLED)
    except ValidationError as error:
        raise SpecError(_without_repeats_of_defaults(set(explain(error, tree)))) from None
    return Source(migrated(spec), tree, TeamFiles(layers.team_file_keys, reduce(_overlay, layers.without_team_files)))


def _data_of(tree: YamlNode) -> Any:
    """Returns the data to validate. Its scalars are text, except in Helm values, which no model gives a type."""
    data = _without_anchors(tree).plain()
    addons = data.get("addons")
    if isinstance(addons, dict):
        for name, addon in addons.items():
            if isinstance(addon, dict) and "values" in addon:
                addon["values"] = tree.at(("addons", name, "values")).typed()
    return data


def _without_repeats_of_defaults(findings: set[Finding]) -> set[Finding]:
    """Leaves out the findings that repeat a mistake in `teamDefaults` for each team."""

    def mistake(finding: Finding) -> tuple[object, ...]:
        return finding.file, finding.line, finding.fix

    in_defaults = {mistake(finding) for finding in findings if finding.message.startswith("teamDefaults")}
    in_teams = [finding for finding in findings if finding.message.startswith("teams.")]
    return findings - {finding for finding in in_teams if mistake(finding) in in_defaults}


def _without_anchors(tree: YamlNode) -> YamlNode:
    """Returns the tree without its top-level `x-` keys, which only hold anchors."""
    if not tree.children:
        return tree
    return replace(tree, value={key: node for key, node in tree.children.items() if not key.startswith("x-")})


def _keys(node: YamlNode | None) -> dict[str, YamlNode]:
    return node.children if node else {}


def _entries(node: YamlNode | None) -> list[YamlNode]:
    """Returns the texts of a list that may be written as its only item."""
    if node is None:
        return []
    return [entry for entry in node.as_list() if isinstance(entry.value, str)]


@dataclass
class _Layers:
    """Holds a spec's files with each base before what extends it. A base that is reached twice counts once."""

    trees: list[YamlNode] = field(default_factory=list)
    without_team_files: list[YamlNode] = field(default_factory=list)
    team_file_keys: list[TeamFileKey] = field(default_factory=list)
    _seen: set[Path] = field(default_factory=set)

    def add_file(self, main: Path, extended_by: tuple[Path, ...]) -> None:
        self._seen.add(main.resolve())
        tree = YamlNode({}, shown(main), 1) if main.is_dir() else read(main)
        if not isinstance(tree.value, dict):
            tree.refuse(
                "the file is empty" if tree.value is None else "a spec is a mapping, and this is not",
                "Start from `version`, `cluster` and `pools`; `blueprint init` writes an example.",
            )
        self.add(tree, (*extended_by, main.resolve()), _teams_folder(main))

    def add(self, tree: YamlNode, chain: tuple[Path, ...], teams: Path | None = None) -> None:
        """Adds a tree after the specs that it extends. `chain` has the files that led here, and its own."""
        for parent in _entries(_keys(tree).get("extends")):
            try:
                base = _main_file(Path(tree.file).parent / str(parent.value), may_be_roster=True)
            except CannotRunError as error:
                parent.refuse(f"extends: {error}", "Name a spec file or folder, relative to this file.")
            if base.resolve() in chain:
                parent.refuse(f"`extends` leads back to {shown(base)}", "Remove `extends` from the base spec.")
            if len(chain) > MAX_EXTENDS:
                parent.refuse(f"the chain of `extends` is over {MAX_EXTENDS} specs long", "Merge some of the files.")
            if base.resolve() not in self._seen:
                self.add_file(base, chain)
        self.without_team_files.append(tree)
        self.trees.append(self._with_team_files(tree, teams) if teams else tree)

    def _with_team_files(self, tree: YamlNode, folder: Path) -> YamlNode:
        """Returns the tree with each file of a folder as one more entry in its `teams`."""
        block = _keys(tree).get("teams", replace(tree, value=None))
        if not folder.is_dir() or isinstance(block.value, list | str):
            return tree
        teams = dict(block.children)
        teams_with_a_file: set[str] = set()
        problems: list[Finding] = []
        for file in _yaml_files(folder):
            name = file.stem
            try:
                team = _without_anchors(read(file))
                self.team_file_keys += [TeamFileKey(name, key, node) for key, node in team.children.items()]
                if earlier := teams.get(name):
                    _refuse_if_stated_twice(name, earlier, team, has_another_file=name in teams_with_a_file)
                    team = _overlay(earlier, team)
                teams[name] = team
                teams_with_a_file.add(name)
            except SpecError as error:
                problems += error.findings
        if problems:
            raise SpecError(problems)
        return replace(tree, value=_keys(tree) | {"teams": replace(block, value=teams, erases=False)})


def _teams_folder(main: Path) -> Path | None:
    """Returns the folder of team files that goes with a main file. Only a `platform.yaml` or a roster has one."""
    if main.is_dir():
        return main / "teams"
    return main.parent / "teams" if main.stem == "platform" else None


def _yaml_files(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if not is_hidden and file.suffix.lower() in _SUFFIXES:
            yield file


def _refuse_if_stated_twice(name: str, earlier: YamlNode, team: YamlNode, has_another_file: bool) -> None:
    """Refuses a team's file, unless it only adds keys to the team's mapping in the main file."""
    in_both = earlier.children.keys() & team.children.keys()
    if in_both or has_another_file or not isinstance(earlier.value, dict):
        what = f"`{min(in_both)}` of team" if in_both else "team"
        team.refuse(f"{what} `{name}` is also in {earlier.file}:{earlier.line}", "Keep one of the two.")


def _main_file(path: Path, may_be_roster: bool = False) -> Path:
    """Returns the file that a path stands for: the path itself, or a folder's `platform.yaml`.

    A roster is a folder that holds only `teams/`, and stands for its own main file.
    """
    try:
        if not path.is_dir():
            path.stat()
            return path
    except (OSError, ValueError):
        raise CannotRunError(f"there is no spec at {shown(path)}") from None
    candidates = [path / f"platform{suffix}" for suffix in _SUFFIXES]
    existing = [file for file in candidates if file.exists()]
    if may_be_roster and not existing and (path / "teams").is_dir():
        return path
    if len(existing) != 1:
        raise CannotRunError(f"{shown(path)} must hold one platform.yaml, and holds {len(existing)}")
    return existing[0]


def _with_defaults(tree: YamlNode) -> YamlNode:
    """Returns the tree with each team laid over `teamDefaults`."""
    defaults = _keys(tree).get("teamDefaults")
    block = _keys(tree).get("teams")
    if not defaults or not defaults.children or not block or not block.children:
        return tree
    teams = {}
    for name, team in block.children.items():
        # The base stands at the team's line, so that a finding about a team with no keys still points to it.
        base = replace(team, value=defaults.value, erases=False)
        teams[name] = _overlay(base, team)
    return replace(tree, value=_keys(tree) | {"teams": replace(block, value=teams)})


def _overlay(base: YamlNode, change: YamlNode) -> YamlNode:
    """Merges mappings key by key; any other value replaces the base's, and an explicit null removes it."""
    if change.value is None and not change.erases:
        return base
    if not isinstance(base.value, dict) or not isinstance(change.value, dict):
        return change
    merged = dict(base.value)
    for key, node in change.value.items():
        merged[key] = _overlay(merged[key], node) if key in merged else node
    return replace(change, value=merged)
