"""Names the first layer at which a failing graph goes wrong.

The runner calls `name_the_layer` for every failure, so a check only has to use `bench.answer` or
`bench.assert_conforms`.
"""

import bisect
import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dlconform._catalog.cases import direction, generator
from dlconform._dtypes import is_float, round_to
from dlconform._graph import Node
from dlconform._interface import Run
from dlconform._judge.expectation import Expectation
from dlconform._judge.network import exposed, judge_layers
from dlconform._judge.oracle import Trial, forward
from dlconform._judge.verdict import Verdict, judge_repeated
from dlconform._remote.pool import GivenUp
from dlconform._remote.process import Died, Raised
from dlconform._run.bench import Bench, Nonconformance, RemoteExecutor, Step
from dlconform._run.jobs import Job, Site
from dlconform._run.workshop import FRAMEWORK_ERRORS, Workshop

_PASSES = ("run", "forward_mode", "second_order")


@dataclass(frozen=True)
class Divergence:
    sentence: str
    errors: Sequence[tuple[Node, float]]
    """The layers that were measured, in execution order, each with its error in budgets."""


def name_the_layer(workshop: Workshop, job: Job, bench: Bench, failure: Nonconformance) -> None:
    """Add the layer to the failure's remark, and the layers' errors to its evidence, if a layer is to blame."""
    if "layers" in failure.findings[0].evidence:
        return
    found = None
    with contextlib.suppress(*FRAMEWORK_ERRORS):
        found = _search(workshop, job, bench, failure)
    if found:
        layers = [{"name": node.name, "op": node.op, "error": _number(error)} for node, error in found.errors]
        first, *others = failure.findings
        failure.findings = [replace(first, evidence={**first.evidence, "layers": layers}), *others]
        failure.remark = " ".join(filter(None, [failure.remark, found.sentence]))


def first_bad_layer(trial: Trial, run: Run, arithmetic: str = "") -> Divergence | None:
    """The first layer whose output does not follow from its inputs, in a run of the trial's exposed graph."""
    errors = [(node, _error(verdict)) for node, verdict in judge_layers(trial, run, arithmetic)]
    bad = next((node for node, error in errors if error > 1), None)
    if bad is None:
        return None
    return Divergence(f"The first layer that diverges is {bad.name} ({bad.op}), going forward.", errors)


def layer_evidence(verdicts: Sequence[tuple[Node, Verdict]]) -> list[dict[str, Any]]:
    """For a check that has judged the layers itself: the `layers` of a result's evidence."""
    return [{"name": node.name, "op": node.op, "error": _number(_error(verdict))} for node, verdict in verdicts]


def _search(workshop: Workshop, job: Job, bench: Bench, failure: Nonconformance) -> Divergence | None:
    source, key = failure.source, failure.findings[0].key
    threw = isinstance(source, Raised) or (isinstance(source, Died) and source.outcome == "crash")
    steps = bench.transcript
    ends = [at for at, step in enumerate(steps) if threw or (key and _holds(step.result, source))]
    if not ends or isinstance(source, GivenUp):
        return None
    history = [step for step in steps[: ends[-1] + 1] if step.site is steps[ends[-1]].site]
    site, last = history[-1].site, history[-1]
    opening, *uses = (step for step in history if step.executor == last.executor)
    graph, params = opening.arguments
    if len(graph.nodes) == 1:
        return None
    stateless = bool(uses) and all(step.method in _PASSES for step in uses)
    if bench.judged and bench.judged[0] is source:
        trial = bench.judged[1]
    elif stateless:
        trial = Trial(graph, params, last.arguments[0], last.method)
    else:
        return None
    if key and key[0] == "outputs":
        with contextlib.suppress(*FRAMEWORK_ERRORS):
            result = _replay_exposed(Bench(workshop, replace(job, site=site)), history)
            replica = [each is source for each in last.result].index(True) if isinstance(result, list) else 0
            run = result[replica] if isinstance(result, list) else result
            if found := first_bad_layer(trial, run, site.target.arithmetic):
                return found
    return _shortest_bad_prefix(workshop, site, trial, threw) if stateless else None


