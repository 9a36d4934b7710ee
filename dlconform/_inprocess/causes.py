"""Finds by experiment why a model's parameter or input gets no gradient, or all zeros."""

import functools
from dataclasses import replace

import numpy as np

from dlconform._compare.function import size_of
from dlconform._inprocess.layers import layer_outputs
from dlconform._inprocess.program import Program, same
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause

HARMLESS = frozenset({"frozen", "dropped", "zero-weights", "zero-input", "cancelled"})
"""Causes that sound models have too. They give a warning, not an error."""

_UNUSED = Cause("unused", "the output does not depend on it", "Use it in the forward pass, or remove it")
_DROPPED = Cause("dropped", "a random draw left it out of this pass, and others reach it", "Nothing needs changing")
_CANCELLED = Cause(
    "cancelled",
    "it is used, but has no effect here, as with a bias before a normalization or a factor of zero",
    "Remove it, or try a larger example: a batch or a sequence of one can do this",
)
_STEPWISE = Cause(
    "stepwise",
    "the output depends on it only in steps, as through round, sign, argmax or a comparison",
    "Use a smooth stand-in or a straight-through estimator",
)


class CauseSearch:
    def __init__(self, program: Program, run: Run) -> None:
        self.program, self.run = program, run

    def cause(self, name: str, has_slope: bool) -> Cause:
        """`has_slope`: differences of the forward pass show that the gradient is not zero."""
        program, missing = self.program, self.run.gradients[name] is None
        if has_slope or (missing and self._matters(name) and not self._gets_gradient(name, self._other_draws)):
            cut = f"Look for {program.backend.detaching} on the way"
            if missing:
                return Cause("detached", "the output depends on it, but it is detached from the graph", cut)
            return Cause("detached", "backward loses it", f"{cut}, or for a custom backward that returns zeros")
        if self._gets_gradient(name, self._other_draws):
            return _DROPPED
        if missing:
            return _UNUSED
        if self._gets_gradient(name, self._with_zeros_filled):
            why = f"it is multiplied by zeros in {' or '.join(self._learning_zeros[:3])}"
            return Cause("zero-weights", why, "That ends with the first update, so nothing needs changing")
        if self._gets_gradient(name, self._with_inputs_filled):
            return Cause("zero-input", "the example input is all zeros", "Use a real or a random one")
        if self._gets_gradient(name, self._with_mild_values):
            why = f"it is behind an activation that is saturated or dead{self._where_it_dies(name)}"
            cure = "Scale the inputs, check the initialization, or differentiate the logits before the activation"
            return Cause("saturated", why, cure)
        if self._matters(name):
            return replace(_STEPWISE, why=_STEPWISE.why + self._where_it_dies(name))
        return _CANCELLED

    def _gets_gradient(self, name: str, runs: list[Run]) -> bool:
        """Whether any run gives it a gradient that is more than rounding error."""
        for run in runs:
            sizes = {key: size_of(value) for key, value in run.gradients.items() if value is not None}
            if sizes.get(name, 0.0) > self.program.precision.relative * max(sizes.values(), default=0.0):
                return True
        return False

    def _matters(self, name: str) -> bool:
        """Whether a large change of it changes the output by more than rounding."""
        try:
            outputs = self.program.forward({name: self._shifted(name, 1.0)})
            pairs = [(self.run.outputs[key], outputs[key]) for key in self.program.cotangents]
            rounding = 16 * self.program.precision.relative
            return not all(np.allclose(old, new, 0, rounding * size_of(old), equal_nan=True) for old, new in pairs)
        except Exception:
            return True

    def _where_it_dies(self, name: str) -> str:
        before, after = self._layers, layer_outputs(self.program, {name: self._shifted(name, 1e-4)})
        layers = [layer for layer in before if layer in after]
        changed = [at for at, layer in enumerate(layers) if not same({"": before[layer]}, {"": after[layer]})]
        if not changed:
            return ""
        last, *later = layers[changed[-1] :]
        # The next layer to run may be on another branch, so it is named only if it looks saturated.
        stuck = later and before[later[0]].shape == before[last].shape and len(np.unique(before[later[0]])) <= 3
        return f" (a small change gets as far as {last}{f', but not through {later[0]}' if stuck else ''})"

    def _shifted(self, name: str, amount: float) -> Array:
        value = self.program.values[name]
        noise = np.random.default_rng(0).standard_normal(value.shape)
        return stored_like(value + amount * (size_of(value) or 1.0) * (noise + np.sign(noise)), value)

    @functools.cached_property
    def _layers(self) -> Tensors:
        return layer_outputs(self.program)

    @functools.cached_property
    def _other_draws(self) -> list[Run]:
        return [replace(self.program, seed=seed).run() for seed in range(1, 9)] if self.program.is_random() else []

    @functools.cached_property
    def _learning_zeros(self) -> list[str]:
        """Parameters that start as zeros and will not stay so."""
        assert self.program.handle
        names = [name for name in self.program.handle.parameters if not self.program.values[name].any()]
        learning = [name for name in names if name in self.program.wrt and np.any(self.run.gradients[name])]
        return sorted(learning, key=lambda name: -self.program.values[name].ndim)

    @functools.cached_property
    def _with_zeros_filled(self) -> list[Run]:
        return self._tried([{name: self._shifted(name, 1e-2) for name in self._learning_zeros}])

    @functools.cached_property
    def _with_inputs_filled(self) -> list[Run]:
        assert self.program.handle
        inputs = [name for name in self.program.wrt if name not in self.program.handle.parameters]
        return self._tried([{name: self._shifted(name, 1.0) for name in inputs if not self.program.values[name].any()}])

    @functools.cached_property
    def _with_mild_values(self) -> list[Run]:
        """Weights as at a sound initialization, of either sign, and inputs of ordinary size."""
        program, rng = self.program, np.random.default_rng(0)
        assert program.handle
        draws: list[Tensors] = [{}, {}]
        for name in (*program.wrt, *program.handle.frozen):
            value = program.values[name]
            if name in program.handle.parameters:
                spread = (max(value.shape) / value.size) ** 0.5 / 4 if value.ndim > 1 else 0.1
                mild = spread * rng.standard_normal(value.shape) + 0.5 * (value.ndim < 2)
            else:
                mild = value / max(1.0, size_of(value))
            draws[0][name] = stored_like(mild, value)
            draws[1][name] = (
                stored_like(-mild, value) if value.ndim > 1 and name in program.handle.parameters else draws[0][name]
            )
        return self._tried(draws)

    def _tried(self, attempts: list[Tensors]) -> list[Run]:
        try:
            return [self.program.run(changes) for changes in attempts if changes]
        except Exception:  # outside the model's domain
            return []
