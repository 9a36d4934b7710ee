"""The optimizers' references against steps worked out by hand from their papers."""

import math

import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.derivation import cases_of
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
HALVES = {"beta1": 0.5, "beta2": 0.5, "epsilon": 0.0}
# From a parameter of 1, with the gradients 4 and then 1, at a rate of 1.
TWO_STEPS = [
    ("SGD", {"momentum": 0.5}, 1 - 4 - 3),
    ("SGD", {"momentum": 0.5, "nesterov": 1}, 1 - 6 - 2.5),
    ("SGD", {"momentum": 0.5, "dampening": 0.5}, 1 - 4 - 2.5),
    ("SGD", {"weight_decay": 1.0, "maximize": 1}, 1 + 3 - 3),
    ("Adam", HALVES, 1 - 1 - 2 / math.sqrt(6)),
    ("Adam", {**HALVES, "amsgrad": 1}, 1 - 1 - 2 / math.sqrt(8 / 0.75)),
    ("AdamW", {**HALVES, "weight_decay": 0.5}, (0.5 - 1) / 2 - 2 / math.sqrt(6)),
    ("Adamax", HALVES, 1 - 1 - 2 / 2),
    ("RAdam", HALVES, 1 - 4 - 2),
    ("RMSprop", {"rho": 0.75, "epsilon": 0.0}, 1 - 2 - 1 / math.sqrt(3.25)),
    ("Adagrad", {"initial_sum": 9.0, "epsilon": 0.0}, 1 - 0.8 - 1 / math.sqrt(26)),
]


@pytest.mark.parametrize(("op", "attrs", "right"), TWO_STEPS)
def test_two_steps(op, attrs, right):
    assert SUBJECTS[op].function(np.array(1.0), np.array([4.0, 1.0]), lr=1.0, **attrs) == pytest.approx(right)


def test_an_optimizer_gets_other_values_and_layouts_but_no_derivative():
    cases = cases_of(SUBJECTS["SGD"], 3)
    assert {"zeros", "transposed:inputs"} <= {case.variant.name for case in cases}
    concretes = [case.concrete(0) for case in cases if case.sample is cases[0].sample]
    assert all(each.method == "run" and not (each.call.wrt or each.call.cotangents) for each in concretes)
