"""Follows a model's weights through optimizer steps, and its running statistics through training passes."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from dlconform.adapter import Node, Optimizer
from dlconform.testing import Cause, Comparison, Key, OracleReference, Suspect, Tensors, Tolerance, note

from ._updates import adam_changes, batch_statistics, judge_change, sgd_changes

Rule = Callable[[Iterable[Tolerance]], Iterator[Tolerance]]
_TWICE = Cause("updated-twice", "it was updated twice")


def judge_steps(weights: Sequence[Tensors], references: Sequence[OracleReference], optimizer: Optimizer) -> Comparison:
    """Compare the weights before and after each step with the optimizer's rule, in any of its usual conventions."""
    attempts, widths = [], (OracleReference.narrowest, OracleReference.widest)
    for width, (convention, rule) in itertools.product(widths, _rules(optimizer, references[0].concrete.graph.dtype)):
        step, comparison = _follow(weights, references, rule, width)
        if not comparison.mismatches:
            return replace(comparison, notes={"epsilon": convention} if convention else {})
        attempts.append((step, width is OracleReference.widest, -sum(comparison.errors.values()), comparison))
    # Report the fault in the convention that follows the framework for the most steps, and then most closely.
    step, *_, comparison = max(attempts, key=lambda attempt: attempt[:3])
    return Comparison([each.when(f"in step {step} of {optimizer.kind}") for each in comparison.mismatches])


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
    references: Sequence[OracleReference],
    rule: Rule,
    width: Callable[[OracleReference, Key], Tolerance],
) -> tuple[int, Comparison]:
    """The first step that departs from the rule, and how; or the last."""
    graph = references[0].concrete.graph
    changes = {name: rule(map(width, references, itertools.repeat(Key("gradients", name)))) for name in graph.params}
    void = set(graph.params)
    for step, (before, after) in enumerate(itertools.pairwise(weights), 1):
        comparisons = [judge_change(name, before, after, next(changes[name]), graph.dtype) for name in graph.params]
        if mismatches := [mismatch for comparison in comparisons for mismatch in comparison.mismatches]:
            return step, Comparison(
                mismatches, errors={key: n for each in comparisons for key, n in each.errors.items()}
            )
        void &= {name for comparison in comparisons for name in comparison.void}
    return len(references), Comparison(void=sorted(void))


def judge_statistics(dtype: str, node: Node, x: Tolerance, before: Tensors, after: Tensors) -> list[Comparison]:
    """Compare the update of a batch norm's running mean and variance with the statistics of its input `x`."""
    momentum, count = node.attrs["momentum"], math.prod(x.value.shape) // x.value.shape[1]

    def judge_buffer(name: str, statistic: Tolerance, factor: float = 1.0) -> Comparison:
        def change(share: float) -> Tolerance:
            return Tolerance(share * (factor * statistic.value - before[name]), share * factor * statistic.budget)

        twice = Suspect("wrong-value", change(1 - momentum**2), _TWICE)
        return judge_change(name, before, after, change(1 - momentum), dtype, [twice])

    (mean, variance), (mean_name, variance_name) = batch_statistics(x), map(str, node.inputs[3:])
    factors = {"biased": 1.0, "unbiased": count / max(count - 1, 1)}
    comparisons = {word: judge_buffer(variance_name, variance, factor) for word, factor in factors.items()}
    fitting = [word for word, comparison in comparisons.items() if not comparison.mismatches]
    if len(fitting) == 1:
        note("running variance", fitting[0])
    # Where neither fits, one that explains the fault is the one to report.
    best = min(
        comparisons.values(),
        key=lambda each: (len(each.mismatches), all(_TWICE not in fault.causes for fault in each.mismatches)),
    )
    return [judge_buffer(mean_name, mean), best]
