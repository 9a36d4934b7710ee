"""The error for a user's mistake, and its most common message."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Bad input. Shown as one message, without a traceback."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """An error that lists the near names, or all of them when none is near and they are few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    folded = name.casefold()
    near = difflib.get_close_matches(folded, by_folded, n=5, cutoff=0.6)
    near += [choice for choice in by_folded if len(folded) > 1 and folded in choice and choice not in near][:5]
    if near:
        hint = "Did you mean " + ", ".join(by_folded[choice] for choice in near) + "?"
    elif len(by_folded) <= 40:
        hint = "Choose from " + ", ".join(sorted(by_folded.values())) + "."
    else:
        nearest = difflib.get_close_matches(folded, by_folded, n=5, cutoff=0)
        hint = "The nearest are " + ", ".join(by_folded[choice] for choice in nearest) + "."
    return UsageError(f"unknown {kind} {name!r}. {hint}")


def match_name(kind: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` spells, in any letter case."""
    choices = list(choices)
    for choice in choices:
        if choice.casefold() == name.casefold():
            return choice
    raise unknown_name(kind, name, choices)
