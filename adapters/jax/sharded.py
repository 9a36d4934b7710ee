"""A graph whose inputs and weights have a NamedSharding over a mesh, compiled by XLA's partitioner."""

from __future__ import annotations

import functools
import importlib.util
from dataclasses import replace
from typing import Any, Callable

import jax
import numpy as np

from dlconform.adapter import Array, Call, FellBack, Graph, Optimizer, Program, Run, Setup, Table, Target, bind, require

from . import derivatives
from .collectives import run_collective
from .derivatives import Derivative, Results
from .executor import JaxExecutor
from .mesh import padded, prove_shards, sharding_along, trimmed, weight_sharding
from .optimizer import Stepper
from .proofs import prove_placement, staged
from .tensors import Tensors, fetch, host_copy, put, to_numpy


class ShardedExecutor(JaxExecutor):
    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table) -> None:
        self._devices = self._available = jax.local_devices(backend=target.device.partition(":")[0])[: target.ranks]
        if len(self._available) < target.ranks:
            raise FellBack(f"JAX has {len(self._available)} of {target.ranks} devices", "placement")
        super().__init__(graph, {}, target, table)
        self._params, self._table = params, table
        self.rebuild(Setup())

    def rebuild(self, setup: Setup) -> None:
        self._devices = self._available[: setup.ranks or None]
        self._shardings = {name: weight_sharding(self._devices, array.shape) for name, array in self._params.items()}
        is_split = any(not each.is_fully_replicated for each in self._shardings.values())
        require(is_split or setup.ranks or not self._params, "JAX stores only even shards, and no weight has any")
        self._weights = {name: self._made(name, setup.deferred) for name in self._params}
        self._arithmetic = setup.arithmetic
        self._compiled: dict[tuple[Any, ...], Callable[..., Results]] = {}
        self._gradients: Tensors = {}
        self._stepper = Stepper(setup.optimizer, self._trainable(), self._target) if setup.optimizer else None

    def run_replicas(self, call: Call) -> list[Run]:
        self._use_ranks(call)
        _, (outputs, gradients) = self._evaluate(derivatives.reverse, call, self._placement())
        return [Run(*parts) for parts in zip(self._views(outputs), self._views(gradients))]

    def read(self) -> list[dict[str, Array]]:
        self._require_current_buffers()
        self._prove_weights()
        return self._views(self._weights)

    def collective(self, kind: str, call: Call) -> list[Run]:
        (tensor,) = self._inputs(call).values()
        shards = {shard.device: shard.data for shard in run_collective(kind, tensor).addressable_shards}
        return [Run(fetch({self._graph.outputs[0]: shards[device]})) for device in self._devices]

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self.backward(call, True)
        self.update(optimizer)

    def backward(self, call: Call, sync: bool) -> None:
        """A compiled function has summed its gradients by the time it returns, so there is no sync to put off."""
        call = replace(call, shards=dict.fromkeys(call.inputs, 0))
        _, (_, gradients) = self._evaluate(derivatives.reverse, call, self._placement())
        new = {name: jax.device_put(gradients[name], self._shardings[name]) for name in self._trainable()}
        self._gradients = jax.jit(_added)(self._gradients, new) if self._gradients else new

    def clip(self, limit: float) -> list[float]:
        require(importlib.util.find_spec("optax"), "clipping by the global norm is in optax, which is not installed")
        norm, self._gradients = jax.jit(_clipped, static_argnums=1)(self._gradients, limit)
        return [float(view["norm"]) for view in self._views({"norm": norm})]

    def update(self, optimizer: Optimizer) -> None:
        self._stepper = self._stepper or Stepper(optimizer, self._trainable(), self._target)
        self._weights = {**self._weights, **self._stepper.step(self._weights, self._gradients)}
        self._gradients = {}

    def save(self, folder: str) -> None:
        self.start_save(folder)
        self._checkpoints.finish()

    def start_save(self, folder: str) -> None:
        stepper = self._stepper
        facts = (stepper.optimizer, stepper.steps) if stepper else (None, 0)
        self._checkpoints.start_save(folder, (self._weights, stepper and stepper.moments), facts)

    def load(self, folder: str) -> None:
        optimizer, steps = self._checkpoints.facts(folder)
        self._stepper = stepper = Stepper(optimizer, self._trainable(), self._target) if optimizer else None
        self._weights, moments = self._checkpoints.load(folder, (self._weights, stepper and stepper.moments))
        if stepper:
            stepper.moments, stepper.steps = moments, steps

    def close(self) -> None:
        if "_checkpoints" in vars(self):
            self._checkpoints.finish()

    @functools.cached_property
    def _checkpoints(self) -> Any:
        from .checkpoints import Checkpoints  # only a target with Capability.SAVE can import it

        return Checkpoints()

    def _made(self, name: str, deferred: bool) -> Any:
        array, sharding = host_copy(self._params[name], self._graph.dtype), self._shardings[name]
        if deferred:  # no device ever has more than its shard
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
        return jax.device_put(array, sharding)

    def _use_ranks(self, call: Call) -> None:
        if call.ranks not in (0, len(self._devices)):
            self.rebuild(Setup(call.ranks))

    def _trainable(self) -> Tensors:
        return {name: self._weights[name] for name in self._graph.params}

    def _placement(self) -> Any:
        return sharding_along(self._devices, None)

    def _run(self, derivative: Derivative, call: Call) -> Run:
        self._use_ranks(call)
        run = super()._run(derivative, call)
        whole = {name: run.inputs[name][tuple(map(slice, array.shape))] for name, array in call.inputs.items()}
        return replace(run, inputs=whole)

    def _evaluate(self, derivative: Derivative, call: Call, placement: Any) -> tuple[Tensors, Results]:
        self._prove_weights()
        cuts = {name: (call.inputs[name].shape[at], at) for name, at in call.shards.items() if name in call.inputs}
        key = (call.training, *cuts.items())
        if key not in self._compiled:
            self._compiled[key] = staged(functools.partial(self._on_mesh, self._program(call), cuts), self._target)
        inputs, cotangents = self._inputs(call), put(call.cotangents, self._graph.dtype, placement)
        with self._scope():
            results = jax.block_until_ready(self._compiled[key](*self._leaves(call, inputs), cotangents))
        prove_placement(results, placement.device_set)
        if self._arithmetic and (found := results[0][self._graph.outputs[0]].dtype.name) != self._arithmetic:
            raise FellBack(f"the output is {found}, not {self._arithmetic}", "arithmetic")
        return inputs, results

    def _program(self, call: Call) -> Program:
        """A micro-batch has fewer rows than the graph says."""
        graph = self._graph
        if all(array.shape == graph.shapes.get(name, array.shape) for name, array in call.inputs.items()):
            return self._programs[call.training]
        rows = len(call.inputs[graph.inputs[0]])
        shapes = {name: shape if name in self._weights else (rows, *shape[1:]) for name, shape in graph.shapes.items()}
        return bind(replace(graph, shapes=shapes), self._table, training=call.training)

    def _on_mesh(
        self, whole: Program, cuts: dict[str, tuple[int, int]], free: Tensors, frozen: Tensors, cotangents: Tensors
    ) -> Results:
        def program(leaves: Any) -> Tensors:
            if self._arithmetic:
                leaves = {name: x.astype(self._arithmetic) if x.dtype.kind == "f" else x for name, x in leaves.items()}
            return whole(leaves)

        free, frozen = (
            {name: trimmed(x, *cuts[name], self._devices) if name in cuts else x for name, x in leaves.items()}
            for leaves in (free, frozen)
        )
        return derivatives.reverse(program, free, frozen, cotangents, {})

    def _inputs(self, call: Call) -> Tensors:
        inputs = {}
        for name, array in call.inputs.items():
            axis = call.shards.get(name)
            sharding = sharding_along(self._devices, axis)
            even = array if axis is None else padded(array, axis, len(self._devices))
            inputs.update(put({name: even}, self._graph.dtype, sharding))
            prove_shards(name, inputs[name], sharding)
        return inputs

    def _prove_weights(self) -> None:
        for name, weight in self._weights.items():
            prove_shards(name, weight, self._shardings[name])

    def _views(self, tensors: Tensors) -> list[dict[str, Any]]:
        """For each device: the whole arrays, with its own shard of each. NumPy alone would read one copy of a shard."""
        views: dict[Any, dict[str, Any]] = {device: {} for device in self._devices}
        for name, tensor in tensors.items():
            whole = to_numpy(tensor)
            for shard in tensor.addressable_shards:
                views[shard.device][name] = view = np.array(whole, subok=True)
                view[shard.index] = to_numpy(shard.data)
        return list(views.values())


def _added(one: Tensors, other: Tensors) -> Tensors:
    return {name: one[name] + other[name] for name in one}


def _clipped(gradients: Tensors, limit: float) -> tuple[Any, Tensors]:
    optax = importlib.import_module("optax")
    return optax.tree.norm(gradients), optax.clip_by_global_norm(limit).update(gradients, optax.EmptyState())[0]
