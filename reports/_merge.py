"""Joining the reports of shards and machines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from dlconform._model.result import CHECKED, Report, Result

from ._coverage import Environment
from ._format import to_json
from ._scores import STATUSES, status
from ._shards import audit, source_of
from ._words import count, some

_SEVERITY = {name: rank for rank, name in enumerate(STATUSES)}


def merge(sources: Sequence[tuple[str, Report]]) -> Report:
    """One report from several, each with the name to call it by. Any of them may itself be a merged report."""
    groups = [_runs(name, report) for name, report in sources]
    runs, reports = [run for group in groups for run in group], [report for _, report in sources]
    results, disputed = _join_results(reports)
    shards = audit(groups, [bool(report.environment.get("runs")) for report in reports])
    warnings = [text for report in reports for text in report.warnings] + shards.repeated + _disagreements(runs)
    if disputed:
        warnings.append(f"the runs disagree on {count(len(disputed), 'check')}; the worse is kept: {some(disputed, 1)}")
    partial = [f"{source_of(run)}: {run['partial']}" for run in runs if run.get("partial")] + shards.missing
    errors = [text for report in reports for text in report.errors] + shards.errors
    if not (errors or partial or any(result.outcome in CHECKED for result in results)):
        errors.append("nothing was checked: no report holds a check that ran")
    return Report(
        _join_environments(runs),
        results,
        {name: entry for report in reports for name, entry in report.known_defects.items()},
        list(dict.fromkeys(warnings)),
        list(dict.fromkeys(errors)),
        "; ".join(partial) or None,
    )


def _runs(name: str, report: Report) -> list[Environment]:
    if runs := report.environment.get("runs"):
        return [dict(run) for run in runs]
    held = dict(Counter(result.target for result in report.results))
    return [{**report.environment, "source": name, "partial": report.partial, "held": held}]


def _join_results(reports: list[Report]) -> tuple[list[Result], list[str]]:
    """Each check once, and the ids of those whose status differs between runs."""
    kept: dict[tuple[str, str], Result] = {}
    disputed = set()
    for report in reports:
        for result in report.results:
            key = result.id, result.hardware
            earlier = kept.setdefault(key, result)
            if status(earlier) != status(result):
                disputed.add(result.id)
                kept[key] = min(earlier, result, key=lambda r: _SEVERITY[status(r)])
    return [kept[key] for key in sorted(kept)], sorted(disputed)


def _disagreements(runs: list[Environment]) -> list[str]:
    """Messages about runs that did not test the same thing."""
    seen: dict[str, dict[Any, str]] = defaultdict(dict)
    for run in runs:
        facts = {"seed": run.get("seed"), "dlconform version": run.get("dlconform")}
        facts |= {f"{name} version": backend.get("version") for name, backend in run.get("backends", {}).items()}
        for what, value in facts.items():
            if value is not None:
                seen[what].setdefault(value, source_of(run))
    messages = [
        f"the runs differ in {what}: " + ", ".join(f"{value} in {source}" for value, source in values.items())
        for what, values in seen.items()
        if len(values) > 1
    ]
    messages += [
        f"{name} was unavailable in {source_of(run)}: {backend['unavailable']}"
        for run in runs
        for name, backend in run.get("backends", {}).items()
        if backend.get("unavailable") and f"{name} version" in seen
    ]
    return messages


def _join_environments(runs: list[Environment]) -> Environment:
    """What all runs share, the union of their GPUs and backends, and each run's own environment under `runs`."""
    joined = {key: value for key, value in runs[0].items() if all(run.get(key) == value for run in runs)}
    for key in ("source", "partial", "held", "coverage", "superseded"):
        joined.pop(key, None)
    if started := [run["started"] for run in runs if run.get("started")]:
        joined["started"] = min(started)
    backends: dict[str, Environment] = {}
    for run in runs:
        for name, backend in run.get("backends", {}).items():
            backends[name] = _join_backend(backends[name], backend) if name in backends else backend
    return joined | {
        "shard": None,
        "seconds": sum(run.get("seconds") or 0 for run in runs),
        "gpus": list({to_json(gpu): gpu for run in runs for gpu in run.get("gpus", ())}.values()),
        "backends": backends,
        "runs": runs,
    }


def _join_backend(first: Environment, second: Environment) -> Environment:
    if first.get("unavailable") or second.get("unavailable"):
        return first if second.get("unavailable") else second
    targets = {(t["name"], t.get("hardware", "")): t for t in (*first.get("targets", ()), *second.get("targets", ()))}
    operators = list(dict.fromkeys((*first.get("operators", ()), *second.get("operators", ()))))
    return first | {"targets": list(targets.values()), "operators": operators}
