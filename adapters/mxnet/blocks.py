"""A graph as Gluon blocks, one a node."""

from __future__ import annotations

from typing import Any

import mxnet as mx
from mxnet import gluon

from dlconform.adapter import Array, Graph, Node, Table, bind_node


def make_parameters(graph: Graph, values: dict[str, Array]) -> dict[str, Any]:
    """Parameters by our names. As usual in Gluon, each is called after the first layer that uses it."""
    owners = {name: node.name for node in reversed(graph.nodes) for name in node.inputs}
    return {
        name: gluon.Parameter(
            _prefix(graph, owners.get(name, name)) + graph.label(name),
            shape=value.shape or (1,),
            dtype=graph.dtype,
            init="zeros",
            differentiable=name not in graph.buffers,
        )
        for name, value in values.items()
    }


class Layer(gluon.HybridBlock):  # type: ignore[misc]
    """One node, with the parameters and buffers that it uses."""

    def __init__(self, graph: Graph, node: Node, table: Table, parameters: dict[str, Any], training: bool) -> None:
        super().__init__(prefix=_prefix(graph, node.name))
        self._entries = {F: bind_node(graph, node, table, F=F, training=training) for F in (mx.nd, mx.sym)}
        self.node = node
        self.operands = [name for name in node.inputs if name and name not in parameters]
        self.attributes = {name: f"input{i}" for i, name in enumerate(node.inputs) if name and name in parameters}
        for name, attribute in self.attributes.items():
            self.params.update({parameters[name].name: parameters[name]})
            setattr(self, attribute, parameters[name])

    def hybrid_forward(self, F: Any, anchor: Any, *operands: Any, **weights: Any) -> Any:
        """Gluon takes the context from `anchor`, which serves a node whose inputs are all weights."""
        values = dict(zip(self.operands, operands))
        values.update({name: weights[attribute] for name, attribute in self.attributes.items()})
        entry, inputs = self._entries[F]
        return entry(*[None if name is None else values[name] for name in inputs])


class Network(gluon.HybridBlock):  # type: ignore[misc]
    """Takes the graph's inputs and gives its outputs, both in the graph's order."""

    def __init__(self, graph: Graph, table: Table, parameters: dict[str, Any], training: bool) -> None:
        super().__init__(prefix="")
        self._graph = graph
        self.ran_imperatively = False
        self.layers = [Layer(graph, node, table, parameters, training) for node in graph.nodes]
        for layer in self.layers:
            self.register_child(layer)

    def hybrid_forward(self, F: Any, *inputs: Any) -> list[Any]:
        self.ran_imperatively |= F is mx.nd
        values = dict(zip(self._graph.inputs, inputs))
        for layer in self.layers:
            result = layer(inputs[0], *[values[name] for name in layer.operands])
            values.update(zip(layer.node.outputs, result if isinstance(result, (tuple, list)) else [result]))
        return [values[name] for name in self._graph.outputs]

    def file_keys(self) -> dict[str, str]:
        """What `save_parameters` calls each parameter, by our name."""
        return {
            name: f"{position}.{attribute}"
            for position, layer in enumerate(self.layers)
            for name, attribute in layer.attributes.items()
        }


def _prefix(graph: Graph, node: str) -> str:
    return graph.label(node) + "_"
