"""A model's weights: whether their replicas agree, whether a write arrives, and whether an optimizer holds them."""

import collections
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlconform._compare.comparison import compare_exactly
from dlconform._compare.function import norm, size_of, wide
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.interface import ModelHandle
from dlconform._inprocess.program import Program, same
from dlconform._inprocess.results import ResultCollector
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause, Mismatch

_ONE_COPY = Cause(
    "one-copy",
    "something wrote to one device's copy alone",
    "Write through the parameter's own setter, which reaches every copy",
)
CACHED = Cause(
    "cached",
    "the forward pass uses a copy that was made earlier",
    "Derive such copies in each forward pass, or refresh them after every write",
)
_NOT_HELD = Cause(
    "not-in-optimizer",
    "the optimizer does not hold it",
    "Make the optimizer after the last change to the model's layers",
)
_FOREIGN = Cause(
    "not-in-model",
    "they may be parameters that the model has since replaced",
    "Make the optimizer after the model is moved, wrapped or loaded by assignment",
)
_HELD_TWICE = Cause("held-twice", "it is held more than once", "Put each parameter, tied ones too, in one group")
_HELD_FROZEN = Cause("frozen-in-optimizer", "it is frozen", "Leave it out, unless it is to be unfrozen later")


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


def check_writes(program: Program, names: Sequence[str], collector: ResultCollector) -> set[str]:
    """The parameters whose new values do not arrive, or do not reach the forward pass."""
    handle, stale = program.handle, set()
    assert handle
    new = {name: _other_values(program.values[name]) for name in names}
    for name, values in new.items():
        handle.write(name, values)
        if mismatch := next(filter(None, (compare_exactly(name, each, values) for each in handle.read(name))), None):
            stale.add(name)
            mismatch = replace(mismatch, diagnosis="stale-weights").when("after a write")
            collector.add(f"write:{name}", mismatch, suite="weight_sync")
    try:
        cached = _cached(program, {name: values for name, values in new.items() if name not in stale})
    except CodeRaised:  # the new values are outside the model's domain
        cached = []
    for name in cached:
        collector.add(f"write:{name}", stale_weights(name), cause=CACHED, suite="weight_sync")
    if names and not stale and not cached:
        collector.add("write", suite="weight_sync")
    return stale.union(cached)


def stale_weights(name: str) -> Mismatch:
    return Mismatch("stale-weights", f"new values of {name} do not reach the output")


def is_ignored_by_forward(program: Program, name: str) -> bool:
    """A ReLU can swallow a change in one direction, and half precision a small one, so it tries two."""
    other, outputs = _other_values(program.values[name]), program.forward()
    return all(same(program.forward({name: each}), outputs) for each in (other, stored_like(-4 * other, other)))


def check_optimizers(
    handle: ModelHandle, optimizers: Sequence[Any], ignored: Collection[str], collector: ResultCollector
) -> None:
    found, first = [handle.held_by(each) for each in optimizers], len(collector.results)
    counts = collections.Counter(name for each in found for name in each.names)
    for name in (name for name in handle.parameters if name not in ignored):
        variant, count = f"optimizer:{name}", counts[name]
        if name in handle.frozen and count:
            message = f"the optimizer holds {name}, but will not update it"
            collector.add(variant, outcome="void", message=message, cause=_HELD_FROZEN, suite="weight_sync")
        elif name not in handle.frozen and not count:
            mismatch = Mismatch("stale-weights", f"{name} is never updated")
            collector.add(variant, mismatch, cause=_NOT_HELD, suite="weight_sync")
        elif count > 1:
            mismatch = Mismatch("scaled", f"{name} is updated {count} times a step", scale=count)
            collector.add(variant, mismatch, cause=_HELD_TWICE, suite="weight_sync")
    if foreign := sum(each.foreign for each in found):
        mismatch = Mismatch("stale-weights", f"the optimizer holds {foreign} tensor(s) that are not the model's")
        collector.add("optimizer", mismatch, cause=_FOREIGN, suite="weight_sync")
    elif not any(result.diagnosis for result in collector.results[first:]):
        collector.add("optimizer", suite="weight_sync")


def _cached(program: Program, new: Tensors) -> list[str]:
    """The parameters of which the forward pass keeps a copy, whether it made that now or before the check."""
    handle = program.handle
    assert handle

    def caches_matter(names: Sequence[str]) -> bool:
        changes = {name: new[name] for name in names}
        warm = program.forward(changes)
        with handle.uncached():
            cold = program.forward(changes)
        rounding = 4 * program.precision.relative
        return any(norm(wide(warm[name]) - cold[name]) > rounding * norm(wide(cold[name])) for name in warm)

    def bisected(names: Sequence[str]) -> list[str]:
        if not names or not caches_matter(names):
            return []
        return (
            list(names) if len(names) == 1 else bisected(names[: len(names) // 2]) + bisected(names[len(names) // 2 :])
        )

    found = bisected(list(new)) if caches_matter(list(new)) and not caches_matter([]) else []
    # A trainable one without a gradient gets that said of it instead.
    earlier = [
        name
        for name in new
        if name in handle.frozen and name not in found and handle.copies_of(name, program.values[name])
    ]
    return found + [name for name in earlier if is_ignored_by_forward(program, name)]


def _other_values(old: Array) -> Array:
    noise = np.random.default_rng(0).random(old.shape, np.float32) + 0.1
    return stored_like(old + (size_of(old) or 1.0) / 2 * noise, old)
