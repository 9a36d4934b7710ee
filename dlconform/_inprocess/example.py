"""One call of a user's function, beside the trusted code for it, if there is any."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from autograd.tracer import getval, isbox

from dlconform._compare.agreement import compare_gradient, compare_outputs
from dlconform._compare.differences.gradients import GradientCheck
from dlconform._compare.differences.probes import DifferenceReference
from dlconform._compare.differences.search import DirectionSearch, GradientComparison
from dlconform._compare.function import norm, wide
from dlconform._compare.numpy_function import NumpyFunction, NumpyReference
from dlconform._compare.trusted import CodeReference, TrustedReference
from dlconform._inprocess import trees
from dlconform._inprocess.errors import BadValue, CodeRaised, users_code
from dlconform._inprocess.float32_copy import Float32Copy
from dlconform._inprocess.intent import Domains, Globs, surrogate_comparison
from dlconform._inprocess.interface import InProcessBackend
from dlconform._inprocess.program import Arguments, Program, afterwards, no_output_to_differentiate, read_all, same
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.state import captured
from dlconform._inprocess.variants import unwritten_buffer
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float, stored_like, widen
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key, Mismatch

COTANGENT = "cotangent"
WORK = 2e7
"""Divided by the elements of a call, the number of groups in which its gradients are differenced."""
_MOST_GROUPS = 512
_MOST_DOUBTFUL = 32


class TrustedRaised(BadValue):
    """`against` or `reference` does not take these inputs."""


@dataclass(frozen=True)
class Request:
    """The arguments of `check_op` that hold for all inputs."""

    function: Callable[..., Any]
    reference: Callable[..., Any] | None
    against: Callable[..., Any] | None
    keywords: Mapping[str, Any] | None
    domains: Domains
    overwrites: Globs
    surrogate: Globs

    @property
    def has_trusted(self) -> bool:
        return self.reference is not None or self.against is not None

    def program(self, backend: InProcessBackend, inputs: Sequence[Any], progress: Progress) -> Program:
        """The function at these inputs. Nothing has run yet. The caller restores its `state` in the end."""
        arguments = Arguments.of(self.function, inputs, self.keywords)
        tensors = arguments.leaves(backend.is_tensor)
        values = read_all(backend, tensors)
        floats = [name for name, value in values.items() if is_float(value) and value.size]
        if not values or not (floats or self.has_trusted):
            raise BadValue("there is nothing to differentiate: no input is a floating-point tensor with elements")
        wrt = tuple([name for name in floats if backend.is_marked(tensors[name])] or floats)
        models = [each for code in (self.function, self.against) for each in captured(code) if backend.is_model(each)]
        return Program(
            backend=backend,
            function=self.function,
            arguments=arguments,
            values=values,
            wrt=wrt,
            device=backend.device_of(tensors[(*wrt, *tensors)[0]]),
            progress=progress,
            state=arguments.snapshot(backend, models),
        )


@dataclass(frozen=True)
class Example:
    request: Request
    program: Program
    trusted: Program | None = None
    """`against`, at the same inputs."""
    exact: NumpyFunction | None = None
    """`reference`."""
    no_gradient: tuple[str, ...] = ()
    """The inputs that would be differentiated if the function had a backward pass."""

    @classmethod
    def of(cls, request: Request, program: Program) -> "Example":
        """Raises CodeRaised if the function does not run, and TrustedRaised if its trusted code does not."""
        tensors = program.arguments.leaves(program.backend.is_tensor)
        probe = replace(program, writable=tensors)
        try:
            probe, outputs = probe.first_run()
        except CodeRaised:
            _written(request, probe, None)  # inputs that the trusted code refuses too are nobody's fault
            raise
        written = _written(request, replace(probe, output_names=tuple(outputs)), outputs)
        if not (outputs or written):
            raise no_output_to_differentiate(outputs)
        writable = {
            name: tensor for name, tensor in tensors.items() if name in written or request.overwrites.match(name)
        }
        overwritten = (*writable, *(outputs if request.overwrites.match(COTANGENT) else ()))
        program = replace(program, writable=writable, written=written, overwritten=overwritten)
        if request.reference is None:
            watched = replace(probe, function=request.against or request.function)
            probe = replace(probe, arithmetic=watched.with_arithmetic().arithmetic)
        probe, wrt = probe.prepared(outputs), program.wrt
        program = replace(program, cotangents=probe.cotangents, arithmetic=probe.arithmetic, seed=probe.seed)
        if not program.cotangents and not request.has_trusted:
            raise no_output_to_differentiate(outputs)
        program = program if wrt and program.cotangents else program.forward_only()
        marked = any(map(program.backend.is_marked, tensors.values()))
        example = cls(request, program)
        if request.has_trusted and program.wrt and not marked and not _has_gradient(program):
            example = cls(request, program.forward_only(), no_gradient=wrt)
        named = replace(example.program, output_names=tuple(outputs))
        if request.reference:
            return replace(example, exact=functools.partial(_call_reference, request.reference, named))
        return (
            replace(example, trusted=_trusted(replace(named, function=request.against))) if request.against else example
        )

    def at(self, changes: Tensors) -> "Example":
        return replace(self, program=self.program.at(changes), trusted=self.trusted and self.trusted.at(changes))

    def on(self, device: str) -> "Example":
        return replace(self, program=replace(self.program, device=device))

    def forward_only(self) -> "Example":
        return replace(self, program=self.program.forward_only(), trusted=self.trusted and self.trusted.forward_only())

    @functools.cached_property
    def plain(self) -> TrustedReference:
        """The function's own run."""
        return TrustedReference(self.program)

    @functools.cached_property
    def trusted_run(self) -> TrustedReference | None:
        try:
            return TrustedReference(self.trusted) if self.trusted else None
        except CodeRaised as error:
            raise TrustedRaised(f"against raised on the example inputs: {error}") from error.error

    def trusted_outputs(self) -> Tensors:
        if self.trusted_run:
            return self.trusted_run.run.outputs
        assert self.exact
        return _exact_outputs(self.exact, self.program.values)

    def compare_outputs(self, overflows: bool = False) -> dict[str, Mismatch | None]:
        """By output. Empty without trusted code."""
        reference: CodeReference | None = NumpyReference(self.exact, self.plain) if self.exact else self.trusted_run
        return compare_outputs(reference, self.plain.run.outputs, overflows) if reference else {}

    def compare_gradient(self, name: str, thorough: bool = True) -> GradientComparison:
        """Unless `thorough`, differences move the elements in a few groups only."""
        actual = self.plain.run.gradients[name]
        if self.trusted_run and self.trusted_run.function.wrt:
            return compare_gradient(self.trusted_run, name, actual)
        if self.request.surrogate.match(name):
            return surrogate_comparison(name, actual)
        comparison = (self.gradients if thorough else self._in_few_groups).judge(name)
        if not self.exact and self._in_float32:
            comparison = self._in_float32.review(name, comparison)
        if comparison.mismatch and comparison.mismatch.diagnosis == "zero-gradient":
            return replace(comparison, mismatch=unwritten_buffer(self.program, name) or comparison.mismatch)
        return comparison

    def _is_own_noise(self, mismatch: Mismatch) -> bool:
        """Whether a slight fault is only rounding that a degenerate input amplifies, as a row of one does in a norm.

        Trusted code may cancel exactly there, so its own jitter shows nothing.
        """
        worst = mismatch.deviation
        if (
            worst is None
            or mismatch.key is None
            or not is_float(self.plain.run.outputs.get(mismatch.key.name, np.ones(1)))
        ):
            return False
        largest = abs(worst.actual - worst.expected)
        slight = largest <= min(4 * self.plain.precision.relative**0.5, 0.05) * (1 + abs(worst.expected))
        return slight and largest <= 4 * self.plain.spread(mismatch.key, 4).max()

    def output_faults(self, overflows: bool = False) -> Iterator[Mismatch]:
        """At inputs that dlconform chose."""
        return (each for each in self.compare_outputs(overflows).values() if each and not self._is_own_noise(each))

    def gradient_faults(self) -> Iterator[Mismatch]:
        """At inputs that dlconform chose. Differences move the elements in a few groups only."""
        found = (self.compare_gradient(name, thorough=False).mismatch for name in self.program.wrt)
        return (each for each in found if each and not self._is_own_noise(each))

    @functools.cached_property
    def gradients(self) -> GradientCheck:
        return GradientCheck(self.plain, functools.partial(_examine, WORK), self.exact)

    @functools.cached_property
    def _in_float32(self) -> Float32Copy | None:
        return Float32Copy.of(self.plain, functools.partial(_examine, WORK))

    @functools.cached_property
    def _in_few_groups(self) -> GradientCheck:
        return GradientCheck(self.plain, functools.partial(_examine, 0), self.exact)


