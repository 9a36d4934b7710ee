"""Finds the known defects that bear on a check."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from dlconform._backends.discovery import Discovery
from dlconform._known.entry import KnownDefect, Situation
from dlconform._model.mismatch import Mismatch


class DefectIndex:
    def __init__(self, defects: Iterable[KnownDefect]) -> None:
        self._by_backend: dict[str, list[KnownDefect]] = defaultdict(list)
        for defect in defects:
            self._by_backend[defect.backend].append(defect)
        self._uncovered: dict[Hashable, list[KnownDefect]] = {}

    def explaining(self, backend: Discovery, where: Situation, mismatch: Mismatch) -> list[KnownDefect]:
        return [defect for defect in self._current(backend) if defect.explains(where, mismatch)]

    def resembling(self, backend: Discovery, where: Situation, mismatch: Mismatch) -> KnownDefect | None:
        """An entry that would explain the mismatch on another version."""
        return next((each for each in self._by_backend[backend.name] if each.explains(where, mismatch)), None)

    def newly_covering(self, backend: Discovery, where: Situation) -> list[str]:
        """The entries under which this check may fail, except those already returned for its subject."""
        key = backend.name, where.case.subject, where.case.blueprint.graph.ops
        if key not in self._uncovered:
            self._uncovered[key] = [each for each in self._current(backend) if each.condition.has_ops(where.case)]
        covering = [defect for defect in self._uncovered[key] if defect.covers(where)]
        for defect in covering:
            self._uncovered[key].remove(defect)
        return [defect.id for defect in covering]

    def _current(self, backend: Discovery) -> list[KnownDefect]:
        return [defect for defect in self._by_backend[backend.name] if defect.affects(backend.version)]
