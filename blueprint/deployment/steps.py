"""Runs the steps of an update that are no resources, so that they leave nothing in the state."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

import pulumi

from blueprint.base.findings import CannotRunError
from blueprint.base.kube.kubectl import Kubectl, KubectlError
from blueprint.base.kube.objects import Object

After = list[pulumi.Input[pulumi.Resource]]

_PATIENCE_SECONDS = 300


def then(after: After, step: Callable[..., None], *values: pulumi.Input[Any]) -> After:
    """Returns what to depend on, in order to follow both `after` and the step, which is called with the `values`.

    A preview skips the step.
    """
    if pulumi.runtime.is_dry_run():
        return [*after]

    async def run(known: list[Any]) -> pulumi.Resource:
        try:
            await asyncio.to_thread(step, *known[1 : 1 + len(values)])
        except CannotRunError as error:
            raise pulumi.RunError(str(error)) from None
        first: pulumi.Resource = known[0]
        return first

    urns = [_urn_of(resource) for resource in after]
    return [*after, pulumi.Output.all(after[0], *values, *urns).apply(run)]


def _urn_of(resource: pulumi.Input[pulumi.Resource]) -> pulumi.Output[Any]:
    if isinstance(resource, pulumi.Resource):
        return resource.urn
    # This is an earlier step, which has waited for its own resources.
    return pulumi.Output.from_input(resource)


def await_webhook(kubectl: Kubectl, probe: Object) -> None:
    """Waits until an operator's webhook answers a dry run of the probe."""
    # Helm returns once an operator's pods are Ready, and one without a readiness probe may not be listening yet.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            kubectl.run("create", "--dry-run=server", "--filename=-", stdin=json.dumps(probe))
            return
        except KubectlError as error:
            # Any other answer is for the real objects to report.
            if "failed calling webhook" not in str(error) or time.monotonic() > deadline:
                return
        time.sleep(1)
