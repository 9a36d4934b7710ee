"""Programs as JSON, one to a line. A stored one needs no generator, so it stays the same when the catalog grows."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from dlconform._cases.builder import make_node
from dlconform._compare.parts import refitted
from dlconform._model.call import Call, Earlier
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import DTYPES, is_float, round_to
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array, Graph
from dlconform._model.patterns import LONGEST_LIST, wave
from dlconform._model.samples import frozen

_MOST_ELEMENTS = 10**7
_Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*$")]
_TENSORS = ("inputs", "cotangents", "tangents")


class _Tensor(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    values: list[bool | int | float] | Literal["wave"]
    """Flat. A single value fills the tensor, and `wave` is sin(1), sin(2) and so on."""
    dtype: str = ""
    """Empty for the program's floats."""


class _Node(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    op: str
    inputs: list[_Name | None]
    outputs: Annotated[list[_Name], msgspec.Meta(min_length=1)]
    attrs: dict[str, Any] = {}
    into: _Name | None = None
    follows: dict[str, float] = {}
    in_axes: list[int | None] = []


class Stored(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: Literal[1]
    name: Annotated[str, msgspec.Meta(pattern=r"^[\w(),=.-]+$")]
    dtype: Literal[DTYPES]  # type: ignore[valid-type]
    nodes: Annotated[list[_Node], msgspec.Meta(min_length=1)]
    outputs: list[_Name]
    inputs: dict[_Name, _Tensor]
    cotangents: dict[_Name, _Tensor] = {}
    call: dict[str, Any] = {}
    """The other fields of the Call, where they are not at their defaults."""
    target: str = ""
    """Where it failed."""


def to_json(name: str, case: ConcreteCase, target: str = "") -> str:
    graph, plain = case.graph, dataclasses.asdict(Call({}))
    nodes = [
        _Node(
            node.op,
            list(node.inputs),
            list(node.outputs),
            {key: node.attrs[key] for key in node.changed},
            node.into,
            node.follows,
            list(node.in_axes),
        )
        for node in graph.nodes
    ]
    tensors = [{key: _stored(x, graph.dtype) for key, x in getattr(case.call, each).items()} for each in _TENSORS[:2]]
    call = {key: value for key, value in dataclasses.asdict(case.call).items() if key not in _TENSORS}
    call = {key: value for key, value in call.items() if value != plain[key]}
    stored = Stored(1, name, graph.dtype, nodes, list(graph.outputs), tensors[0], tensors[1], call, target)
    return json.dumps(msgspec.to_builtins(stored, enc_hook=lambda number: number.item()), separators=(",", ":"))


def read_programs(path: Path) -> list[tuple[Stored, ConcreteCase]]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    programs = []
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            stored = msgspec.convert(json.loads(line), Stored)
            programs.append((stored, _case(stored)))
        except Exception as error:  # the oracle may raise anything for shapes that do not fit
            cause = f"it has no value {error}" if isinstance(error, KeyError) else str(error)[:300]
            raise UsageError(f"{path}, line {number}, is no stored program: {cause}") from None
    if not programs:
        raise UsageError(f"{path} holds no program")
    return programs


def _case(stored: Stored) -> ConcreteCase:
    nodes = tuple(
        dataclasses.replace(
            make_node(node.op, node.outputs[0].rpartition("_out")[0] or node.outputs[0], node.inputs, node.attrs),
            outputs=tuple(node.outputs),
            into=node.into,
            follows=node.follows,
            in_axes=tuple(node.in_axes),
        )
        for node in stored.nodes
    )
    inputs, cotangents = (
        {name: _array(tensor, stored.dtype) for name, tensor in each.items()}
        for each in (stored.inputs, stored.cotangents)
    )
    options = {key: frozen(value) for key, value in stored.call.items()}
    options["before"] = msgspec.convert(stored.call.get("before", []), tuple[Earlier, ...])
    graph = Graph(nodes, tuple(inputs), tuple(stored.outputs), dtype=stored.dtype)
    case = refitted(ConcreteCase(graph, {}, Call(inputs, cotangents, **options)), graph, inputs)
    if unknown := [name for name in graph.outputs if name not in case.graph.shapes]:
        raise KeyError(unknown[0])
    return case


def _stored(array: Array, dtype: str) -> _Tensor:
    shape = list(array.shape)
    if array.size > LONGEST_LIST and np.array_equal(array, round_to(wave(array.shape), dtype)):
        return _Tensor(shape, "wave")
    flat = array.ravel()[:1] if (array == array.ravel()[:1]).all() else array.ravel()
    if is_float(array):
        return _Tensor(shape, [float(str(each)) for each in flat])  # with no more digits than tell them apart
    return _Tensor(shape, flat.tolist(), array.dtype.name)


def _array(tensor: _Tensor, dtype: str) -> Array:
    shape = tuple(tensor.shape)
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError(f"a tensor has more than {_MOST_ELEMENTS:,} elements")
    if tensor.values == "wave":
        return round_to(wave(shape), dtype)
    flat = np.array(tensor.values, tensor.dtype or np.float64)
    return round_to(np.full(shape, flat[0]) if flat.size == 1 else flat.reshape(shape), dtype)
