"""Frees the reports that pytest's terminal would keep to the end of a run, and never show."""

from typing import Any

import pytest


class ReportPruner:
    """The terminal keeps three reports for each check, in the controller and once more in an xdist worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._in_worker = config, hasattr(config, "workerinput")

    def pytest_sessionstart(self) -> None:
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        self._kept: dict[str, list[object]] = terminal.stats if terminal else {}

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid.startswith("suites/") and not self._may_be_shown(report):
            for reports in self._kept.values():
                if reports and reports[-1] is report:
                    reports.pop()

    def _may_be_shown(self, report: pytest.TestReport) -> bool:
        is_silent = report.passed and report.when != "call" and not report.sections
        return not self._in_worker and (not is_silent or self._config.option.durations is not None)
