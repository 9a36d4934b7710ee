"""Makes a report of a run's results: its environment, and what is amiss apart from the results themselves."""

import dataclasses
import platform
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import dlconform.reports as reports
from dlconform._backends import machine
from dlconform._backends.discovery import Discovery
from dlconform._known.entry import KnownDefect
from dlconform._model.paths import anonymous
from dlconform._model.result import XFAIL, Report, Result
from dlconform._model.target import Capability, names_target
from dlconform._oracle.registry import SUBJECTS
from dlconform._pytest.coverage import best_case
from dlconform._pytest.defects import XFAIL_LISTING, add_known_defects, listing
from dlconform._pytest.known_files import stray_targets
from dlconform._pytest.options import Options
from dlconform._pytest.selection import Selection


def conclude(
    selection: Selection,
    results: list[Result],
    defects: Sequence[KnownDefect],
    covered: Sequence[KnownDefect],
    coverage: dict[str, Any],
    partial: str | None,
    started: float,
) -> Report:
    """`covered` holds the known defects under which a check of this run could have failed."""
    gpus, options = machine.gpus(), selection.options
    report = Report(_environment(selection, gpus, started) | {"coverage": coverage}, results, partial=partial)
    add_known_defects(report, options, defects, covered)
    if not partial:
        judged = best_case(coverage) if options.shard and options.shard[1] > 1 else coverage
        report.errors += reports.shortfalls([report.environment | {"coverage": judged}])
    for backend in selection.backends:
        report.warnings += stray_targets(defects, backend, bool(report.environment["gpus"]))
        _check_gpus(backend, gpus, options, report)
    return report


def unfinished(selection: Selection, defects: Sequence[KnownDefect], started: float) -> Report:
    """What a journal starts with: the report, but for its results, of a run that never gets to write one."""
    environment = anonymous(_environment(selection, machine.gpus(), started) | {"seconds": None})
    listed = {defect.id: listing(defect) for defect in defects} | {XFAIL: XFAIL_LISTING}
    return Report(environment, [], listed, partial="the run was killed, or is still going")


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
        "models": [name for name, subject in SUBJECTS.items() if subject.kind == "model"],
        "gpus": [{"name": gpu.name, "memory": gpu.memory} for gpu in gpus] or _accelerators(selection.backends),
        "driver": machine.driver_version(),
        "backends": {backend.name: _describe(backend) for backend in selection.backends},
    }


def _accelerators(backends: Sequence[Discovery]) -> list[dict[str, Any]]:
    """Where NVIDIA's driver knows of none, as under ROCm, the frameworks name them."""
    found = {target.device: target.hardware for backend in backends for target in backend.targets if target.hardware}
    return [{"name": name} for name in found.values()]


def _describe(backend: Discovery) -> dict[str, Any]:
    if backend.unavailable:
        return {"unavailable": backend.unavailable, "cure": backend.cure}
    targets = [
        {
            "name": backend.target_name(target),
            "hardware": target.hardware,
            "dtypes": list(target.dtypes),
            "vendor": target.vendor,
            "models_only": Capability.OPERATORS not in target.capabilities,
            "gradients": target.gradients,
            "routes": [{**dataclasses.asdict(route), "reach": route.reach.value} for route in target.routes],
        }
        for target in backend.targets
    ]
    facts = {"version": backend.version, "python": backend.python, "versions": backend.versions}
    return {**facts, "operators": backend.operators, "names": backend.names, "targets": targets}
