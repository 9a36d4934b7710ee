"""Holds a function to its trusted code at awkward values: zeros, ties, large ones, NaN and the infinities."""

import functools

import numpy as np

from dlconform._cases.variants import Variant, value_probes
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.example import Example, TrustedRaised
from dlconform._inprocess.results import ResultCollector
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch

_REFUSALS = (AssertionError, ValueError, NotImplementedError)


def check_values(example: Example, collector: ResultCollector) -> None:
    program, domains = example.program, example.request.domains
    inputs = {name: value for name, value in program.values.items() if _is_free(value)}
    for variant, values in value_probes({name: np.asarray(value, np.float64) for name, value in inputs.items()}):
        program.progress.stage(f"with {variant.words}")
        add = functools.partial(collector.add, variant.name, device=program.device)
        changes: Tensors = {}
        for name, new in values.items():
            new = stored_like(new, inputs[name])
            changes[name] = stored_like(np.where(domains.allows(name, new), new, inputs[name]), new)
        if all(np.array_equal(new, inputs[name]) for name, new in changes.items()):
            continue
        try:
            mismatch = _judge(example.at(changes), variant)
        except (TrustedRaised, _Undefined) as error:
            why = error if isinstance(error, _Undefined) else "the trusted code raises"
            add(outcome="unsupported", message=f"with {variant.words}, {why}")
        except CodeRaised as error:
            message = f"with {variant.words}, it raised {error}"
            add(outcome="unsupported", message=message) if is_refusal(error) else add(Mismatch("raised", message))
        else:
            add(mismatch and mismatch.when(f"with {variant.words}"))


def is_refusal(error: CodeRaised) -> bool:
    """Whether code turns down on purpose what its trusted code takes. Any other error there is a fault."""
    return isinstance(error.error, _REFUSALS)


class _Undefined(Exception):
    pass


def _judge(example: Example, variant: Variant) -> Mismatch | None:
    inputs = [value for value in example.program.values.values() if is_float(value)]
    expected = example.forward_only().trusted_outputs()
    floats = [value for value in expected.values() if is_float(value)]
    finite_inputs = all(np.isfinite(value).all() for value in inputs)
    if finite_inputs and any(np.isnan(value).any() for value in floats):
        raise _Undefined("the trusted code makes NaN of finite numbers")
    # Differences cannot be taken at an infinity, and no two backward passes spread NaN alike.
    has_gradient = (finite_inputs or example.trusted_run is not None) and not any(np.isnan(x).any() for x in inputs)
    fits = all(example.program.precision.holds(value).all() for value in floats)
    cotangents = example.program.cotangents.items()
    if not (has_gradient and fits and all(np.size(expected[name]) == value.size for name, value in cotangents)):
        example = example.forward_only()
    for mismatch in example.output_faults(overflows=True):
        # Tied elements may be listed in any order, and a few jittered runs do not try them all.
        if not (variant.meets_kinks and mismatch.deviation and _is_unstable(example, mismatch.tensor)):
            return mismatch
    if example.trusted_run and not all(
        np.isfinite(example.trusted_run.gradient(x)).all() for x in example.trusted_run.call.wrt
    ):
        return None
    return next(example.gradient_faults(), None)


def _is_unstable(example: Example, name: str) -> bool:
    """Whether an integer output changes when the inputs move by a few roundings."""
    outputs = example.plain.run.outputs
    if is_float(outputs[name]):
        return False
    here, there = (example.at(example.plain.shaken(index)).forward_only().trusted_outputs()[name] for index in (0, 1))
    return not np.array_equal(here, there)


def _is_free(value: Array) -> bool:
    """Floats that are all 0 or 1, and both, are taken for a mask or for labels."""
    return is_float(value) and value.size > 0 and set(np.unique(value).tolist()) != {0, 1}
