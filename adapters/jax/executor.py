"""A graph on one JAX device. Its weights are a pytree, passed as an argument."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

import jax

from dlconform.adapter import Array, Call, Executor, Graph, Optimizer, Run, Table, Target, bind, require

from . import derivatives
from .derivatives import Derivative, Results
from .optimizer import Stepper
from .proofs import prove_arithmetic, prove_placement, staged
from .targets import find_device, matmul_precision, other_device
from .tensors import Tensors, fetch, host_copy, put, to_numpy


class JaxExecutor(Executor):
    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table) -> None:
        self._graph = graph
        self._target = target
        self._programs = {mode: bind(graph, table, training=mode) for mode in (True, False)}
        self._device, self._other = find_device(target.device), other_device(target.device)
        self._weights = put(params, graph.dtype, self._placement())
        self._functions: dict[tuple[Derivative, bool], Callable[..., Results]] = {}
        self._stepper: Stepper | None = None
        self._outdated_buffers: set[str] = set()

    def run(self, call: Call) -> Run:
        return self._run_moved(call) if call.moved else self._run(derivatives.reverse, call)

    def forward_mode(self, call: Call) -> Run:
        return self._run(derivatives.nested_forward if call.nested else derivatives.forward, call)

    def second_order(self, call: Call) -> Run:
        return self._run(derivatives.second, call)

    def write(self, params: dict[str, Array], route: str) -> None:
        assign = {"device_put": _replace, "at-set": _update}[route]
        written = {name: assign(self._weights[name], host_copy(new, self._graph.dtype)) for name, new in params.items()}
        self._weights = {**self._weights, **written}
        self._outdated_buffers -= set(written)

    def read(self) -> list[dict[str, Array]]:
        self._require_current_buffers()
        return [fetch(self._weights)]

    def layer_params(self, node: str) -> list[Array]:
        inputs = {layer.name: layer.inputs for layer in self._graph.nodes}[node]
        return [to_numpy(self._weights[name]) for name in dict.fromkeys(inputs) if name and name in self._graph.params]

    def step(self, call: Call, optimizer: Optimizer) -> None:
        _, (_, gradients) = self._evaluate(derivatives.reverse, call, self._batch_placement())
        trainable = {name: self._weights[name] for name in self._graph.params}
        with self._scope():
            self._stepper = self._stepper or Stepper(optimizer, trainable, self._target)
            updated = self._stepper.step(trainable, {name: gradients[name] for name in call.wrt if name in trainable})
        prove_placement(jax.block_until_ready(updated), self._placement().device_set)
        self._weights = {**self._weights, **updated}

    def move(self) -> None:
        self._device, self._other = self._other, self._device
        self._weights = jax.device_put(self._weights, self._placement())
        if self._stepper:  # JAX refuses to combine arrays that were put on different devices
            self._stepper.move(self._placement())

    def _placement(self) -> Any:
        """Where the weights are."""
        return jax.sharding.SingleDeviceSharding(self._device)

    def _batch_placement(self) -> Any:
        """Where an optimizer step's inputs and cotangents go."""
        return self._placement()

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        with jax.default_device(self._device), jax.default_matmul_precision(matmul_precision(self._target)):
            if (self._target.hardware or self._target.arithmetic) and self._device == find_device(self._target.device):
                prove_arithmetic(self._target, self._device)
            yield

    def _run(self, derivative: Derivative, call: Call) -> Run:
        inputs, (outputs, gradients) = self._evaluate(derivative, call, self._placement())
        return Run(fetch(outputs), fetch(gradients), fetch(inputs))

    def _evaluate(self, derivative: Derivative, call: Call, placement: Any) -> tuple[Tensors, Results]:
        """The input tensors, and what `derivative` makes of them."""
        key = (derivative, call.training)
        if key not in self._functions:
            self._functions[key] = staged(functools.partial(derivative, self._programs[call.training]), self._target)
        inputs, cotangents, tangents = (
            put(arrays, self._graph.dtype, placement) for arrays in (call.inputs, call.cotangents, call.tangents)
        )
        with self._scope():
            results = jax.block_until_ready(self._functions[key](*self._leaves(call, inputs), cotangents, tangents))
        prove_placement(results, placement.device_set)
        return inputs, results

    def _run_moved(self, call: Call) -> Run:
        """The transfer is differentiated too. It stays outside the compiled part, which cannot span two devices."""
        program = staged(self._programs[call.training], self._target)
        sources = put(call.inputs, self._graph.dtype, self._other)
        cotangents = put(call.cotangents, self._graph.dtype, self._device)
        with self._scope():
            outputs, gradients = derivatives.reverse(
                lambda leaves: program(jax.device_put(leaves, self._device)),
                *self._leaves(call, sources),
                cotangents,
                {},
            )
        prove_placement(outputs, {self._device})
        return Run(fetch(outputs), fetch(gradients), fetch(sources))

    def _leaves(self, call: Call, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """The leaves that `call` differentiates, and the frozen ones."""
        if call.training:
            self._outdated_buffers = set(self._graph.buffers)
        else:
            self._require_current_buffers()
        frozen = {**self._weights, **inputs}
        return {name: frozen.pop(name) for name in call.wrt}, frozen

    def _require_current_buffers(self) -> None:
        require(not self._outdated_buffers, "JAX has nothing that updates running statistics")


def _replace(old: Any, new: Array) -> Any:
    require(old.shape == new.shape, "device_put makes a new array, so JAX has no old shape to check it against")
    return jax.device_put(new, old.sharding)


def _update(old: Any, new: Array) -> Any:
    return old.at[...].set(new)
