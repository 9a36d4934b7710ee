"""Finds the modules whose own backward pass is wrong.

Let every weight and input move a little. Across a module whose backward is right, the change of its outputs times
their cotangents equals the change of its inputs and weights times their gradients, whatever is wrong elsewhere. Two
forward passes give that balance for all modules at once, on the values and cotangents that each really got.
"""

import collections
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dlconform._compare.differences.dense import DRAWS, LUCK, DenseDifferences, Slope, diagnose_slopes, percent
from dlconform._compare.function import dot, norm, wide
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.layers import Trace, tapped_run
from dlconform._inprocess.program import Program
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch


def _zeros() -> Array:
    return np.zeros(DRAWS)


@dataclass
class Balance:
    """One module's own code, without its submodules. The arrays have one number for each direction."""

    module: str
    """Empty for the model itself."""
    label: str
    parameters: list[str] = field(default_factory=list)
    measured: Array = field(default_factory=_zeros)
    """The slope through what it hands on: its results, and its submodules' arguments."""
    by_inputs: Array = field(default_factory=_zeros)
    """The slope that it claims through its arguments."""
    by_results: Array = field(default_factory=_zeros)
    """The same through its submodules' results."""
    by_parameters: Array = field(default_factory=_zeros)
    bar: Array = field(default_factory=_zeros)

    @property
    def miss(self) -> Array:
        return np.asarray(self.by_inputs + self.by_results + self.by_parameters - self.measured)

    def mismatch(self) -> Mismatch:
        none = _zeros()
        parts = [
            ("its gradients", self.by_inputs + self.by_results + self.by_parameters, none),
            ("its inputs' gradient", self.by_inputs, self.by_results + self.by_parameters),
            ("its parameters' gradient", self.by_parameters, self.by_results + self.by_inputs),
        ]
        found = [
            (what, diagnose_slopes(what, list(map(Slope, claimed, self.measured - rest, self.bar)), none + 1))
            for what, claimed, rest in parts
            if claimed.any() or not rest.any()
        ]
        what, pattern = next((each for each in found if each[1].diagnosis == "scaled"), found[0])
        if pattern.scale is not None:
            detail = f"{what} {'are' if what.endswith('s') else 'is'} {pattern.scale:.4g} times the true slope"
        elif (np.abs(self.measured) <= self.bar).all():
            detail = f"{what} claim a slope where the true one is 0"
        else:
            share = norm(self.miss) / norm(self.measured)
            detail = f"{what} miss the true slope through it by about {percent(share)}"
        return wrong_backward(self.label, detail, pattern)


def wrong_backward(label: str, detail: str, pattern: Mismatch) -> Mismatch:
    statement = f"the backward pass of {label} is wrong: on the values and cotangents that it got, {detail}"
    remark = ". If that is meant, name the module in surrogate="
    return Mismatch(pattern.diagnosis, statement, scale=pattern.scale, remark=remark)


@dataclass(frozen=True)
class Blame:
    wrong: list[Balance]
    """The last in the forward pass comes first."""
    after: list[str]
    """The parameters of the modules that end after all of those."""
    resolutions: dict[str, float]
    """By tensor: the least error that its own module's balance would have shown."""


def blame(
    differences: DenseDifferences, names: Sequence[str], subject: str, slight: Array | None = None
) -> Blame | None:
    """The modules that are wrong for these tensors. None if the modules' calls cannot be followed.

    `slight` is a miss of the whole model that is within its tolerance. Each module is then held to the size of its own
    inputs' gradient, however little that adds to any parameter's, and is wrong only if that explains the miss.
    """
    program = differences.function
    assert isinstance(program, Program)
    try:
        trace = Trace(program)
        balances = _balances(differences, program, trace, names, subject, slight is not None)
    except (CodeRaised, _Untraceable):
        return None
    wrong = [each for each in balances if norm(each.miss) > 2 * norm(each.bar)]
    # A value that bypasses the calls, as through a cache or a parent's use of a weight, unsettles two balances alike.
    for one, other in list(itertools.combinations(wrong, 2)):
        if norm(one.miss + other.miss) <= norm(one.bar + other.bar):
            wrong = [each for each in wrong if each is not one and each is not other]
    total, bar = sum((each.miss for each in wrong), _zeros()), sum((each.bar for each in wrong), _zeros())
    if norm(total) <= norm(bar) or (slight is not None and norm(total - slight) > norm(total) / 2):
        wrong = []
    wrong = [each for each in wrong if norm(total - each.miss) <= min(norm(bar), norm(total) / 50)][:1] or wrong
    last = max((at for at, each in enumerate(balances) if any(each is other for other in wrong)), default=-1)
    resolutions = {
        name: LUCK * float(each.bar.max()) / unit
        for each in balances
        for name in each.parameters
        if (unit := differences.unit([name]))
    }
    return Blame(wrong[::-1], [name for each in balances[last + 1 :] for name in each.parameters], resolutions)


