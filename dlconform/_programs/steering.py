"""Keeps a search away from the faults that it has met, so that one common fault does not use up its time."""

import zlib
from collections import Counter

from dlconform._compare.shrinking import STAND_IN
from dlconform._model.graph import Node
from dlconform._programs.program import TRAITS, Program, structure_of

_LEAST_SHARE = 0.2
"""Of the programs with a feature that many faults share. Another fault may need that feature too."""
_WEIGHT_OF_A_FAILURE = 4

Features = frozenset[str]


class Steering:
    """What one worker has met on one target."""

    def __init__(self) -> None:
        self._faults: set[Features] = set()
        self._suspected: Counter[Features] = Counter()
        """How often each fault with a stand-in was met. Its features may be those of sound programs too."""
        self._cleared: Counter[Features] = Counter()
        self._blamed: Counter[str] = Counter()

    def meet(self, shrunk: Program) -> None:
        features = _features(shrunk)
        self._blamed.update(() if features in self._suspected else features - {"gradients"})
        if any(node.name.startswith(STAND_IN) for node in shrunk.case.graph.nodes):
            self._suspected[features] += 1
        else:
            self._faults.add(features)

    def clear(self, passed: Program) -> None:
        if self._suspected:
            self._cleared.update(filter(_features(passed).issuperset, self._suspected))

    def has_met(self, program: Program) -> bool:
        """Whether the program has all that one of the faults needed."""
        return bool(self._faults) and any(map(_features(program).issuperset, self._faults))

    def shuns(self, program: Program) -> bool:
        """One fault may shrink to many programs. The more of them share a feature, the rarer that feature gets."""
        features = _features(program)
        # A common operator is in many programs that have nothing to do with each other.
        count = max(self._blamed[each] / (1 if each in TRAITS else 2) for each in features)
        shares = [max(1 / max(count, 1) ** 1.5, _LEAST_SHARE)]
        for fault in filter(features.issuperset, self._suspected):
            passes = 1 + self._cleared[fault]
            shares.append(passes / (passes + _WEIGHT_OF_A_FAILURE * self._suspected[fault]))
        return self.has_met(program) or zlib.crc32(program.id.encode()) >= min(shares) * 2**32


def _features(program: Program) -> Features:
    """Its traits, operators, attributes and edges. In an edge, `*` is any operator that keeps its input's shape."""
    graph, call = program.case.graph, program.case.call
    features = {*TRAITS} & structure_of(program.case) | {*call.layouts.values(), program.dtype}
    named = [node for node in graph.nodes if not node.name.startswith(STAND_IN)]
    features |= {f"{node.op}.{name}" for node in named for name in node.changed}
    counts = Counter(node.entry for node in named)
    features |= {f"{entry}#{times + 1}" for entry, count in counts.items() for times in range(count)}

    def words(node: Node) -> list[str]:
        keeps_shape = graph.shapes[node.outputs[0]] in (graph.shapes[name] for name in node.operands)
        own = [node.op] * (node in named)
        return own if program.is_shrunk and own else own + ["*"] * keeps_shape

    makers = {name: node for node in graph.nodes for name in node.outputs}
    edges = ((makers[name], node) for node in graph.nodes for name in node.operands if name in makers)
    features |= {f"{one}>{other}" for first, second in edges for one in words(first) for other in words(second)}
    return frozenset(features - {"no-gradients", "float32"})
