"""Runs a failed check's graph again, in parts, to name the layer at fault."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dlconform._backends.live import LiveTarget, Step, concrete_of, steps_up_to
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget
from dlconform._compare.comparison import judge_repeated
from dlconform._compare.layers import exposed
from dlconform._compare.localize import Divergence, error_of, first_bad_layer, shortest_bad_prefix, with_layers
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, Raised
from dlconform._pytest.assertions import Nonconformance


def name_the_layer(target: LiveTarget, failure: Nonconformance) -> None:
    """Add the layer to the failure's remark, and the layers' errors to its evidence, if a layer is to blame."""
    first, *others = failure.mismatches
    with contextlib.suppress(*FRAMEWORK_ERRORS):
        if first.layer is None and (found := _search(target, failure)):
            failure.mismatches = [with_layers(first, found.errors), *others]
            failure.remark = f"{failure.remark} {found}".strip()


def _search(live: LiveTarget, failure: Nonconformance) -> Divergence | None:
    error, key = failure.mismatches[0].error, failure.mismatches[0].key
    threw = isinstance(error, Raised) or (type(error) is Died and error.outcome == "crash")
    steps, replica = steps_up_to(failure.source, live.transcript)
    if not steps or not (threw or (key and isinstance(failure.source, Run))):
        return None
    target, stateless = steps[-1].target, concrete_of(steps)
    concrete = failure.concrete or stateless
    if concrete is None or len(concrete.graph.nodes) == 1:
        return None
    concrete = replace(concrete, pins={})
    if key and key.field == "outputs" and not concrete.graph.writes:  # a write replaces what a layer got or gave
        with contextlib.suppress(*FRAMEWORK_ERRORS), contextlib.closing(LiveTarget(live.runner, target)) as again:
            result = again.replay(map(_with_every_output, steps))
            if found := first_bad_layer(
                concrete, result if replica is None else result[replica], target.spec.arithmetic
            ):
                return found
    return shortest_bad_prefix(concrete, functools.partial(_probe, live.runner, target, threw)) if stateless else None


def _with_every_output(step: Step) -> tuple[int, str, Sequence[Any]]:
    arguments = (exposed(step.arguments[0]), step.arguments[1]) if step.method == "open" else step.arguments
    return step.executor, step.method, arguments


def _probe(runner: CaseRunner, target: BackendTarget, threw: bool, part: ConcreteCase) -> tuple[float, str]:
    """A failure of another kind than the one sought does not count."""
    try:
        runs = runner.pool.execute(target, part)
    except FRAMEWORK_ERRORS as error:
        return math.inf if threw and isinstance(error, Raised | Died) else 0.0, ""
    if threw:
        return 0.0, ""
    comparison = runner.judge_network(
        target, part, lambda followed: judge_repeated(followed or OracleReference(part, target.spec.arithmetic), runs)
    )
    return error_of(
        comparison
    ), "backward" if comparison.outputs_are_right and part.method != "forward_mode" else "forward"
