"""What each rank should hold after a collective."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dlconform.adapter import Array, Run
from dlconform.testing import UNIT_ROUNDOFF, ConcreteCase, Key, Mismatch, Tolerance, compare, widen

_SUMS = ("all-reduce", "reduce-scatter")
COLLECTIVES: dict[str, Callable[[Array, int], Array]] = {
    "all-reduce": lambda shards, rank: shards.sum(0),
    "all-reduce-max": lambda shards, rank: shards.max(0),
    "all-gather": lambda shards, rank: np.concatenate(shards),
    "reduce-scatter": lambda shards, rank: np.split(shards.sum(0), len(shards))[rank],
    "all-to-all": lambda shards, rank: np.concatenate(np.split(shards, len(shards), axis=1)[rank]),
    "broadcast": lambda shards, rank: shards[-1],
    "ring": lambda shards, rank: shards[rank - 1],
}
"""A rank's result, from every rank's shard. The last rank broadcasts, and in a ring each sends to the next."""


def judge_collective(kind: str, concrete: ConcreteCase, runs: list[Run]) -> list[Mismatch]:
    """The faults of the first rank that has any. A sum may round once for each term, and all else is exact."""
    (output,), (whole,) = concrete.graph.outputs, concrete.call.inputs.values()
    shards = np.stack(np.split(widen(whole), len(runs)))
    rounding = len(runs) * UNIT_ROUNDOFF[concrete.graph.dtype] * (kind in _SUMS)
    for rank, run in enumerate(runs):
        tolerance = Tolerance(COLLECTIVES[kind](shards, rank), rounding * COLLECTIVES[kind](abs(shards), rank))
        if mismatch := compare("output", run.outputs[output], tolerance):
            return [replace(mismatch, key=Key("outputs", output), replica=rank)]
    return []
