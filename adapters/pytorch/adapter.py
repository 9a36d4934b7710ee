"""PyTorch behind the adapter interface."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.fx.experimental.symbolic_shapes  # or each forked process would import it at its first backward pass

from dlconform.adapter import Adapter, Array, Capability, Executor, Graph, Memory, Target, gather_tables

from .executor import FunctionExecutor
from .printer import TorchPrinter
from .refusals import REFUSALS
from .replicas import Launcher, ReplicatedExecutor
from .targets import compiled_targets, discover, register_lazy_device
from .weights import ModelExecutor


class TorchAdapter(Adapter):
    operators = gather_tables(f"{__package__}.ops")
    refusals = REFUSALS
    printer = TorchPrinter()

    def __init__(self) -> None:
        register_lazy_device()  # autograd counts the devices once, at its first backward pass
        self._launcher = Launcher(self.operators)

    def versions(self) -> dict[str, str]:
        versions = {
            "torch": torch.__version__,
            "cuda": torch.version.cuda,
            "rocm": torch.version.hip,
            "cudnn": torch.backends.cudnn.version(),
            "numpy": np.__version__,
        }
        return {name: str(version) for name, version in versions.items() if version}

    def targets(self) -> list[Target]:
        return discover()

    def compilers(self) -> list[str]:
        return list(torch.compiler.list_backends(exclude_tags=()))

    def compiled_targets(self, compiler: str) -> list[Target]:
        return compiled_targets(compiler)

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        if Capability.REPLICAS in target.capabilities:
            return ReplicatedExecutor(graph, params, target, self._launcher)
        if graph.params or graph.buffers:
            return ModelExecutor(graph, params, target, self.operators)
        return FunctionExecutor(graph, target, self.operators)

    def memory(self, target: Target) -> Memory | None:
        device = torch.device(target.device)
        module: Any = getattr(torch, device.type, None)
        if hasattr(module, "memory_allocated") and hasattr(module, "memory_reserved"):
            in_use, held = module.memory_allocated(device), module.memory_reserved(device)
        elif hasattr(module, "driver_allocated_memory"):
            in_use, held = module.current_allocated_memory(), module.driver_allocated_memory()
        else:
            return None
        return Memory(in_use, held - in_use)

    def probe(self, target: Target) -> None:
        torch.zeros(1).to(target.device).cpu()
