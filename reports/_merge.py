"""Joining the reports of shards and machines."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dlconform._model.result import Report, Result

from ._format import to_json
from ._scores import STATUSES, status
from ._words import count, some

Environment = dict[str, Any]
_SEVERITY = {name: rank for rank, name in enumerate(STATUSES)}


def merge(sources: Sequence[tuple[str, Report]]) -> Report:
    """One report from several, each with the name to call it by. Any of them may itself be a merged report."""
    runs = [
        run
        for name, report in sources
        for run in report.environment.get("runs") or [{**report.environment, "source": name, "partial": report.partial}]
    ]
    reports = [report for _, report in sources]
    results, disputed = _join_results(reports)
    missing, repeated = _audit_shards(runs)
    warnings = [text for report in reports for text in report.warnings] + repeated + _disagreements(runs)
    if disputed:
        warnings.append(f"the runs disagree on {count(len(disputed), 'check')}; the worse is kept: {some(disputed, 1)}")
    partial = [f"{_source(run)}: {run['partial']}" for run in runs if run.get("partial")] + missing
    return Report(
        _join_environments(runs),
        results,
        {name: entry for report in reports for name, entry in report.known_defects.items()},
        list(dict.fromkeys(warnings)),
        list(dict.fromkeys(text for report in reports for text in report.errors)),
        "; ".join(partial) or None,
    )


def _source(run: Environment) -> str:
    return str(run.get("source", "a run"))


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


def _audit_shards(runs: list[Environment]) -> tuple[list[str], list[str]]:
    """Messages about missing shards, and about repeated ones."""
    series: dict[tuple[str, int], dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        index, total = run.get("shard") or (1, 1)
        series[_series(run), total][index].append(_source(run))
    missing, repeated = [], []
    for (label, total), shards in series.items():
        if absent := [f"{index}/{total}" for index in range(1, total + 1) if index not in shards]:
            subject = "shard {} is" if len(absent) == 1 else "shards {} are"
            missing.append(f"{subject.format(some(absent, 12))} missing ({label})")
        for index, names in shards.items():
            if len(names) > 1:
                what = f"shard {index}/{total}" if total > 1 else "the same run"
                times = "twice" if len(names) == 2 else f"{len(names)} times"
                repeated.append(f"{what} is given {times} ({label}): {', '.join(names)}. Each check counts once.")
    return missing, repeated


def _series(run: Environment) -> str:
    """What the shards of one run have in common. Hosted runners differ in their CPUs, so the CPU is left out."""
    parts = [f"{key} {run[key]}" for key in ("profile", "seed") if run.get(key) is not None]
    for option, given in sorted(run.get("selection", {}).items()):
        if given and option.lstrip("-") not in ("shard", "require"):
            values = given if isinstance(given, list | tuple) else [given]
            names = {name.strip().casefold() for value in values for name in str(value).split(",")}
            parts.append(f"--{option.lstrip('-')} {','.join(sorted(names))}")
    return ", ".join([*parts, *(sorted({gpu["name"] for gpu in run.get("gpus", ())}) or ["no GPU"])])


def _disagreements(runs: list[Environment]) -> list[str]:
    """Messages about runs that did not test the same thing."""
    seen: dict[str, dict[Any, str]] = defaultdict(dict)
    for run in runs:
        facts = {"seed": run.get("seed"), "dlconform version": run.get("dlconform")}
        facts |= {f"{name} version": backend.get("version") for name, backend in run.get("backends", {}).items()}
        for what, value in facts.items():
            if value is not None:
                seen[what].setdefault(value, _source(run))
    messages = [
        f"the runs differ in {what}: " + ", ".join(f"{value} in {source}" for value, source in values.items())
        for what, values in seen.items()
        if len(values) > 1
    ]
    messages += [
        f"{name} was unavailable in {_source(run)}: {backend['unavailable']}"
        for run in runs
        for name, backend in run.get("backends", {}).items()
        if backend.get("unavailable") and f"{name} version" in seen
    ]
    return messages


def _join_environments(runs: list[Environment]) -> Environment:
    """What all runs share, the union of their GPUs and backends, and each run's own environment under `runs`."""
    joined = {key: value for key, value in runs[0].items() if all(run.get(key) == value for run in runs)}
    for key in ("source", "partial"):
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
