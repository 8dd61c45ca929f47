"""Writes YAML in which every string reads back as the same string, in any parser."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

_BARE = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*")
_READ_AS_BOOLEAN_OR_NULL = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class JsonLoader(yaml.CSafeLoader):
    """Kubernetes has no dates, so they stay text."""


JsonLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: str(node.value))


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(_: _Dumper, text: str) -> yaml.ScalarNode:
    if _BARE.fullmatch(text) and text.lower() not in _READ_AS_BOOLEAN_OR_NULL:
        style = None
    else:
        style = "|" if "\n" in text else '"'
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def dump(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


def load_documents(text: str | bytes) -> Iterable[dict[str, Any]]:
    """For files that Blueprint or an upstream project wrote. Specs go through `spec.reader`."""
    return [document for document in yaml.load_all(text, Loader=yaml.CSafeLoader) if document]
