"""The forward value and every element of every gradient, on each backend's baseline, against the oracle."""

import pytest

from dlconform.testing import Case, LiveTarget, assert_conforms, case_of, cases

pytestmark = pytest.mark.gradients


@cases(lambda plan: [*plan.catalog(), *plan.models()], on="baseline")
def test_gradients(target: LiveTarget, case: Case) -> None:
    comparison = target.run(case)
    assert_conforms(comparison, remark="The forward output is right." if comparison.outputs_are_right else "")


_MULTIBOX = [case_of(name, dtype) for name in ("MultiBoxLoss", "SSDHead") for dtype in ("float32", "float64")]


@cases(lambda plan: _MULTIBOX if plan.target.is_primary else [], on="training")
def test_multibox(target: LiveTarget, case: Case) -> None:
    """Every element of the gradients of the loss alone, and of the head under it."""
    assert_conforms(target.run(case))
