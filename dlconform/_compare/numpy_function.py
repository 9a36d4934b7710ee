"""A user's NumPy function, evaluated in float64, as a reference."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import autograd.builtins
import numpy as np
from autograd import make_vjp

from dlconform._compare.function import wide
from dlconform._compare.jitter import largest_change
from dlconform._compare.tolerance import Tolerance
from dlconform._compare.trusted import CodeReference, TrustedReference
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float, widen
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key

NumpyFunction = Callable[[dict[str, Any]], dict[str, Any]]


class NumpyReference(CodeReference):
    """Bounds the outputs. Gradients are bounded by finite differences of `forward`."""

    def __init__(self, function: NumpyFunction, plain: TrustedReference) -> None:
        """`plain` is the framework's run, which gives the point, and the outputs' names and kinds."""
        self.function, self._plain = function, plain
        self.call, self.precision = plain.call, plain.precision
        self._keys = tuple(plain.keys("outputs"))

    def output(self, name: str) -> Array:
        return self.outputs[name]

    def narrowest(self, key: Key) -> Tolerance:
        value = self.outputs[key.name]
        if is_float(self._plain.run.outputs[key.name]):
            return self.precision.around(wide(value))
        return Tolerance.exactly(value)

    def spread(self, key: Key, pairs: int) -> Array:
        nearby = []
        for index in range(2 * pairs):
            with contextlib.suppress(Exception):  # outside the domain
                nearby.append(self.forward(self._plain.shaken(index))[key.name])
        return largest_change(wide(self.outputs[key.name]), nearby)

    def forward(self, changes: Tensors) -> Tensors:
        outputs, theirs = self.function(self._widened_inputs(changes)), self._plain.run.outputs
        # Some frameworks have no scalars.
        return {name: np.atleast_1d(y) if theirs[name].shape == (1,) else np.asarray(y) for name, y in outputs.items()}

    @functools.cached_property
    def outputs(self) -> Tensors:
        return self.forward({})

    @functools.cached_property
    def gradients(self) -> Tensors | None:
        """By autograd, or None if it cannot trace the function."""
        call, values = self.call, self._widened_inputs({})

        def traced(point: Any) -> Any:
            outputs = self.function(values | {name: point[index] for index, name in enumerate(call.wrt)})
            return autograd.builtins.tuple([outputs[name] for name in call.cotangents])

        try:
            pullback, outputs = make_vjp(traced)(tuple(values[name] for name in call.wrt))
            pairs = zip(call.cotangents.values(), outputs, strict=True)
            found = pullback(tuple(wide(cotangent).reshape(np.shape(output)) for cotangent, output in pairs))
            return {name: wide(each).reshape(values[name].shape) for name, each in zip(call.wrt, found, strict=True)}
        except Exception:
            return None

    def _widened_inputs(self, changes: Tensors) -> Tensors:
        return {name: np.array(widen(value)) for name, value in (self.call.inputs | changes).items()}
