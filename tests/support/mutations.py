"""Damages documents, as a slip of the hand or a broken tool would."""

import copy

import yaml

_VALUES = [
    *(None, "", " ", "text", "${X}", "{{ x }}", "a\x7fb", "\u2028", "é", "a" * 300, "-1", "1e400", "NaN", "9" * 5000),
    *(0, -1, 7, 1.5, 10**6, 10**30, True, [], ["text"], [[]], [{}], {}, {"key": []}, {"": None}),
]
_BYTES = [
    *(b"", b"\0", b"\xff", b"\t", b"\r", b"\n---\n", b"- ", b": ", b"? ", b"&a ", b"*a ", b"<<: ", b"'", b'"', b"{"),
    *(b"[" * 2000, b"!!binary ", b"!!set ", b"!!int ", b"!!bool ", b"!x ", b"\xef\xbb\xbf", b"2031-13-45 "),
]


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield (*path, step)
        yield from paths_in(child, (*path, step))


def with_value(document, path, value):
    parent = changed = copy.deepcopy(document)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    return changed


def mutated(text, chance):
    """Returns the YAML with one value replaced, or with some bytes spliced in, and words for the change."""
    if chance.random() < 0.3:
        data = text.encode()
        spaces = [index + 1 for index, byte in enumerate(data) if byte in b" \n"]
        at, added = chance.choice(spaces), chance.choice(_BYTES)
        return data[:at] + added + data[at + chance.choice((0, 0, 1, 9)) :], (data[at - 30 : at], added[:20])
    documents = list(yaml.load_all(text, yaml.CSafeLoader))
    path, value = chance.choice([*paths_in(documents)]), chance.choice(_VALUES)
    return yaml.dump_all(with_value(documents, path, value), Dumper=yaml.CSafeDumper).encode(), (path, str(value)[:20])
