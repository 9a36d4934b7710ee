"""Runs a graph on one device."""

from __future__ import annotations

from typing import Any, Callable, Hashable

import tensorflow as tf

from dlconform.adapter import Call, Executor, Graph, Run, Table, bind

from . import derivatives
from .modes import Mode
from .tensors import Tensors, prove_placement, to_arrays, to_tensors


class GraphExecutor(Executor):
    """A graph whose leaves all arrive with each call."""

    def __init__(self, graph: Graph, table: Table, mode: Mode) -> None:
        self.graph = graph
        self.table = table
        self.mode = mode
        self.device, self.other_device = mode.device, mode.other_device
        self.functions: dict[Hashable, Callable[..., Any]] = {}

    def run(self, call: Call) -> Run:
        return self.differentiate(derivatives.reverse, call)

    def forward_mode(self, call: Call) -> Run:
        return self.differentiate(derivatives.nested_forward_mode if call.nested else derivatives.forward_mode, call)

    def second_order(self, call: Call) -> Run:
        return self.differentiate(derivatives.second_order, call)

    def close(self) -> None:
        self.functions.clear()

    def program(self, training: bool) -> Callable[[Tensors], Tensors]:
        """The function from inputs to outputs."""
        return bind(self.graph, self.table, training=training)

    def variables(self) -> Tensors:
        """The leaves that the executor holds."""
        return {}

    def differentiate(self, method: derivatives.Method, call: Call) -> Run:
        key = (method, call.wrt, call.training, call.moved)
        if key not in self.functions:
            self.functions[key] = self.mode.prepare(self.function_for(method, call), self.device)
        source = self.other_device if call.moved else self.device
        inputs = to_tensors(call.inputs, self.graph.dtype, source)
        cotangents = to_tensors(call.cotangents, self.graph.dtype, self.device)
        tangents = to_tensors(call.tangents, self.graph.dtype, self.device)
        outputs, gradients = self.functions[key](inputs, cotangents, tangents)
        prove_placement(inputs, source)
        prove_placement(outputs, self.device)
        if not call.moved:
            prove_placement(gradients, self.device)
        return Run(to_arrays(outputs), to_arrays(gradients), to_arrays(inputs))

    def function_for(self, method: derivatives.Method, call: Call) -> Callable[..., tuple[Tensors, Tensors]]:
        """Takes the tensors of any call that is like this one, so that none of them becomes a constant."""
        program, variables, wrt, moved = self.program(call.training), self.variables(), call.wrt, call.moved

        def function(inputs: Tensors, cotangents: Tensors, tangents: Tensors) -> tuple[Tensors, Tensors]:
            def forward() -> Tensors:
                return program({name: tf.identity(tensor) for name, tensor in inputs.items()} if moved else inputs)

            leaves = {**variables, **inputs}
            return method(forward, {name: leaves[name] for name in wrt}, cotangents, tangents)

        return function
