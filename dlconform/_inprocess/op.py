"""`check_op`."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from autograd.tracer import getval, isbox

from dlconform._cases.variants import ACCUMULATE, PREFILL, Variant, call_variants
from dlconform._compare.comparison import judge, modified_inputs
from dlconform._compare.differences.gradients import GradientCheck
from dlconform._compare.differences.probes import DifferenceReference
from dlconform._compare.differences.search import DirectionSearch, GradientComparison
from dlconform._compare.function import wide
from dlconform._compare.numpy_function import NumpyFunction, NumpyReference
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess import trees
from dlconform._inprocess.backends import backend_of, isolated
from dlconform._inprocess.errors import BadType, BadValue
from dlconform._inprocess.program import Program, described, named_arguments, read_all, tensors_in
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._model.call import Run
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key, Mismatch
from dlconform._model.result import Result
from dlconform._model.target import Capability

SECONDS = 8.0
"""The time, on each device, for checking large inputs in ever smaller groups of elements."""
_MOST_DOUBTFUL = 32


def check_op(fn: Callable[..., Any], *inputs: Any, reference: Callable[..., Any] | None = None) -> list[Result]:
    """Check the gradients of `fn(*inputs)`, in this process and on every device present.

    Args:
        fn: A torch, TensorFlow, JAX or MXNet callable. It returns a tensor, or tuples, lists and dicts of them.
        inputs: Its arguments. Tensors, nested or not, are copied; anything else is passed as it is. If some
            floating-point tensors are marked as needing a gradient, those are differentiated, and else all are.
        reference: The same function in NumPy, which is called with float64 arrays. With one, the outputs are checked
            too. Without, the gradients are held to extrapolated differences of `fn` itself.

    Returns:
        One result for each check. A void one, which could not be decided, also gives a warning.

    Raises:
        ConformanceError: A check failed. Its `results` say which, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise BadType(f"check_op takes the function itself, then its inputs, but got a {type(fn).__name__} first")
    if reference is not None and not callable(reference):
        raise BadType(f"reference must be a function of NumPy arrays, not a {type(reference).__name__}")
    kinds = ", ".join(type(value).__name__ for value in inputs) or "none"
    objects = trees.leaves(inputs, "", lambda leaf: True).values()
    backend_name, backend = backend_of(
        objects, f"check_op needs a framework's tensors as example inputs, but got: {kinds}."
    )
    arguments = named_arguments(fn, inputs)
    tensors = tensors_in(backend, arguments)
    with isolated(backend):
        values = read_all(backend, tensors)
        floats = [name for name, value in values.items() if is_float(value) and value.size]
        if not floats:
            raise BadValue("there is nothing to differentiate: no input is a floating-point tensor with elements")
        wrt = tuple([name for name in floats if backend.is_marked(tensors[name])] or floats)
        device = backend.device_of(tensors[wrt[0]])
        program = Program(backend=backend, function=fn, arguments=arguments, values=values, wrt=wrt, device=device)
        collector = ResultCollector(_name_of(fn), backend_name, program.device, program.dtype)
        _check(program, reference, collector)
    return collector.close()


def _check(program: Program, reference: Callable[..., Any] | None, collector: ResultCollector) -> None:
    try:
        outputs = program.forward()
    except Exception as error:
        collector.add("plain", _why_it_raised(program, error))
        return
    program = program.prepared(outputs)
    if not any(each.any() for each in program.cotangents.values()):
        raise BadValue("every output is NaN or infinite. Choose example inputs inside the function's domain.")
    collector.dtype = program.dtype
    exact = functools.partial(_call_reference, reference, program, list(outputs)) if reference else None
    home = _check_device(program, exact, collector)
    for device in program.backend.devices():
        if device == program.device:
            continue
        there = replace(program, device=device)
        try:
            there.forward()
        except Exception as error:
            collector.add("plain", outcome="unsupported", message=described(error), device=device)
            continue
        away = _check_device(there, exact, collector)
        if home and away and not program.is_random():
            mismatch = first_of(judge(home, away.run).mismatches, f", as on {program.device}")
            collector.add("parity", mismatch, suite="device_parity", device=device)


def _check_device(program: Program, exact: NumpyFunction | None, collector: ResultCollector) -> TrustedReference | None:
    """Run every check on one device. Returns the plain run, if it is right."""
    add = functools.partial(collector.add, device=program.device)
    try:
        plain = TrustedReference(program)
        again = program.run()
    except Exception as error:
        add("plain", Mismatch("raised", f"the backward pass raised {described(error)}"))
        return None
    first = len(collector.results)
    for name, mismatch in (_judge_outputs(exact, plain) if exact else {}).items():
        add(name, mismatch)
    add("intact", first_of(modified_inputs(plain, plain.run)))
    add("second-run", first_of(plain.judge_second_run(again)))
    if any(result.diagnosis not in (None, "input-modified") for result in collector.results[first:]):
        return None
    gradients = GradientCheck(plain, _examine, exact)
    for name in program.wrt:
        comparison = gradients.judge(name)
        if comparison.mismatch and comparison.mismatch.diagnosis == "zero-gradient":
            comparison = replace(comparison, mismatch=_unwritten(program, name) or comparison.mismatch)
        collector.add_gradient(name, comparison, gradients, program.device)
    if any(result.diagnosis for result in collector.results[first:]):
        return None
    _check_variants(program, plain, collector)
    return plain


