"""`check_op`."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlconform._compare.comparison import judge, modified_inputs
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess import trees
from dlconform._inprocess.backends import backend_of, isolated, random_states_kept, reseed
from dlconform._inprocess.errors import BadType, BadValue, CodeRaised, described
from dlconform._inprocess.example import COTANGENT, Example, Request, TrustedRaised
from dlconform._inprocess.intent import Domain, Domains, Globs, Names
from dlconform._inprocess.interface import InProcessBackend
from dlconform._inprocess.parity import report_raising
from dlconform._inprocess.program import Program
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.results import ResultCollector, Results, first_of
from dlconform._inprocess.second_order import check_second_order
from dlconform._inprocess.state import captured
from dlconform._inprocess.sweep import Sweep, SweepCheck, SweepRaised
from dlconform._inprocess.values import check_values
from dlconform._inprocess.variants import check_call_variants, check_without_gradients, judge_uninitialized
from dlconform._model.mismatch import Mismatch


def check_op(
    fn: Callable[..., Any],
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    against: Callable[..., Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    sweep: Callable[..., Any] | None = None,
    order: int = 1,
    domain: Mapping[str, Domain] | None = None,
    overwrites: Names = (),
    surrogate: Names = (),
) -> Results:
    """Check `fn(*inputs, **kwargs)` and its gradients, in this process and on every device present.

    Args:
        fn: A torch, TensorFlow, JAX or MXNet callable. It returns a tensor, or tuples, lists and dicts of them.
        inputs: Its arguments. Tensors, nested or not, are copied; anything else is passed as it is. If some
            floating-point tensors are marked as needing a gradient, those are differentiated, and else all are.
        reference: The same function in NumPy, which is called with float64 arrays. With it or `against`, the outputs
            are checked too, also at awkward values. Without, the gradients are held to differences of `fn` itself.
        against: Trusted code in the same framework. Outputs, gradients and what is left in the inputs must agree.
        kwargs: Keyword arguments, which are treated as `inputs` are.
        sweep: A function from integer sizes to a tuple of inputs. The smallest sizes that fail are reported. With
            it, `inputs` may be left out.
        order: 2 also checks second derivatives.
        domain: By an input's name, the values that may be tried in it: `(low, high)`, or a function that takes a
            NumPy array and says which elements are allowed.
        overwrites: The inputs that `fn` may use as scratch space, and "cotangent" if its backward pass does so.
        surrogate: The inputs whose gradient is not the derivative on purpose, or True for all.

    Returns:
        One result for each check. A void one, which could not be decided, also gives a warning.

    Raises:
        ConformanceError: A check failed. Its `results` say which, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    _refuse_bad_options(fn, reference, against, order)
    intent = Domains(domain), Globs("overwrites", overwrites), Globs("surrogate", surrogate)
    request, sizes = Request(fn, reference, against, kwargs, *intent), None if sweep is None else Sweep(sweep)
    backend_name, backend = _backend(inputs or (_first_inputs(sizes) if sizes else ()), kwargs)
    with isolated(backend), Progress(_name_of(fn)) as progress, contextlib.ExitStack() as stack:
        if sizes and not inputs:
            inputs = tuple(_inputs_that_run(request, sizes, backend, progress))
        program = request.program(backend, inputs, progress)
        stack.callback(program.state.restore)
        request.overwrites.require_matches([*program.values, COTANGENT])
        request.surrogate.require_matches(program.values)
        request.domains.names.require_matches(program.values)
        try:
            example = Example.of(request, program)
        except CodeRaised as error:
            raise BadValue(f"the function raised on the example inputs: {error}") from error.error
        collector = ResultCollector(_name_of(fn), backend_name, program.device, example.program.dtype)
        _check(example, order, collector)
        if sizes:
            SweepCheck(sizes, example).check(collector)
    return collector.close()


def _refuse_bad_options(fn: Any, reference: Any, against: Any, order: Any) -> None:
    if not callable(fn):
        raise BadType(f"check_op takes the function itself, then its inputs, but got a {type(fn).__name__} first")
    if reference is not None and not callable(reference):
        raise BadType(f"reference must be a function of NumPy arrays, not a {type(reference).__name__}")
    if against is not None and not callable(against):
        raise BadType(f"against must be a function of the framework's tensors, not a {type(against).__name__}")
    if reference is not None and against is not None:
        raise BadValue("give reference or against, not both")
    if order not in (1, 2):
        raise BadValue(f"order must be 1 or 2, not {order!r}")


def _backend(inputs: Sequence[Any], keywords: Any) -> tuple[str, InProcessBackend]:
    given = [*inputs, *(keywords.values() if isinstance(keywords, Mapping) else ())]
    kinds = ", ".join(type(value).__name__ for value in given) or "none"
    complaint = f"check_op needs a framework's tensors as example inputs, but got: {kinds}."
    return backend_of(trees.leaves(given, "", lambda leaf: True).values(), complaint, look_inside=True)


def _first_inputs(sweep: Sweep) -> Sequence[Any]:
    """Only to tell the framework."""
    with random_states_kept():
        for sizes in sweep.starts()[:-1]:
            with contextlib.suppress(SweepRaised):
                return sweep.inputs(sizes)
        return sweep.inputs(sweep.starts()[-1])


