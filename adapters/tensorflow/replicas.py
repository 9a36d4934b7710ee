"""A Keras model under MirroredStrategy."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from dlconform.adapter import Array, Call, FellBack, Graph, Optimizer, Run, Table, require

from . import derivatives
from .model import ModelExecutor
from .modes import Mode
from .tensors import Tensors, in_dtype, prove_placement, to_arrays, to_tensors


@functools.lru_cache(maxsize=None)
def _strategy(devices: tuple[str, ...]) -> Any:
    return tf.distribute.MirroredStrategy(list(devices), cross_device_ops=tf.distribute.ReductionToOneDevice())


class MirroredExecutor(ModelExecutor):
    def __init__(self, graph: Graph, table: Table, mode: Mode, params: dict[str, Array]) -> None:
        self._devices = (mode.device, mode.other_device)
        self._strategy = _strategy(self._devices)
        self._trained: tuple[str, ...] | None = None
        self._trained_replicas: set[int] = set()
        super().__init__(graph, table, mode, params)

    def scope(self) -> Any:
        return self._strategy.scope()

    def prove_variables(self) -> None:
        for device, copies in zip(self._devices, self._copies()):
            prove_placement(copies, device)

    def read(self) -> list[dict[str, Array]]:
        return [to_arrays(copies) for copies in self._copies()]

    def differentiate(self, method: derivatives.Method, call: Call) -> Run:
        return self._on_replicas(method, call)[0]

    def run_replicas(self, call: Call) -> list[Run]:
        return self._on_replicas(derivatives.reverse, call)

    def step(self, call: Call, optimizer: Optimizer) -> None:
        require(call.training, "Keras's fit always runs in training mode")
        self.ensure_optimizer(optimizer)
        model, replicas = self.network.model, self._trained_replicas
        if call.wrt != self._trained:
            for name in self.graph.params:
                self.network.variables[name].trainable = name in call.wrt
            model.on_loss = lambda: replicas.add(_replica_index())
            model.make_train_function(force=True)
            self._trained = call.wrt
        shares = tf.data.Dataset.from_tensor_slices((self._shares(call.inputs), self._shares(call.cotangents)))
        batches = self._strategy.distribute_datasets_from_function(lambda context: shares)
        model.fit(batches, steps_per_epoch=1, shuffle=False, verbose=0)
        if len(replicas) != len(self._devices):
            raise FellBack(f"fit ran on {len(replicas)} replica(s), not on {len(self._devices)}")

    def _shares(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """Each array with a new first axis, over the replicas."""
        count = len(self._devices)
        return {name: np.stack(np.split(in_dtype(array, self.graph.dtype), count)) for name, array in arrays.items()}

    def _copies(self) -> list[Tensors]:
        """Each replica's own variables. A mirrored variable itself reads as its first copy."""
        copies = {name: self._strategy.experimental_local_results(value) for name, value in self.variables().items()}
        for name, parts in copies.items():
            if len(parts) != len(self._devices):
                raise FellBack(f"{name} is held by {len(parts)} replica(s), not by {len(self._devices)}")
        return [{name: parts[index] for name, parts in copies.items()} for index in range(len(self._devices))]

    def _on_replicas(self, method: derivatives.Method, call: Call) -> list[Run]:
        function = self.function_for(method, call)
        runs: dict[int, Run] = {}

        def on_replica() -> None:
            index = _replica_index()
            device = self._devices[index]
            inputs, cotangents, tangents = (
                to_tensors(part, self.graph.dtype, device) for part in (call.inputs, call.cotangents, call.tangents)
            )
            outputs, gradients = function(inputs, cotangents, tangents)
            prove_placement(outputs, device)
            runs[index] = Run(to_arrays(outputs), to_arrays(gradients), to_arrays(inputs))

        self._strategy.run(tf.autograph.experimental.do_not_convert(on_replica))
        if len(runs) != len(self._devices):
            raise FellBack(f"the call ran on {len(runs)} replica(s), not on {len(self._devices)}")
        return [runs[index] for index in sorted(runs)]


def _replica_index() -> int:
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))
