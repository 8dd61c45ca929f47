"""Renders Blueprint's own Jinja2 templates."""

import re
from functools import cache
from typing import Any

import jinja2

from blueprint import yaml_text


def _markdown(text: object) -> str:
    return re.sub(r"([][\\`*_<>|#~&!@:])", r"\\\1", str(text))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blueprint.templates", "."),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "markdown": _markdown,
        "yaml": lambda value: yaml_text.dump(value).removesuffix("...\n").strip(),
    }
    return environment


def render(template: str, **variables: Any) -> str:
    return _environment().get_template(f"{template}.j2").render(variables)
