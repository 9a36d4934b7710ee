"""Arithmetic on integers that depend on an input, such as TopK's indices.

The catalog neither divides nor casts integers. But these lie in a known range, so the result is looked up in a table.
"""

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._onnx.draft import Draft, Source, Value
from dlconform._onnx.runtimes import compute
from dlconform._onnx.steps import Step
from dlconform._oracle.registry import SUBJECTS

LOOKED_UP = ("Div", "Mod", "Pow", "Cast", "CastLike")
_LARGEST = 2**23
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}


def bounds_after(step: Step, operands: Sequence[Value | None]) -> tuple[int, int] | None:
    """The least and the greatest that a node's integer output can be, under any seed; None if that is not known."""
    op, given = step.node.op_type, [value for value in operands if value]
    if op == "TopK" and given[0].is_float:
        return 0, given[0].example.shape[step.setting("axis", -1)] - 1
    ranges = [value.bounds if value.source is Source.INPUTS else _range_of(value.example) for value in given]
    known = [each for each in ranges if each]
    if len(known) < len(ranges):
        return None
    if op in _ARITHMETIC:
        return _range_of([_ARITHMETIC[op](a, b) for a, b in itertools.product(*known)])
    selects = op in ("Max", "Min", "Clip") or (op in SUBJECTS and SUBJECTS[op].exact and "Scatter" not in op)
    return _range_of([0, *(end for each in known for end in each)]) if selects else None


def look_up(draft: Draft, step: Step, inputs: Sequence[Value | None]) -> Value:
    """The output of a node of LOOKED_UP, whose first input holds such integers."""
    x, others = inputs[0], {name: each for name, each in zip(step.node.input[1:], inputs[1:], strict=True) if each}
    assert x
    if not step.node.op_type.startswith("Cast") and not all(_is_number(each, x) for each in others.values()):
        raise UsageError("of computed integers, the catalog has it only by one constant number")
    feeds = {name: each.example.ravel()[:1] for name, each in others.items()}
    (table,) = compute(step, feeds | {step.node.input[0]: _domain(x)}).values()
    return _gathered(draft, step, table, x)


def in_one_type(draft: Draft, step: Step, inputs: Sequence[Value | None]) -> list[Value | None]:
    """The inputs, with computed integers in the type of constants. Some frameworks give int32, and mix no types."""
    mixes = step.node.op_type in (*_ARITHMETIC, "Max", "Min", "Clip", "Concat")
    return [
        _gathered(draft, step, _domain(x), x) if mixes and x and x.source is Source.INPUTS and not x.is_float else x
        for x in inputs
    ]


def _domain(x: Value) -> Array:
    """A table that maps each value that `x` can have to itself. A negative index counts from the end."""
    if not x.bounds or max(map(abs, x.bounds)) > _LARGEST:
        raise UsageError(f"of computed integers, the catalog has it only for those known to be within {_LARGEST:,}")
    low, high = x.bounds
    return (
        np.concatenate([np.arange(max(high, 0) + 1), np.arange(min(low, 0), 0)]).clip(low, high).astype(x.example.dtype)
    )


def _gathered(draft: Draft, step: Step, table: Array, x: Value) -> Value:
    negative = bool(x.bounds and x.bounds[0] < 0)
    (result,) = draft.add(
        "Gather", step.title, [Value(table, Source.CONSTANT, step.title), x], negative_indices=int(negative)
    )
    result.bounds = None if result.is_float else _range_of(table)
    return result


def _is_number(value: Value, beside: Value) -> bool:
    return value.source is not Source.INPUTS and value.example.size == 1 and value.example.ndim <= beside.example.ndim


def _range_of(values: object) -> tuple[int, int]:
    array = np.asarray(values)
    return (int(array.min()), int(array.max())) if array.size else (0, 0)