def _check_variants(program: Program, plain: TrustedReference, collector: ResultCollector) -> None:
    add = functools.partial(collector.add, device=program.device)
    capabilities = (None, *program.backend.capabilities)
    # Random numbers are assigned in memory order, so another layout of an input changes them.
    is_random = Capability.LAYOUTS in capabilities and program.is_random()
    for variant in call_variants(plain.call):
        lays_out_an_input = any(name in program.values for name in variant.layouts)
        if variant.needs not in capabilities or (lays_out_an_input and is_random):
            continue
        try:
            add(variant.name, _judge_variant(plain, variant))
        except Exception as error:
            message = f"with {variant.words}, it raised {described(error)}"
            # An operator may insist on an input's layout, which its caller chooses. No caller chooses a cotangent's.
            if lays_out_an_input:
                add(variant.name, outcome="unsupported", message=message)
            else:
                add(variant.name, Mismatch("raised", message))


def _judge_variant(plain: TrustedReference, variant: Variant) -> Mismatch | None:
    program = plain.function
    if "broadcast" in variant.layouts.values():
        values, cotangents = (
            {name: variant.laid_out(name, value) for name, value in arrays.items()}
            for arrays in (program.values, program.cotangents)
        )
        program = replace(program, values=values, cotangents=cotangents)
        plain = TrustedReference(program)
    wrt = tuple(name for name in program.wrt if name != variant.frozen)
    options = {"wrt": wrt, "layouts": dict(variant.layouts), **variant.options_in(program.dtype)}
    comparison = judge(plain.expecting(program.call(**options)), program.run(**options))
    mismatch = first_of(comparison.mismatches, ". The plain run is right")
    if mismatch and mismatch.deviation and variant is ACCUMULATE and comparison.outputs_are_right:
        mismatch = replace(mismatch, diagnosis="not-accumulated")  # one pass is right, so the sum is at fault
    return mismatch and mismatch.when(f"with {variant.words}")


def _unwritten(program: Program, name: str) -> Mismatch | None:
    """A zero gradient may be a new buffer that backward never wrote to. A prefilled one shows that."""
    if Capability.OVERWRITE not in program.backend.capabilities:
        return None
    gradient = program.run(prefill=PREFILL).gradients[name]
    if gradient is None or not (gradient == stored_like(PREFILL, gradient)).all():
        return None
    message = f"d/d{name} is never written: its buffer keeps what it held, whether zeros or {PREFILL}"
    return Mismatch("buffer-not-written", message, f"d/d{name}")


def _judge_outputs(exact: NumpyFunction, plain: TrustedReference) -> dict[str, Mismatch | None]:
    try:
        reference = NumpyReference(exact, plain)
        names = list(reference.outputs)
    except UsageError:
        raise
    except Exception as error:
        raise BadValue(f"reference raised on the example inputs, as NumPy arrays: {described(error)}") from error
    wrong = {mismatch.tensor: mismatch for mismatch in judge(reference, Run(plain.run.outputs)).mismatches}
    return {name: wrong.get(name) for name in names}


def _call_reference(
    reference: Callable[..., Any], program: Program, names: list[str], values: dict[str, Any]
) -> dict[str, Any]:
    """The outputs of the user's NumPy function, under the `names` of the framework's."""
    result = reference(*program.filled(values))
    if isbox(result) and isinstance(getval(result), tuple | list):
        result = list(result)
    outputs = trees.leaves(result, "output", lambda leaf: isinstance(getval(leaf), np.ndarray | np.generic | float))
    if len(outputs) != len(names):
        raise BadValue(
            f"reference must return {len(names)} NumPy array(s), one for each of the function's tensors, "
            f"but returned a {type(result).__name__} with {len(outputs)}"
        )
    return outputs if set(outputs) == set(names) else dict(zip(names, outputs.values(), strict=True))


def _examine(differences: DifferenceReference, name: str) -> GradientComparison:
    """Only differences can fail a gradient: autograd has its own subgradients, and plain NumPy can mislead it."""
    program, doubtful = differences.function, None
    if differences.exact and (whole := differences.exact.gradients):
        claim = wide(differences.claims[name])
        budget = differences.plain.narrowest(Key("gradients", name)).budget.ravel()
        excess = np.nan_to_num(np.abs(claim - whole[name].ravel()) / budget, nan=np.inf)
        if excess.max() <= 1 and claim.any():
            return GradientComparison(None, float(budget.max() / np.abs(claim).max()), "each element alone")
        excess[~np.isfinite(claim) | ~program.movable(name)] = 0
        doubtful = _worst(excess)
    share = program.values[name].size / sum(program.values[each].size for each in program.wrt)
    return DirectionSearch(differences, name).elementwise(SECONDS * share, doubtful)


def _worst(excess: Array) -> Array:
    order = np.argsort(-excess)[:_MOST_DOUBTFUL]
    return order[excess[order] > 1]


def _why_it_raised(program: Program, error: Exception) -> Mismatch:
    try:
        untracked = program.run(cotangents={}, wrt=())
    except Exception:
        raise BadValue(f"the function raised on the example inputs: {described(error)}") from error
    raised = Mismatch("raised", f"when its inputs need gradients, it raised {described(error)}")
    return first_of(modified_inputs(TrustedReference(program, untracked), untracked)) or raised


def _name_of(fn: Any) -> str:
    owner = getattr(fn, "__self__", None)
    named = owner if isinstance(owner, type) else getattr(fn, "func", fn)
    return str(getattr(named, "__name__", type(named).__name__))