def _holds(result: object, source: object) -> bool:
    """Whether a step's result is the run, or one of the runs, that a failure is about."""
    results, sources = (each if isinstance(each, list) else [each] for each in (result, source))
    return any(one is other for one in results for other in sources if isinstance(other, Run))


def _replay_exposed(bench: Bench, history: Sequence[Step]) -> Any:
    """The last step's result when all steps are taken again, writes included, with every layer's output in view."""
    executors: dict[int, RemoteExecutor] = {}
    result = None
    with contextlib.closing(bench):
        for step in history:
            if step.method == "open":
                graph, params = step.arguments
                executors[step.executor] = bench.open(replace(bench.trial, graph=exposed(graph), params=params))
            else:
                result = executors[step.executor].call(step.method, *step.arguments)
    return result


def _shortest_bad_prefix(workshop: Workshop, site: Site, trial: Trial, threw: bool) -> Divergence | None:
    """By bisection. It finds faults of the backward pass, and those that need neighbours to be fused or aliased."""
    nodes = trial.graph.nodes
    probes: dict[int, tuple[float, str]] = {}

    def fails(position: int) -> bool:
        probes[position] = _probe(workshop, site, _prefix(trial, position + 1), threw)
        return probes[position][0] > 1

    first = bisect.bisect_left(range(len(nodes)), True, key=fails)
    if first == len(nodes):
        return None
    errors = [(nodes[position], probes[position][0]) for position in sorted(probes)]
    return Divergence(f"The first layer that {probes[first][1].format(nodes[first])}.", errors)


def _probe(workshop: Workshop, site: Site, trial: Trial, threw: bool) -> tuple[float, str]:
    """The error, and how to say it. A failure of another kind than the one sought does not count."""
    try:
        runs = workshop.execute(site, trial)
    except FRAMEWORK_ERRORS as error:
        return math.inf if threw and isinstance(error, Raised | Died) else 0.0, "fails is {0.name} ({0.op})"
    if threw:
        return 0.0, ""
    verdict = workshop.judge_network(
        site, trial, lambda followed: judge_repeated(followed or Expectation(trial, site.target.arithmetic), runs)
    )
    way = "backward" if verdict.outputs_are_right and trial.method != "forward_mode" else "forward"
    return _error(verdict), "diverges is {0.name} ({0.op}), going " + way


def _prefix(trial: Trial, count: int) -> Trial:
    """The first nodes, with all that the others need of them as outputs."""
    graph, call = trial.graph, trial.call
    nodes, rest = graph.nodes[:count], graph.nodes[count:]
    if not rest:
        return trial
    needed = {*graph.outputs, *(name for node in rest for name in node.inputs)}
    made = [name for node in nodes for name in node.outputs]
    outputs = tuple(name for name in made if name in needed) or nodes[-1].outputs
    used = {*made, *(name for node in nodes for name in node.inputs)}

    def kept(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in used}

    roles: dict[str, Any] = {
        role: tuple(name for name in getattr(graph, role) if name in used) for role in ("inputs", "params", "buffers")
    }
    part = replace(graph, nodes=nodes, outputs=outputs, **roles)
    values = forward(part, trial.leaves, training=call.training)
    cotangents = {
        name: call.cotangents.get(name, round_to(direction(generator(name), graph.shapes[name]), graph.dtype))
        for name in outputs
        if call.cotangents and is_float(values[name])
    }
    arrays: dict[str, Any] = {field: kept(getattr(call, field)) for field in ("inputs", "tangents", "layouts")}
    wrt = tuple(name for name in call.wrt if name in used)
    return Trial(part, kept(trial.params), replace(call, cotangents=cotangents, wrt=wrt, **arrays), trial.method)


def _error(verdict: Verdict) -> float:
    """In budgets. A fault that has no size, such as a missing gradient, is infinite."""
    worst = max(verdict.errors.values(), default=0.0)
    return math.inf if verdict.findings and worst <= 1 else worst


def _number(error: float) -> float | str:
    return float(f"{error:.4g}") if math.isfinite(error) else "inf"
