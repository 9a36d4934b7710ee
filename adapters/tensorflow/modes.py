"""Ways of running a function, each with its proof that it really ran that way."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port, _pywrap_utils

from dlconform.adapter import FellBack, Target

ENGINES = ("eager", "graph", "xla")
_FINE_VALUE = 1 + 2.0**-12  # float32 holds it; TF32, float16 and bfloat16 round it to 1


@dataclass(frozen=True)
class Mode:
    """A target in TensorFlow's terms."""

    target: Target
    device: str
    other_device: str
    """Where moved inputs come from, and where a second replica lives."""
    engine: str = "eager"
    rewrite: str = ""
    """A Grappler pass to turn on."""

    def prepare(self, function: Callable[..., Any], device: str) -> Callable[..., Any]:
        """`function`, run on `device` in this mode. Each call raises FellBack unless that is what happened."""
        probe = self._arithmetic_probe(device)

        def witnessed(probe: list[Any], *arguments: Any) -> tuple[Any, Any, Any]:
            # The witnesses are results of the very function under test, so they share its fate.
            with tf.device(device):
                return function(*arguments), _current_engine(), tf.matmul(*probe) if probe else None

        runnable = witnessed
        if self.engine != "eager":
            runnable = tf.function(witnessed, autograph=False, jit_compile=self.engine == "xla")

        def proved(*arguments: Any) -> Any:
            with self._settings(), tf.device(device):
                result, engine, product = runnable(probe, *arguments)
            self._prove(ENGINES[int(engine)], product)
            return result

        return proved

    def _arithmetic_probe(self, device: str) -> list[Any]:
        """Two matrices whose product shows the precision, where it could be other than float32."""
        if not (self.target.arithmetic or self.target.hardware):
            return []
        size = 256 if self.target.hardware else 8  # cuBLAS may keep small products off the tensor cores
        with tf.device(device):
            return [tf.fill((size, size), _FINE_VALUE), tf.constant(np.eye(size, dtype=np.float32))]

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        """The process-wide switches, which targets that share a process set differently."""
        tf.config.experimental.enable_tensor_float_32_execution(self.target.arithmetic == "tf32")
        if not self.rewrite:
            yield
            return
        tf.config.optimizer.set_experimental_options({self.rewrite: True})
        try:
            yield
        finally:
            tf.config.optimizer.set_experimental_options({self.rewrite: False})

    def _prove(self, engine: str, product: Any) -> None:
        if engine != self.engine:
            raise FellBack(f"the function ran in {engine} mode, not in {self.engine} mode")
        if tf.config.get_soft_device_placement():
            raise FellBack("soft placement is on, so any operation may have run on another device")
        if self.target.environment.get("TF_ENABLE_ONEDNN_OPTS") == "0" and _pywrap_util_port.IsMklEnabled():
            raise FellBack("oneDNN is on")
        if product is not None:
            rounded = product.numpy()[0, 0] != _FINE_VALUE
            if rounded and not self.target.arithmetic:
                raise FellBack("a float32 matrix product was computed in a coarser format", "arithmetic")
            if self.target.arithmetic and not rounded:
                raise FellBack(
                    f"a matrix product was computed in float32, not in {self.target.arithmetic}", "arithmetic"
                )


def onednn_has_bfloat16() -> bool:
    """Whether oneDNN has bfloat16 kernels for this CPU."""
    return bool(_pywrap_utils.IsDataTypeSupportedByOneDNNOnThisCPU(tf.bfloat16))


def _current_engine() -> int:
    """An index into ENGINES, which unlike a string can be the result of an XLA program."""
    if tf.executing_eagerly():
        return ENGINES.index("eager")
    return ENGINES.index("graph" if tf.__internal__.get_enclosing_xla_context() is None else "xla")