def _inputs_that_run(request: Request, sweep: Sweep, backend: InProcessBackend, progress: Progress) -> Sequence[Any]:
    """If there are none, the first that the sweep gives, whose error is then reported."""
    made = []
    for sizes in sweep.starts():
        if backend.always_seeded:
            reseed(backend, 0)
        with contextlib.suppress(SweepRaised, TrustedRaised, CodeRaised), contextlib.ExitStack() as stack:
            made.append(sweep.inputs(sizes))
            program = request.program(backend, made[-1], progress)
            stack.callback(program.state.restore)
            Example.of(request, program)
            return made[-1]
    return made[0]


def _check(example: Example, order: int, collector: ResultCollector) -> None:
    program, errors = example.program, {}
    home = _check_device(example, order, collector)
    _check_registration(program, collector)
    for device in (device for device in program.backend.devices() if device != program.device):
        there = example.on(device)
        try:
            there.program.first_run()
        except CodeRaised as error:
            errors[device] = error
            continue
        away = _check_device(there, order, collector)
        if home and away and program.is_random:
            message = "the function draws random numbers, and devices differ in those"
            collector.add("parity", suite="device_parity", device=device, outcome="unsupported", message=message)
        elif home and away:
            mismatch = first_of(judge(home, away.run).mismatches, f", as on {program.device}")
            collector.add("parity", mismatch, suite="device_parity", device=device)
    # Tensors that the function holds on to stay where they are, so it cannot be expected to run elsewhere.
    held = trees.leaves(
        captured(program.function), "", lambda x: program.backend.is_tensor(x) or program.backend.is_model(x)
    )
    report_raising(errors, [] if held else program.backend.devices(), "plain", collector, suite="gradients")


def _check_device(example: Example, order: int, collector: ResultCollector) -> TrustedReference | None:
    """Run every check on one device. Returns the plain run, if it is right."""
    program, first = example.program, len(collector.results)
    add = functools.partial(collector.add, device=program.device)

    def failed(*harmless: str) -> bool:
        return any(result.diagnosis not in (None, *harmless) for result in collector.results[first:])

    try:
        plain, again = example.plain, program.run()
    except CodeRaised as error:
        add("plain", _why_it_raised(program, error))
        return None
    example = _check_outputs(example, collector)
    add("intact", first_of(modified_inputs(plain, plain.run)))
    add("second-run", judge_uninitialized(plain) or first_of(plain.judge_second_run(again)))
    if program.wrt:
        check_without_gradients(plain, collector)
    if failed("input-modified"):
        return None
    if program.wrt and not any(cotangent.any() for cotangent in program.cotangents.values()):
        raise BadValue("every output is NaN or infinite. Choose example inputs inside the function's domain.")
    for name in example.no_gradient:
        add(f"d/d{name}", outcome="unsupported", message="the function has no gradient, so it is checked forward only")
    for name in program.wrt:
        _check_gradient(example, name, collector)
    if failed():
        return None
    check_call_variants(plain, collector)
    if example.trusted or example.exact:
        check_values(example, collector)
    if order == 2 and program.wrt:
        check_second_order(example, collector)
    return plain


def _check_outputs(example: Example, collector: ResultCollector) -> Example:
    """Returns the example, without its trusted code if that cannot be compared with."""
    add = functools.partial(collector.add, device=example.program.device)
    outputs = example.compare_outputs()
    if any(outputs.values()) and example.trusted and example.program.is_random and example.trusted.is_random:
        add("output", outcome="void", message="the outputs were not compared: the two draw other random numbers")
        return replace(example, trusted=None)
    for name, mismatch in outputs.items():
        add(name, mismatch)
    return example


def _check_gradient(example: Example, name: str, collector: ResultCollector) -> None:
    program, plain = example.program, example.plain
    program.progress.stage(f"d/d{name} on {program.device}")
    comparison = example.compare_gradient(name)
    negligible = comparison.is_undecided and np.isfinite(plain.gradient(name)).any() and plain.is_negligible(name)
    notes = {"kink": "any subgradient passes here"} if not example.trusted and name in example.gradients.kinked else {}
    collector.add_gradient(name, comparison, bool(negligible), program.device, notes)


def _check_registration(program: Program, collector: ResultCollector) -> None:
    inputs, keywords = list(program.arguments.positional.values()), program.arguments.keywords
    for variant, check in program.backend.own_checks(program.function, inputs, keywords).items():
        program.progress.stage(variant)
        try:
            check()
        except Exception as error:
            collector.add(variant, Mismatch("raised", f"{variant} raised {described(error)}"))
        else:
            collector.add(variant)


def _why_it_raised(program: Program, error: CodeRaised) -> Mismatch:
    """It has run without gradients."""
    try:
        program.forward()
    except CodeRaised:
        untracked = program.run(cotangents={}, wrt=())
        raised = Mismatch("raised", f"when its inputs need gradients, it raised {error}")
        return first_of(modified_inputs(TrustedReference(program, untracked), untracked)) or raised
    return Mismatch("raised", f"the backward pass raised {error}")


def _name_of(fn: Any) -> str:
    owner = getattr(fn, "__self__", None)
    named = owner if isinstance(owner, type) else getattr(fn, "func", fn)
    return str(getattr(named, "__name__", type(named).__name__))
