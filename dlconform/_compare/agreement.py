"""Compares a run with trusted code: outputs of every dtype, NaN and infinity included, and gradients at kinks."""

import math
from dataclasses import replace

import numpy as np

from dlconform._compare.comparison import judge, wrong_form
from dlconform._compare.diagnosis import diagnose
from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.function import norm, wide
from dlconform._compare.trusted import CodeReference, TrustedReference
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key, Mismatch


def compare_outputs(reference: CodeReference, outputs: Tensors, overflows: bool = False) -> dict[str, Mismatch | None]:
    """By output. `overflows`: the trusted code may have overflowed, so its infinities bind nobody."""
    keys = reference.keys("outputs")
    found = {each.key: each for each in judge(reference.limited_to(*keys), Run(outputs)).mismatches}
    inputs = [value for value in reference.call.inputs.values() if is_float(value)]
    nan_given = any(np.isnan(value).any() for value in inputs)
    return {
        key.name: found.get(key)
        or _special(key.name, outputs[key.name], reference.output(key.name), nan_given, overflows)
        for key in keys
    }


def compare_gradient(trusted: TrustedReference, name: str, actual: Array | None) -> GradientComparison:
    """At a kink, the trusted gradient is right, and so is any other subgradient."""
    key, label = Key("gradients", name), f"d/d{name}"
    narrow, shape = trusted.narrowest(key), trusted.function.values[name].shape
    if actual is not None and (malformed := wrong_form(label, actual, shape, trusted.dtypes(key))):
        return GradientComparison(malformed)
    values = np.zeros(shape) if actual is None else wide(actual)
    right = narrow.excess(values) <= 1
    mismatches = judge(trusted.limited_to(key), Run({}, {name: actual})).mismatches
    mismatch = mismatches[0] if mismatches else None
    if not right.all() and trusted.is_kinked(name, 4) and (sides := trusted.subgradients(name)):
        sides = replace(sides, free=right | sides.free)
        mismatch = None if sides.admits(values) else diagnose(label, values, sides, gradient=True)
    size = norm(narrow.value)
    resolution = norm(trusted.slack(name)) / size if size else math.inf
    scale_resolution = min(resolution, float(np.nanmin(narrow.budget / np.abs(narrow.value), initial=math.inf)))
    return GradientComparison(mismatch, 2 * resolution, scale_resolution, "each element alone")


def _special(label: str, actual: Array, expected: Array, nan_given: bool, overflows: bool) -> Mismatch | None:
    """Tolerances leave an element free if it should be NaN or infinite. Trusted code often does bind it."""
    wrong = np.isinf(expected) & (actual != expected)
    if overflows:
        wrong &= actual == -expected
    if nan_given:  # else the trusted code made it, as of 0 * inf, and a number is no worse
        wrong |= np.isnan(expected) & ~np.isnan(actual)
    return _first_wrong(label, actual, expected, wrong)


def _first_wrong(label: str, actual: Array, expected: Array, wrong: Array) -> Mismatch | None:
    if not wrong.any():
        return None
    index = tuple(int(at) for at in np.argwhere(wrong)[0])
    element = f"{label}[{','.join(map(str, index))}]" if index else label
    count = f"{np.count_nonzero(wrong)} of {wrong.size} elements"
    statement = f"{element} is {actual[index]!s}, should be {expected[index]!s} ({count})"
    return Mismatch("wrong-value", statement, label, Key("outputs", label))
