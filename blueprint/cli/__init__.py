"""The `blueprint` command. Exit 0: fine. 1: errors in what was examined. 2: could not run."""

from typing import Any

import click

from blueprint.cli import capacity, cluster, offline, project, review, sandbox
from blueprint.cli.output import print_findings
from blueprint.findings import CannotRunError, SpecError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SpecError as error:
            print_findings(error.findings, to_stderr=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except (CannotRunError, OSError) as error:
            click.echo(f"blueprint: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="blueprint-gpu", prog_name="blueprint")
def main() -> None:
    """One spec for a shared GPU cluster: check it, render it, and try it in a sandbox. Deploy with `pulumi up`.

    SPEC is a file, or a folder that holds platform.yaml and teams/.
    """


for _command in (
    *offline.COMMANDS,
    *capacity.COMMANDS,
    *review.COMMANDS,
    *cluster.COMMANDS,
    *project.COMMANDS,
    *sandbox.COMMANDS,
):
    main.add_command(_command)
