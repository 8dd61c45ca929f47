"""Runs `pulumi up` with the settings that a large cluster needs."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from blueprint.base.findings import CannotRunError
from blueprint.base.kube.objects import Object
from blueprint.base.tools.cache import progress
from blueprint.deployment import handover
from blueprint.deployment.selection import NotQuickError, Selection, select

# A self-managed backend rewrites the whole state at every step. Saving it once is safe here, because a rerun knows
# from the cluster's record that this one did not finish, and compares every object with the cluster.
QUICK_STATE = {"PULUMI_SKIP_CHECKPOINTS": "true"}
_CLIENT_RATE = {"PULUMI_K8S_CLIENT_QPS": "500", "PULUMI_K8S_CLIENT_BURST": "1000"}
_AFTER_A_FAILURE = """\
blueprint: the update did not finish. Fix the cause above and run it again: it goes on from what is there.
If the stack is locked, wait for the other update. If that one was killed, run `pulumi cancel` first.
If Helm cannot find a release, or a protected object is already gone from the cluster, add `-- --refresh`."""


def update(stack: str | None, yes: bool, everything: bool, more: tuple[str, ...]) -> bool:
    """Runs the update, and returns whether it succeeded."""
    if not (pulumi := shutil.which("pulumi")):
        raise CannotRunError("there is no `pulumi` on the PATH. Install it; a sandbox's env.sh has one of its own.")
    stack_flags = [f"--stack={stack}"] if stack else []
    command = [pulumi, "up", "--parallel=64", *stack_flags]
    if yes:
        command += ["--yes", "--skip-preview"]
    command += more
    environment = QUICK_STATE | _CLIENT_RATE | dict(os.environ)
    # Pulumi's own flags, such as --refresh and --target, are about the whole stack.
    selection = None if everything or more else _selection(pulumi, stack_flags)
    succeeded = _run_selected(command, environment, selection) if selection else _run(command, environment)
    if not succeeded:
        progress(_AFTER_A_FAILURE)
    return succeeded


def _run_selected(command: list[str], environment: dict[str, str], selection: Selection) -> bool:
    """Updates only the selection, or the whole stack if the program objects to it."""
    targets = [f"--target={urn}" for urn in selection.targets]
    with tempfile.TemporaryDirectory(prefix="blueprint-") as folder:
        sent = handover.send(selection, Path(folder))
        succeeded = _run([*command, *targets], environment | sent.environment)
        objection = sent.read_objection()
    if not objection:
        return succeeded
    progress(f"Updating the whole stack, because {objection}.")
    return _run(command, environment)


def _selection(pulumi: str, stack_flags: list[str]) -> Selection | None:
    try:
        # Both at once, since each is slow to start.
        with (
            _started(pulumi, "stack", "export", *stack_flags) as await_state,
            _started(pulumi, "config", "--json", *stack_flags) as await_settings,
        ):
            state = await_state()
            settings = await_settings()
        selection = select(state, settings)
    except NotQuickError as reason:
        if str(reason):
            progress(f"Updating the whole stack, because {reason}.")
        return None
    progress(
        f"{selection.changed:,} of {selection.objects:,} objects differ from Pulumi's state, and only those and "
        "their teams are updated. "
        "`blueprint up -- --refresh` also looks for changes made by hand."
    )
    return selection


@contextlib.contextmanager
def _started(*command: str) -> Iterator[Callable[[], Object]]:
    """Starts a command, and yields a function that waits for its JSON."""
    quiet = subprocess.DEVNULL
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen([*command, "--non-interactive"], stdin=quiet, stdout=output, stderr=quiet) as process,
    ):

        def await_answer() -> Object:
            if process.wait() != 0:
                raise NotQuickError
            output.seek(0)
            answer: Object = json.load(output)
            return answer

        yield await_answer


def _run(command: list[str], environment: dict[str, str]) -> bool:
    with subprocess.Popen(command, env=environment) as running:
        while running.returncode is None:
            # Pulumi gets the interrupt too, and needs time to save its state.
            with contextlib.suppress(KeyboardInterrupt):
                running.wait()
    return running.returncode == 0
