"""Commands that need only the spec."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from blueprint import addons, gitops, yaml_text
from blueprint.cli.output import format_option, print_findings, spec_argument, tally
from blueprint.findings import CannotRunError, errors_among
from blueprint.prose import count, suggest
from blueprint.tree import write_tree
from blueprint.verdict import examine, load_sound


@click.command()
@spec_argument
@format_option
@click.pass_context
def check(context: click.Context, spec: Path, output_format: str) -> None:
    """Check a spec with kubeconform and the policy rules."""
    compiled, findings = examine(spec)
    if output_format == "json":
        checked = len(compiled.objects) if compiled else 0
        click.echo(json.dumps({"findings": [asdict(each) for each in findings], "objects": checked}, indent=2))
    else:
        print_findings(findings)
        outcome = "The other checks run once the spec can be read."
        if compiled:
            plan = compiled.plan
            outcome = (
                f"Checked {count(len(plan.teams), 'team')}, {count(len(plan.services), 'service')} and "
                f"{count(len(compiled.objects), 'object')} against Kubernetes {plan.cluster.kubernetes}."
            )
        click.echo(f"{tally(findings)}. {outcome}")
    context.exit(1 if errors_among(findings) else 0)


@click.command()
@spec_argument
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write a Kustomize tree here instead.")
def render(spec: Path, out: Path | None) -> None:
    """Print the objects that a spec generates."""
    objects = load_sound(spec).objects
    if out:
        write_tree(out, gitops.as_files(objects))
        click.echo(f"Wrote {count(len(objects), 'object')} to {out}", err=True)
        return
    click.echo(yaml_text.dump(*objects).encode(), nl=False)
    if any(item["kind"] == "Node" and "spec" in item for item in objects):
        click.echo(
            "Note: `kubectl apply` of these Nodes replaces all their taints. `pulumi up` merges them.",
            err=True,
        )


@click.command()
@spec_argument
@click.argument("addon", type=click.Choice(list(addons.VALUES)))
def values(spec: Path, addon: str) -> None:
    """Print the Helm values that an add-on needs."""
    click.echo(yaml_text.dump(addons.VALUES[addon](load_sound(spec).plan)), nl=False)


@click.command()
@spec_argument
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Gets a folder for each team.",
)
@click.option("--team", help="Only this team.")
def guide(spec: Path, out: Path, team: str | None) -> None:
    """Write each team's guide and starter manifests."""
    from blueprint.guide import guide_files

    plan = load_sound(spec).plan
    if team and team not in plan.teams:
        raise CannotRunError(f"there is no team `{team}`. {suggest(team, plan.teams)}")
    for name in [team] if team else plan.teams:
        write_tree(out / name, guide_files(plan, plan.teams[name]))
        click.echo(out / name / "README.md")


COMMANDS = [check, render, values, guide]
