"""The cache of work on cases is bounded by their size, and not only by their number."""

import weakref

import numpy as np

from dlconform import fixtures
from dlconform._backends.cache import CaseCache
from dlconform._cases.derivation import cases_of
from dlconform._oracle.registry import SUBJECTS

fixtures.load()


def kept_after(cases):
    cache = CaseCache(seed=0)
    values = [weakref.ref(cache.get(case, "values", lambda: np.zeros(1))) for case in cases]
    return [value() is not None for value in values]


def test_small_cases_are_kept_and_a_long_one_pushes_them_out():
    cases = cases_of(SUBJECTS["Relu"])
    small = [case for case in cases if case.sample is cases[0].sample][:20]
    longest = max(cases, key=lambda case: np.prod(case.sample.inputs[0].shape))
    assert kept_after(small) == [True] * 20
    assert kept_after([*small, longest]) == [False] * 20 + [True]
    assert kept_after([longest, small[0]]) == [False, True]
