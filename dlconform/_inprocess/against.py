"""Compares a model with a trusted one: its outputs, what it leaves in its inputs, and its gradients."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dlconform._compare.agreement import compare_outputs
from dlconform._compare.comparison import judge
from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.function import coarsest, norm, wide
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.divergence import Observation, diverging_backward, first_diverging
from dlconform._inprocess.errors import BadValue, CodeRaised
from dlconform._inprocess.interface import ModelHandle
from dlconform._inprocess.parity import without_dropout
from dlconform._inprocess.points import AGREEMENT, half_precision_noise
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, stored_like
from dlconform._model.mismatch import Key, Mismatch


def check_against(
    program: Program, handle: ModelHandle, values: Tensors, names: Sequence[str], collector: ResultCollector
) -> set[str]:
    """`handle` is the trusted model's, and `values` its weights. Returns the `names` whose gradients have a result."""
    assert program.handle
    program.progress.stage("against the trusted model")
    pairs = _paired(program, handle, values)
    try:
        program, trusted = _alike(program, handle, values, pairs)
        reference = TrustedReference(trusted)
    except CodeRaised as error:
        raise BadValue(f"against raised on the example inputs: {error}") from error.error
    assert program.handle
    run = program.run()
    outputs = _compare_outputs(program, run, reference)
    with contextlib.ExitStack() as stack:
        if calmed := any(outputs.values()) and (program.is_random or trusted.is_random):
            stack.enter_context(without_dropout(program.handle))
            stack.enter_context(without_dropout(handle))
            if replace(program).is_random or replace(trusted).is_random:
                message = "the models draw other random numbers even without dropout, so they were not compared"
                collector.add_once("output", outcome="void", message=message)
                return set()
            reference, run = TrustedReference(trusted), program.run()
            outputs = _compare_outputs(program, run, reference)
        if any(outputs.values()):
            call = first_diverging(reference, Observation.of(program, False))
            remark = (
                f"The first module that diverges is {call.label}" if call else "No module diverges before the output"
            )
            for name, mismatch in outputs.items():
                mismatch = mismatch and replace(mismatch, remark=f", as in the trusted model. {remark}")
                collector.add_once(name, mismatch, notes={"module": call.module} if call and mismatch else {})
            return set()
        for name in outputs:
            collector.add_once(name)
        judged = {name: pairs.get(name, name) for name in names if pairs.get(name, name) in trusted.wrt}
        return _compare_gradients(program, run, reference, judged, collector, settles=not calmed)


def _compare_outputs(program: Program, run: Run, reference: TrustedReference) -> dict[str, Mismatch | None]:
    """A model that is set to compute in a coarser format than its weights', as under FSDP, may return that format."""
    assert program.handle
    outputs, stored = dict(run.outputs), {dtype_of(program.values[name]) for name in program.handle.parameters}
    for name, actual in run.outputs.items():
        if dtype_of(actual) in program.handle.dtypes() and dtype_of(actual) not in stored:
            outputs[name] = stored_like(actual, reference.output(name))
    return compare_outputs(reference, outputs)


def _paired(program: Program, handle: ModelHandle, values: Tensors) -> dict[str, str]:
    """The trusted model's name for each parameter that it shares: by name, or else by order if all shapes fit."""
    assert program.handle
    mine, theirs = program.handle.parameters, {handle.plain_name(name): name for name in handle.parameters}
    pairs = {name: theirs[plain] for name in mine if (plain := program.handle.plain_name(name)) in theirs}
    if not pairs and [program.values[name].shape for name in mine] == [value.shape for value in values.values()]:
        pairs = dict(zip(mine, values, strict=True))
    # A fused or reordered weight has the name of another and not its values.
    return {
        name: other
        for name, other in pairs.items()
        if program.values[name].shape == values[other].shape
        and norm(wide(program.values[name]) - values[other]) <= 0.01 * norm(wide(values[other]))
    }


def _alike(program: Program, handle: ModelHandle, values: Tensors, pairs: dict[str, str]) -> tuple[Program, Program]:
    """Both models as programs with the same outputs, cotangents and precision."""
    assert program.handle
    inputs = {name: value for name, value in program.values.items() if name not in program.handle.parameters}
    wrt = [pairs.get(name, name) for name in program.wrt if name in inputs or name in pairs]
    trusted = replace(
        program,
        function=handle,
        handle=handle,
        values=inputs | values,
        wrt=tuple(name for name in wrt if name not in handle.frozen),
        output_names=tuple(program.forward()),
    ).with_arithmetic()
    outputs = trusted.forward()
    written = tuple(dict.fromkeys([*program.changed_inputs(), *trusted.changed_inputs()]))
    fitting = all(outputs[name].shape == value.shape for name, value in program.cotangents.items())
    cotangents = {name: stored_like(value, outputs[name]) for name, value in program.cotangents.items()}
    trusted = replace(
        trusted, cotangents=cotangents, written=written, arithmetic=coarsest([program.dtype, trusted.dtype])
    )
    return replace(program, written=written), trusted if fitting and trusted.wrt else trusted.forward_only()


def _compare_gradients(
    program: Program,
    run: Run,
    reference: TrustedReference,
    pairs: dict[str, str],
    collector: ResultCollector,
    settles: bool,
) -> set[str]:
    """Gradients that neither plainly agree nor plainly differ are left to differences, and so are those of zeros."""
    wrong, close, share = dict[str, Mismatch](), [], max(AGREEMENT, reference.precision.relative)
    own = TrustedReference(program, run)
    for name, theirs in pairs.items():
        actual, expected = run.gradients[name], reference.gradient(theirs)
        error = math.inf if actual is None else norm(actual - expected) + (math.inf if np.isnan(actual).any() else 0)
        if error > 16 * reference.precision.relative * norm(expected):
            found = judge(reference.limited_to(Key("gradients", theirs)), Run({}, {theirs: actual})).mismatches
            if found and error > half_precision_noise(own, name):
                wrong[name] = replace(found[0], remark=", as in the trusted model")
        is_undecided = name not in wrong and share * norm(expected) < error < math.inf
        if is_undecided and actual is not None and (factor := reference.factor(theirs, actual)) is not None:
            wrong[name] = Mismatch("scaled", f"d/d{name} is {factor:.3g} times the trusted model's", scale=factor)
        if name not in wrong and settles and expected.any() and error <= share * norm(expected):
            close.append(name)
    for name in close:
        collector.add_gradient(name, GradientComparison(None, share, share, "against the trusted model"), False)
    call = diverging_backward(reference, Observation.of(program, True)) if wrong else None
    add = functools.partial(collector.add, notes={"module": call.module} if call else {})
    if call and program.handle:
        nearest = next(reversed(wrong.values()))
        statement = f"the backward pass of {call.label} is the first that diverges from the trusted model's"
        add(f"backward:{call.module}", Mismatch(nearest.diagnosis, statement, scale=nearest.scale))
    for name, mismatch in reversed(wrong.items()):
        if call and program.handle and call.module not in program.handle.owners(name):
            collector.add_unjudged(name, [call.module])
        else:
            add(f"d/d{name}", mismatch)
    return {*wrong, *close}
