"""Folds the lines that say the same of many teams into one."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from blueprint.base.text.prose import count, listed

T = TypeVar("T")
# A team's name or namespace, as messages quote it or as a part of an object's name.
_WORD = re.compile(r"(?<=[`/])[a-z0-9][-a-z0-9]*(?=[`/]|$| )")
_FEWEST = 2


def folded(
    items: Iterable[T], teams: Mapping[str, str], parts: Callable[[T], tuple[Hashable, str]], fewest: int = _FEWEST
) -> list[tuple[T, str]]:
    """Returns the first of each group of items, with words that name the group's other teams.

    `teams` gives the team of each word that stands for one. `parts` returns an item's text, after whatever else
    must be equal within a group.
    """
    groups: defaultdict[Hashable, list[tuple[T, str]]] = defaultdict(list)
    for position, item in enumerate(items):
        rest, text = parts(item)
        team = next((teams[word] for word in _WORD.findall(text) if word in teams), "")
        groups[(rest, _without(team, text, teams)) if team else position].append((item, team))
    result = []
    for (first, first_team), *others in groups.values():
        other_teams = dict.fromkeys(team for _, team in others if team != first_team)
        if len(other_teams) < len(others) or len(others) + 1 < fewest:
            result += [(item, "") for item in (first, *(other for other, _ in others))]
        else:
            more = f" (and likewise for {count(len(others), 'more team')}: {listed(other_teams)})" if others else ""
            result.append((first, more))
    return result


def _without(team: str, text: str, teams: Mapping[str, str]) -> str:
    return _WORD.sub(lambda word: "" if teams.get(word[0]) == team else word[0], text)