def _written(request: Request, probe: Program, outputs: Tensors | None) -> tuple[str, ...]:
    """The inputs that the trusted code writes to, and in which the function must leave the same."""
    if request.against:
        try:
            return tuple(replace(probe, function=request.against).changed_inputs())
        except CodeRaised as error:
            raise TrustedRaised(f"against raised on the example inputs: {error}") from error.error
    if not request.reference:
        return ()
    exact = functools.partial(_call_reference, request.reference, replace(probe, written=tuple(probe.values)))
    left = _exact_outputs(exact, probe.values)
    changed = [name for name, value in probe.values.items() if not same({"": left[afterwards(name)]}, {"": value})]
    # NumPy code often uses its arguments as scratch space, as in x -= x.max().
    return tuple(name for name in changed if not outputs or name in probe.changed_inputs())


def _trusted(against: Program) -> Program:
    """With cotangents in its own dtypes, or forward only if it has no gradient."""
    _, outputs = against.first_run()
    if any(not is_float(outputs[name]) or outputs[name].shape != g.shape for name, g in against.cotangents.items()):
        return against.forward_only()
    cotangents = {name: stored_like(value, outputs[name]) for name, value in against.cotangents.items()}
    against = replace(against, cotangents=cotangents, arithmetic=against.dtype)
    try:
        return (
            against
            if against.wrt and any(g is not None for g in against.run().gradients.values())
            else against.forward_only()
        )
    except CodeRaised:
        return against.forward_only()


