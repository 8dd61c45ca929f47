"""These rules judge the names in `allowDeletion`."""

from collections.abc import Iterator

from blueprint.backends.schedulers import scheduler_of
from blueprint.base.findings import Finding
from blueprint.base.text.prose import suggest
from blueprint.compiler.addons import history
from blueprint.compiler.objects.lifecycle import is_precious, resource_name
from blueprint.model.plan import Compiled, Reporter, RuleSet

RULES = RuleSet("Deletion")


@RULES.error("Write `retired: true` on the team, and let its jobs finish.")
def team_not_retired(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """A namespace goes with all its work and data, so its team is retired first."""
    active = {
        f"Namespace/{team.namespace}": team.name for team in compiled.plan.teams.values() if not team.spec.retired
    }
    for index, name in enumerate(compiled.plan.spec.allow_deletion):
        if name in active:
            yield report(("allowDeletion", index), f"{name} is named for deletion, and `{active[name]}` is not retired")


@RULES.warning("Correct the name, or remove it once the object is gone.")
def deletion_names_nothing(compiled: Compiled, report: Reporter) -> Iterator[Finding]:
    """A misspelt name lifts no protection, and a stale one would leave the next object of that name without any."""
    allowed = compiled.plan.spec.allow_deletion
    if not allowed:
        return
    precious = [resource_name(item) for item in compiled.objects if is_precious(item)]
    # An entry for history, or for a part of the queues, names what ran before, which only the update knows.
    of_queues = [f"{kind.name}/" for kind in scheduler_of(compiled.plan).objects.KINDS if kind.stage == "queues"]
    of_the_past = (history.DELETION_PREFIX, *of_queues)
    for index, name in enumerate(allowed):
        if name not in precious and not name.startswith(of_the_past):
            fix = f"Remove it from the list. If it is misspelt: {suggest(name, precious)}"
            yield report(("allowDeletion", index), f"the spec has no protected object {name}", fix)
