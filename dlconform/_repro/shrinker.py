"""Shrinks a failure on the target that has it, taking care that it stays the same fault."""

import contextlib
import math
import re
import time
from collections.abc import Sequence

from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget
from dlconform._compare.comparison import judge_repeated
from dlconform._compare.extremes import oracle_for
from dlconform._compare.masks import masks_show, with_masks
from dlconform._compare.shrinking import Domains, Pass, near_the_fault, shrink
from dlconform._model.concrete import ConcreteCase
from dlconform._model.interface import Unsupported
from dlconform._model.mismatch import Mismatch, mismatch_of
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, Raised

Shown = tuple[ConcreteCase, Mismatch]
"""A case, and how it shows the fault."""
_SIZE_DRIFT = 16
# One wrong tensor gets any of these diagnoses, as the operators after the fault decide.
_OF_VALUES = {"wrong-value", "precision", "scaled", "permuted", "zero-gradient", "non-finite"}


def shrunk(
    runner: CaseRunner,
    target: BackendTarget,
    start: Shown,
    domains: Domains,
    probes: int,
    passes: Sequence[Pass],
    deadline: float = math.inf,
) -> Shown:
    """The simplest case found within so many probes. Only a search by the clock has a `deadline`."""
    kept = start

    def fails(candidate: ConcreteCase) -> bool:
        nonlocal kept
        if time.time() > deadline or not masks_show(candidate):
            return False
        same_graph = len(candidate.graph.nodes) == len(kept[0].graph.nodes)
        try:
            mismatches = mismatches_of(runner, target, candidate)
        except Died as error:
            if not isinstance(kept[1].error, Died):
                raise
            mismatches = [mismatch_of(error)]
        # A fault's size is relative to its tensor's largest element, which in a sweep is of any size.
        alike = (each for each in mismatches if _is_alike(kept[1], each, same_graph, any_size=bool(candidate.extreme)))
        if found := next(alike, None):
            kept = candidate, found
        return found is not None

    with contextlib.suppress(Died):  # each further death would cost a process, or a time-out
        shrink(start[0], fails, domains, probes, [near_the_fault(start[1].deviation), *passes])
    return kept


def mismatches_of(runner: CaseRunner, target: BackendTarget, concrete: ConcreteCase) -> list[Mismatch]:
    try:
        runs = runner.pool.execute(target, concrete)
    except Died:
        raise
    except FRAMEWORK_ERRORS as error:
        return [] if isinstance(error, Unsupported) else [mismatch_of(error)]
    concrete = with_masks(concrete, runs[0])
    reference = oracle_for(concrete, target.spec.arithmetic)
    return runner.judge_network(
        target, concrete, lambda followed: judge_repeated(followed or reference, runs)
    ).mismatches


def gist(mismatch: Mismatch) -> str:
    """How the framework gave up, without the sizes. Empty for a wrong result."""
    if isinstance(mismatch.error, Raised):
        first, _, rest = str(mismatch.error).partition("\n")
        wrapped = rest.partition("\n")[0] if first.endswith(":") else ""  # as in a compiler's "raised:"
        return re.sub(r"[\d\s,]+", "", wrapped or first)[:80]
    return mismatch.diagnosis if mismatch.error else ""


def _is_alike(old: Mismatch, new: Mismatch, same_graph: bool, any_size: bool) -> bool:
    """Whether `new` is the fault `old`, and not another that shrinking ran into. Fewer layers change its looks."""
    if old.error or new.error or not (old.key and new.key):
        return gist(old) == gist(new) != ""
    if not same_graph:
        same_kind = old.diagnosis == new.diagnosis or {old.diagnosis, new.diagnosis} <= _OF_VALUES
        shrank_to_noise = new.diagnosis in ("precision", "non-finite") and old.diagnosis != new.diagnosis
        return old.key.field == new.key.field and same_kind and not shrank_to_noise
    (error, relative), (new_error, new_relative) = old.size, new.size
    as_large = relative / _SIZE_DRIFT <= new_relative <= relative * _SIZE_DRIFT and new_error >= min(error, 4) * 0.9
    return (old.key, old.diagnosis) == (new.key, new.diagnosis) and (as_large or any_size)
