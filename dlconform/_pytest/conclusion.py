"""Makes a report of a run's results: its environment, and what is amiss apart from the results themselves."""

import dataclasses
import platform
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from dlconform._backends import machine
from dlconform._backends.discovery import Discovery
from dlconform._known.entry import KnownDefect
from dlconform._model.result import CHECKED, Report, Result
from dlconform._oracle.registry import SUBJECTS
from dlconform._pytest.defects import add_known_defects
from dlconform._pytest.options import Options, names_target
from dlconform._pytest.selection import Selection


def conclude(
    selection: Selection,
    results: list[Result],
    defects: Sequence[KnownDefect],
    covered: Sequence[KnownDefect],
    partial: str | None,
    started: float,
) -> Report:
    """`covered` holds the known defects under which a check of this run could have failed."""
    gpus = machine.gpus()
    report = Report(_environment(selection, gpus, started), results, partial=partial)
    add_known_defects(report, selection.options, defects, covered)
    if not partial:
        _check_coverage(selection, report)
    for backend in selection.backends if gpus else ():
        _check_gpus(backend, gpus, selection.options, report)
    return report


def _check_coverage(selection: Selection, report: Report) -> None:
    ran = {result.target for result in report.results if result.outcome in CHECKED}
    # A small selection may leave one of many shards empty.
    dealt_nothing = selection.options.shard and not selection.options.cases and selection.dealt_elsewhere()
    if not ran and not dealt_nothing:
        cause = "no backend is available" if not selection.discovered else "the selection holds no case that can run"
        report.errors.append(f"nothing was checked: {cause}")
    for pattern in selection.options.required:
        if any(names_target(pattern, name) for name in ran):
            continue
        found = [each.target.name for each in selection.plans if names_target(pattern, each.target.name)]
        absent = [
            each.name
            for each in selection.backends
            if each.unavailable and names_target(pattern.split("/")[0], each.name)
        ]
        if not (found and selection.options.shard):
            cause = f"nothing was checked on {found[0]}" if found else "no such target was found or selected"
            report.errors.append(
                f"--require {pattern}: {absent[0] + ' is unavailable' if absent and not found else cause}"
            )


def _check_gpus(backend: Discovery, gpus: Sequence[machine.Gpu], options: Options, report: Report) -> None:
    found = {target.device for target in backend.targets if target.hardware}
    if backend.unavailable or len(found) >= len(gpus):
        return
    text = f"the driver sees {len(gpus)} GPU(s) ({gpus[0].name}), and {backend.name} sees {len(found)}"
    would_be = f"{backend.name}/cuda:{len(gpus) - 1}/{backend.targets[0].mode}"
    required = any(names_target(pattern, would_be) for pattern in options.required)
    (report.errors if required else report.warnings).append(f"{text}; is it a CUDA build that suits this driver?")


def _environment(selection: Selection, gpus: Sequence[machine.Gpu], started: float) -> dict[str, Any]:
    options = selection.options
    return {
        "dlconform": version("dlconform"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": machine.cpu_model(),
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 1),
        "profile": options.profile,
        "seed": options.seed,
        "shard": options.shard and list(options.shard),
        "selection": options.filters,
        "operators": sum(subject.kind == "operator" for subject in SUBJECTS.values()),
        "gpus": [{"name": gpu.name, "memory": gpu.memory} for gpu in gpus],
        "driver": machine.driver_version(),
        "backends": {backend.name: _describe(backend) for backend in selection.backends},
    }


def _describe(backend: Discovery) -> dict[str, Any]:
    if backend.unavailable:
        return {"unavailable": backend.unavailable, "cure": backend.cure}
    targets = [
        {
            "name": backend.target_name(target),
            "hardware": target.hardware,
            "dtypes": list(target.dtypes),
            "routes": [{**dataclasses.asdict(route), "reach": route.reach.value} for route in target.routes],
        }
        for target in backend.targets
    ]
    facts = {"version": backend.version, "python": backend.python, "versions": backend.versions}
    return {**facts, "operators": backend.operators, "names": backend.names, "targets": targets}
