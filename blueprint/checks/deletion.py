"""Rules on what is named for deletion."""

from collections.abc import Iterator

from blueprint.checks.rule import Problem, RuleSet
from blueprint.objects.lifecycle import is_precious, resource_name
from blueprint.plan.compiled import Compiled
from blueprint.text.prose import suggest

RULES = RuleSet("Deletion")


@RULES.add(
    "team-not-retired",
    "error",
    reason="A namespace goes with all its work and data, so its team is retired first.",
    remedy="Write `retired: true` on the team, and let its jobs finish.",
)
def team_not_retired(compiled: Compiled) -> Iterator[Problem]:
    active = {
        f"Namespace/{team.namespace}": team.name for team in compiled.plan.teams.values() if not team.spec.retired
    }
    for index, name in enumerate(compiled.plan.spec.allow_deletion):
        if name in active:
            yield Problem(
                ("allowDeletion", index), f"{name} is named for deletion, and `{active[name]}` is not retired"
            )


@RULES.add(
    "deletion-names-nothing",
    "warning",
    reason="A misspelt name lifts no protection, and a stale one would leave the next object of that name without any.",
    remedy="Correct the name, or remove it once the object is gone.",
)
def deletion_names_nothing(compiled: Compiled) -> Iterator[Problem]:
    if allowed := compiled.plan.spec.allow_deletion:
        precious = [resource_name(item) for item in compiled.objects if is_precious(item)]
        for index, name in enumerate(allowed):
            if name not in precious:
                fix = f"Remove it from the list. If it is misspelt: {suggest(name, precious)}"
                yield Problem(("allowDeletion", index), f"the spec has no protected object {name}", fix)
