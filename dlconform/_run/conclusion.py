"""Makes a report of a run's results: its environment, and what is amiss apart from the results themselves."""

import dataclasses
import platform
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from dlconform import _machine
from dlconform._catalog.registry import SUBJECTS
from dlconform._known import KnownDefect
from dlconform._remote.discovery import Discovery
from dlconform._results import CHECKED, Report, Result
from dlconform._run.options import Options, names_target
from dlconform._run.plan import Plan


def conclude(
    plan: Plan,
    results: list[Result],
    defects: Sequence[KnownDefect],
    covered: Sequence[KnownDefect],
    partial: str | None,
    started: float,
) -> Report:
    """`covered` holds the known defects under which a check of this run could have failed."""
    gpus = _machine.gpus()
    report = Report(_environment(plan, gpus, started), results, partial=partial)
    seen = report.defects_met
    for defect in defects:
        if defect.id in seen or (defect in covered and not partial and _had_its_chance(defect, plan.options)):
            facts = {"backend": defect.backend, "summary": defect.summary, "upstream": defect.upstream}
            report.known_defects[defect.id] = facts
    if retried := [result for result in results if "retried" in result.notes]:
        first = retried[0]
        report.warnings.append(
            f"{len(retried)} check(s) failed, and then passed in a fresh process: an earlier case may have "
            f"poisoned it. The first is {first.id}, which {first.notes['retried']}"
        )
    if not partial:
        _check_coverage(plan, report)
    for backend in plan.backends if gpus else ():
        _check_gpus(backend, gpus, plan.options, report)
    return report


def _had_its_chance(defect: KnownDefect, options: Options) -> bool:
    """Whether not failing means fixed. A shipped entry may need a case that only the whole of `full` has."""
    if options.shard or defect.intermittent:
        return False
    ops = {op.casefold() for op in options.ops}
    all_its_ops = not ops or (bool(defect.condition.ops) and ops >= set(defect.condition.ops))
    whole = options.profile == "full" and options.filters.keys() <= {"backend", "op"} and all_its_ops
    return whole or not defect.shipped


def _check_coverage(plan: Plan, report: Report) -> None:
    ran = {result.target for result in report.results if result.outcome in CHECKED}
    # A small selection may leave one of many shards empty.
    dealt_nothing = plan.options.shard and not plan.options.cases and plan.dealt_elsewhere()
    if not ran and not dealt_nothing:
        cause = "no backend is available" if not plan.every_site else "the selection holds no case that can run"
        report.errors.append(f"nothing was checked: {cause}")
    for pattern in plan.options.required:
        if any(names_target(pattern, name) for name in ran):
            continue
        found = [site.name for site in plan.sites if names_target(pattern, site.name)]
        absent = [
            each.name for each in plan.backends if each.unavailable and names_target(pattern.split("/")[0], each.name)
        ]
        if not (found and plan.options.shard):
            cause = f"nothing was checked on {found[0]}" if found else "no such target was found or selected"
            report.errors.append(
                f"--require {pattern}: {absent[0] + ' is unavailable' if absent and not found else cause}"
            )


def _check_gpus(backend: Discovery, gpus: Sequence[_machine.Gpu], options: Options, report: Report) -> None:
    found = {target.device for target in backend.targets if target.hardware}
    if backend.unavailable or len(found) >= len(gpus):
        return
    text = f"the driver sees {len(gpus)} GPU(s) ({gpus[0].name}), and {backend.name} sees {len(found)}"
    would_be = f"{backend.name}/cuda:{len(gpus) - 1}/{backend.targets[0].mode}"
    required = any(names_target(pattern, would_be) for pattern in options.required)
    (report.errors if required else report.warnings).append(f"{text}; is it a CUDA build that suits this driver?")


def _environment(plan: Plan, gpus: Sequence[_machine.Gpu], started: float) -> dict[str, Any]:
    options = plan.options
    return {
        "dlconform": version("dlconform"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": _machine.cpu_model(),
        "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 1),
        "profile": options.profile,
        "seed": options.seed,
        "shard": options.shard and list(options.shard),
        "selection": options.filters,
        "operators": sum(subject.kind == "operator" for subject in SUBJECTS.values()),
        "gpus": [{"name": gpu.name, "memory": gpu.memory} for gpu in gpus],
        "driver": _machine.driver_version(),
        "backends": {backend.name: _describe(backend) for backend in plan.backends},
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
    return {**facts, "operators": backend.operators, "targets": targets}
