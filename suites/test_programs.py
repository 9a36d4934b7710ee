"""Programs of several operators, with writes and varying calls, against the oracle. See docs/search.md."""

import pytest

from dlconform.testing import Case, LiveTarget, assert_conforms, cases, planned_programs

pytestmark = pytest.mark.programs


@cases(planned_programs)
def test_programs(target: LiveTarget, case: Case) -> None:
    comparison = target.run(case)
    assert_conforms(comparison, remark="The forward output is right." if comparison.outputs_are_right else "")
