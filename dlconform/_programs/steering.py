"""Keeps a search away from the faults that it has met, so that one common fault does not use up its time."""

import zlib
from collections import Counter

from dlconform._programs.program import TRAITS, Program, structure_of

_LEAST_SHARE = 0.2
"""Of the programs with a feature that many faults share. Another fault may need that feature too."""


class Steering:
    """What one worker has met on one target."""

    def __init__(self) -> None:
        self._faults: list[frozenset[str]] = []
        self._blamed: Counter[str] = Counter()

    def meet(self, shrunk: Program) -> None:
        features = _features(shrunk)
        self._faults.append(features)
        self._blamed.update(features - {"gradients"})

    def has_met(self, program: Program) -> bool:
        """Whether the program has all that one of the faults needed."""
        features = _features(program)
        return any(fault <= features for fault in self._faults)

    def shuns(self, program: Program) -> bool:
        """One fault may shrink to many programs. The more of them share a feature, the rarer that feature gets."""
        # A common operator is in many programs that have nothing to do with each other.
        count = max(self._blamed[each] / (1 if each in TRAITS else 2) for each in _features(program))
        share = max(1 / max(count, 1) ** 1.5, _LEAST_SHARE)
        return self.has_met(program) or zlib.crc32(program.id.encode()) >= share * 2**32


def _features(program: Program) -> frozenset[str]:
    nodes, call = program.case.graph.nodes, program.case.call
    features = {*structure_of(program.case), *call.layouts.values(), program.dtype} - {"no-gradients", "float32"}
    features |= {f"{node.op}.{name}" for node in nodes for name in node.changed}
    counts = Counter(node.entry for node in nodes)
    return frozenset(features | {f"{op}*{times + 1}" for op, count in counts.items() for times in range(count)})
