"""Caffe's targets and their promises."""

from __future__ import annotations

import caffe
import numpy as np

from dlconform.adapter import Adapter, Array, Capability, Executor, Graph, Reach, Route, Target, gather_tables

from . import devices
from .executor import CaffeExecutor
from .printer import CaffePrinter

_SOURCE = "https://github.com/BVLC/caffe/blob/1.0"
_ROUTES = {
    "blob.data": f"{_SOURCE}/examples/net_surgery.ipynb",
    "copy_from": f"{_SOURCE}/include/caffe/net.hpp (CopyTrainedLayersFrom)",
    "share_with": f"{_SOURCE}/include/caffe/net.hpp (ShareTrainedLayersWith)",
}
_MODELS = (Capability.INFERENCE, Capability.WEIGHTS, Capability.STEP, Capability.SAVE)
_NET = (Capability.OPERATORS, Capability.ACCUMULATE, Capability.OVERWRITE, Capability.NAMES, *_MODELS)


class CaffeAdapter(Adapter):
    operators = gather_tables(f"{__package__}.ops")
    printer = CaffePrinter()

    def versions(self) -> dict[str, str]:
        build = "CUDA" if devices.built_for_cuda() else "CPU only"
        return {"caffe": caffe.__version__, "build": build, "numpy": np.__version__}

    def targets(self) -> list[Target]:
        found = {"cpu": "", **{f"cuda:{index}": model for index, model in enumerate(devices.gpu_models())}}
        # A solver's test net has its own weights until it is told to share the train net's.
        modes = (("net", _NET, Reach.ALL), ("solver", (Capability.REPLICAS, *_MODELS), Reach.AFTER_SYNC))
        return [
            Target(
                device,
                mode,
                capabilities=capabilities,
                hardware=model,
                routes=tuple(Route(name, reach, source) for name, source in _ROUTES.items()),
            )
            for device, model in found.items()
            for mode, capabilities, reach in modes
        ]

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        return CaffeExecutor(graph, params, target, self.operators)
