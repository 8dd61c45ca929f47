"""These commands run a local control plane."""

import json
import shlex
from pathlib import Path

import click

from blueprint.checks.verdict import load_sound
from blueprint.cli.output import format_option, spec_argument
from blueprint.tools import programs
from blueprint.tools.cache import progress

_name_option = click.option("--name", default="default", help="The sandbox's name, so that several can run at once.")


@click.group()
def sandbox() -> None:
    """Run a local control plane with simulated nodes."""


@sandbox.command()
@spec_argument
@_name_option
@click.option("--metrics", is_flag=True, help="Also run Prometheus and prometheus-adapter, so that services scale.")
@format_option
def up(spec: Path, name: str, metrics: bool, output_format: str) -> None:
    """Start a sandbox with the spec's nodes. It deploys nothing, and prints the path of its kubeconfig."""
    from blueprint.loopback.site import Site
    from blueprint.sandbox import lifecycle, shell

    plan, site = load_sound(spec).plan, Site(name)
    if not programs.KUBERNETES.version.startswith(f"{plan.cluster.kubernetes}."):
        progress(
            f"Note: the spec says Kubernetes {plan.cluster.kubernetes}, and the sandbox "
            f"is {programs.KUBERNETES.version}."
        )
    if any(addon.installed for addon in plan.addons.values()):
        progress("Note: the sandbox has its own operators. Deploy a spec that extends this one and installs none.")
    lifecycle.up(site, plan, with_metrics=metrics)
    script = shell.script_path(site)
    progress(
        "The sandbox is up. To deploy to it, in a shell of its own:\n\n"
        f"  . {shlex.quote(str(script))}\n"
        "  pulumi stack init sandbox\n"
        f"  pulumi config set spec {shlex.quote(str(spec))}\n"
        "  pulumi up\n\n"
        f"Stop it with `blueprint sandbox down{'' if name == 'default' else f' --name {name}'}`. Its kubeconfig is:"
    )
    paths = {"kubeconfig": str(site.kubeconfig), "environment": str(script)}
    click.echo(json.dumps(paths, indent=2) if output_format == "json" else site.kubeconfig)


@sandbox.command()
@_name_option
def down(name: str) -> None:
    """Stop a sandbox, and delete its state."""
    from blueprint.loopback.site import Site
    from blueprint.sandbox import lifecycle

    progress(f"Stopped sandbox `{name}`." if lifecycle.down(Site(name)) else f"There is no sandbox `{name}`.")


@click.command()
@click.argument("spec", type=click.Path(path_type=Path), required=False)
def demo(spec: Path | None) -> None:
    """Watch a spec deploy to a sandbox and a new team run a job. Without SPEC, it uses an example."""
    from blueprint.sandbox.demo import run

    run(spec)
