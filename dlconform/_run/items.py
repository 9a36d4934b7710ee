"""Jobs as pytest items, on the side that runs them."""

import json
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dlconform._known import KnownDefect
from dlconform._remote.heap import building_to_last
from dlconform._results import CHECKED, FAILING, Result
from dlconform._run.jobs import Check, Job
from dlconform._run.plan import Plan
from dlconform._run.runner import Runner
from dlconform._run.workshop import Workshop


class JobItem(pytest.Item):
    """Lighter than a parametrized function, which matters at 100,000 items."""

    def __init__(self, *, result_id: str, check: Check, job: Job, plugin: "JobPlugin", **options: Any) -> None:
        super().__init__(**options)
        self.result_id, self.check, self.job, self._plugin = result_id, check, job, plugin
        self.result: Result | None = None

    def runtest(self) -> None:
        self.result = self._plugin.runner.run(self.result_id, self.check, self.job)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.check.function.__code__.co_firstlineno - 1, self.name


class JobPlugin:
    """The plugin that collects and runs jobs: in each xdist worker, or in the only process."""

    def __init__(self, plan: Plan, defects: Sequence[KnownDefect]) -> None:
        self._plan, self._defects = plan, defects
        self._workshop: Workshop | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with building_to_last():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Module, name: str, obj: object) -> list[JobItem] | None:
        return list(self._items(collector, name, obj)) if isinstance(obj, Check) else None

    def _items(self, module: pytest.Module, function: str, check: Check) -> Iterator[JobItem]:
        for result_id, job in self._plan.jobs(check):
            name = f"{function}[{result_id.partition('/')[2]}]"
            # The same wherever the package is installed, as xdist demands of several machines.
            nodeid = f"suites/{module.path.name}::{name}"
            yield JobItem.from_parent(
                module, name=name, nodeid=nodeid, result_id=result_id, check=check, job=job, plugin=self
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        jobs = [item for item in items if isinstance(item, JobItem)]
        jobs.sort(key=lambda item: (*self._plan.rank(item.job), item.job.site.baseline is not None))
        items[:] = [*jobs, *(item for item in items if not isinstance(item, JobItem))]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        jobs = (item.job for item in session.items if isinstance(item, JobItem))
        self._workshop = Workshop(self._plan.options, jobs)
        self.runner = Runner(self._workshop, self._defects)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Jobs have no fixtures and print nothing, so one report does for pytest's three, at a third of the cost."""
        if not isinstance(item, JobItem):
            return None
        hook = item.config.hook
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        call = pytest.CallInfo.from_call(item.runtest, "call", reraise=(KeyboardInterrupt, pytest.exit.Exception))
        report = pytest.TestReport.from_item_and_call(item, call)
        if item.result:
            self._describe(report, item, item.result)
            item.result = None
        hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _describe(self, report: Any, item: JobItem, result: Result) -> None:
        report.dlconform = json.dumps(vars(result))  # xdist cannot send a large negative integer itself
        report.covered_by = self.runner.newly_covered(item.check, item.job) if result.outcome in CHECKED else []
        report.keywords = {}
        if result.is_new_failure:
            lines = [f"{result.diagnosis}: {result.message}", f"Rerun: {result.rerun}"]
            report.outcome, report.longrepr = "failed", "\n".join(lines)
        elif result.outcome != "pass":
            reason = f"known defect {result.known}" if result.known else f"{result.outcome}: {result.message}"
            report.outcome, report.longrepr = "skipped", (*map(str, item.location[:1]), 1, reason)
            if result.outcome in FAILING:
                report.wasxfail = reason

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            if self._workshop:
                self._workshop.pool.close()
