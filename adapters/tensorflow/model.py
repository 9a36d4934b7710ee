"""Runs, trains and stores a graph that has weights, as a Keras model."""

from __future__ import annotations

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any, Callable

import keras
import numpy as np
import tensorflow as tf

from dlconform.adapter import Array, Call, Graph, Optimizer, Table

from .derivatives import backpropagate
from .executor import GraphExecutor
from .modes import Mode
from .network import Network
from .routes import WRITERS
from .tensors import Tensors, in_dtype, prove_placement, to_array, to_arrays, to_tensors

_WEIGHTS_FILE = "model.weights.h5"
_OPTIMIZER_FILE = "optimizer.json"


class ModelExecutor(GraphExecutor):
    def __init__(self, graph: Graph, table: Table, mode: Mode, params: dict[str, Array]) -> None:
        super().__init__(graph, table, mode)
        self.optimizer: Optimizer | None = None
        self._build(params)

    def scope(self) -> Any:
        """The context in which variables are made."""
        return tf.device(self.device)

    def prove_variables(self) -> None:
        prove_placement(self.variables(), self.device)

    def program(self, training: bool) -> Callable[[Tensors], Tensors]:
        return functools.partial(self.network.model, training=training)

    def variables(self) -> Tensors:
        return {name: variable.value for name, variable in self.network.variables.items()}

    def write(self, params: dict[str, Array], route: str) -> None:
        WRITERS[route](self.network, {name: in_dtype(value, self.graph.dtype) for name, value in params.items()})

    def read(self) -> list[dict[str, Array]]:
        model = self.network.model
        return [to_arrays(dict(zip(self.network.names_of(model.weights), model.get_weights())))]

    def layer_params(self, node: str) -> list[Array]:
        layer = self.network.layers[node]
        weights = zip(self.network.names_of(layer.weights), layer.get_weights())
        return [to_array(weight) for name, weight in weights if name in self.graph.params]

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self.ensure_optimizer(optimizer)
        key = ("step", call.wrt, call.training)
        if key not in self.functions:
            self.functions[key] = self.mode.prepare(self._update_for(call), self.device)
        inputs, cotangents = (
            to_tensors(part, self.graph.dtype, self.device) for part in (call.inputs, call.cotangents)
        )
        prove_placement(self.functions[key](inputs, cotangents), self.device)

    def move(self) -> None:
        """A variable stays where it was made, so users build the model again there and copy its state over."""
        old, optimizer = self.network.model, self.optimizer
        self.device, self.other_device = self.other_device, self.device
        self.functions.clear()
        self._build(self.read()[0])
        if optimizer:
            self._compile(optimizer)
            self.network.model.optimizer.set_weights([variable.numpy() for variable in old.optimizer.variables])

    def save(self, folder: str) -> None:
        self.network.model.save_weights(Path(folder, _WEIGHTS_FILE))
        Path(folder, _OPTIMIZER_FILE).write_text(json.dumps(self.optimizer and dataclasses.asdict(self.optimizer)))

    def load(self, folder: str) -> None:
        settings = json.loads(Path(folder, _OPTIMIZER_FILE).read_text())
        if settings:  # Keras restores an optimizer's state only into one that is built
            self.ensure_optimizer(Optimizer(**settings))
        self.network.model.load_weights(Path(folder, _WEIGHTS_FILE))

    def ensure_optimizer(self, optimizer: Optimizer) -> None:
        if self.optimizer is None:
            self._compile(optimizer)

    def _build(self, params: dict[str, Array]) -> None:
        with self.scope():
            self.network = Network(self.graph, self.table, params)
        self.prove_variables()

    def _compile(self, optimizer: Optimizer) -> None:
        with self.scope():
            built = _keras_optimizer(optimizer, self.graph.dtype)
            built.build([self.network.variables[name] for name in self.graph.params])
            self.network.model.compile(optimizer=built, jit_compile=False)
        self.optimizer = optimizer

    def _update_for(self, call: Call) -> Callable[[Tensors, Tensors], Tensors]:
        program, optimizer = self.program(call.training), self.network.model.optimizer
        trained = {name: self.network.variables[name] for name in self.graph.params if name in call.wrt}

        def update(inputs: Tensors, cotangents: Tensors) -> Tensors:
            leaves = {name: variable.value for name, variable in trained.items()}
            outputs, gradients = backpropagate(lambda: program(inputs), leaves, cotangents)
            optimizer.apply(list(gradients.values()), list(trained.values()))
            return outputs

        return update


def _keras_optimizer(optimizer: Optimizer, dtype: str) -> Any:
    # Keras takes a Python float through float32, whatever the model's dtype.
    number: Callable[[float], Any] = np.float64 if dtype == "float64" else float
    rate = (lambda: tf.constant(optimizer.rate, tf.float64)) if dtype == "float64" else optimizer.rate
    if optimizer.kind == "sgd":
        return keras.optimizers.SGD(rate, momentum=number(optimizer.momentum))
    return keras.optimizers.Adam(rate, *map(number, optimizer.betas), epsilon=optimizer.epsilon)
