"""Failures grouped by their likely cause."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dlconform._model.result import FAILING, Result

from ._scores import place, subject
from ._words import headline, some

# This many operators that fail alike on the same targets point at the targets, not at each operator.
_WIDESPREAD = 5


@dataclass
class Cause:
    results: list[Result]

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def kind(self) -> str:
        return some(_kind(result) for result in self.results)

    @property
    def subjects(self) -> str:
        return some(sorted(map(subject, self.results)))

    @property
    def places(self) -> str:
        return some(sorted(map(_culprit, self.results)))

    @property
    def title(self) -> str:
        return f"{self.kind} in {self.subjects} on {self.places}"


def causes(results: Iterable[Result]) -> list[Cause]:
    """New failures first, then known defects; among each, the largest group first."""
    known: dict[str, list[Result]] = defaultdict(list)
    by_subject: dict[tuple[str, str, str, str], list[Result]] = defaultdict(list)
    for result in sorted((r for r in results if r.outcome in FAILING), key=lambda r: (r.id, r.hardware)):
        if result.known is not None:
            known[result.known].append(result)
        else:
            by_subject[result.backend, _kind(result), _exception(result), subject(result)].append(result)

    alike: dict[tuple[str, str, frozenset[str]], list[list[Result]]] = defaultdict(list)
    for (_, kind, exception, _), group in by_subject.items():
        alike[kind, exception, frozenset(map(_culprit, group))].append(group)
    groups = list(known.values())
    for (_, exception, _), similar in alike.items():
        if exception or len(similar) >= _WIDESPREAD:
            groups.append([result for group in similar for result in group])
        else:
            groups += similar
    return [Cause(group) for group in sorted(groups, key=lambda g: (g[0].known is not None, -len(g), g[0].id))]


def _kind(result: Result) -> str:
    return result.diagnosis or result.outcome


def _culprit(result: Result) -> str:
    return result.blamed or place(result.target, result.hardware)


def _exception(result: Result) -> str:
    """What was raised, without the sizes and addresses that differ from case to case."""
    return re.sub(r"0x[0-9a-f]+|\d+(?:[, x.]+\d+)*", "#", headline(result.error))
