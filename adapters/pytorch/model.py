"""A graph with weights as an `nn.Module`: one sub-module a node."""

from __future__ import annotations

import torch

from dlconform.adapter import Graph, Node, Table, bind_node

from .tensors import Tensor, Tensors

# The modules' own attributes share a namespace with the labels, hence the prefix on each.


def _tracking_batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training: bool,
) -> Tensor:
    """The call in `nn.BatchNorm2d.forward`, which updates `mean` and `var` in place."""
    return torch.nn.functional.batch_norm(x, mean, var, scale, bias, training, 1 - momentum, epsilon)


class Holder(torch.nn.Module):  # type: ignore[misc]
    """A module that registers weights under their labels and finds them by their names."""

    def __init__(self, graph: Graph, weights: Tensors) -> None:
        super().__init__()
        labels = {name: graph.label(name) for name in weights}
        for name, weight in weights.items():
            register = self.register_parameter if name in graph.params else self.register_buffer
            register(labels[name], weight)
        self.graph_labels = labels
        # PyTorch lets a second weight take over a label. The first then lives on, unknown to the module.
        self.graph_displaced = {name: w for name, w in weights.items() if getattr(self, labels[name]) is not w}

    def graph_weights(self) -> Tensors:
        """Looked up anew each time, since `Module.to` may replace the objects."""
        return {**{name: getattr(self, label) for name, label in self.graph_labels.items()}, **self.graph_displaced}


class Layer(Holder):
    def __init__(self, graph: Graph, node: Node, table: Table, weights: Tensors) -> None:
        super().__init__(graph, {name: weights[name] for name in node.inputs if name in weights})
        if node.op == "BatchNormalization" and any(name in graph.buffers for name in node.inputs):
            table = {node.op: _tracking_batch_norm}
        self.graph_training_call = bind_node(graph, node, table, training=True)
        self.graph_inference_call = bind_node(graph, node, table, training=False)
        self.graph_outputs = node.outputs

    def forward(self, values: Tensors) -> Tensors:
        function, names = self.graph_training_call if self.training else self.graph_inference_call
        values = {**self.graph_weights(), **values}  # forward mode passes dual weights among the values
        result = function(*[None if name is None else values[name] for name in names])
        several = isinstance(result, (tuple, list))
        return {name: result[position] if several else result for position, name in enumerate(self.graph_outputs)}


class Model(Holder):
    """Holds the layers, and any weight that no node uses."""

    def __init__(self, graph: Graph, table: Table, values: Tensors) -> None:
        weights = {name: torch.nn.Parameter(values[name]) for name in graph.params}
        weights.update({name: values[name] for name in graph.buffers})
        used = {name for node in graph.nodes for name in node.inputs}
        super().__init__(graph, {name: weight for name, weight in weights.items() if name not in used})
        self.graph_outputs = graph.outputs
        self.graph_layers = {node.name: Layer(graph, node, table, weights) for node in graph.nodes}
        self.graph_keys = {name: [label] for name, label in self.graph_labels.items()}
        """Each weight's keys in the state dict. A tied weight has several."""
        for node, layer in self.graph_layers.items():
            self.add_module(graph.label(node), layer)
            for name, label in layer.graph_labels.items():
                self.graph_keys.setdefault(name, []).append(f"{graph.label(node)}.{label}")

    def forward(self, inputs: Tensors) -> Tensors:
        values = dict(inputs)
        for layer in self.graph_layers.values():
            values.update(layer(values))
        return {name: values[name] if name in values else self.graph_leaves()[name] for name in self.graph_outputs}

    def graph_holders(self) -> list[Holder]:
        return [self, *self.graph_layers.values()]

    def graph_leaves(self) -> Tensors:
        """Every weight by name. A tied one is taken from the first layer that uses it."""
        leaves: Tensors = {}
        for holder in reversed(self.graph_holders()):
            leaves.update(holder.graph_weights())
        return leaves
