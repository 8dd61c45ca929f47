"""Changes each key of the spec in turn, so that a new key cannot be added without deciding what `diff` says of it."""

import json
from pathlib import Path

import pytest
import yaml

from blueprint.checks.verdict import load_valid
from blueprint.offline.diff import compare
from blueprint.spec.json_schema import json_schema
from support.specs import ROOT, write

SCHEMA = json.loads(json_schema("platform"))
TABLE = yaml.safe_load(Path(__file__).with_name("each-key.yaml").read_text())
# `version` has one value, and `extends` only says where the other keys are written.
WITHOUT_A_VALUE_TO_CHANGE = {("Spec", "version"), ("Spec", "extends")}
SHORT_FORMS = {int: "guaranteed", str: "size", list: "names"}
FILES = {
    "extra.yaml": "{apiVersion: v1, kind: Service, metadata: {name: own}, spec: {ports: [{port: 80}]}}",
    "cluster-extra.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: web}, data: {a: b}}",
    "crd.yaml": (ROOT / "tests/charts/gadgets/templates/crd.yaml").read_text(),
}


def merged(base, change):
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return base | {key: merged(base.get(key), value) for key, value in change.items()}


def with_value(data, steps, value):
    if not steps:
        return value
    step, *rest = steps
    if step.isdigit():
        return [with_value(data[0], rest, value)]
    if not isinstance(data, dict):
        # A short form, such as `gpu: 4`, is written out.
        data = {} if data is None else {SHORT_FORMS[type(data)]: data}
    return data | {step: with_value(data.get(step), rest, value)}


def specs(folder, path):
    value, _, *given = TABLE["changes"][path]
    old = new = TABLE["base"]
    for name in given:
        part = TABLE["given"][name.removeprefix("+")]
        old, new = old if name.startswith("+") else merged(old, part), merged(new, part)
    for name, text in FILES.items():
        write(folder / name, text)
    new = with_value(new, path.split("."), value)
    return [write(folder / name, yaml.safe_dump(data)) for name, data in (("old.yaml", old), ("new.yaml", new))]


@pytest.mark.parametrize("path", TABLE["changes"])
def test_diff_names_the_key_and_says_what_its_change_does(tmp_path, path):
    change = compare(*map(load_valid, specs(tmp_path, path)))
    said = {effect.kind for effect in change.effects} | ({"access"} if change.access else set())
    assert TABLE["changes"][path][1] in (said or {"harmless"}), [*change.effects, *map(str, change.access)]
    assert not change.is_empty
    key = next(step for step in path.split(".") if step != "teamDefaults")
    assert any(key in field.path for field in change.settings)


def keys_along(path):
    """Yields the schema's keys that a path goes through."""

    def blocks(node, name):
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            node = SCHEMA["$defs"][name]
        yield name, node
        for option in node.get("anyOf", ()):
            yield from blocks(option, name)

    here = [("Spec", SCHEMA)]
    for step in path.split("."):
        inner = []
        for name, node in here:
            if step in node.get("properties", ()):
                yield name, step
                inner.append(node["properties"][step])
            elif "properties" not in node:
                inner += [
                    node.get("items"),
                    node.get("additionalProperties"),
                    *node.get("patternProperties", {}).values(),
                ]
        here = [block for node in inner if isinstance(node, dict) for block in blocks(node, "")]


def test_the_table_has_every_key_of_the_schema():
    every_key = {
        (name, key)
        for name, block in {"Spec": SCHEMA, **SCHEMA["$defs"]}.items()
        for key in block.get("anyOf", [block])[-1]["properties"]
    }
    covered = {key for path in TABLE["changes"] for key in keys_along(path)}
    assert every_key - covered == WITHOUT_A_VALUE_TO_CHANGE
