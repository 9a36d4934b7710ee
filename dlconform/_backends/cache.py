"""Keeps recent work on a case, which the checks of all targets share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

from dlconform._cases.cases import Case
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._compare.parts import forward_only
from dlconform._model.concrete import ConcreteCase
from dlconform._model.target import Target

_MOST_KEPT = 600
_Value = TypeVar("_Value")


class CaseCache:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._small: LRUCache[Hashable, Any] = LRUCache(_MOST_KEPT)
        self._models: LRUCache[Case, dict[Hashable, Any]] = LRUCache(1)  # models are large

    def concrete(self, case: Case, target: Target) -> ConcreteCase:
        def make() -> ConcreteCase:
            concrete = case.concrete(self.seed, target.arithmetic)
            return concrete if target.gradients else forward_only(concrete)

        return self.get(case, ("concrete", target.arithmetic, target.gradients), make)

    def reference(self, case: Case, target: Target) -> OracleReference:
        topic = "oracle", target.arithmetic, target.gradients
        return self.get(case, topic, lambda: oracle_for(self.concrete(case, target), target.arithmetic))

    def get(self, case: Case, topic: Hashable, make: Callable[[], _Value]) -> _Value:
        store = self._store(case)
        value: _Value = store[case, topic] if (case, topic) in store else store.setdefault((case, topic), make())
        return value

    def forget(self, case: Case, topic: Hashable) -> None:
        self._store(case).pop((case, topic), None)

    def _store(self, case: Case) -> "LRUCache[Hashable, Any] | dict[Hashable, Any]":
        return self._models.setdefault(case, {}) if case.subject.kind == "model" else self._small
