"""What a report says of a vendor's device or compiler: whose faults are whose, and which kernels it lacks."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from dlconform._model.dtypes import DTYPES
from dlconform._model.result import CHECKED, FAILING, MISSING_KERNEL, Report, Result

from ._words import count, some

_MOST_NAMED = 10


@dataclass
class MissingKernel:
    name: str
    checks: int
    """How many checks stopped at it."""
    subjects: str
    targets: str


def missing_kernels(report: Report) -> list[MissingKernel]:
    """The most needed first."""
    stopped: dict[str, list[Result]] = defaultdict(list)
    for result in report.results:
        if kernel := result.notes.get(MISSING_KERNEL):
            stopped[kernel].append(result)
    return [
        MissingKernel(name, len(results), _commonest(r.subject for r in results), _commonest(r.target for r in results))
        for name, results in sorted(stopped.items(), key=lambda item: (-len(item[1]), item[0]))
    ]


def vendor_notices(report: Report) -> list[tuple[str, str]]:
    backends = report.environment.get("backends", {}).values()
    targets = {each["name"]: each for backend in backends for each in backend.get("targets", ()) if each.get("vendor")}
    by_target: dict[str, list[Result]] = defaultdict(list)
    for result in (result for result in report.results if result.target in targets):
        by_target[result.target].append(result)
    found = [("Target", _account(targets[name], results)) for name, results in sorted(by_target.items())]
    if kernels := missing_kernels(report):
        names = some((f"{each.name} ({count(each.checks, 'check')})" for each in kernels), _MOST_NAMED)
        found.append(("Missing", f"{count(len(kernels), 'kernel')}, the most needed first: {names}"))
    return found


def _account(target: dict[str, Any], results: list[Result]) -> str:
    def failures(of_baseline: bool) -> str:
        failed = [result for result in results if result.outcome in FAILING and bool(result.blamed) == of_baseline]
        new = sum(result.is_new_failure for result in failed)
        return f"{new:,} new, {len(failed) - new:,} known"

    checked, seconds = sum(result.outcome in CHECKED for result in results), sum(result.seconds for result in results)
    absent = [dtype for dtype in DTYPES if dtype not in target.get("dtypes", DTYPES)]
    return (
        f"{target['name']} ran {checked:,} of {count(len(results), 'check')} in {seconds:,.0f} s. "
        f"Yours: {failures(False)}. Inherited: {failures(True)}."
        + (f" It has no {', '.join(absent)}." if absent else "")
    )


def _commonest(names: Any) -> str:
    return some(name for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])))
