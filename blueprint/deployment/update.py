"""Runs `pulumi up` with the settings that a large cluster needs."""

import contextlib
import os
import shutil
import subprocess

from blueprint.findings import CannotRunError
from blueprint.tools.cache import progress

# A self-managed backend rewrites the whole state at every step. Saving it once is safe here, because a rerun knows
# the objects of an interrupted one by their owner label, and takes them back.
QUICK_STATE = {"PULUMI_SKIP_CHECKPOINTS": "true"}
_CLIENT_RATE = {"PULUMI_K8S_CLIENT_QPS": "500", "PULUMI_K8S_CLIENT_BURST": "1000"}
_AFTER_A_FAILURE = """\
blueprint: the update did not finish. Fix the cause above and run it again: it goes on from what is there.
If the stack is locked, wait for the other update. If that one was killed, run `pulumi cancel` first.
If Helm cannot find a release, a killed update has uninstalled it: add `-- --refresh`."""


def update(stack: str | None, yes: bool, more: tuple[str, ...]) -> bool:
    """Runs the update, and returns whether it succeeded."""
    if not (pulumi := shutil.which("pulumi")):
        raise CannotRunError("there is no `pulumi` on the PATH. Install it; a sandbox's env.sh has one of its own.")
    command = [
        pulumi,
        "up",
        "--parallel=64",
        *([f"--stack={stack}"] if stack else []),
        *["--yes", "--skip-preview"] * yes,
        *more,
    ]
    with subprocess.Popen(command, env=QUICK_STATE | _CLIENT_RATE | dict(os.environ)) as running:
        while running.returncode is None:
            # Pulumi gets the interrupt too, and needs time to save its state.
            with contextlib.suppress(KeyboardInterrupt):
                running.wait()
    if running.returncode:
        progress(_AFTER_A_FAILURE)
    return not running.returncode
