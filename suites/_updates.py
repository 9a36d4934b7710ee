"""How far training should change weights and running statistics, with budgets that follow from the oracle's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dlconform.adapter import Array, Optimizer
from dlconform.testing import (
    UNIT_ROUNDOFF,
    Cause,
    Comparison,
    Key,
    Mismatch,
    Suspect,
    Tensors,
    Tolerance,
    compare,
    widen,
)

# An update is a handful of operations on each element.
_ROUNDINGS = 8


def sgd_changes(gradients: Iterable[Tolerance], optimizer: Optimizer, dtype: str) -> Iterator[Tolerance]:
    velocity = error = np.zeros(())
    for gradient in gradients:
        velocity = optimizer.momentum * velocity + gradient.value
        error = optimizer.momentum * error + gradient.budget + _ROUNDINGS * UNIT_ROUNDOFF[dtype] * abs(velocity)
        yield Tolerance(-optimizer.rate * velocity, optimizer.rate * error)


def adam_changes(
    gradients: Iterable[Tolerance], optimizer: Optimizer, dtype: str, *, epsilon_first: bool
) -> Iterator[Tolerance]:
    """`epsilon_first`: epsilon is added before the bias correction, as at the end of Kingma and Ba's section 2."""
    first, second = optimizer.betas
    mean = mean_error = square = square_error = np.zeros(())
    for step, gradient in enumerate(gradients, 1):
        mean = first * mean + (1 - first) * gradient.value
        mean_error = first * mean_error + (1 - first) * gradient.budget
        square = second * square + (1 - second) * gradient.value**2
        square_error = second * square_error + (1 - second) * gradient.budget**2
        correction = math.sqrt(1 - second**step)
        epsilon = optimizer.epsilon * (1 if epsilon_first else correction)
        # The root is a norm of the gradients so far, so it is off by at most that norm of their errors.
        root, root_error = np.sqrt(square), np.sqrt(square_error)
        ratio = mean / (root + epsilon)
        error = (mean_error + abs(ratio) * root_error) / (np.maximum(root - root_error, 0) + epsilon)
        # 1 - beta cancels.
        error += abs(ratio) * UNIT_ROUNDOFF[dtype] * (_ROUNDINGS + 1 / (1 - first) + 1 / (1 - second))
        size = optimizer.rate * correction / (1 - first**step)
        yield Tolerance(-size * ratio, size * error)


def batch_statistics(x: Tolerance) -> tuple[Tolerance, Tolerance]:
    """The mean and the biased variance of each channel."""
    axes = (0, *range(2, x.value.ndim))
    deviation = abs(x.value - x.value.mean(axes, keepdims=True))
    variance_error = (x.budget * (2 * deviation + x.budget)).mean(axes)
    return Tolerance(x.value.mean(axes), x.budget.mean(axes)), Tolerance(x.value.var(axes), variance_error)


def judge_change(
    name: str, before: Tensors, after: Tensors, change: Tolerance, dtype: str, suspects: Sequence[Suspect] = ()
) -> Comparison:
    """Compare a weight's change and not its value, since a wrong update is small beside the value."""
    old = widen(before[name])
    if name not in after or after[name].shape != old.shape:
        return Comparison([Mismatch("wrong-shape", f"a read has no {name} of shape {old.shape}", name)])

    def stored(tolerance: Tolerance) -> Tolerance:
        rounding: Array = _ROUNDINGS * UNIT_ROUNDOFF[dtype] * (abs(old) + abs(tolerance.value))
        return replace(tolerance, budget=tolerance.budget + rounding)

    unchanged = Suspect(
        "stale-weights", Tolerance.exactly(np.zeros(old.shape)), Cause("not-updated", "it was not updated")
    )
    suspects = [unchanged, *(each._replace(tolerance=stored(each.tolerance)) for each in suspects)]
    seen = widen(after[name]) - old
    if mismatch := compare(f"the change of {name}", seen, stored(change), suspects):
        typical = float(np.median(stored(change).excess(seen)))
        return Comparison(
            [replace(mismatch, tensor=name, label=mismatch.tensor, compared="change")],
            errors={Key("gradients", name): typical},
        )
    return Comparison(void=[name] if stored(change).is_void(0.0) else [])
