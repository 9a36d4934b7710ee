"""Keeps recent work on a case, which the checks of all targets share."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from dlconform._cases.cases import Case
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._compare.parts import forward_only
from dlconform._model.concrete import ConcreteCase
from dlconform._model.target import Target

_MOST_ELEMENTS = 2**20
"""Of the kept cases' inputs together. Each element stands for some hundred bytes of values, budgets and runs."""
_MOST_CASES = 256
_Value = TypeVar("_Value")


class _Work(NamedTuple):
    by_topic: dict[Hashable, Any]
    weight: int


class CaseCache:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._cases: LRUCache[Case, _Work] = LRUCache(_MOST_ELEMENTS, operator.attrgetter("weight"))

    def concrete(self, case: Case, target: Target) -> ConcreteCase:
        def make() -> ConcreteCase:
            concrete = case.concrete(self.seed, target.arithmetic)
            return concrete if target.gradients else forward_only(concrete)

        return self.get(case, ("concrete", target.arithmetic, target.gradients), make)

    def reference(self, case: Case, target: Target) -> OracleReference:
        topic = "oracle", target.arithmetic, target.gradients
        return self.get(case, topic, lambda: oracle_for(self.concrete(case, target), target.arithmetic))

    def get(self, case: Case, topic: Hashable, make: Callable[[], _Value]) -> _Value:
        work = self._cases.get(case) or self._cases.setdefault(case, _Work({}, _weight(case)))
        if topic not in work.by_topic:
            work.by_topic[topic] = make()
            self._cases[case] = work  # the rest of its batch may have pushed it out
        value: _Value = work.by_topic[topic]
        return value

    def forget(self, case: Case, topic: Hashable) -> None:
        if work := self._cases.get(case):
            work.by_topic.pop(topic, None)


def _weight(case: Case) -> int:
    if case.subject.kind == "model":  # the values between its layers outweigh its inputs
        return _MOST_ELEMENTS
    return min(max(case.elements, _MOST_ELEMENTS // _MOST_CASES), _MOST_ELEMENTS)
