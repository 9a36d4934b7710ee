"""Runs a case on a target and compares it with the oracle, once for all the checks that ask."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from dlconform._backends.batching import Batcher
from dlconform._backends.cache import CaseCache
from dlconform._backends.pool import BackendPool
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._compare.comparison import Comparison, judge_repeated
from dlconform._compare.layers import judge_network
from dlconform._compare.masks import with_masks
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.mismatch import mismatch_of
from dlconform._model.remote import FRAMEWORK_ERRORS, Raised

Execution = tuple[list[Run], Comparison]
"""A case's two runs, and their comparison with the oracle."""


class CaseRunner:
    def __init__(self, seed: int, timeout: float, planned: Iterable[tuple[BackendTarget, Case]] = ()) -> None:
        """`planned` holds the cases that will be asked for, from which batches are made."""
        self.pool, self.cache = BackendPool(timeout), CaseCache(seed)
        self._batcher = Batcher(self.pool, self.cache, planned)
        self._failed_in: dict[tuple[BackendTarget, Case], tuple[Case, ...]] = {}

    def plan(self, planned: Iterable[tuple[BackendTarget, Case]]) -> None:
        """Replace the planned cases, as a search does before each round."""
        self._batcher.plan(planned)

    def run(self, target: BackendTarget, case: Case) -> Execution:
        """Raises one of FRAMEWORK_ERRORS, and the same one if asked again."""

        def attempt() -> Execution | Exception:
            try:
                return self._run(target, case)
            except FRAMEWORK_ERRORS as error:
                return error

        found = self.cache.get(case, target, attempt)
        if isinstance(found, Exception):
            raise found.with_traceback(None)
        return found

    def batch_of(self, target: BackendTarget, case: Case) -> tuple[Case, ...]:
        """The cases of its batch, itself included, if it has run and failed only there."""
        return self._failed_in.get((target, case), ())

    def forget(self, target: BackendTarget, case: Case) -> None:
        """Make the case run again when it is next asked for: in its batch if it failed only there, else alone."""
        self.cache.forget(case, target)

    def judge_network(
        self, target: BackendTarget, concrete: ConcreteCase, judge_by: Callable[[OracleReference | None], Comparison]
    ) -> Comparison:
        def attempt(other: ConcreteCase) -> list[Run] | None:
            try:
                return self.pool.execute(target, other)
            except (Unsupported, FellBack, Raised):
                return None

        return judge_network(concrete, target.spec.arithmetic, judge_by, attempt)

    def _run(self, target: BackendTarget, case: Case) -> Execution:
        if reason := target.lacks(case):
            raise Unsupported(reason)
        if members := self._failed_in.pop((target, case), None):  # alone it would pass
            self._batcher.repeat(target, case, members)
        batched = self._batcher.take(target, case, functools.partial(self._may_join, target))
        if batched is None:
            return self._run_alone(target, case)
        if batched.error:
            together = Comparison([mismatch_of(batched.error)])
        elif not (together := judge_repeated(self.cache.reference(case, target.spec), batched.runs)).mismatches:
            return batched.runs, together
        # A fault that shows alone too is reported as that, which is simpler to reproduce.
        runs, alone = self._run_alone(target, case)
        if alone.mismatches:
            return runs, alone
        self._failed_in[target, case] = batched.members
        return runs, replace(together, batch=tuple(member.id for member in batched.members))

    def _run_alone(self, target: BackendTarget, case: Case) -> Execution:
        concrete = self.cache.concrete(case, target.spec)
        runs = self.pool.execute(target, concrete)
        if (masked := with_masks(concrete, runs[0])) is not concrete:
            return runs, judge_repeated(OracleReference(masked, target.spec.arithmetic), runs)

        def judge_by(reference: OracleReference | None) -> Comparison:
            return judge_repeated(reference or self.cache.reference(case, target.spec), runs)

        return runs, self.judge_network(target, concrete, judge_by) if case.subject.kind == "model" else judge_by(None)

    def _may_join(self, target: BackendTarget, case: Case) -> bool:
        """An error or a wrong shape on the baseline would likely fail a whole batch. A compiling one is not asked."""
        if case.variant.shards or target.baseline is None or target.baseline.spec.batched:  # no baseline has a mesh
            return True
        try:
            return all(each.diagnosis != "wrong-shape" for each in self.run(target.baseline, case)[1].mismatches)
        except FRAMEWORK_ERRORS:
            return False
