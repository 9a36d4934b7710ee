"""Checks single modules of a model, each as a function of its own weights and of the inputs that it really got."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dlconform._compare.differences.dense import DenseDifferences
from dlconform._inprocess.blame import wrong_backward
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.intent import Globs
from dlconform._inprocess.layers import ModuleCall, Taps, Trace, tapped_run
from dlconform._inprocess.program import Program
from dlconform._model.concrete import Tensors
from dlconform._model.mismatch import Mismatch

_BEFORE = " before"
_BLURRED = 0.02


class LocalFault(NamedTuple):
    module: str
    mismatch: Mismatch
    parameters: dict[str, Mismatch]
    """Those of its own whose gradients are wrong."""


@dataclass(frozen=True, kw_only=True)
class Local(Program):
    """One call of a module, inside the model's own forward pass, so that no argument or random draw needs replaying."""

    def apply(self, tensors: dict[str, Any]) -> dict[str, Any]:
        assert isinstance(self.observer, Taps)
        moved = {key: tensors[key] - tensors[key + _BEFORE] for key in tensors if key + _BEFORE in tensors}
        outputs = super().apply(tensors | moved)
        return {name: output for name, output in outputs.items() if name in self.cotangents} | self.observer.seen


def local_faults(
    whole: DenseDifferences, names: Sequence[str], surrogate: Globs, passes: float
) -> Iterator[LocalFault]:
    """The innermost modules go first, until `passes` forward passes are spent. `names` are the tensors that count."""
    program = whole.function
    assert isinstance(program, Program)
    try:
        trace, moved = Trace(program), Trace(program, whole.moved(whole.direction(names, 0), 8)).values
        keys = [
            key
            for key, value in trace.values.items()
            if not np.array_equal(value, moved.get(key, value), equal_nan=True)
        ]
        found = tapped_run(program, trace, keys).gradients
    except CodeRaised:
        return
    cotangents = {key: g for key in keys if (g := found[key]) is not None and g.any() and np.isfinite(g).all()}
    callers = {call.module: call.caller for call in trace.calls}
    excused = {module for module in callers if surrogate.match(module, within=True)}
    for call in sorted(trace.calls, key=lambda call: call.module in callers.values()):
        if any(_is_within(module, call.module, callers) for module in excused) or passes < 0:
            continue
        program.progress.stage(f"{call.label} alone")
        differences = _differences(program, trace, call, cotangents, names)
        if differences and (fault := _fault(differences, call)):
            excused.add(call.module)
            yield fault
        passes -= differences.evaluations + 3 if differences else 0


def _differences(
    program: Program, trace: Trace, call: ModuleCall, cotangents: Tensors, names: Sequence[str]
) -> DenseDifferences | None:
    assert program.handle
    inputs = {key: trace.values[key] for key in call.inputs if key in cotangents}
    seeds = {key: cotangents[key] for key in call.outputs if key in cotangents}
    own = [name for name in names if call.module in program.handle.owners(name)]
    if not seeds or not (inputs or own):
        return None
    values = program.values | inputs | {key + _BEFORE: value for key, value in inputs.items()}
    observer = Taps(seeds)
    if program.handle.reduces_gradients:  # zeros from the model's outputs make the backward pass a whole one
        seeds = seeds | {name: np.zeros_like(cotangent) for name, cotangent in program.cotangents.items()}
    local = replace(
        Local(**program.as_fields()), values=values, cotangents=seeds, wrt=(*inputs, *own), observer=observer
    )
    try:
        run = local.run()
    except CodeRaised:
        return None
    # A reentrant checkpoint records no graph in its forward pass.
    return DenseDifferences(local, run) if all(gradient is not None for gradient in run.gradients.values()) else None


def _fault(differences: DenseDifferences, call: ModuleCall) -> LocalFault | None:
    names = [name for name in differences.function.wrt if not differences.is_faint(name)]
    if not names or differences.slope(names, 0).bar > _BLURRED * differences.unit(names) or differences.compare(names):
        return None
    wrong = {name: differences.explain(name, False) for name in names if differences.compare([name]) is None}
    if not wrong:
        return None
    name, pattern = next(iter(wrong.items()))
    what = "its input's gradient" if name in call.inputs else f"d/d{name}"
    detail = (
        f"{what} is {'not' if pattern.scale is None else f'{pattern.scale:.4g} times'} the true slope{pattern.remark}"
    )
    parameters = {name: mismatch for name, mismatch in wrong.items() if name not in call.inputs}
    return LocalFault(call.module, wrong_backward(call.label, detail, pattern), parameters)


def _is_within(module: str, outer: str, callers: dict[str, str]) -> bool:
    for _ in callers:
        if module == outer:
            return True
        module = callers.get(module, "")
    return False
