"""A second opinion on a gradient in half precision, from the same function on float32 inputs.

A half format's shortest step can span a whole tooth of a sawtooth, or the whole rise of a steep function.
"""

from dataclasses import replace

import numpy as np

from dlconform._compare.agreement import compare_gradient, compare_outputs
from dlconform._compare.differences.gradients import Examine, GradientCheck
from dlconform._compare.differences.search import PATTERNLESS, GradientComparison
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.program import Program
from dlconform._model.dtypes import dtype_of, is_float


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
        """The outcome for a gradient that differences in half precision refute or leave undecided."""
        actual = self._own.run.gradients[name]
        if actual is None or dtype_of(actual) != dtype_of(self._own.function.values[name]):
            return in_half
        verdict = self._check.judge(name)
        if verdict.is_undecided and not self._check.plain.is_negligible(name):
            return in_half
        actual = np.where(self._own.overflows(name), self._trusted.gradient(name), actual)
        same = compare_gradient(self._trusted, name, np.asarray(actual, np.float32))
        if verdict.mismatch:
            return in_half if same.mismatch else GradientComparison(verdict.mismatch.when("on float32 inputs too"))
        if not same.mismatch:
            resolution, scale = same.resolution + verdict.resolution, same.scale_resolution + verdict.scale_resolution
            return GradientComparison(None, resolution, scale, f"{verdict.coverage}, on float32 inputs")
        # Rounding inside the function can move a right gradient further than jittered inputs show.
        if in_half.mismatch or same.mismatch.diagnosis in PATTERNLESS:
            return in_half
        return GradientComparison(replace(same.mismatch, remark=". It is right on float32 inputs"))
