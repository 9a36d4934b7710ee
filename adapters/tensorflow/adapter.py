"""TensorFlow behind the adapter interface."""

from __future__ import annotations

import keras
import tensorflow as tf

from dlconform.adapter import Adapter, Array, Capability, Executor, Graph, Memory, Target, gather_tables

from .executor import GraphExecutor
from .model import ModelExecutor
from .printer import TensorFlowPrinter
from .refusals import REFUSALS
from .replicas import MirroredExecutor
from .targets import configure_devices, discover_modes


class TensorFlowAdapter(Adapter):
    refusals = REFUSALS

    def __init__(self) -> None:
        configure_devices()  # first: a table that makes a tensor as it loads would fix the devices
        tf.get_logger().setLevel("ERROR")
        keras.config.disable_traceback_filtering()  # it rewrites the message of every error raised in a layer
        self.operators = gather_tables(f"{__package__}.ops")
        self._modes = {(mode.target.device, mode.target.mode): mode for mode in discover_modes()}
        self.printer = TensorFlowPrinter(self._modes)

    def versions(self) -> dict[str, str]:
        build = tf.sysconfig.get_build_info()
        versions = {
            "tensorflow": tf.__version__,
            "keras": keras.__version__,
            "compiler": tf.version.COMPILER_VERSION,
            "cuda": build.get("cuda_version"),
            "cudnn": build.get("cudnn_version"),
        }
        return {name: str(version) for name, version in versions.items() if version}

    def targets(self) -> list[Target]:
        return [mode.target for mode in self._modes.values()]

    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        mode = self._modes[target.device, target.mode]
        if Capability.REPLICAS in mode.target.capabilities:
            return MirroredExecutor(graph, self.operators, mode, params)
        if graph.params or graph.buffers:
            return ModelExecutor(graph, self.operators, mode, params)
        return GraphExecutor(graph, self.operators, mode)

    def memory(self, target: Target) -> Memory | None:
        if not target.hardware:
            return None
        device = self._modes[target.device, target.mode].device
        try:
            return Memory(in_use=tf.config.experimental.get_memory_info(device)["current"])
        except ValueError:  # a pluggable device need not keep statistics
            return None

    def probe(self, target: Target) -> None:
        with tf.device(self._modes[target.device, target.mode].device):
            tf.identity(tf.constant([0.0])).numpy()
