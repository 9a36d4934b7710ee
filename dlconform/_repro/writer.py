"""Gives each failure the best script that shows its fault. docs/scripts.md describes the kinds."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dlconform._backends.live import Step, concrete_of, steps_up_to
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._compare.masks import masks_of
from dlconform._compare.parts import forward_only, without_weights
from dlconform._compare.shrinking import PASSES, Pass, formula_values
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.mismatch import Key, Mismatch, mismatch_of
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, Raised
from dlconform._model.target import Cost
from dlconform._oracle.registry import SUBJECTS
from dlconform._repro import script
from dlconform._repro.shrinker import Shown, gist, shrunk

# By a target's cost: how many probes one failure gets, and how many failures are shrunk.
_PROBES = {Cost.LOW: 80, Cost.MEDIUM: 30, Cost.HIGH: 6}
_MOST_SHRUNK = {Cost.LOW: 40, Cost.MEDIUM: 20, Cost.HIGH: 4}
_BEYOND_ONE_CALL = ("not-repeatable", "fell-back", "timeout")
_LONGEST_LISTS = 200


class Written(NamedTuple):
    source: str
    standalone: bool = False
    """Whether it needs only the framework and NumPy."""


@dataclass(frozen=True)
class Failure:
    """A failed check, as far as its script needs it."""

    title: str
    case: Case
    target: BackendTarget
    mismatch: Mismatch
    source: object
    """The executor's answer that was wrong."""
    transcript: Sequence[Step]
    rerun: Sequence[str]
    """The arguments of `dlconform` that run the check again."""
    python: str = ""
    """The interpreter that the user chose for the backend."""


