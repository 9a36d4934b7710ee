"""JAX behind the adapter interface."""

from __future__ import annotations

import jax
import jaxlib
import numpy as np

from dlconform.adapter import Adapter, Array, Capability, Executor, Graph, Memory, Target, gather_tables

from .executor import JaxExecutor
from .printer import JaxPrinter
from .refusals import REFUSALS
from .replicas import ReplicatedExecutor
from .sharded import ShardedExecutor
from .targets import discover, find_device, gpus

jax.config.update("jax_enable_x64", True)  # or float64 and int64 are silently narrowed
jax.config.update("jax_num_cpu_devices", max(2, jax.config.jax_num_cpu_devices))

# JAX keeps every operator that it has compiled, and each holds memory mappings, of which a process has few.
NODES_BETWEEN_CACHE_CLEARS = 500


class JaxAdapter(Adapter):
    refusals = REFUSALS
    printer = JaxPrinter()

    def __init__(self) -> None:
        self.operators = gather_tables(f"{__package__}.ops")
        self._nodes_opened = 0

    def versions(self) -> dict[str, str]:
        versions = {"jax": jax.__version__, "jaxlib": jaxlib.__version__, "numpy": np.__version__}
        for gpu in gpus()[:1]:
            versions["cuda"] = " ".join(gpu.client.platform_version.split())
        return versions

    def targets(self) -> list[Target]:
        return discover()

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        if self._nodes_opened > NODES_BETWEEN_CACHE_CLEARS:
            jax.clear_caches()
            self._nodes_opened = 0
        self._nodes_opened += len(graph.nodes)
        if Capability.SHARDS in target.capabilities:
            return ShardedExecutor(graph, params, target, self.operators)
        kind = ReplicatedExecutor if target.mode == "replicated" else JaxExecutor
        return kind(graph, params, target, self.operators)

    def memory(self, target: Target) -> Memory | None:
        device = find_device(target.device)
        stats = device.memory_stats()
        if not stats:  # the CPU has no allocator of its own, but JAX lists the arrays that are alive
            return Memory(sum(array.nbytes for array in jax.live_arrays(device.platform)))
        in_use = stats["bytes_in_use"]
        return Memory(in_use, cached=max(stats.get("pool_bytes", 0) - in_use, 0))

    def probe(self, target: Target) -> None:
        np.asarray(jax.device_put(np.zeros(1, np.float32), find_device(target.device)))
