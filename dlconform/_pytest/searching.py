"""`dlconform search`: one pytest item for each worker, which generates programs and reports each as a check."""

import contextlib
import functools
import itertools
import json
import math
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest

from dlconform._backends.live import LiveTarget
from dlconform._known.index import DefectIndex
from dlconform._model.mismatch import Mismatch
from dlconform._model.paths import anonymous
from dlconform._oracle.registry import SUBJECTS
from dlconform._programs.program import Program
from dlconform._programs.steering import Steering
from dlconform._pytest.assertions import Nonconformance
from dlconform._pytest.checks import Check
from dlconform._pytest.options import Options
from dlconform._pytest.programs import fault_of, generated, is_legal, simplest
from dlconform._pytest.recording import result_of
from dlconform._pytest.running import CheckFailed, CheckPlugin
from dlconform._pytest.selection import Selection, TargetPlan
from dlconform._pytest.verdict import Attempt
from dlconform.fixtures.programs.generator import BLOCK, Recipe, usual_dtype
from dlconform.suites.test_programs import test_programs as check_program

_MOST_DRAWS = 40
_GRACE = 0.2
"""The share of its time by which a search may run over, to finish shrinking a failure."""


class SearchPlugin:
    def __init__(self, checks: CheckPlugin, selection: Selection, defects: DefectIndex) -> None:
        self.checks, self.selection, self.defects = checks, selection, defects

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        """Nothing is collected from files: no one knows beforehand how many programs there will be."""
        count = getattr(session.config, "workerinput", {}).get("workercount", 1)
        session.items = [
            Lane.from_parent(
                session, name=name, nodeid=f"suites/test_programs.py::{name}", search=self, share=(at, count)
            )
            for at, name in enumerate(f"search[{number + 1}]" for number in range(count))
        ]
        session.testscollected = count
        options = self.selection.options
        for plan in self.selection.plans:
            self.checks.census.planned[plan.target.name] = [0 if options.minutes else options.programs or 0, 0]
        session.config.hook.pytest_collectreport(report=pytest.CollectReport("", "passed", None, [*session.items]))
        session.config.hook.pytest_collection_finish(session=session)
        return True


class Lane(pytest.Item):
    """One worker's share of the programs, on each target in turn."""

    def __init__(self, *, search: SearchPlugin, share: tuple[int, int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._search, self._share = search, share
        self.check: Check | None = None
        """The program that is being reported."""

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int, str]:
        return self.path, 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return super().repr_failure(excinfo, "value" if isinstance(excinfo.value, CheckFailed) else "native")

    def runtest(self) -> None:
        options, plans = self._search.selection.options, self._search.selection.plans
        end = time.time() + 60 * (options.minutes or math.inf)
        for position, plan in enumerate(plans):
            seconds = (end - time.time()) / (len(plans) - position)
            self._search_on(plan, time.time() + seconds, time.time() + seconds * (1 + _GRACE))

    def _search_on(self, plan: TargetPlan, deadline: float, last_moment: float) -> None:
        runner, steering = self._search.checks.runner, Steering()
        first = None  # it runs even if starting the backend has taken all the time
        for numbers in numbers_of(plan.selection.options, *self._share):
            first = numbers[0] if first is None else first
            timely = (number for number in numbers if number == first or time.time() < deadline)
            programs = {number: self._draw(plan, number, steering) for number in timely}
            runner.plan((plan.target, program) for program in programs.values() if program)
            for number, drawn in programs.items():
                # What a batch has run already costs nothing more to judge.
                late = number != first and time.time() > (last_moment if plan.target.spec.batched else deadline)
                if late or self.session.shouldstop or self.session.shouldfail:
                    return
                program = self._draw(plan, number, steering) if drawn and steering.has_met(drawn) else drawn
                if program:
                    self._report(Check("programs", "programs", plan, program), program, steering, last_moment)
            # A backend that takes no program, or no longer starts, would be asked until the time is up.
            if not any(programs.values()) or self._search.checks.attempts.has_given_up(plan.target):
                return

    def _draw(self, plan: TargetPlan, number: int, steering: Steering) -> Program | None:
        """The first program of this number that the framework takes, and that has no fault met so far."""
        options, target, fallback = plan.selection.options, plan.target, None
        dtype = options.dtypes[number // BLOCK % len(options.dtypes)] if options.dtypes else usual_dtype(number)
        dtype = dtype if options.dtypes or dtype in target.spec.dtypes else target.spec.dtypes[0]
        ops = [
            op for op in options.ops if op in target.backend.operators or SUBJECTS[op].kind == "chain"
        ] or options.ops
        recipe = Recipe(options.seed, number, dtype, start=ops[number % len(ops)] if ops else "")
        for draw in range(_MOST_DRAWS):
            if (program := generated(replace(recipe, draw=draw), target)) is None:
                break
            situation = Check("programs", "programs", plan, program).situation()
            is_shunned = steering.shuns(program) or self._search.defects.foresees(target.backend, situation)
            if not is_shunned and is_legal(self._search.checks.runner, target, program):
                return program
            fallback = program if is_shunned else fallback
        # Where nearly all fails, it is better to meet a fault again than to check nothing.
        return fallback if fallback and is_legal(self._search.checks.runner, target, fallback) else None

    def _report(self, check: Check, program: Program, steering: Steering, last_moment: float) -> None:
        checks = self._search.checks

        def run() -> None:
            shrunk = program
            if mismatch := fault_of(checks.runner, check.target, program):
                self._keep(check, mismatch)
                shrunk = simplest(checks.runner, check.target, program, last_moment)
                steering.meet(shrunk)
            else:
                steering.clear(program)
            with contextlib.closing(LiveTarget(checks.runner, check.target)) as target:
                function = functools.partial(check_program, target=target, case=shrunk)
                checks.run_check(self, replace(check, case=shrunk), target, function)

        self.check = check
        try:
            call = pytest.CallInfo.from_call(run, "call", reraise=(KeyboardInterrupt, pytest.exit.Exception))
            self._send(self.ihook.pytest_runtest_makereport(item=self, call=call))
        finally:
            self.check = None
        checks.runner.pool.between_checks()

    def _keep(self, check: Check, mismatch: Mismatch) -> None:
        """Hand in the failure as it is, for the report of a search that is interrupted while shrinking it."""
        outcome = mismatch.diagnosis if mismatch.diagnosis in ("crash", "timeout") else "fail"
        failure = Nonconformance([mismatch], remark="The search ended before this was shrunk, or looked up as known.")
        result = result_of(check, Attempt(outcome, failure=failure), self._search.checks.scripts)
        provisional = json.dumps(anonymous(result.as_dict()))
        report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "setup", provisional=provisional)
        self._send(report)

    def _send(self, report: pytest.TestReport) -> None:
        """While an item runs, pytest would capture the line that shows the progress."""
        capture: Any = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            self.ihook.pytest_runtest_logreport(report=report)


def numbers_of(options: Options, lane: int = 0, lanes: int = 1) -> Iterator[range]:
    """One lane's numbers in this shard, in rounds. The shards' shares do not depend on how many lanes each has."""
    (shard, shards), total = options.shard or (1, 1), options.programs
    size = min(BLOCK, math.ceil(total / shards)) if total else BLOCK
    for start in itertools.count(size * (shard - 1 + shards * lane), size * shards * lanes):
        if total and start >= total:
            return
        yield range(start, min(start + size, total or start + size))