def _has_gradient(program: Program) -> bool:
    try:
        return any(gradient is not None for gradient in program.run().gradients.values())
    except CodeRaised as error:
        return not program.backend.lacks_gradient(error.error)


def _exact_outputs(exact: NumpyFunction, values: Tensors) -> Tensors:
    try:
        return {
            name: np.asarray(y) for name, y in exact({name: np.array(widen(x)) for name, x in values.items()}).items()
        }
    except CodeRaised as error:
        raise TrustedRaised(f"reference raised on the example inputs, as NumPy arrays: {error}") from error.error


def _call_reference(reference: Callable[..., Any], program: Program, values: dict[str, Any]) -> dict[str, Any]:
    """The outputs of the user's NumPy function, under the names of the framework's."""
    program.state.restore()
    inputs, keywords = program.arguments.filled(values)
    with users_code():
        result = reference(*inputs, **keywords)
    if isbox(result) and isinstance(getval(result), tuple | list):
        result = list(result)
    kinds = np.ndarray | np.generic | float | int
    return program.named(trees.leaves(result, "output", lambda leaf: isinstance(getval(leaf), kinds)), values)


def _examine(work: float, differences: DifferenceReference, name: str) -> GradientComparison:
    """Only differences can fail a gradient: autograd has its own subgradients, and plain NumPy can mislead it."""
    program, doubtful = differences.function, None
    if differences.exact and (whole := differences.exact.gradients):
        claim = wide(differences.claims[name])
        budget = differences.plain.narrowest(Key("gradients", name)).budget.ravel()
        excess = np.nan_to_num(np.abs(claim - whole[name].ravel()) / budget, nan=np.inf)
        if excess.max() <= 1 and claim.any():
            scale_resolution = float(budget.max() / np.abs(claim).max())
            return GradientComparison(None, 4 * norm(budget) / norm(claim), scale_resolution, "each element alone")
        excess[~np.isfinite(claim) | ~program.movable(name)] = 0
        doubtful = _worst(excess)
    elements = sum(value.size for value in (*program.values.values(), *program.cotangents.values()))
    groups = min(_MOST_GROUPS, int(work / elements / len(program.wrt)))
    return DirectionSearch(differences, name).elementwise(groups, doubtful)


def _worst(excess: Array) -> Array:
    order = np.argsort(-excess)[:_MOST_DOUBTFUL]
    return order[excess[order] > 1]
