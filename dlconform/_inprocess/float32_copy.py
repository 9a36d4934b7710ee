"""A second opinion on a gradient in half precision, from the same function on float32 inputs.

A half format's shortest step can span a whole tooth of a sawtooth, or the whole rise of a steep function.
"""

from dataclasses import replace

import numpy as np

from dlconform._compare.agreement import compare_gradient, compare_outputs
from dlconform._compare.differences.gradients import Examine, GradientCheck
from dlconform._compare.differences.search import PATTERNLESS, GradientComparison
from dlconform._compare.function import projection
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.program import Program
from dlconform._model.dtypes import dtype_of, is_float

_ALIKE = 0.05
"""A gradient that misses the copy's scale by a larger share keeps the outcome that it had in half precision."""


class Float32Copy:
    def __init__(self, own: TrustedReference, copy: TrustedReference, examine: Examine) -> None:
        self._own, self._check = own, GradientCheck(copy, examine)
        self._trusted = TrustedReference(replace(copy.function, arithmetic=own.function.dtype), copy.run)
        """The copy, with the tolerances of the half format."""

    @classmethod
    def of(cls, own: TrustedReference, examine: Examine) -> "Float32Copy | None":
        """None unless the function takes float32, computes in it, and gives the outputs that it gives in half."""
        program = own.function
        assert isinstance(program, Program)
        if program.dtype in ("float32", "float64"):
            return None
        try:
            twin = program.cast_to("float32").with_arithmetic()
            copy = TrustedReference(twin)
        except CodeRaised:
            return None
        ours, theirs = own.run.outputs, copy.run.outputs
        if twin.dtype != "float32" or ours.keys() != theirs.keys():
            return None
        if any(is_float(value) and dtype_of(value) != "float32" for value in theirs.values()):
            return None
        found = cls(own, copy, examine)
        outputs = {name: np.asarray(value, theirs[name].dtype) for name, value in ours.items()}
        return None if any(compare_outputs(found._trusted, outputs).values()) else found

    def review(self, name: str, in_half: GradientComparison) -> GradientComparison:
        """The outcome for a gradient, given that of differences in half precision."""
        own, expected = self._own.run.gradients[name], self._trusted.gradient(name)
        if own is None or dtype_of(own) != dtype_of(self._own.function.values[name]):
            return in_half
        verdict = self._check.judge(name)
        if verdict.is_undecided and not self._check.plain.is_negligible(name):
            return in_half
        actual = np.asarray(np.where(self._own.overflows(name), expected, own), np.float32)
        same = compare_gradient(self._trusted, name, actual)
        if verdict.mismatch:
            # A kernel may round to a half format unseen, and float32's short steps then measure its stairs.
            if verdict.mismatch.diagnosis in PATTERNLESS or (same.mismatch and not in_half.is_undecided):
                return in_half
            return GradientComparison(verdict.mismatch.when("on float32 inputs"))
        if same.mismatch:
            # Rounding inside the function can move a right gradient further than jittered inputs show.
            if in_half.mismatch or same.mismatch.diagnosis in (*PATTERNLESS, "non-finite"):
                return in_half
            return GradientComparison(replace(same.mismatch, remark=". It is right on float32 inputs"))
        # Where the function is steep, the half format's tolerance admits a wrong factor.
        miss = 0.0 if self._trusted.is_negligible(name) else abs(projection(actual, expected) - 1)
        scale = max(same.scale_resolution + verdict.scale_resolution, miss)
        found = GradientComparison(None, same.resolution + verdict.resolution, scale, in_half.coverage)
        return in_half if miss > _ALIKE else found
