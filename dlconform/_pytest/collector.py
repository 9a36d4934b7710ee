"""Gathers results as they arrive, shows progress, and writes the report however the run ends."""

import contextlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any

import pytest

import dlconform.reports as reports
from dlconform._known.entry import KnownDefect
from dlconform._model.errors import UsageError
from dlconform._model.paths import anonymous
from dlconform._model.result import Result
from dlconform._pytest.conclusion import conclude, unfinished
from dlconform._pytest.coverage import Census, coverage_of
from dlconform._pytest.progress import Pace
from dlconform._pytest.searching import numbers_of
from dlconform._pytest.selection import Selection

_SECONDS_BETWEEN_LINES = 10.0


class ResultCollector:
    """The plugin of xdist's controller, or of the only process."""

    def __init__(
        self,
        config: pytest.Config,
        selection: Selection,
        defects: Sequence[KnownDefect],
        census: Census,
        started: float,
    ) -> None:
        self._config, self._selection, self._defects, self._started = config, selection, defects, started
        self._results: dict[str, Result] = {}
        self._by_duty: dict[str, list[Result]] = defaultdict(list)
        self._census, self._values = census, reports.SharedValues()
        self._journal: Any = None
        self._covered: set[str] = set()
        self._faults: list[str] = []
        self._errors: list[str] = []
        self._expected = self._new = 0
        self._stopped_by = ""
        self._next_line = 0.0
        self._summary = ""
        self._pace, self._collected = Pace({}, ()), started

    def pytest_sessionstart(self) -> None:
        self._terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if self._terminal:
            self._terminal.showfspath = False
            slow = [plan.target.name for plan in self._selection.plans if plan.is_widened and plan.target.spec.batched]
            if slow and self._config.get_verbosity() >= 0:
                self._terminal.write_line(f"Compiling more cases on {', '.join(slow)} than --profile standard would")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._count([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._count(ids)

    def _count(self, ids: Sequence[str]) -> None:
        options, plans = self._selection.options, self._selection.plans
        self._expected = sum(nodeid.startswith("suites/") for nodeid in ids)
        costs = {plan.target.name: plan.target.spec.cost for plan in plans}
        targets = (nodeid.rpartition("@")[2].removesuffix("]") for nodeid in ids)
        if options.search and not options.minutes:
            targets = (name for name in costs for numbers in numbers_of(options) for _ in numbers)
        self._pace, self._collected = Pace(costs, targets), time.time()
        if options.search:  # its items stand for many checks each, and the clock may end it at any number
            self._expected = 0 if options.minutes else len(plans) * sum(map(len, numbers_of(options)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._faults.append(f"collecting {report.nodeid}: {_last_line(report.longreprtext)}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if census := getattr(node, "workeroutput", {}).get("dlconform"):
            self._census = Census(**census)
        if error:
            self._stopped_by = self._stopped_by or "a pytest worker died"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped_by = str(excinfo.value) or "the run was interrupted"

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, BrokenPipeError):
            self._stopped_by = "the output was closed"
        else:
            self._faults.append(excinfo.exconly())

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """No dots: there would be tens of thousands."""
        if not hasattr(report, "dlconform"):
            return None
        category = "xfailed" if hasattr(report, "wasxfail") else report.outcome
        return category, "", "XFAIL" if category == "xfailed" else category.upper()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "provisional"):  # it stands until the check's own result comes
            self._keep(Result(**json.loads(report.__dict__.pop("provisional"))))
        if not hasattr(report, "dlconform"):
            if report.failed and report.when != "???" and report.nodeid.startswith("suites/"):  # "???": a worker died
                self._faults.append(f"{report.nodeid}: {getattr(report, 'fault', report.longrepr)}")
            return
        result = self._values.shared(Result(**json.loads(report.dlconform)))
        if report.failed and not result.is_new_failure:  # a strict xfail mark on a check that passes
            self._errors.append(f"{result.id}: {report.longreprtext}")
        report.dlconform = None  # pytest keeps every report to the end
        self._keep(result)
        self._by_duty[report.__dict__.pop("duty")].append(result)
        self._covered.update(report.__dict__.pop("covered_by"))
        self._new += result.is_new_failure
        self._pace.add(result.target, result.seconds)
        if self._terminal and self._config.get_verbosity() <= 0 and time.time() >= self._next_line:
            self._next_line = time.time() + _SECONDS_BETWEEN_LINES
            minutes, seconds = divmod(int(time.time() - self._started), 60)
            limit = self._selection.options.minutes
            total = f"programs in {limit:g} min" if limit else f"of {self._expected:,} checks"
            with contextlib.suppress(OSError):  # the checks are worth finishing when nobody reads this any more
                self._terminal.write_line(
                    f"{minutes:2}:{seconds:02}  {len(self._results):,} {total}, "
                    f"{self._new:,} failed; now {result.subject} on {result.target}{self._time_left()}"
                )
                self._terminal.flush()

    def _keep(self, result: Result) -> None:
        self._results[result.id] = result
        if self._journal is None:
            head = unfinished(self._selection, self._defects, self._started)
            self._journal = reports.Journal(head, self._selection.options.report_dir)
            self._config.add_cleanup(self._journal.close)
        self._journal.add(result)

    def _time_left(self) -> str:
        seconds = self._pace.seconds_left(time.time() - self._collected)
        return "" if seconds is None else f"; about {math.ceil(seconds / 60)} min left"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.collectonly or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        missing = self._expected - len(self._results)
        partial = None
        if missing > 0 or (self._stopped_by and not self._expected):
            cause = self._stopped_by or "the run stopped early"
            partial = f"{cause}: {missing:,} of {self._expected:,} checks have no result"
            partial = f"{cause} after {len(self._results):,} programs" if self._selection.options.minutes else partial
        options, results = self._selection.options, list(self._results.values())
        whole = not (options.narrowed or options.resumed)
        covered = [defect for defect in self._defects if whole and defect.id in self._covered]
        coverage = coverage_of(options, self._census, results, self._by_duty["due"], self._by_duty["waived"])
        report = conclude(self._selection, results, self._defects, covered, coverage, partial, self._started)
        report.errors += self._errors[:5] + [f"a fault in dlconform itself, in {fault}" for fault in self._faults[:5]]
        for name in ("environment", "warnings", "errors", "partial"):
            setattr(report, name, anonymous(getattr(report, name)))
        try:
            self._summary = reports.publish(report, options.report_dir)
        except UsageError as error:
            report.errors.append(str(error))
            self._summary = reports.summary(report, options.report_dir).rpartition("\n")[0]
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.OK if report.passed else pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if self._summary:
            terminalreporter.section("dlconform")
            terminalreporter.write_line(self._summary)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
