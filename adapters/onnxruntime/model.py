"""Turns a graph into an ONNX model."""

from __future__ import annotations

import functools
from typing import Any, Callable, Collection, Mapping

import numpy as np
import onnx

from dlconform.adapter import Array, Graph, Table, Unsupported, bind_node

from .runtime import NEWEST_OPSET, element_type, stored

# Providers and fusions lag behind the standard, so a model has the oldest opset that can say it, from this one on.
_OLDEST_OPSET = 21
_IR_VERSION = 10


class Builder:
    """An entry's `F`. `F.Relu(x)` adds a node and gives its output's name.

    An input is a name, an array for a constant, or None. `outputs=N` asks for a list of N names, `domain=` for an
    operator outside the standard, and `opset=` for a later meaning than the inputs and attributes imply.
    """

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.nodes: list[Any] = []
        self.constants: dict[str, Array] = {}
        self.opsets = {"": _OLDEST_OPSET}
        self.updates: dict[str, str] = {}
        """By the name of a running statistic, the output that holds its next value."""

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if not op[0].isupper():
            raise AttributeError(op)
        return functools.partial(self.add, op)

    def add(self, op: str, /, *inputs: Any, outputs: int = 1, domain: str = "", opset: int = 1, **attrs: Any) -> Any:
        names = [self._name_of(each) for each in inputs]
        while names and not names[-1]:
            names.pop()
        needed = opset if domain else _oldest_opset(op, len(names), frozenset(attrs), self.dtype, opset)
        self.opsets[domain] = max(self.opsets.get(domain, 1), needed)
        results = [f"_{op.lower()}{len(self.nodes)}_{position}" for position in range(outputs)]
        self.nodes.append(onnx.helper.make_node(op, names, results, domain=domain or None, **attrs))
        return results if outputs > 1 else results[0]

    def _name_of(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        name = f"_constant{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name


@functools.lru_cache(maxsize=None)
def _oldest_opset(op: str, inputs: int, attrs: frozenset[str], dtype: str, start: int) -> int:
    """The first in which the operator takes all this. Failing only the dtype, the runtime gets to refuse it."""
    opsets = (each for each in range(max(start, _OLDEST_OPSET), NEWEST_OPSET + 1) if onnx.defs.has(op, each))
    schemas = {each: onnx.defs.get_schema(op, each) for each in opsets}
    fitting = [each for each, it in schemas.items() if inputs <= it.max_input and attrs <= set(it.attributes)]
    if not fitting:
        raise Unsupported(f"this {op} needs an opset after {NEWEST_OPSET}, the runtime's newest")
    tensor = f"tensor({onnx.TensorProto.DataType.Name(element_type(dtype)).lower()})"
    return next((each for each in fitting if tensor in schemas[each].outputs[0].types), fitting[0])


class Model:
    """A graph's nodes in ONNX, for one value of `training`."""

    def __init__(self, graph: Graph, table: Table, training: bool) -> None:
        self._graph, self._builder = graph, Builder(graph.dtype)
        builder = self._builder
        self.names = {name: graph.label(name) for name in (*graph.inputs, *graph.params, *graph.buffers)}
        """What the model calls each value of the graph."""
        for node in graph.nodes:
            entry, inputs = bind_node(graph, node, table, F=builder, training=training)
            result = entry(*(name and self.names[name] for name in inputs))
            builder.nodes[-1].name = graph.label(node.name)
            self.names.update(zip(node.outputs, [result] if isinstance(result, str) else result))
        self.updates = {
            name: builder.updates[self.names[name]] for name in graph.buffers if self.names[name] in builder.updates
        }
        self.outputs = list(dict.fromkeys([*(self.names[name] for name in graph.outputs), *self.updates.values()]))

    def proto(self, inputs: Mapping[str, Array], initializers: Mapping[str, Array]) -> Any:
        """An initializer that is also among the inputs can be overridden."""
        builder, helper, dtype = self._builder, onnx.helper, self._graph.dtype
        constants = [(self.names[name], stored(array, dtype)) for name, array in initializers.items()]
        fed = [(self.names[name], stored(array, dtype)) for name, array in inputs.items()]
        graph = helper.make_graph(
            builder.nodes,
            "case",
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for name, x in fed],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [onnx.numpy_helper.from_array(x, name) for name, x in (*builder.constants.items(), *constants)],
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in builder.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def weights_among_inputs(graph: Graph) -> Collection[str]:
    """The inputs of an operator or a chain that an exported model could hold as initializers: no node's first."""
    return () if graph.params else set(graph.inputs) - {node.inputs[0] for node in graph.nodes}
