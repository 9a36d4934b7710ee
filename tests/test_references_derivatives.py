"""Each reference's first and second derivatives, as the oracle takes them, against Richardson differences."""

import math
from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.cases import Case, direction, generator
from dlconform._cases.derivation import cases_of
from dlconform._model.inputs import real
from dlconform._model.samples import sample
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS, operator

fixtures.load()
OPERATORS = [name for name, subject in SUBJECTS.items() if subject.kind == "operator" and subject.differentiable]

LARGEST_SAMPLE = 3000
SPECIAL_VALUES = ("zeros", "blank", "landmarks", "ties", "equal", "same")
STEPS = (2.0**-12, 2.0**-17)
TOLERANCE = 1e-6
# Kinks that no single line through the point shows.
HIDDEN_KINKS = {
    ("Median", "blank"): "the median of t * direction is linear in t, but not in the direction",
    ("PairwiseDistance", "same:a,b"): "a - a stays at the tip of the norm",
}


def changes_its_gradient_on_purpose(case):
    if case.subject.name == "Cast":  # the gradient passes through the rounding
        return True
    return case.attrs.get("padding_idx") is not None or case.attrs.get("scale_grad_by_freq")


def points(subject):
    """Every small sample at ordinary values, and those that get variants at zeros, ties and equal operands too."""
    for case in cases_of(subject, other_sizes=False):
        special = case.variant.name.partition(":")[0] in SPECIAL_VALUES
        if case.dtype != "float32" or (case.variant.name and not special) or changes_its_gradient_on_purpose(case):
            continue
        small = sum(math.prod(spec.shape) for spec in case.blueprint.leaves.values()) <= LARGEST_SAMPLE
        if small and (subject.name, case.variant.name) not in HIDDEN_KINKS:
            yield replace(case, dtype="float64")


def flat(tensors, names):
    return np.concatenate([np.zeros(0), *(np.ravel(tensors[name]) for name in names)])


def slope(samples, step):
    """From values at -2, -1, 0, 1 and 2 steps: the extrapolated central difference, and where it can be trusted.

    At a kink or a jump the two one-sided differences, each of second order, disagree. `bend` bounds the error
    where only the next derivative jumps, as Elu's does at 0.
    """
    far_left, left, centre, right, far_right = samples
    with np.errstate(all="ignore"):
        central = (8 * (right - left) - (far_right - far_left)) / (12 * step)
        from_left = (3 * centre - 4 * left + far_left) / (2 * step)
        from_right = (4 * right - 3 * centre - far_right) / (2 * step)
        bend = np.abs(far_left - 2 * left + 2 * right - far_right) / step
        doubt = np.abs(from_left - from_right) + bend + 1e-15 * np.abs(centre) / step
    return central, np.nan_to_num(doubt, nan=np.inf, posinf=np.inf)


def compare(claimed, samples_at):
    """`right`, `wrong`, or `kink` where differences say nothing."""
    verdict = "kink"
    for step in STEPS:
        central, doubt = slope(samples_at(step), step)
        scale = 1 + np.abs(central[np.isfinite(central)]).max(initial=0.0)
        if (doubt <= 1e-4 * scale).all():
            if (np.abs(claimed - central) <= TOLERANCE * scale + doubt).all():
                return "right"
            verdict = "wrong"
    return verdict


def verdicts(case):
    """On the gradient, the forward derivative and the second derivative, along one random direction."""
    concrete = case.concrete(0)
    call, leaves, rng = concrete.call, concrete.leaves, generator(case.id)
    if not (call.wrt and call.cotangents):
        return {}
    along = {name: case.blueprint.leaves[name].domain.tangent(direction(rng, leaves[name].shape)) for name in call.wrt}
    moved = {0.0: evaluate(concrete)}

    def sampled(pick):
        def samples_at(step):
            offsets = [count * step for count in range(-2, 3)]
            for offset in set(offsets) - set(moved):
                moved[offset] = evaluate(
                    concrete, leaves | {name: leaves[name] + offset * along[name] for name in along}
                )
            return [pick(*moved[offset]) for offset in offsets]

        return samples_at

    def derivative(method):
        return evaluate(replace(concrete, call=replace(call, tangents=along), method=method))[1]

    outputs = list(call.cotangents)
    seen = np.isfinite(flat(moved[0.0][0], outputs))  # a mask may put -inf into an output
    cotangent, tangent = flat(call.cotangents, outputs)[seen], flat(along, call.wrt)
    pushed = flat(derivative("forward_mode"), outputs)[seen]
    first = compare(pushed, sampled(lambda values, _: flat(values, outputs)[seen]))
    if first != "right":
        return {"first": first}
    pulled = flat(moved[0.0][1], call.wrt) @ tangent
    if not abs(pulled - cotangent @ pushed) <= TOLERANCE * (1 + np.abs(pushed).sum()):
        return {"first": "wrong"}
    second = compare(flat(derivative("second_order"), call.wrt), sampled(lambda _, found: flat(found, call.wrt)))
    return {"first": first, "second": second}


@pytest.mark.parametrize("op", OPERATORS)
def test_derivatives_match_differences(op):
    found = {case: verdicts(case) for case in points(SUBJECTS[op])}
    wrong = [f"{order}: {case.id}" for case, each in found.items() for order in each if each[order] == "wrong"]
    assert not wrong, "\n".join(wrong)
    ordinary = {case.id: each for case, each in found.items() if each and not case.variant.name}
    unchecked = [name for name, each in ordinary.items() if each.get("second") != "right"]
    assert len(unchecked) < max(1, len(ordinary) / 4), "\n".join(["Differences say nothing about:", *unchecked])


def _faulty(function, variant):
    operator("Faulty", samples=[sample(real(2, 3))])(function)
    return next(case for case in points(SUBJECTS["Faulty"]) if case.variant.name == variant)


@pytest.fixture
def faulty():
    yield _faulty
    SUBJECTS.pop("Faulty", None)


def test_a_gradient_that_is_wrong_only_at_zero_is_noticed(faulty):
    case = faulty(lambda x: anp.where(x == 0, 0.0, anp.sin(x)), "zeros")
    assert verdicts(case) == {"first": "wrong"}
    assert verdicts(Case(case.subject, case.sample, "float64")) == {"first": "right", "second": "right"}


def test_a_wrong_second_derivative_is_noticed(faulty):
    case = faulty(lambda x: anp.where(x == 0, x, anp.expm1(x)), "zeros")
    assert verdicts(case) == {"first": "right", "second": "wrong"}


def test_a_kink_is_no_fault(faulty):
    assert verdicts(faulty(lambda x: anp.abs(x), "zeros")) == {"first": "kink"}