class _Untraceable(Exception):
    """The model computes something else once it is watched, or calls other modules once its weights have moved."""


def _balances(
    differences: DenseDifferences, program: Program, trace: Trace, names: Sequence[str], subject: str, finely: bool
) -> list[Balance]:
    balances = {call.module: Balance(call.module, call.label) for call in trace.calls} | {"": Balance("", subject)}
    for name in names:
        _owner(program, name, balances).parameters.append(name)
    # A long step is one that a float32 kernel inside a float64 model does not round away.
    step = max(1.0, differences.longest(names, 1e3, 1e-3)) if finely else 1.0
    # Each value is measured for the module that hands it on, and claimed by the one that gets it.
    arguments = {key: (call.caller, call.module) for call in trace.calls for key in call.inputs}
    edges = arguments | {key: (call.module, call.caller) for call in trace.calls for key in call.outputs}
    run, cotangents = None, dict(program.cotangents)
    for draw in range(DRAWS):
        direction = differences.direction(names, draw)
        changes, noises = _changes(differences, trace, direction, step)
        if run is None:
            run = _tapped(differences, trace, [key for key in edges if changes[key].any()])
            cotangents |= {key: found for key in edges if (found := run.gradients.get(key)) is not None}
        inflows = collections.defaultdict[int, float](float)
        for key, cotangent in cotangents.items():
            slope, error = dot(cotangent, changes[key]), norm(cotangent * noises[key])
            giver, taker = edges.get(key, ("", None))
            balances[giver].measured[draw] += slope
            balances[giver].bar[draw] += error
            if taker is not None:
                (balances[taker].by_inputs if key in arguments else balances[taker].by_results)[draw] += slope
                balances[taker].bar[draw] += error
                inflows[id(balances[taker])] += norm(cotangent * changes[key])
        for each in _distinct(balances):
            size = min(differences.unit(names) / 4, (finely and inflows[id(each)]) or math.inf)
            each.bar[draw] += differences.tolerance * size + differences.noise
            for name in each.parameters:
                each.by_parameters[draw] += dot(
                    differences.gradient(name, run), direction[name] if differences.sharp else changes[name]
                )
    return _distinct(balances)


def _changes(differences: DenseDifferences, trace: Trace, direction: Tensors, step: float) -> tuple[Tensors, Tensors]:
    """The slope of every value between the modules, and for each element the error that it may have."""
    program, values = differences.function, trace.values | trace.outputs
    assert isinstance(program, Program)
    # By part of the step: its weight in the slope, and in the difference between the two sides, which is rounding and
    # kinks. Unless the step is tiny, half steps take the curvature out of both.
    stencil = {1.0: (1 / 2, 1.0), -1.0: (-1 / 2, 1.0)}
    if step > 1 or not differences.sharp:
        stencil = {1.0: (-1 / 6, 0.5), -1.0: (1 / 6, 0.5), 0.5: (4 / 3, -2.0), -0.5: (-4 / 3, -2.0)}
    if not differences.sharp:  # rounding changes how far the weights move
        values |= {name: program.values[name] for name in direction}
    changes, noises = (dict.fromkeys(values, np.zeros(())) for _ in range(2))
    for part, (odd, even) in stencil.items():
        moved = differences.moved(direction, part * step)
        there = Trace(program, moved)
        moved |= there.values | there.outputs
        for key, value in values.items():
            if key not in moved or moved[key].shape != value.shape:
                raise _Untraceable
            change = np.nan_to_num(wide(moved[key]) - value, posinf=0, neginf=0) / step
            changes[key], noises[key] = changes[key] + odd * change, noises[key] + even * change
    for key, value in values.items():
        noises[key] = np.abs(noises[key]) + 2 * differences.roundoff / step * np.abs(wide(value)) * (changes[key] != 0)
    return changes, noises


def _tapped(differences: DenseDifferences, trace: Trace, keys: Sequence[str]) -> Run:
    assert isinstance(differences.function, Program)
    run = tapped_run(differences.function, trace, keys)
    change = [wide(run.outputs[name]) - trace.outputs[name] for name in differences.function.cotangents]
    if any(norm(each) > differences.tolerance * differences.output_size for each in change):
        raise _Untraceable
    return run


def _owner(program: Program, name: str, balances: dict[str, Balance]) -> Balance:
    """The nearest module that was called. Those that share a tied weight get one balance between them."""
    assert program.handle
    modules = []
    for module in program.handle.owners(name) if name in program.handle.parameters else [""]:
        while module not in balances:
            module = module.rpartition(".")[0]
        modules.append(module)
    first, *others = (balances[module] for module in modules)
    for other in others:
        if other is not first:
            first.label, first.parameters = f"{first.label} or {other.label}", first.parameters + other.parameters
            balances.update({module: first for module, each in balances.items() if each is other})
    return first


def _distinct(balances: dict[str, Balance]) -> list[Balance]:
    return list({id(each): each for each in balances.values()}.values())