class ScriptWriter:
    """Remembers which faults one worker has already shrunk. Every limit is a count, never the clock."""

    def __init__(self, runner: CaseRunner) -> None:
        self._runner = runner
        self._seen: set[tuple[object, str, str]] = set()
        self._shrunk: Counter[BackendTarget] = Counter()

    def write(self, failure: Failure) -> Written:
        mismatch, (steps, index) = failure.mismatch, steps_up_to(failure.source, failure.transcript)
        target = steps[-1].target if steps else failure.target
        rerun = Written(script.rerunning(script.heading(failure.title, target, mismatch), failure.rerun))
        if not steps or mismatch.diagnosis == "leak":  # a leak shows in no call's answer
            return rerun
        calls: script.Calls = [(step.executor, step.method, step.arguments) for step in steps]
        answer = steps[-1].result if index is None else steps[-1].result[index]
        original = concrete_of(steps)
        masks = masks_of(original, answer) if original and isinstance(answer, Run) else {}
        if original and (mismatch.key or mismatch.error) and mismatch.diagnosis not in _BEYOND_ONE_CALL:
            # A script is tried before it is given out, which costs a compilation, or a process if it crashes.
            cheap = target.spec.cost is not Cost.HIGH and mismatch.diagnosis != "crash"
            is_program = failure.case.subject.kind == "program"  # which is shrunk before it is judged
            worth_trying = target.backend.prints and (is_program or self._is_first(target, failure) or cheap)
            case, mismatch = (original, mismatch) if is_program else self._simplified(target, original, failure, cheap)
            if worth_trying and (source := self._standalone(failure.title, target, case, mismatch, masks)):
                return Written(source, standalone=True)
            if case is not original:
                calls, index = [(0, "open", (case.graph, case.params)), (0, case.method, (case.call,))], None
        if masks:  # a fix may change them, and a replay would then expect the wrong value
            return rerun
        comments, fault = script.heading(failure.title, target, mismatch), script.fault_of(mismatch, answer, index)
        replayed = script.replaying(comments, target, calls, fault, failure.python)
        return Written(replayed) if replayed else rerun

    def _simplified(self, target: BackendTarget, case: ConcreteCase, failure: Failure, cheap: bool) -> Shown:
        """A fault's first failure is shrunk. A later one at most gets values that need no long list."""
        if self._is_first(target.backend.name, failure) and failure.mismatch.diagnosis != "crash":
            self._shrunk[target] += 1
            if self._shrunk[target] <= _MOST_SHRUNK[target.spec.cost]:
                return self._shrink(target, case, failure, PASSES)
        long = sum(values.size for values in case.call.inputs.values()) > _LONGEST_LISTS
        if cheap and long and not case.params:
            return self._shrink(target, case, failure, [formula_values])
        return case, failure.mismatch

    def _is_first(self, scope: object, failure: Failure) -> bool:
        """Whether nothing failed alike before in `scope`, in this subject or in one of its operators."""
        case, error = failure.case, gist(failure.mismatch)
        first = all((scope, name, error) not in self._seen for name in (case.subject.name, *case.blueprint.graph.ops))
        self._seen.add((scope, case.subject.name, error))
        return first

    def _shrink(self, target: BackendTarget, start: ConcreteCase, failure: Failure, passes: Sequence[Pass]) -> Shown:
        # A weight's domain only sets the scale of its first values.
        domains = {
            name: spec.domain for name, spec in failure.case.blueprint.leaves.items() if name not in start.params
        }
        return shrunk(self._runner, target, (start, failure.mismatch), domains, _PROBES[target.spec.cost], passes)

    def _standalone(
        self, title: str, target: BackendTarget, concrete: ConcreteCase, mismatch: Mismatch, masks: Tensors
    ) -> str:
        """Empty unless the script, when run, shows this very fault."""
        concrete = without_weights(concrete)
        key = mismatch.key or Key("outputs", next(iter(concrete.call.cotangents or concrete.graph.outputs)))
        shape = concrete.graph.shapes.get(key.name, ()) if mismatch.shape is None else mismatch.shape
        needs_no_derivative = key.field == "outputs" and not mismatch.error and concrete.call.wrt
        for case in [forward_only(concrete), concrete] if needs_no_derivative else [concrete]:
            with contextlib.suppress(*FRAMEWORK_ERRORS):
                listing = listing_of(
                    self._runner, target, case, key, mismatch.diagnosis == "missing-gradient", mismatch.dtype, masks
                )
                body = [*listing["body"], *script.assertion(mismatch, listing["dtype"], shape)]
                if self._shows(target, body, listing["cleanup"], mismatch):
                    comments = script.heading(title, target, mismatch)
                    return script.standalone(comments, listing["head"], body, mismatch.diagnosis == "crash")
        return ""

    def _shows(self, target: BackendTarget, body: list[str], cleanup: list[str], mismatch: Mismatch) -> bool:
        try:
            failed, value = self._runner.pool.request(target, "try_script", "\n".join(body), "\n".join(cleanup))
        except (Raised, Died) as error:
            return gist(mismatch_of(error)) == gist(mismatch)
        if mismatch.error or not failed or not mismatch.deviation:
            return bool(failed and not mismatch.error)
        # Another wrong value would be a fault of the script.
        seen, right = mismatch.deviation.actual, mismatch.deviation.expected
        return bool(abs(value - seen) <= abs(seen - right) / 2 if math.isfinite(seen) else not math.isfinite(value))


def listing_of(
    runner: CaseRunner,
    target: BackendTarget,
    case: ConcreteCase,
    key: Key,
    missing: bool,
    dtype: str = "",
    masks: Tensors | None = None,
) -> Any:
    """The lines that run a case without weights, up to the tensor `key`, as the adapter prints them.

    `dtype` is the right one of that tensor, where it has another.
    """
    several = tuple(op for op in case.graph.ops if SUBJECTS[op].outputs != 1)
    arguments = case.graph, case.call, case.method, target.spec, tuple(key), missing, several, masks or {}
    return runner.pool.request(target, "listing", dtype or case.graph.dtype, *arguments)
