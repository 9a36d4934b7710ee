"""Finds by experiment why a model's parameter or input gets no gradient, or all zeros."""

import difflib
import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dlconform._compare.function import size_of
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.layers import Trace, tapped_run
from dlconform._inprocess.program import Program, same
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause

HARMLESS = frozenset({"frozen", "dropped", "not-routed", "zero-weights", "zero-input", "cancelled"})
"""Causes that sound models have too. They give a warning, not an error."""

_UNUSED = Cause(
    "unused",
    "the output does not depend on it",
    "Use it in the forward pass, not a copy of it that was made earlier, or remove it",
)
_CHECKPOINTED = Cause(
    "checkpointed",
    "it gets one only if its module's input needs a gradient, as inside a reentrant checkpoint",
    "Pass use_reentrant=False, or mark the checkpoint's input, as enable_input_require_grads() does in transformers",
)
_COMPILED_IN = Cause(
    "compiled-in",
    "the compiled forward pass uses values that were fixed when it was traced, and the uncompiled one uses the weight",
    "Build the model before its first compiled call",
)
_NOT_ROUTED = Cause(
    "not-routed",
    "this example does not reach it and others do, as with an expert that gets no token",
    "Use a larger example to check it",
)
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
    def __init__(self, program: Program, run: Run, ordinary: Program) -> None:
        """`ordinary` is the same program with its weights moved off special values, such as zeros."""
        self.program, self.run, self._ordinary = program, run, ordinary

    def cause(self, name: str, has_slope: Callable[[], bool]) -> Cause:
        """`has_slope` tells whether differences of the forward pass show that the gradient is not zero."""
        program, cut = self.program, f"Look for {self.program.backend.detaching} on the way"
        missing = self.run.gradients[name] is None
        if not missing and has_slope():
            return Cause("detached", "backward loses it", f"{cut}, or for a hook or custom backward that returns zeros")
        if self._gets_gradient(name, self._other_draws):
            return _DROPPED
        if missing:
            return self._why_missing(name, cut, has_slope)
        if self._got_nothing(name):
            return _NOT_ROUTED
        zeros, later_runs = self._with_zeros_filled
        if any(np.any(run.gradients[name]) for run in later_runs):
            nearest = difflib.get_close_matches(name, zeros, n=2, cutoff=0)
            why = f"it is multiplied by zeros in {' or '.join(nearest)}"
            return Cause("zero-weights", why, "That ends with the first updates, so nothing needs changing")
        if self._gets_gradient(name, self._with_inputs_filled):
            return Cause("zero-input", "the example input is all zeros", "Use a real or a random one")
        if self._gets_gradient(name, self._with_mild_values):
            why = f"it is behind an activation that is saturated or dead{self._where_it_dies(name)}"
            cure = "Scale the inputs, check the initialization, or differentiate the logits before the activation"
            return Cause("saturated", why, cure)
        if self._matters(name):
            return replace(_STEPWISE, why=_STEPWISE.why + self._where_it_dies(name))
        # A functional framework gives zeros where another gives None.
        return _UNUSED if not program.backend.has_marks and self._survives_nan(name) else _CANCELLED

    def _why_missing(self, name: str, cut: str, has_slope: Callable[[], bool]) -> Cause:
        handle = self.program.handle
        assert handle
        if any(run.gradients[name] is not None for run in self._with_activations_marked):
            return _CHECKPOINTED
        if self._matters(name) or has_slope():
            return Cause("detached", "the output depends on it, but it is detached from the graph", cut)
        if any(run.gradients[name] is not None for run in (*self._with_mild_values, *self._with_other_routes)):
            return _NOT_ROUTED
        if copies := handle.copies_of(name, self.program.values[name]):
            why = f"the forward pass reads only what was computed from it earlier: {', '.join(copies[:3])}"
            return Cause("computed-once", why, "Compute that in the forward pass, with the framework's own operators")
        with handle.uncached():
            return _COMPILED_IN if self._changes_output(name, self._ordinary.forward()) else _UNUSED

    def _got_nothing(self, name: str) -> bool:
        """Whether its module was only called on empty tensors."""
        assert self.program.handle
        owners = self.program.handle.owners(name) if name in self.program.handle.parameters else []
        sizes = [
            self._trace.values[key].size for call in self._trace.calls if call.module in owners for key in call.outputs
        ]
        return bool(sizes) and not any(sizes)

    def _survives_nan(self, name: str) -> bool:
        try:
            return same(self.program.forward({name: self.program.values[name] * np.nan}), self.program.forward())
        except CodeRaised:
            return False

    def _gets_gradient(self, name: str, runs: list[Run]) -> bool:
        """Whether any run gives it a gradient that is more than rounding error."""
        for run in runs:
            sizes = {key: size_of(value) for key, value in run.gradients.items() if value is not None}
            if sizes.get(name, 0.0) > min(self.program.precision.relative, 4e-6) * max(sizes.values(), default=0.0):
                return True
        return False

    def _matters(self, name: str) -> bool:
        """Whether a large change of it changes the output by more than rounding."""
        return self._changes_output(name, self._ordinary_outputs)

    def _changes_output(self, name: str, before: Tensors) -> bool:
        try:
            after = self._ordinary.forward({name: self._shifted(name, 1.0)})
        except CodeRaised:
            return True
        # In half precision, rounding is as large as many a real effect.
        rounding = min(16 * self.program.precision.relative, 1e-2)
        pairs = [(before[key], after[key]) for key in self.program.cotangents]
        return not all(
            old.shape == new.shape and np.allclose(old, new, 0, rounding * size_of(old), equal_nan=True)
            for old, new in pairs
        )

    def _where_it_dies(self, name: str) -> str:
        before = self._trace.layer_outputs()
        after = Trace(self.program, {name: self._shifted(name, 1e-4)}).layer_outputs()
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
    def _trace(self) -> Trace:
        return Trace(self.program)

    @functools.cached_property
    def _ordinary_outputs(self) -> Tensors:
        return self._ordinary.forward()

    @functools.cached_property
    def _with_activations_marked(self) -> list[Run]:
        try:
            inputs = [name for name in self.program.writable if is_float(self.program.values[name])]
            marked = replace(self._ordinary, wrt=tuple(dict.fromkeys([*inputs, *self.program.wrt])))
            return [tapped_run(marked, self._trace, self._trace.values)]
        except CodeRaised:
            return []

    @functools.cached_property
    def _with_other_routes(self) -> list[Run]:
        """The weights that learn, each shuffled, which sends the example another way through any router."""
        rng, values = np.random.default_rng(0), self._ordinary.values
        names = [name for name in self.program.wrt if self.run.gradients[name] is not None]
        draws = 16 if sum(values[name].size for name in self.program.wrt) < 1e7 else 2
        shuffled = (
            {
                name: stored_like(rng.permutation(values[name].ravel()), values[name]).reshape(values[name].shape)
                for name in names
            }
            for _ in range(draws)
        )
        return [run for changes in shuffled for run in self._tried([changes])]

    @functools.cached_property
    def _other_draws(self) -> list[Run]:
        return [replace(self.program, seed=seed).run() for seed in range(1, 9)] if self.program.is_random else []

    @functools.cached_property
    def _with_zeros_filled(self) -> tuple[list[str], list[Run]]:
        """The parameters that start as zeros and will not stay so, and runs as after the first few updates."""
        program, runs = self.program, [self.run]
        assert program.handle
        zeros = [name for name in program.handle.parameters if name in program.wrt and not program.values[name].any()]
        filled: Tensors = {}
        while learning := [name for name in zeros if name not in filled and np.any(runs[-1].gradients[name])]:
            filled |= {name: self._shifted(name, 0.05) for name in learning}
            runs += self._tried([filled])
        return [name for name in filled if filled[name].ndim > 1] or list(filled), runs[1:]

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
        except CodeRaised:  # outside the model's domain
            return []
