"""A model's weights: whether their replicas agree, and whether a write arrives."""

from dataclasses import replace

import numpy as np

from dlconform._compare.comparison import compare_exactly
from dlconform._compare.function import size_of
from dlconform._inprocess.interface import ModelHandle
from dlconform._inprocess.program import Program, same
from dlconform._inprocess.results import ResultCollector
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import stored_like
from dlconform._model.mismatch import Cause, Mismatch

_ONE_COPY = Cause(
    "one-copy",
    "something wrote to one device's copy alone",
    "Write through the parameter's own setter, which reaches every copy",
)
_CACHED = Cause(
    "cached",
    "the forward pass uses a copy that was made earlier",
    "Derive such copies in each forward pass, or refresh them after every write",
)


def check_replicas(handle: ModelHandle, collector: ResultCollector) -> None:
    for name in (*handle.parameters, *handle.buffers):
        first, *others = handle.read(name)
        if others:
            found = (compare_exactly(f"replica {at} of {name}", other, first) for at, other in enumerate(others, 1))
            mismatch = next(filter(None, found), None)
            mismatch = mismatch and replace(mismatch, diagnosis="replicas-diverged", remark=", as in replica 0")
            # Each replica gathers running statistics from its own share of the data.
            outcome = "void" if mismatch and name in handle.buffers else ""
            cause = _ONE_COPY if mismatch and not outcome else None
            collector.add(f"replicas:{name}", mismatch, cause=cause, outcome=outcome, suite="weight_sync")


def check_writes(program: Program, collector: ResultCollector) -> set[str]:
    """The parameters whose new values do not arrive."""
    handle, rng = program.handle, np.random.default_rng(0)
    assert handle
    stale = set()
    for name in handle.parameters:
        old = program.values[name]
        new = stored_like(old + (size_of(old) or 1.0) * (rng.random(old.shape, np.float32) + 0.5), old)
        handle.write(name, new)
        mismatch = next(filter(None, (compare_exactly(name, each, new) for each in handle.read(name))), None)
        handle.write(name, old)
        if mismatch:
            stale.add(name)
            collector.add(
                f"write:{name}", replace(mismatch, diagnosis="stale-weights").when("after a write"), suite="weight_sync"
            )
    if handle.parameters and not stale:
        collector.add("write", suite="weight_sync")
    return stale


def stale_copy(program: Program, name: str) -> tuple[Mismatch, Cause] | None:
    """The fault, if the output ignores the value of a parameter that has a gradient."""
    old = program.values[name]
    new: Tensors = {name: stored_like(old + (size_of(old) or 1.0) * np.random.default_rng(0).random(old.shape), old)}
    if same(program.forward(new), program.forward()):
        return Mismatch("stale-weights", f"{name} has a gradient, but new values do not change the output"), _CACHED
    return None
