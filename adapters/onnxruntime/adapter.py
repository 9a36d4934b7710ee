"""ONNX Runtime behind the adapter interface."""

from __future__ import annotations

import numpy as np
import onnx

from dlconform.adapter import Adapter, Array, Executor, Graph, Target

from .executor import SessionExecutor
from .ops import OPS
from .printer import OnnxRuntimePrinter
from .refusals import REFUSALS
from .runtime import ort
from .targets import discover


class OnnxRuntimeAdapter(Adapter):
    operators = OPS
    refusals = REFUSALS
    printer = OnnxRuntimePrinter()

    def versions(self) -> dict[str, str]:
        return {"onnxruntime": ort.__version__, "onnx": onnx.__version__, "numpy": np.__version__}

    def targets(self) -> list[Target]:
        return discover()

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        return SessionExecutor(graph, params, target, self.operators)
