"""A graph run by MXNet's Symbol executor, in which arrays find their variables by name."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import mxnet as mx

from dlconform.adapter import Array, Call, Executor, Graph, Run, Table, Target, bind_node

from .proofs import prove_context
from .targets import find_context
from .tensors import Tensors, differentiable_outputs, fetch, grad_req, put, settled

_WEIGHTS = "symbol.params"


class SymbolExecutor(Executor):
    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table) -> None:
        self._graph = graph
        self._table = table
        self._context = find_context(target.device)
        with settled():
            self._weights = put(params, graph.dtype, self._context)
        self._bindings: dict[object, _Binding] = {}

    def run(self, call: Call) -> Run:
        with settled(), self._context:
            heads = differentiable_outputs(self._graph, call)
            binding = self._binding(call, heads)
            for buffer in binding.gradients.values():
                buffer[:] = call.prefill or 0
            cotangents = put(call.cotangents, self._graph.dtype, self._context)
            for _ in range(call.passes):
                outputs = dict(zip(binding.outputs, binding.executor.forward(is_train=call.training)))
                if heads:
                    binding.executor.backward([cotangents[name] for name in heads], is_train=call.training)
            prove_context(outputs, self._context)
            gradients = {name: binding.gradients.get(self._graph.label(name)) for name in call.wrt if cotangents}
            return Run(*(fetch(tensors, self._graph) for tensors in (outputs, gradients, binding.inputs)))

    def write(self, params: dict[str, Array], route: str) -> None:
        with settled():
            for name, tensor in put(params, self._graph.dtype, mx.cpu()).items():
                self._weights[name][:] = tensor

    def read(self) -> list[dict[str, Array]]:
        with settled():
            return [fetch(self._weights, self._graph)]

    def layer_params(self, node: str) -> list[Array]:
        """The weights among the variables that the layer's symbol is built on directly."""
        layer = {layer.name: layer for layer in self._graph.nodes}[node]
        variables = {name: mx.sym.var(self._graph.label(name)) for name in layer.inputs if name}
        entry, inputs = bind_node(self._graph, layer, self._table, F=mx.sym, training=True)
        result = entry(*[variables.get(name or "") for name in inputs])
        listed = mx.sym.Group(_as_list(result)).list_inputs()
        weights = {name: self._weights[name] for name in variables if name in self._weights}
        return [array for name, array in fetch(weights, self._graph).items() if self._graph.label(name) in listed]

    def save(self, folder: str) -> None:
        with settled():
            mx.nd.save(str(Path(folder, _WEIGHTS)), _by_label(self._graph, self._weights))

    def load(self, folder: str) -> None:
        with settled():
            stored = mx.nd.load(str(Path(folder, _WEIGHTS)))
            for name, weight in self._weights.items():
                stored[self._graph.label(name)].copyto(weight)

    def _binding(self, call: Call, heads: list[str]) -> _Binding:
        """An executor for this kind of call, holding its inputs. All of them share the weights' arrays."""
        inputs = put(call.inputs, self._graph.dtype, self._context)
        shapes = tuple(tensor.shape for tensor in inputs.values())
        key = (call.training, call.accumulate, tuple(call.wrt), tuple(heads), shapes)
        if key not in self._bindings:
            values = _compose(self._graph, self._table, call.training)
            self._bindings[key] = _Binding(self._graph, values, call, heads, inputs, self._weights, self._context)
            return self._bindings[key]
        for name, tensor in inputs.items():
            tensor.copyto(self._bindings[key].inputs[name])
        return self._bindings[key]


class _Binding:
    """A symbol bound to arrays by dict. Its outputs start with `heads`, the ones that take a cotangent."""

    def __init__(
        self,
        graph: Graph,
        values: Tensors,
        call: Call,
        heads: list[str],
        inputs: Tensors,
        weights: Tensors,
        context: Any,
    ) -> None:
        self.inputs = inputs
        self.outputs = heads + [name for name in graph.outputs if name not in heads]
        symbol = mx.sym.Group(
            [mx.sym.BlockGrad(values[name]) if heads and name not in heads else values[name] for name in self.outputs]
        )
        leaves = {**inputs, **weights}
        wrt = [name for name in call.wrt if heads and graph.label(name) in symbol.list_arguments()]
        self.gradients = _by_label(graph, {name: mx.nd.zeros_like(leaves[name]) for name in wrt})
        arrays = _by_label(graph, leaves)
        requests = _by_label(graph, {name: grad_req(call, name) for name in wrt})
        self.executor = symbol.bind(context, arrays, self.gradients, requests, aux_states=arrays)


class _NamedAs(mx.name.NameManager):  # type: ignore[misc]
    """Gives one name to every operator that is made in its scope."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self._label = label

    def get(self, name: str | None, hint: str) -> str:
        return name or self._label


def _compose(graph: Graph, table: Table, training: bool) -> Tensors:
    """The symbol of every value."""
    values = {name: mx.sym.var(graph.label(name)) for name in (*graph.inputs, *graph.params, *graph.buffers)}
    for node in graph.nodes:
        entry, inputs = bind_node(graph, node, table, F=mx.sym, training=training)
        with _NamedAs(graph.labels[node.name]) if node.name in graph.labels else contextlib.nullcontext():
            result = entry(*[None if name is None else values[name] for name in inputs])
        values.update(zip(node.outputs, _as_list(result)))
    return values


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _by_label(graph: Graph, tensors: Tensors) -> Tensors:
    return {graph.label(name): tensor for name, tensor in tensors.items()}
