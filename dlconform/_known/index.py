"""Finds the known defects that bear on a check."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from dlconform._backends.discovery import Discovery
from dlconform._known.entry import KnownDefect, Situation
from dlconform._model.mismatch import Mismatch


class DefectIndex:
    def __init__(self, defects: Iterable[KnownDefect]) -> None:
        self._by_backend: dict[str, list[KnownDefect]] = defaultdict(list)
        for defect in defects:
            self._by_backend[defect.backend].append(defect)
        self._by_target: dict[str, list[KnownDefect]] = {}
        self._uncovered: dict[Hashable, list[KnownDefect]] = {}

    def explaining(
        self, backend: Discovery, where: Situation, mismatches: Sequence[Mismatch]
    ) -> list[list[KnownDefect]]:
        """For each of a case's mismatches, the entries that explain it or that it follows from."""
        current = self._current(backend)
        direct = [[defect for defect in current if defect.explains(where, each)] for each in mismatches]
        shown = list(dict.fromkeys(defect for found in direct for defect in found))
        pairs = zip(mismatches, direct, strict=True)
        return [found or [defect for defect in shown if defect.causes(where, each)] for each, found in pairs]

    def resembling(self, backend: Discovery, where: Situation, mismatch: Mismatch) -> str:
        """Says which entry would explain the mismatch on another version, or if it were smaller."""
        unsized = replace(mismatch, deviation=None)
        for defect in self._by_backend[backend.name]:
            if defect.explains(where, mismatch):
                return f"{defect.id}, which is known for versions {defect.versions}"
            if defect.explains(where, unsized):
                return f"{defect.id}, but is larger or more widespread than that entry allows"
        return ""

    def foresees(self, backend: Discovery, where: Situation) -> bool:
        """Whether the check is among those that an entry names as programs, by their traits."""
        return any(
            each.covers(where) and defect.covers(where)
            for defect in self._current(backend)
            for each in (defect.condition, *defect.when)
            if each.traits and "programs" in (each.suites or defect.condition.suites)
        )

    def newly_covering(self, backend: Discovery, where: Situation) -> list[str]:
        """The entries under which this check may fail, except those already returned for its subject and target."""
        key = where.target, where.case.subject, where.case.blueprint.graph.ops
        if key not in self._uncovered:
            self._uncovered[key] = [
                each for each in self._on(backend, where.target) if each.condition.has_ops(where.case)
            ]
        covering = [defect for defect in self._uncovered[key] if defect.covers(where)]
        for defect in covering:
            self._uncovered[key].remove(defect)
        return [defect.id for defect in covering]

    def _on(self, backend: Discovery, target: str) -> list[KnownDefect]:
        if target not in self._by_target:
            self._by_target[target] = [each for each in self._current(backend) if each.condition.has_target(target)]
        return self._by_target[target]

    def _current(self, backend: Discovery) -> list[KnownDefect]:
        return [defect for defect in self._by_backend[backend.name] if defect.affects(backend.version)]
