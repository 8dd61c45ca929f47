"""Reads one YAML file into a tree that remembers where each value stands.

Scalars stay text, so `1.30`, `no` and `0123` mean what the field that holds them says they mean.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from blueprint.findings import CannotRunError, SpecError, rules
from blueprint.text.files import shown

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_VALUES = 1_000_000

# The parser reports these common mistakes as something else, and often on another line.
_STRAY_TEXT = (
    (rb"^<<<<<<<", "the file holds a merge conflict", "Resolve it and remove the markers."),
    (rb"^```", "this is a Markdown code fence", "Remove it, and the one that closes it."),
    (rb"^ *\t+ *[^\s#]", "this line is indented with a tab", "Indent with spaces."),
    (rb"^[^#\n]*\xc2\xa0", "this line holds a no-break space", "Type an ordinary space in its place."),
)

# A decimal with a trailing zero does not match, so that a version such as 1.10 stays text.
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?", re.IGNORECASE | re.ASCII)

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Node:
    value: "dict[str, Node] | list[Node] | str | None"
    file: str
    line: int
    erases: bool = False
    """Whether the value is an explicit `null`, which removes an inherited key as an empty value does not."""
    quoted: bool = False

    def typed(self) -> Any:
        """Returns the value with bare numbers, booleans and null typed as in JSON, for free-form Helm values."""
        if isinstance(self.value, dict):
            return {key: node.typed() for key, node in sorted(self.value.items())}
        if isinstance(self.value, list):
            return [node.typed() for node in self.value]
        if self.value and not self.quoted and _JSON_SCALAR.fullmatch(self.value):
            return json.loads(self.value.lower())
        return self.value

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items() if not node.erases}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def at(self, path: KeyPath) -> "Node":
        """Returns the deepest node on a path, skipping the steps that a short form leaves out."""
        node = self
        for step in path:
            if isinstance(node.value, dict) and isinstance(step, str):
                node = node.value.get(step, node)
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
        return node

    def refuse(self, message: str, fix: str) -> NoReturn:
        raise SpecError([rules.SPEC_SYNTAX.at(self, message, fix)])


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CannotRunError(f"cannot read {shown(path)}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        Node(None, shown(path), 1).refuse(f"the file is over {MAX_BYTES >> 20} MiB", "Give each team its own file.")
    return data


def read(path: Path) -> Node:
    file = shown(path)
    documents = parse_documents(read_bytes(path), file, MAX_DEPTH)
    if len(documents) > 1:
        documents[1].refuse("a second YAML document starts here", "Remove the `---` above it.")
    return documents[0] if documents else Node(None, file, 1)


def parse_documents(data: bytes, file: str, max_depth: int) -> list[Node]:
    try:
        return _Composer(yaml.parse(data, Loader=yaml.CSafeLoader), file, max_depth).documents()
    except yaml.MarkedYAMLError as error:
        _explain_syntax(error, data, file)
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        Node(None, file, line).refuse(f"this is not UTF-8 text ({error.reason})", "Save the file as UTF-8.")


def _explain_syntax(error: yaml.MarkedYAMLError, data: bytes, file: str) -> NoReturn:
    line = min(error.problem_mark.line if error.problem_mark else 0, data.rstrip().count(b"\n"))
    message = f"this is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    fix = "Check the indentation, brackets and quotes here. Quote text that holds `: `, `{` or `#`."
    for pattern, cause, cure in _STRAY_TEXT:
        if stray := re.search(pattern, data, re.MULTILINE):
            line, message, fix = data.count(b"\n", 0, stray.start()), cause, cure
            break
    Node(None, file, line + 1).refuse(message, fix)


class _Composer:
    """Builds nodes from parser events, and stops at the limits before anything large is built."""

    def __init__(self, events: Iterator[Any], file: str, max_depth: int) -> None:
        self.events, self.file, self.max_depth = events, file, max_depth
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def documents(self) -> list[Node]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        return [node for _ in starts if (node := self.node(next(self.events), 0)).value is not None]

    def node(self, event: Any, depth: int) -> Node:
        here = Node(None, self.file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                here.refuse(f"`*{event.anchor}` has no finished anchor above it", f"Define `&{event.anchor}` first.")
            node, size, height = self.anchors[event.anchor]
            self.count(here, size, depth + height)
            return node
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            here.refuse(f"`{event.tag}` is a YAML tag, which Blueprint does not read", "Remove it, or quote the text.")
        values_before, deepest_before = self.values, self.deepest
        self.deepest = depth
        self.count(here, 1, depth)
        if isinstance(event, yaml.MappingStartEvent):
            node = Node(self.mapping(depth + 1), here.file, here.line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self.node(item, depth + 1) for item in self.items()], here.file, here.line)
        elif not event.style and not event.tag and event.value in ("", "~", "null", "Null", "NULL"):
            node = Node(None, here.file, here.line, erases=bool(event.value))
        else:
            node = Node(event.value, here.file, here.line, quoted=bool(event.style or event.tag))
        if event.anchor:
            self.anchors[event.anchor] = node, self.values - values_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return node

    def items(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self.items():
            key = self.node(event, depth)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.value
            if not isinstance(name, str):
                key.refuse("a key here is a list or a mapping", "Quote text that starts with `{` or `[`.")
            value = self.node(next(self.events), depth)
            if name == "<<":
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        key.refuse("`<<` merges only mappings", "Write `<<: *anchor`.")
                    merged = source.value | merged
            elif name in own:
                key.refuse(f"`{name}` is already set on line {own[name].line}", "Keep one of the two.")
            else:
                own[name] = (
                    value
                    if value.line == key.line
                    else Node(value.value, value.file, key.line, value.erases, value.quoted)
                )
        return merged | own

    def count(self, here: Node, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > self.max_depth:
            here.refuse(f"values are nested over {self.max_depth} deep", "Check for brackets that are never closed.")
        if self.values > MAX_VALUES:
            here.refuse(f"the file expands to over {MAX_VALUES:,} values", "Use fewer aliases of aliases.")
