"""Operators on sharded inputs, and collectives, against the oracle on the whole tensors."""

import functools
from dataclasses import replace

import pytest

from dlconform.adapter import Capability
from dlconform.catalog import sample
from dlconform.testing import (
    SUBJECTS,
    Case,
    LiveTarget,
    Nonconformance,
    TargetPlan,
    Variant,
    assert_conforms,
    cases,
    each,
    identical,
    needs,
    sharded,
)

from ._collectives import COLLECTIVES, judge_collective

pytestmark = pytest.mark.device_parity

_BY_ROWS = sharded(["x"], 0)
_TRANSPOSED = replace(_BY_ROWS, name="transposed-shards", needs=Capability.COLLECTIVES, layouts={"x": "transposed"})
_STRIDED = replace(_BY_ROWS, name="strided-shards", needs=Capability.COLLECTIVES, layouts={"x": "strided"})


@cases(TargetPlan.sharded, on="sharded")
def test_sharded_inputs(target: LiveTarget, case: Case) -> None:
    """Outputs and gradients are those of the whole tensors, wherever the inputs are split, and on every rank."""
    assert_conforms(target.run(case))
    if target.spec.batched:  # it would compile each case again, alone
        return
    concrete = target.concrete(case)
    first, *others = target.open(concrete).run_replicas(concrete.call)
    for rank, run in enumerate(others, 1):
        if not identical(first, run):
            assert_conforms(target.compare(run, concrete), when=f"on rank {rank}", remark="Rank 0 is right.")


@functools.cache
def _shards(ranks: int, variant: Variant) -> Case:
    """Each rank has two rows for each rank."""
    return Case(SUBJECTS["Identity"], sample((2 * ranks * ranks, 5)), variant=variant)


def _in_each_layout(plan: TargetPlan) -> list[Case]:
    strided = (_TRANSPOSED, _STRIDED) if plan.target.has(Capability.LAYOUTS) else ()
    return [_shards(plan.target.spec.ranks, variant) for variant in (_BY_ROWS, *strided)]


@cases(_in_each_layout, on="sharded")
@each("kind", {kind: kind for kind in COLLECTIVES})
@needs(Capability.COLLECTIVES)
def test_collective(target: LiveTarget, case: Case, kind: str) -> None:
    """Every rank ends up with the right values. A framework may refuse a strided tensor, and must not misread it."""
    concrete = target.concrete(case)
    runs = target.open(concrete).call("collective", kind, concrete.call)
    if mismatches := judge_collective(kind, concrete, runs):
        raise Nonconformance(mismatches, runs[mismatches[0].replica])
