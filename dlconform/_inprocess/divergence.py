"""Names the module at which two runs of a model part: on two devices, or under test and trusted."""

import collections
import contextlib
from dataclasses import dataclass

from dlconform._compare.comparison import compare
from dlconform._compare.function import norm, wide
from dlconform._compare.jitter import largest_change
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.layers import ModuleCall, Trace, tapped_run
from dlconform._inprocess.program import Program
from dlconform._model.concrete import Tensors
from dlconform._model.graph import Array

CallId = tuple[str, int]
"""A module's plain name, and how often it had been called before."""


@dataclass
class Observation:
    """What passed between a model's modules in one run."""

    calls: dict[CallId, ModuleCall]
    values: Tensors
    gradients: dict[str, Array | None]
    """The values' cotangents, and the parameters' gradients under their plain names."""
    parameters: dict[str, list[str]]
    """By module."""

    @classmethod
    def of(cls, program: Program, backward: bool, changes: Tensors | None = None) -> "Observation":
        handle, trace = program.handle, Trace(program, changes)
        assert handle
        calls, counts = {}, collections.Counter[str]()
        for call in trace.calls:
            calls[handle.plain_name(call.module), counts[call.module]] = call
            counts[call.module] += 1
        gradients, parameters = {}, collections.defaultdict(list)
        with contextlib.suppress(CodeRaised):
            gradients = tapped_run(program, trace, trace.values).gradients if backward else {}
        for name in set(handle.parameters).intersection(gradients):
            gradients[handle.plain_name(name)] = gradients[name]
            parameters[handle.owners(name)[0]].append(handle.plain_name(name))
        return cls(calls, trace.values, gradients, parameters)


def first_diverging(trusted: TrustedReference, actual: Observation) -> ModuleCall | None:
    """The first module to return something else."""
    program = trusted.function
    assert isinstance(program, Program)
    expected, shaken = Observation.of(program, False), Trace(program, trusted.shaken(0)).values
    for key, call in actual.calls.items():
        for mine, theirs in zip(
            call.outputs, expected.calls[key].outputs if key in expected.calls else (), strict=False
        ):
            value = wide(expected.values[theirs])
            spread = largest_change(value, [shaken.get(theirs)]).max(initial=0.0)
            if compare(mine, actual.values[mine], program.precision.around(value).widened(spread)):
                return call
    return None


def diverging_backward(trusted: TrustedReference, actual: Observation) -> ModuleCall | None:
    """The innermost module whose gradients are much further off than the cotangents that it got."""
    program = trusted.function
    assert isinstance(program, Program)
    expected = Observation.of(program, True)
    # Gradients that are only rounding error differ by any share of themselves.
    floor = program.precision.relative * max(
        (norm(wide(g)) for g in expected.gradients.values() if g is not None), default=0
    )

    def error(mine: list[str], theirs: list[str]) -> float:
        worst = 0.0
        for one, other in zip(mine, theirs, strict=False):
            got, right = actual.gradients.get(one), expected.gradients.get(other)
            if right is not None and (got is None or got.shape == right.shape):
                worst = max(worst, norm(wide(right) - (0 if got is None else got)) / (norm(wide(right)) + floor or 1))
        return worst

    jumps = []
    for key, call in actual.calls.items():
        if theirs := expected.calls.get(key):
            own = actual.parameters[call.module]
            given = error(call.outputs, theirs.outputs)
            jumps.append((max(error(call.inputs, theirs.inputs), error(own, own)) - 10 * given, call))
    largest = max((jump for jump, _ in jumps), default=0.0)
    if largest <= program.precision.relative * 16:
        return None
    suspects = [call for jump, call in jumps if jump >= largest / 100]
    callers = {call.caller for call in suspects}
    return next((call for call in reversed(suspects) if call.module not in callers), None)
