"""What training does to a model on each target: optimizer steps, and batch norm's running statistics."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from dlconform._graph import Node
from dlconform._interface import Capability, Cost, Optimizer
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Suspect
from dlconform._judge.expectation import Expectation, Key
from dlconform._judge.oracle import Tensors
from dlconform._judge.verdict import Verdict, compare
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._life import ADAM
from ._models import models, sites_up_to
from ._updates import adam_changes, batch_statistics, judge_change, sgd_changes

_STEPS = 10
# No framework's defaults, so that a setting which is ignored shows.
_OPTIMIZERS = (Optimizer("sgd", 0.004, momentum=0.8), ADAM)
Rule = Callable[[Iterable[Bounds]], Iterator[Bounds]]


def with_each_optimizer(plan: Plan) -> Iterator[Job]:
    for site in sites_up_to(plan, Cost.MEDIUM):
        cases = [plan.case("MLP")]
        if plan.profile == "full" and site.target.cost is not Cost.HIGH:
            cases += [plan.case("MLP", "float64")]
            cases += [plan.case("TransformerBlock")] if not site.has(Capability.REPLICAS) else []
        yield from (Job(site, case, each.kind, (each,)) for case in cases for each in _OPTIMIZERS)


@check("device_parity", with_each_optimizer, Capability.STEP, Capability.WEIGHTS)
def test_optimizer_steps(bench: Bench, optimizer: Optimizer) -> None:
    """Each step has a new batch, and is judged from the weights that the framework really had before it."""
    trial, executor = bench.trial, bench.open()
    weights, expectations = [trial.params], []
    for step in range(_STEPS):
        batch = bench.case.trial(bench.seed * _STEPS + step, bench.site.target.arithmetic).call
        call = replace(batch, wrt=trial.graph.params)
        executor.step(call, optimizer)
        expectations.append(bench.expect(replace(trial, params=weights[-1], call=call)))
        weights.append(executor.read()[0])
        if any(name not in weights[-1] or weights[-1][name].shape != old.shape for name, old in trial.params.items()):
            bench.fail("wrong-shape", f"after step {step + 1}, a read no longer has the model's weights")
    attempts, widths = [], (Expectation.narrowest, Expectation.widest)
    for width, (convention, rule) in itertools.product(widths, _rules(optimizer, trial.graph.dtype)):
        step, verdict = _follow(weights, expectations, rule, width)
        if not verdict.findings:
            bench.notes |= {"epsilon": convention} if convention else {}
            bench.accept(verdict)
            return
        attempts.append((step, width is Expectation.widest, -sum(verdict.errors.values()), verdict))
    # The fault is told in the convention that follows the framework furthest, and then most closely.
    step, *_, verdict = max(attempts, key=lambda attempt: attempt[:3])
    bench.accept(verdict, when=f"in step {step} of {optimizer.kind}")


def _rules(optimizer: Optimizer, dtype: str) -> list[tuple[str, Rule]]:
    if optimizer.kind == "sgd":
        return [("", functools.partial(sgd_changes, optimizer=optimizer, dtype=dtype))]
    adam = functools.partial(adam_changes, optimizer=optimizer, dtype=dtype)
    return [
        (f"added {word} the bias correction", functools.partial(adam, epsilon_first=word == "before"))
        for word in ("after", "before")
    ]


def _follow(
    weights: Sequence[Tensors],
    expectations: Sequence[Expectation],
    rule: Rule,
    width: Callable[[Expectation, Key], Bounds],
) -> tuple[int, Verdict]:
    """The first step that departs from the rule, and how; or the last."""
    graph = expectations[0].trial.graph
    changes = {name: rule(map(width, expectations, itertools.repeat(Key("gradients", name)))) for name in graph.params}
    void = set(graph.params)
    for step, (before, after) in enumerate(itertools.pairwise(weights), 1):
        verdicts = [judge_change(name, before, after, next(changes[name]), graph.dtype) for name in graph.params]
        if findings := [finding for verdict in verdicts for finding in verdict.findings]:
            return step, Verdict(findings, errors={key: n for each in verdicts for key, n in each.errors.items()})
        void &= {name for verdict in verdicts for name in verdict.void}
    return len(expectations), Verdict(void=sorted(void))


def _tracking(bench_or_job: Bench | Job) -> list[Node]:
    """The batch norms that keep running statistics."""
    graph = bench_or_job.case.blueprint.graph
    norms = (node for node in graph.nodes if node.op == "BatchNormalization")
    return [node for node in norms if all(name in graph.buffers for name in node.inputs[3:])]


def models_with_statistics(plan: Plan) -> Iterator[Job]:
    jobs = (Job(site, case) for site in sites_up_to(plan, Cost.HIGH) for case in models(plan, site))
    return (job for job in jobs if job.case.sample.training and _tracking(job))


@check("device_parity", models_with_statistics, Capability.WEIGHTS)
def test_running_statistics(bench: Bench) -> None:
    """Each training pass updates them once. An inference pass then uses them, and leaves them alone."""
    trial, executor = bench.trial, bench.open()
    norms = _tracking(bench)
    outputs = tuple(dict.fromkeys(str(node.inputs[0]) for node in norms))
    seen = replace(trial, graph=replace(trial.graph, outputs=outputs), call=replace(trial.call, cotangents={}))
    expected, after = bench.expect(seen), trial.params
    for which in ("first", "second"):
        executor.run(trial.call)
        before, after = after, executor.read()[0]
        verdicts = [
            verdict
            for node in norms
            for verdict in _judge_statistics(
                bench, node, expected.widest(Key("outputs", str(node.inputs[0]))), before, after
            )
        ]
        findings, void = [f for each in verdicts for f in each.findings], [n for each in verdicts for n in each.void]
        bench.accept(Verdict(findings, void), when=f"in the {which} training pass")
    if bench.site.has(Capability.INFERENCE) and (bench.site.target.cost is not Cost.HIGH or bench.profile == "full"):
        call = replace(trial.call, training=False, cotangents={})
        bench.assert_conforms(
            executor.run(call), bench.expect(replace(trial, params=after, call=call)), when="in inference"
        )
        final = executor.read()[0]
        changed = (compare(name, final[name], Bounds.exactly(after[name])) for name in trial.graph.buffers)
        bench.accept(Verdict(list(filter(None, changed))), when="after an inference pass, which must not change it")


def _judge_statistics(bench: Bench, node: Node, x: Bounds, before: Tensors, after: Tensors) -> list[Verdict]:
    momentum, count = node.attrs["momentum"], math.prod(x.value.shape) // x.value.shape[1]

    def judge_buffer(name: str, statistic: Bounds, factor: float = 1.0) -> Verdict:
        def change(share: float) -> Bounds:
            return Bounds(share * (factor * statistic.value - before[name]), share * factor * statistic.budget)

        twice = Suspect("wrong-value", change(1 - momentum**2), "it was updated twice")
        return judge_change(name, before, after, change(1 - momentum), bench.case.dtype, [twice])

    (mean, variance), (mean_name, variance_name) = batch_statistics(x), map(str, node.inputs[3:])
    factors = {"biased": 1.0, "unbiased": count / max(count - 1, 1)}
    verdicts = {word: judge_buffer(variance_name, variance, factor) for word, factor in factors.items()}
    fitting = [word for word, verdict in verdicts.items() if not verdict.findings]
    if len(fitting) == 1:
        bench.notes["running variance"] = fitting[0]
    # Where neither fits, one that explains the fault is the one to report.
    best = min(verdicts.values(), key=lambda each: (len(each.findings), "twice" not in str(each.findings)))
    return [judge_buffer(mean_name, mean), best]
