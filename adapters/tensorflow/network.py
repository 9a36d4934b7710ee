"""A graph as a Keras model, one layer a node."""

from __future__ import annotations

from typing import Any, Callable, Mapping

import keras
import tensorflow as tf

from dlconform.adapter import Array, Graph, Node, Table, bind_node, require

from .tensors import Tensors, in_dtype


class Network:
    """The Keras model, with its layers and variables by the graph's names.

    These maps stay outside the model, since Keras would track them and save each weight again under our names.
    """

    def __init__(self, graph: Graph, table: Table, values: Mapping[str, Array]) -> None:
        self.graph = graph
        self.table = table
        self.variables: dict[str, Any] = {}
        self._first_values = values
        self.layers = {node.name: self._layer(node) for node in graph.nodes}
        self.model: Any = _Model(graph, list(self.layers.values()))
        unused = [name for name in (*graph.params, *graph.buffers) if name not in self.variables]
        _attach(self.model, "weight", [self.hold(self.model, name) for name in unused])
        self.model.build(None)
        self._first_values = {}

    def hold(self, layer: Any, name: str, **options: Any) -> Any:
        """The variable for a parameter or buffer, which is made in the first layer that uses it."""
        if name not in self.variables:
            value = in_dtype(self._first_values[name], self.graph.dtype)
            options.update(
                name=self.graph.label(name),
                shape=value.shape,
                dtype=value.dtype.name,
                initializer=lambda shape, dtype: tf.constant(value),
                trainable=name in self.graph.params,
            )
            self.variables[name] = keras.layers.Layer.add_weight(layer, **options)
        return self.variables[name]

    def names_of(self, variables: list[Any]) -> list[str]:
        by_identity = {id(variable): name for name, variable in self.variables.items()}
        return [by_identity[id(variable)] for variable in variables]

    def _layer(self, node: Node) -> Any:
        has_statistics = node.op == "BatchNormalization" and any(name in self.graph.buffers for name in node.inputs[3:])
        layer = (_BatchNormalization if has_statistics else _Operator)(self, node)
        layer.build(self.graph.shapes[str(node.inputs[0])] if has_statistics else None)
        return layer


def _is_held(graph: Graph, name: str | None) -> bool:
    return name in graph.params or name in graph.buffers


def _attach(owner: Any, prefix: str, parts: list[Any]) -> None:
    """One attribute for each part: tf.train.Checkpoint does not look into a list on a Keras layer."""
    for position, part in enumerate(parts):
        setattr(owner, f"{prefix}_{position}", part)


class _Operator(keras.layers.Layer):  # type: ignore[misc]
    """Calls a table entry with its own weights and the other inputs."""

    def __init__(self, network: Network, node: Node) -> None:
        graph = network.graph
        super().__init__(name=graph.label(node.name), dtype=graph.dtype, autocast=False)
        entries = {mode: bind_node(graph, node, network.table, training=mode) for mode in (False, True)}
        held = [name for name in dict.fromkeys(node.inputs) if name and _is_held(graph, name)]

        def apply(inputs: Tensors, training: bool) -> Any:
            entry, names = entries[training]
            values = {**inputs, **{name: tf.convert_to_tensor(network.variables[name]) for name in held}}
            return entry(*[None if name is None else values[name] for name in names])

        self._apply = apply
        self._make_weights: Callable[[], list[Any]] = lambda: [network.hold(self, name) for name in held]

    def build(self, input_shape: Any) -> None:
        _attach(self, "weight", self._make_weights())

    def call(self, inputs: Tensors, training: bool = False) -> Any:
        return self._apply(inputs, bool(training))


class _BatchNormalization(keras.layers.BatchNormalization):  # type: ignore[misc]
    """Keras's own layer, which alone updates moving statistics, with the graph's names and ties for its weights."""

    def __init__(self, network: Network, node: Node) -> None:
        graph = network.graph
        roles = dict(zip(("gamma", "beta", "moving_mean", "moving_variance"), node.inputs[1:]))
        require(
            all(name is None or _is_held(graph, name) for name in roles.values()),
            "Keras's BatchNormalization takes no weights from outside",
        )
        super().__init__(
            axis=1,
            momentum=node.attrs["momentum"],
            epsilon=node.attrs["epsilon"],
            scale=roles["gamma"] is not None,
            center=roles["beta"] is not None,
            name=graph.label(node.name),
            dtype=graph.dtype,
        )
        self._make_weight: Callable[..., Any] = lambda role, **options: network.hold(self, str(roles[role]), **options)

    def add_weight(self, *, name: str, **options: Any) -> Any:
        return self._make_weight(name, **options)


class _Model(keras.Model):  # type: ignore[misc]
    def __init__(self, graph: Graph, layers: list[Any]) -> None:
        super().__init__(name="model", dtype=graph.dtype, autocast=False)
        _attach(self, "layer", layers)
        self.graph = graph
        self.on_loss: Callable[[], None] = lambda: None

    def build(self, input_shape: Any) -> None:
        """The layers are built already."""

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        values = dict(inputs)
        for node, layer in zip(self.graph.nodes, self.layers):
            if isinstance(layer, _BatchNormalization):
                result = layer(values[str(node.inputs[0])], training=training)
            else:
                result = layer({name: values[name] for name in node.inputs if name in values}, training=training)
            values.update(zip(node.outputs, result if isinstance(result, (tuple, list)) else [result]))
        return {name: values[name] for name in self.graph.outputs}

    def compute_loss(self, x: Any, y: Tensors, y_pred: Tensors, sample_weight: Any = None) -> Any:
        """For `fit`, with the cotangents as labels: the loss whose gradient they seed."""
        self.on_loss()
        return tf.add_n([tf.reduce_sum(y_pred[name] * cotangent) for name, cotangent in y.items()])
