"""Evaluates graphs in float64 with the catalog's references. No framework under test takes part."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import autograd.builtins
import autograd.numpy as anp
import numpy as np
from autograd import make_vjp
from autograd.extend import defvjp, defvjp_argnums, primitive
from autograd.util import subvals

from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import widen
from dlconform._model.graph import Array, Graph, Node
from dlconform._oracle.registry import SUBJECTS, Subject
from dlconform._oracle.storage import Storage

Disturb = Callable[[Subject, Any, list[Any]], Any]
"""From an operator that rounds, its output and its inputs to the output that later nodes get."""
Hold = Callable[[Any], Any]
"""Stores each value that a node takes or gives in another type."""
_LARGE = 500_000


@contextmanager
def _quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def forward(graph: Graph, leaves: Mapping[str, Array], *, training: bool = True) -> Tensors:
    """Every value of the graph, as it is after the last node."""
    with _quietly():
        values = _trace(graph, {name: widen(value) for name, value in leaves.items()}, training, None, {})
    return {name: np.asarray(value) for name, value in values.items()}


def evaluate(
    concrete: ConcreteCase, leaves: Tensors | None = None, disturb: Disturb | None = None, hold: Hold | None = None
) -> tuple[Tensors, Tensors]:
    """The outputs and the derivatives, keyed as in a Run, of one pass."""
    graph, call = concrete.graph, concrete.call
    leaves = concrete.leaves if leaves is None else leaves
    seeded = graph.outputs if concrete.method == "forward_mode" else tuple(call.cotangents)
    outputs: Tensors = {}

    def function(point: Any) -> Any:
        chosen = {name: point[position] for position, name in enumerate(call.wrt)}
        values = _trace(graph, {**leaves, **chosen}, call.training, disturb, concrete.pins, hold)
        outputs.update({name: np.asarray(autograd.tracer.getval(values[name])) for name in graph.outputs})
        return autograd.builtins.tuple([values[name] for name in seeded])

    def hessian_product(seeds: Any) -> Any:
        return make_vjp(lambda at: make_vjp(function)(at)[0](seeds))(point)[0](tangents)

    point = tuple(leaves[name] for name in call.wrt)
    cotangents = tuple(widen(value) for value in call.cotangents.values())
    tangents = tuple(widen(call.tangents[name]) for name in call.wrt if call.tangents)
    with _quietly():
        if not (seeded and point):
            function(point)
            return outputs, {}
        if concrete.method == "run":
            names, derivatives = call.wrt, make_vjp(function)(point)[0](cotangents)
        elif concrete.method == "second_order":
            names, derivatives = call.wrt, hessian_product(cotangents)
        else:
            # Both are linear in the cotangents, so their own pullback is the first or second forward derivative.
            pullback, results = make_vjp(function)(point)
            linear = hessian_product if call.nested else pullback
            names, derivatives = seeded, make_vjp(linear)(tuple(anp.zeros_like(y) for y in results))[0](tangents)
    return outputs, {name: np.asarray(value, np.float64) for name, value in zip(names, derivatives, strict=True)}


pinned = primitive(lambda value, pin: pin)
"""Has the value of `pin`, and passes gradients on to `value`."""
defvjp(pinned, lambda ans, value, pin: lambda cotangent: cotangent)


def _recomputed(function: Callable[..., Any]) -> Any:
    """Keeps only its inputs for the backward pass. A large convolution's patches are nine times their size."""

    def pullback(positions: Any, result: Any, inputs: Any, attrs: dict[str, Any]) -> Any:
        def again(chosen: Any) -> Any:
            return function(*subvals(inputs, zip(positions, chosen, strict=True)), **attrs)

        return lambda cotangent: make_vjp(again)(autograd.builtins.tuple([inputs[i] for i in positions]))[0](cotangent)

    wrapped = primitive(function)
    defvjp_argnums(wrapped, pullback)
    return wrapped


def _trace(
    graph: Graph,
    leaves: Mapping[str, Any],
    training: bool,
    disturb: Disturb | None,
    pins: Tensors,
    hold: Hold | None = None,
) -> dict[str, Any]:
    values = dict(leaves)
    storage = Storage(graph, values) if graph.writes else None
    for node in graph.nodes:
        subject = SUBJECTS[node.op]
        attrs = {**node.attrs, "training": training} if subject.takes_training else node.attrs
        inputs = [None if name is None else values[name] for name in node.inputs]
        inputs = list(map(hold, inputs)) if hold else inputs
        large = len(node.outputs) == 1 and math.prod(graph.shapes.get(node.outputs[0], ())) > _LARGE
        recomputes = large and len(graph.nodes) > 1  # for a lone node it would save no memory
        function = functools.partial(_recomputed(subject.function) if recomputes else subject.function, **attrs)
        for name, value in zip(node.outputs, results_of(node, function, *inputs), strict=True):
            values[name] = disturb(subject, value, inputs) if disturb and not subject.exact else value
            values[name] = hold(values[name]) if hold else values[name]
            if name in pins:
                values[name] = pinned(values[name], pins[name])
        if storage:
            storage.follow(node, functools.partial(results_of, node, function))
    if storage:
        storage.require_defined([name for name in (*graph.outputs, *graph.inputs) if name in values])
    return values


def results_of(node: Node, function: Callable[..., Any], *inputs: Any) -> list[Any]:
    if node.in_axes:
        plain = replace(node, in_axes=())
        by_slice = [results_of(plain, function, *each) for each in _slices(inputs, node.in_axes)]
        return [anp.stack(results) for results in zip(*by_slice, strict=True)]
    result = function(*inputs)
    return [result[i] for i in range(len(node.outputs))] if len(node.outputs) > 1 else [result]


def _slices(inputs: Sequence[Any], axes: Sequence[int | None]) -> Iterator[list[Any]]:
    mapped = {at: axis for at, axis in enumerate(axes) if axis is not None and inputs[at] is not None}
    (size,) = {np.shape(inputs[at])[axis] for at, axis in mapped.items()}
    for index in range(size):
        yield [x[(*[slice(None)] * mapped[at], index, ...)] if at in mapped else x for at, x in enumerate(inputs)]
