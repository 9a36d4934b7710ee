"""The plugin that parametrizes and runs the checks: in each xdist worker, or in the only process."""

import functools
import inspect
import json
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

import dlconform.reports as reports
from dlconform._backends.heap import building_to_last
from dlconform._backends.live import LiveTarget
from dlconform._backends.runner import CaseRunner
from dlconform._cases.cases import Case
from dlconform._known.entry import KnownDefect
from dlconform._known.index import DefectIndex
from dlconform._model.concrete import ConcreteCase
from dlconform._model.mismatch import Mismatch
from dlconform._model.paths import anonymous
from dlconform._model.result import CHECKED, XFAIL, Result
from dlconform._programs.program import Program
from dlconform._pytest.assertions import Nonconformance
from dlconform._pytest.attempts import Attempts
from dlconform._pytest.checks import Check, checks_of, each_arguments
from dlconform._pytest.coverage import Census
from dlconform._pytest.profiles import Scope
from dlconform._pytest.programs import simplest
from dlconform._pytest.recording import result_of
from dlconform._pytest.selection import Selection
from dlconform._pytest.verdict import Attempt
from dlconform._repro.writer import ScriptWriter

_RESULT = pytest.StashKey[Result]()


class CheckFailed(AssertionError, pytest.fail.Exception):  # type: ignore[name-defined, misc, unused-ignore]
    """pytest shows the message alone, and `--pdb` still stops where the check failed."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.msg, self.pytrace = message, False


def check_of(item: pytest.Item) -> Check | None:
    found = item.callspec.params.get("check") if hasattr(item, "callspec") else getattr(item, "check", None)
    return found if isinstance(found, Check) else None


class CheckPlugin:
    def __init__(self, selection: Selection, defects: Sequence[KnownDefect]) -> None:
        self.census = Census()
        self._selection, self._defects = selection, DefectIndex(defects)
        self.attempts = Attempts(self._defects, selection.options.retry)

    @pytest.fixture
    def target(self, check: Check) -> Iterator[LiveTarget]:
        """The target that the check runs on."""
        target = LiveTarget(self.runner, check.target)
        yield target
        target.close()
        self.runner.pool.between_checks()

    @pytest.fixture
    def case(self, check: Check) -> Case:
        """A sample, a dtype and a variant."""
        return check.case

    @pytest.fixture
    def concrete(self, target: LiveTarget, check: Check) -> ConcreteCase:
        """The case with its values."""
        return target.concrete(check.case)

    @pytest.fixture
    def scope(self, check: Check) -> Scope:
        """What the profile gives to the target."""
        return check.plan.scope

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with building_to_last():
            return (yield)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        function = metafunc.definition
        if not function.get_closest_marker("cases"):
            return
        selection, rows = self._selection, []
        for check, values in self._selected(function):
            self.census.add(check)
            rows += [(check, *values)] if selection.is_dealt(check) else []
        metafunc.parametrize(
            ["check", *each_arguments(function)], rows, ids=[row[0].id.partition("/")[2] for row in rows]
        )

    def _selected(self, function: Any) -> Iterator[tuple[Check, list[Any]]]:
        """The profile's checks that the filters leave, then those of another profile that are named."""
        selection = self._selection
        named = set(selection.named)
        said: set[tuple[object, ...]] = set()
        for check, values in checks_of(function, selection.plans):
            if selection.includes(check):
                # What a target declares that it lacks is said once for each subject, and not for each of its cases.
                lack = check.target, check.case.subject, check.lacks
                if lack[-1] and lack in said and check.id not in named:
                    continue
                said.add(lack)
                named.discard(check.id)
                yield check, values
        for check, values in checks_of(function, selection.wider_plans):
            if check.id in named and selection.includes(check):
                named.discard(check.id)
                yield check, values

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.census.deselect(filter(None, map(check_of, items)))

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """pytest makes a skipped item of a function that has no checks in this selection. It is dropped."""
        made = yield
        if isinstance(made, list):
            return [item for item in made if check_of(item) or not item.get_closest_marker("cases")]
        return made

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=lambda item: (0, self._selection.rank(check)) if (check := check_of(item)) else (1,))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        getattr(session.config, "workeroutput", {})["dlconform"] = vars(self.census)
        options = self._selection.options
        checks = (check for check in map(check_of, session.items) if check and not check.lacks)
        planned = (
            (target, check.case) for check in checks for target in (check.target, check.target.baseline) if target
        )
        self.runner = CaseRunner(options.seed, options.timeout, planned)
        self.scripts = ScriptWriter(self.runner)
        session.config.add_cleanup(self.runner.pool.close)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (check := check_of(item)) and (reason := check.lacks):
            _conclude(item, result_of(check, Attempt("unsupported", reason), self.scripts))

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        __tracebackhide__ = True
        if (check := check_of(pyfuncitem)) is None:
            return None
        fixtures: dict[str, Any] = pyfuncitem.funcargs
        arguments = {name: fixtures[name] for name in _parameters(pyfuncitem.obj)}
        if isinstance(check.case, Program):  # known defects are matched with the part of it that fails
            check = replace(check, case=simplest(self.runner, check.target, check.case))
            arguments["case"] = check.case
        self.run_check(pyfuncitem, check, fixtures["target"], functools.partial(pyfuncitem.obj, **arguments))
        return True

    def run_check(self, item: pytest.Item, check: Check, target: LiveTarget, function: Callable[..., object]) -> None:
        __tracebackhide__ = True
        attempt = self.attempts.run(check, target, function)
        _conclude(item, result_of(check, attempt, self.scripts, target.transcript), attempt.failure)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Send the result along with pytest's own report, once pytest's marks have had their say."""
        report = yield
        if (check := check_of(item)) is None:
            return report
        report.keywords = {}  # pytest keeps every report to the end
        by_mark = _RESULT not in item.stash and report.skipped
        if result := item.stash.get(_RESULT, None):
            del item.stash[_RESULT]
        elif call.excinfo and call.when != "teardown":
            result = _ended_by_pytest(check, call.excinfo, self.scripts)
            result = result and _anonymous(result)
        if isinstance(report.longrepr, tuple):  # a skip: its file, its line and its reason
            report.longrepr = item.nodeid.partition("::")[0], report.longrepr[1], _shown(report.longrepr[2])
        elif report.failed and not result:  # a fault in dlconform, with its traceback
            report.fault = str(getattr(report.longrepr, "reprcrash", report.longrepr))
            report.longrepr = _shown(report.longreprtext)
        if result:
            result.seconds = round(call.duration, 4)
            if result.is_new_failure and hasattr(report, "wasxfail"):
                result.known, result.notes["xfail"] = XFAIL, report.wasxfail or "no reason given"
            report.dlconform = json.dumps(result.as_dict())  # xdist cannot send a large negative integer itself
            report.duty = "waived" if by_mark else "due" if check.should_run else ""
            # A program that passes may have an entry's operators, and still not meet its fault.
            checked = result.outcome in CHECKED and not isinstance(check.case, Program)
            report.covered_by = self._defects.newly_covering(check.target.backend, check.situation()) if checked else []
        return report


@functools.cache
def _parameters(function: Callable[..., object]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _conclude(item: pytest.Item, result: Result, failure: Nonconformance | None = None) -> None:
    """Keep the result, and give pytest the matching outcome."""
    __tracebackhide__ = True
    item.stash[_RESULT] = result = _anonymous(result)
    if result.is_new_failure:
        message = f"{result.diagnosis}: {result.message}\nRerun: {result.rerun}"
        raise CheckFailed(reports.printable(message)).with_traceback(failure.__traceback__ if failure else None)
    if result.known:
        raise pytest.xfail.Exception(f"known defect {result.known}", pytrace=False)
    if result.outcome != "pass":
        raise pytest.skip.Exception(f"{result.outcome}: {result.message}", _use_item_location=True)


def _anonymous(result: Result) -> Result:
    """Reports get published."""
    result.message, result.error, result.rerun = anonymous([result.message, result.error, result.rerun])
    result.notes, result.script = anonymous(result.notes), anonymous(result.script)
    return result


def _shown(text: str) -> str:
    return str(reports.printable(anonymous(text)))


def _ended_by_pytest(
    check: Check, excinfo: pytest.ExceptionInfo[BaseException], scripts: ScriptWriter
) -> Result | None:
    """The result of a check that a mark or a plugin ended. None for any other error, which is dlconform's own."""
    error = excinfo.value
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        return result_of(check, Attempt("unsupported", f"skipped by pytest: {error}"), scripts)
    if not isinstance(error, pytest.fail.Exception):
        return None
    timed_out = any(entry.frame.f_globals.get("__name__") == "pytest_timeout" for entry in excinfo.traceback[-2:])
    failure = Nonconformance([Mismatch("timeout" if timed_out else "wrong-value", str(error))])
    return result_of(check, Attempt("timeout" if timed_out else "fail", failure=failure), scripts)
