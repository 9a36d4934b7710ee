"""Runs a graph as an inference session, and overrides its initializers."""

from __future__ import annotations

from typing import Any, Mapping

from dlconform.adapter import Array, Call, Executor, Graph, Run, Table, Target

from .model import Model, weights_among_inputs
from .runtime import stored, to_array, to_value
from .targets import open_session


class SessionExecutor(Executor):
    """Sessions are made at their first run, which tells the inputs' types.

    Each route needs its own kind of session. So the first write by a route makes that session from the weights so
    far, and repeats the last run in it: what the write overrides has then been optimized, prepacked and used.
    """

    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table) -> None:
        self._graph, self._target, self._table = graph, target, table
        self._models: dict[bool, Model] = {}
        self._last: Call | None = None
        self._start(params, "")

    def _start(self, weights: Mapping[str, Array], route: str) -> None:
        self._sessions: dict[tuple[Any, ...], Any] = {}
        self._in_file, self._route = dict(weights), route
        self._overrides = self._values(weights) if route == "update_inplace" else {}

    def run(self, call: Call) -> Run:
        if call.training not in self._models:
            self._models[call.training] = Model(self._graph, self._table, call.training)
        model, self._last = self._models[call.training], call
        inputs, constants = split_inputs(self._graph, call, self._target)
        fed = self._route == "run"
        overrides = {self._graph.label(name): value for name, value in self._overrides.items()}
        key = call.training, *(array.tobytes() for array in constants.values())
        if key not in self._sessions:
            proto = model.proto({**inputs, **(self._in_file if fed else {})}, {**constants, **self._in_file})
            self._sessions[key] = open_session(proto, self._target, {} if fed else overrides)
        feeds = self._values(inputs)
        results = self._sessions[key].run_with_ort_values(model.outputs, {**feeds, **(overrides if fed else {})})
        values = dict(zip(model.outputs, map(to_array, results)))
        if model.updates:  # ONNX gives the next running statistics as outputs, for the caller to store
            self._start({**self._weights(), **{name: values[at] for name, at in model.updates.items()}}, self._route)
        outputs = {name: values[model.names[name]] for name in self._graph.outputs}
        return Run(outputs, inputs={name: to_array(value) for name, value in feeds.items()})

    def write(self, params: dict[str, Array], route: str) -> None:
        if route != self._route:
            self._start(self._weights(), route)
            self._repeat()
        if route == "update_inplace":
            for name, array in params.items():
                self._overrides[name].update_inplace(stored(array, self._graph.dtype))
            return
        before = self._overrides, self._sessions
        self._overrides = {**self._overrides, **self._values(params)}
        self._sessions = self._sessions if route == "run" else {}
        try:
            self._repeat()  # only now does the runtime see the values, and get to refuse them
        except Exception:
            self._overrides, self._sessions = before
            raise

    def read(self) -> list[dict[str, Array]]:
        return [self._weights()]

    def layer_params(self, node: str) -> list[Array]:
        weights, (inputs,) = self._weights(), [each.inputs for each in self._graph.nodes if each.name == node]
        return [weights[name] for name in inputs if name and name in weights]

    def _weights(self) -> dict[str, Array]:
        """A session does not give its initializers back, so these are the arrays and OrtValues that it was given."""
        in_file = {name: array.copy() for name, array in self._in_file.items()}
        return {**in_file, **{name: to_array(value) for name, value in self._overrides.items()}}

    def _repeat(self) -> None:
        if self._last and not self._models[self._last.training].updates:
            self.run(self._last)

    def _values(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        return {name: to_value(array, self._graph.dtype) for name, array in arrays.items()}


def split_inputs(graph: Graph, call: Call, target: Target) -> tuple[dict[str, Array], dict[str, Array]]:
    """What is fed, and what becomes an initializer. Most optimizations apply only where weights are constant."""
    weights = weights_among_inputs(graph) if target.mode == "optimized" else ()
    fed = {name: array for name, array in call.inputs.items() if name not in weights}
    return fed, {name: array for name, array in call.inputs.items() if name in weights}
