"""Calls a user's code in other ways that must give what the plain call gave."""

import functools
from dataclasses import replace

import numpy as np

from dlconform._cases.variants import ACCUMULATE, PREFILL, Variant, call_variants
from dlconform._compare.agreement import compare_outputs
from dlconform._compare.comparison import judge
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.mismatch import Cause, Mismatch
from dlconform._model.target import Capability

_UNINITIALIZED = Cause("uninitialized", "it reads or returns memory that it never wrote to")


def check_without_gradients(plain: TrustedReference, collector: ResultCollector) -> None:
    program = _program(plain)
    add = functools.partial(collector.add, "no-grad", device=program.device)
    try:
        add(judge_without_gradients(plain))
    except CodeRaised as error:  # it may take gradients itself, as a force field does
        add(outcome="unsupported", message=f"without gradients, it raised {error}")


def judge_without_gradients(plain: TrustedReference) -> Mismatch | None:
    """Frameworks and kernels take other paths when nothing needs a gradient."""
    program = _program(plain)
    outputs = program.inference()
    kept = plain.limited_to(*(key for key in plain.keys("outputs") if key.name in outputs))
    mismatch = first_of([*filter(None, compare_outputs(kept, outputs).values())], ", as in the call with gradients")
    # Another path may draw other random numbers.
    return mismatch.when("without gradients") if mismatch and not program.is_random else None


def judge_uninitialized(plain: TrustedReference) -> Mismatch | None:
    """Memory that a kernel leaves unwritten often holds the right answer of an earlier call."""
    program = _program(plain)
    if (poisoning := program.backend.poisoning()) is None:
        return None
    try:
        with poisoning:
            run = program.run()
    except CodeRaised:
        return None
    for prefix, before, after in (("", plain.run.outputs, run.outputs), ("d/d", plain.run.gradients, run.gradients)):
        for name, old in before.items():
            new = after.get(name)
            if old is None or new is None or not is_float(old) or old.shape != new.shape:
                continue
            if (wrong := np.isnan(new) & ~np.isnan(old)).any():
                index = ",".join(map(str, np.argwhere(wrong)[0]))
                statement = f"{prefix}{name}[{index}] is NaN ({wrong.sum()} of {wrong.size} elements)"
                mismatch = Mismatch("buffer-not-written", statement, prefix + name, causes=(_UNINITIALIZED,))
                return mismatch.when("with NaN in new memory")
    return None


def check_call_variants(plain: TrustedReference, collector: ResultCollector) -> None:
    program = _program(plain)
    add = functools.partial(collector.add, device=program.device)
    capabilities = (None, *program.backend.capabilities)
    # Random numbers are assigned in memory order, so another layout of an input changes them.
    is_random = Capability.LAYOUTS in capabilities and program.is_random
    for variant in call_variants(plain.call):
        lays_out_an_input = any(name in program.values for name in variant.layouts)
        # No caller can hand over elements that share their memory, to be overwritten.
        unwritable = any(layout == "broadcast" and name in program.writable for name, layout in variant.layouts.items())
        unwritable |= variant is ACCUMULATE and bool(program.overwritten)  # its second pass needs them as they were
        if variant.needs not in capabilities or unwritable:
            continue
        if lays_out_an_input and is_random:
            add(variant.name, outcome="unsupported", message="it draws random numbers, which depend on the layout")
            continue
        try:
            add(variant.name, _judge_variant(plain, variant))
        except CodeRaised as error:
            message = f"with {variant.words}, it raised {error}"
            # An operator may insist on an input's layout, which its caller chooses. No caller chooses a cotangent's.
            if lays_out_an_input:
                add(variant.name, outcome="unsupported", message=message)
            else:
                add(variant.name, Mismatch("raised", message))


def unwritten_buffer(program: Program, name: str) -> Mismatch | None:
    """A zero gradient may be a new buffer that backward never wrote to. A prefilled one shows that."""
    if Capability.OVERWRITE not in program.backend.capabilities:
        return None
    gradient = program.run(prefill=PREFILL).gradients[name]
    if gradient is None or not (gradient == stored_like(PREFILL, gradient)).all():
        return None
    message = f"d/d{name} is never written: its buffer keeps what it held, whether zeros or {PREFILL}"
    return Mismatch("buffer-not-written", message, f"d/d{name}")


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


def _program(plain: TrustedReference) -> Program:
    assert isinstance(plain.function, Program)
    return plain.function
