"""Small pieces of English that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(words: Iterable[str], most: int = 12) -> str:
    every = list(words)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest if every else "none"


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Name the nearest right word, or all of them when none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(wrong.lower(), by_lowercase, n=1, cutoff=0.7):
        return f"Write `{by_lowercase[near[0]]}`."
    return f"Use one of: {listed(by_lowercase.values(), most=30)}."
