"""Commands for those who review a platform or a change to it."""

from pathlib import Path
from typing import TextIO

import click

from blueprint.cli.output import formats, print_json, spec_argument
from blueprint.findings import SpecError
from blueprint.pipeline import compile_spec
from blueprint.verdict import examine, load_sound


@click.command()
@click.argument("specs", metavar="[OLD] NEW", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--base", metavar="REF", help="Take the old spec from this git ref.")
@click.option(
    "--fail-on",
    type=click.Choice(["destructive", "disruptive", "any"]),
    help="Exit 1 if the change deletes, replaces or drains; also if it restarts or evicts; or if there is one at all.",
)
@click.option(
    "--preview", type=click.File(encoding="utf-8", errors="replace"), help="Pulumi's output, to end the Markdown with."
)
@formats("text", "json", "markdown")
def diff(
    specs: tuple[Path, ...], base: str | None, fail_on: str | None, preview: TextIO | None, output_format: str
) -> None:
    """Say what a change means in GPUs, risk, cost and objects. It needs no cluster."""
    from blueprint.changes import compare, views
    from blueprint.changes.base_ref import compile_at

    if len(specs) != (1 if base else 2):
        raise click.UsageError("Give two specs, or one spec and --base REF.")
    new = load_sound(specs[-1])
    # The old one may break rules: the change may be what mends it.
    change = compare(compile_at(specs[0], base) if base else compile_spec(specs[0]), new)
    if output_format == "json":
        print_json(views.as_json(change))
    elif output_format == "markdown":
        click.echo(views.as_markdown(change, preview.read() if preview else None), nl=False)
    else:
        click.echo(views.as_text(change))
    failing = {"destructive": change.is_destructive, "disruptive": bool(change.effects), "any": not change.is_empty}
    click.get_current_context().exit(1 if fail_on and failing[fail_on] else 0)


@click.command()
@spec_argument
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The default is standard output.")
def report(spec: Path, out: Path | None) -> None:
    """Draw the platform as one HTML page that needs no network. Findings are shown, and fail nothing."""
    from blueprint.report import page

    compiled, findings = examine(spec)
    if not compiled:
        raise SpecError(findings)
    text = page(compiled.plan, findings).encode()
    if out:
        out.write_bytes(text)
        click.echo(f"Wrote {out}", err=True)
    else:
        click.echo(text, nl=False)


COMMANDS = [diff, report]
