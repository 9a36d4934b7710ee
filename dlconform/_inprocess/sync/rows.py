"""Parts of a tensor: the rows of an embedding, the experts of a stack, and the shards of a matrix."""

import collections
import math
from collections.abc import Iterator

import numpy as np

from dlconform._inprocess.sync.probes import Probes, role_of
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array

_FEW = 16
_MOST_PASSES = 128
_MOST_BATCHES = 64
_MOST_SLICES = 256
_LISTED = 6


def token_inputs(inputs: Tensors) -> Tensors:
    """Those that may index a table. A mask has two values, and a replica may count positions by itself."""
    integers = {name: x for name, x in inputs.items() if x.dtype.kind in "iu" and "position" not in name}
    return {name: x for name, x in integers.items() if x.size and x.min() >= 0 and x.max() > 1}


def rows_of(tokens: Array, table: Array) -> Array | None:
    """A mask of the rows that these tokens would look up. None if they fit no such table, or need all of it."""
    if table.ndim != 2 or tokens.max() >= len(table):
        return None
    rows = np.isin(np.arange(len(table)), tokens)
    return None if rows.all() else rows


def looked_up_by(probes: Probes, name: str) -> str | None:
    """The input whose rows of this tensor are the only ones that matter."""
    for key, tokens in token_inputs(probes.base.pair.inputs).items():
        rows = rows_of(tokens, probes.base.values[name])
        if rows is not None and not probes.reaches(name, ~rows):
            return key
    return None


def other_tokens(tokens: Array, rows: int) -> Iterator[Array]:
    """Batches that look up every row. Of a large table, the ends, where tokens are added, and a spread between."""
    count = min(rows, _MOST_BATCHES * tokens.size)
    ends = np.arange(count // 4)
    between = np.linspace(len(ends), rows - 1 - len(ends), count - 2 * len(ends)).round()
    chosen = np.concatenate([ends, between, rows - 1 - ends])
    for batch in np.array_split(chosen, math.ceil(count / tokens.size)):
        yield np.resize(batch, tokens.shape).astype(tokens.dtype)


def is_stack(values: Array) -> bool:
    """Whether it may hold a matrix for each expert or layer. A convolution has many channels and a short kernel."""
    return values.ndim == 3 and len(values) > 1 and (len(values) <= _FEW or min(values.shape[1:]) > 8)


def slices(values: Tensors) -> list[tuple[str, int, int]]:
    """Rows and columns, by name, axis and index: one in each shard or fused part that a push could miss.

    Of many layers the first come first, since one piece of code pushes them all.
    """
    counts, found = collections.Counter[str](), []
    for name, each in values.items():
        counts[role_of(name)] += 1
        for axis, size in enumerate(each.shape[:2] if is_float(each) else ()):
            inner = (size // 2, size * 3 // 4) if size == max(each.shape) and each.ndim == 2 else ()
            found += [(counts[role_of(name)], name, axis, at) for at in sorted({0, *inner, size - 1}) if size > 1]
    return [each[1:] for each in sorted(found, key=lambda each: each[0])[:_MOST_SLICES]]


def unreached(probes: Probes, name: str) -> Array:
    """A mask of rows that have no effect, in a table whose end is not used, as that of positions."""
    values = probes.base.values[name]
    index = np.arange(len(values) if values.ndim == 2 else 0)
    found = np.zeros(len(index), bool)
    if len(index) < _FEW or probes.reaches(name, index >= len(index) * 3 // 4):
        return found
    pending = np.array_split(index, 2)
    for _ in range(_MOST_PASSES):
        if not pending:
            break
        rows = pending.pop(0)
        if not probes.reaches(name, np.isin(index, rows)):
            found[rows] = True
        elif len(rows) > 1:
            pending += np.array_split(rows, 2)
    return found


def listed(rows: Array) -> str:
    """A mask, as in `3, 8-11`."""
    index = np.flatnonzero(rows)
    runs = np.split(index, np.flatnonzero(np.diff(index) > 1) + 1)
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_LISTED]]
    return ", ".join(words) + ", ..." * (len(runs) > _LISTED)
