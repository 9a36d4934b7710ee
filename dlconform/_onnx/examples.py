"""Sizes and values for a model's inputs, of which the file only gives the types."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from dlconform._cases.cases import generator
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array, Shape
from dlconform._model.inputs import Input, between, real
from dlconform._onnx.survey import inputs_of, is_floating

FIRST_AXIS, OTHER_AXES = 2, 16
MOST_ELEMENTS = 2**27
_KEEPS_INDICES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Expand")


def dynamic_dimensions(model: Any) -> dict[str, int]:
    """The default size of each. One without a name goes by `INPUT:AXIS`."""
    found: dict[str, int] = {}
    for value in inputs_of(model):
        for axis, size in enumerate(_dimensions(value)):
            if isinstance(size, str):
                found.setdefault(size, OTHER_AXES if axis else FIRST_AXIS)
    return found


def candidates(model: Any, sizes: Mapping[str, int]) -> Iterator[dict[str, Input | Array]]:
    """Ways to feed the model, best first: the domain of each floating-point input, and the values of each other.

    The second is for a model that takes a logarithm of its input, or whose mask marks the padding.
    """
    for second in (False, True):
        feed: dict[str, Input | Array] = {}
        for value in inputs_of(model):
            shape = tuple(sizes[size] if isinstance(size, str) else size for size in _dimensions(value))
            if math.prod(shape) > MOST_ELEMENTS:
                raise UsageError(f"the input {value.name} of shape {shape} is past {MOST_ELEMENTS:,} elements")
            if is_floating(value.type.tensor_type.elem_type):
                feed[value.name] = between(0, 1, *shape) if second else real(*shape)
            else:
                feed[value.name] = _discrete(model, value, shape, inverted=second)
        yield feed


def _dimensions(value: Any) -> list[int | str]:
    if not value.type.HasField("tensor_type"):
        raise UsageError(f"the input {value.name} is not a tensor")
    return [
        each.dim_value if each.dim_value > 0 else each.dim_param or f"{value.name}:{axis}"
        for axis, each in enumerate(value.type.tensor_type.shape.dim)
    ]


def _discrete(model: Any, value: Any, shape: Shape, inverted: bool) -> Array:
    """Rows of a table that the input indexes. Any other input is taken for a mask, padded in its last quarter."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    if dtype.kind not in "iub":
        raise UsageError(f"the input {value.name} holds {dtype}, and only floats, integers and booleans can be drawn")
    if dtype.kind != "b" and (rows := _rows_indexed(model, value.name)):
        return np.asarray(generator(value.name).integers(min(rows, np.iinfo(dtype).max), size=shape), dtype)
    length = shape[-1] if shape else 1
    kept = np.resize(np.arange(length) < length - length // 4, shape)
    return np.asarray(kept != inverted, dtype)


def _rows_indexed(model: Any, name: str) -> int:
    tables = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    same, rows = {name}, []
    for node in model.graph.node:
        if node.op_type in _KEEPS_INDICES and node.input[0] in same:
            same.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in same and node.input[0] in tables:
            rows.append(tables[node.input[0]][next((each.i for each in node.attribute if each.name == "axis"), 0)])
    return int(min(rows, default=0))
