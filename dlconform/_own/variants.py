"""Other ways to run the same operator, each held to the plain run."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dlconform._catalog.variants import ACCUMULATE, PREFILL, can_lay_out
from dlconform._graph import Array
from dlconform._interface import Call, Run
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding, diagnose
from dlconform._judge.verdict import buffer_faults, compare
from dlconform._own.nearby import Nearby
from dlconform._own.program import Arrays, Program, stored_like, wide


@dataclass(frozen=True)
class Variant:
    name: str
    words: str
    """Completes "with ..."."""
    options: dict[str, Any]
    """Fields of the Call."""
    values: Arrays = field(default_factory=dict)
    cotangents: Arrays = field(default_factory=dict)
    may_refuse: bool = False
    """Callers choose an input's layout, so an operator may insist on one. Nobody chooses a cotangent's."""


def variants(program: Program) -> Iterator[Variant]:
    host = program.host
    for name in program.wrt if len(program.wrt) > 1 else ():
        others = tuple(other for other in program.wrt if other != name)
        yield Variant(f"frozen:{name}", f"{name} frozen", {"wrt": others})
    if host.accumulates:
        yield Variant("accumulate", "gradients that accumulate over two passes", dict(ACCUMULATE.options))
    if host.overwrites:
        yield Variant("prefilled", f"gradient buffers that hold {PREFILL} beforehand", {"prefill": PREFILL})
    # Random numbers are dealt out in the order of memory.
    inputs = {} if host.layouts and program.is_random() else program.values
    for layout in host.layouts:
        for name, value in inputs.items():
            if can_lay_out(layout, value.shape) and (layout != "broadcast" or name in program.wrt):
                values = {name: _repeated(value)} if layout == "broadcast" else {}
                yield Variant(f"{layout}:{name}", f"a {layout} {name}", {"layouts": {name: layout}}, values, {}, True)
        fitting = {name: value for name, value in program.cotangents.items() if can_lay_out(layout, value.shape)}
        if fitting:
            repeated = {name: _repeated(value) for name, value in fitting.items() if layout == "broadcast"}
            options = {"layouts": dict.fromkeys(fitting, layout)}
            yield Variant(f"{layout}:cotangent", f"a {layout} cotangent", options, cotangents=repeated)


def judge_variant(plain: Nearby, variant: Variant) -> Finding | None:
    program = plain.program
    if variant.values or variant.cotangents:
        values, cotangents = {**program.values, **variant.values}, {**program.cotangents, **variant.cotangents}
        program = replace(program, values=values, cotangents=cotangents)
        plain = Nearby(program, program.run())
    run = program.run(**variant.options)
    finding = difference(plain, run, variant.options) or modified(program, run)
    return finding and replace(finding, message=f"with {variant.words}, {finding.message}. The plain run is right")


def unwritten(program: Program, name: str) -> Finding | None:
    """Zeros may be no more than what a new gradient buffer holds."""
    gradient = program.run(prefill=PREFILL).gradients[name] if program.host.overwrites else None
    if gradient is None or not (gradient == stored_like(PREFILL, gradient)).all():
        return None
    message = f"d/d{name} is never written: its buffer keeps what it held, whether zeros or {PREFILL}"
    return Finding("buffer-not-written", message, f"d/d{name}")


def modified(program: Program, run: Run) -> Finding | None:
    for name, after in run.inputs.items():
        is_input = name in program.values
        before = (program.values if is_input else program.cotangents)[name]
        if not np.array_equal(before, after, equal_nan=True):
            label = f"afterwards, {name}" if is_input else f"afterwards, the cotangent of {name}"
            exactly = replace(Bounds.exactly(before), free=~np.isfinite(before))
            if finding := compare(label, after, exactly):
                return replace(finding, diagnosis="input-modified")
    return None


def unrepeatable(plain: Nearby, again: Run) -> Finding | None:
    """Runs nearby would vary as much as this one, so they cannot widen the budget."""
    for kind in ("outputs", "gradients"):
        for name in getattr(again, kind):
            first, second = (plain.tensor(run, kind, name) for run in (plain.run, again))
            if np.array_equal(first, second, equal_nan=True):
                continue
            narrow = plain.narrow(kind, name)
            label = name if kind == "outputs" else f"d/d{name}"
            if finding := compare(label, second, replace(narrow, budget=16 * narrow.budget)):
                return replace(finding, diagnosis="not-repeatable", message=f"in a second run, {finding.message}")
    return None


def difference(plain: Nearby, run: Run, options: dict[str, Any] | None = None) -> Finding | None:
    """The first of `run`'s tensors that is not the plain run's, give or take rounding."""
    findings = (tensor_difference(plain, run, "outputs", name) for name in plain.run.outputs)
    finding = next(filter(None, findings), None)
    findings = (tensor_difference(plain, run, "gradients", name, options) for name in run.gradients)
    return finding or next(filter(None, findings), None)


def tensor_difference(
    plain: Nearby, run: Run, kind: str, name: str, options: dict[str, Any] | None = None
) -> Finding | None:
    gradient = kind == "gradients"
    label, expected = f"d/d{name}" if gradient else name, plain.tensor(plain.run, kind, name)
    actual = getattr(run, kind).get(name)
    if actual is None:
        diagnosis = "missing-gradient" if gradient else "wrong-shape"
        return Finding(diagnosis, f"{label} is None", label) if expected.any() or not gradient else None
    if actual.shape != expected.shape:
        return compare(label, actual, Bounds.exactly(expected))
    options = options or {}
    if (np.array_equal(actual, expected, equal_nan=True) and "prefill" not in options) or (
        gradient and plain.run.gradients[name] is None and "prefill" in options
    ):
        return None
    actual, relative = wide(actual), plain.program.precision.relative
    start = float(stored_like(options.get("prefill", 0.0), expected)) if gradient else 0.0
    for measure in (plain.narrow, plain.widened):
        single = measure(kind, name)
        bounds = single.added_to(start, 2, relative) if gradient and options.get("accumulate") else single
        if bounds.admits(actual):
            return None
    suspects = buffer_faults(replace(Call({}), **{**options, "prefill": start}), single, relative) if start else []
    finding = diagnose(label, actual, bounds, gradient=gradient, suspects=suspects)
    return replace(finding, diagnosis="not-accumulated") if gradient and options.get("accumulate") else finding


def _repeated(value: Array) -> Array:
    return np.broadcast_to(value[:1], value.shape, subok=True).copy()
