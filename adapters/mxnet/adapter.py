"""MXNet behind the adapter interface."""

from __future__ import annotations

import mxnet as mx
import numpy as np

from dlconform.adapter import Adapter, Array, Executor, Graph, Target, gather_tables, require

from .executor import ImperativeExecutor
from .model import GluonExecutor
from .printer import MXNetPrinter
from .proofs import prove_mkldnn_off
from .refusals import REFUSALS
from .symbol import SymbolExecutor
from .targets import HYBRID_FLAGS, discover, find_context


class MXNetAdapter(Adapter):
    refusals = REFUSALS
    printer = MXNetPrinter()

    def __init__(self) -> None:
        self.operators = gather_tables(f"{__package__}.ops")

    def versions(self) -> dict[str, str]:
        features = mx.runtime.Features()
        libraries = [name for name in ("MKLDNN", "CUDA", "CUDNN") if features.is_enabled(name)]
        return {"mxnet": mx.__version__, "numpy": np.__version__, "built with": ", ".join(libraries) or "no library"}

    def targets(self) -> list[Target]:
        return discover()

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        require(all(0 not in shape for shape in graph.shapes.values()), "MXNet reads a size of 0 as unknown")
        if target.mode == "no-mkldnn":
            prove_mkldnn_off()
        if target.mode == "symbol":
            return SymbolExecutor(graph, params, target, self.operators)
        if params or target.mode in (*HYBRID_FLAGS, "contexts"):
            return GluonExecutor(graph, params, target, self.operators)
        return ImperativeExecutor(graph, target, self.operators)

    def probe(self, target: Target) -> None:
        mx.nd.array([0.0], find_context(target.device)).asnumpy()
