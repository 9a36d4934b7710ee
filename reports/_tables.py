"""The page's tables of weight routes, observations and machines."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from dlconform._model.result import FAILING, MISSING_KERNEL, Report, Result

from ._format import to_json
from ._scores import Tally, place, subject

EVERY_ROUTE = "every-route"
"""The label of a check that takes all of a target's routes in turn."""


@dataclass
class RouteRow:
    backend: str
    name: str
    reach: str
    source: str
    targets: dict[str, Tally] = field(default_factory=dict)
    """The outcomes of the checks that wrote by this route."""


def label(result: Result) -> str:
    """The route, if the check is about one."""
    return result.variant.partition(":")[0] if result.suite == "weight_sync" else ""


def routes(report: Report) -> list[RouteRow]:
    """Each way to set weights, with the targets on which it promises the same."""
    checks: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in filter(label, report.results):
        checks[label(result), place(result.target, result.hardware)].append(result)
    rows: dict[tuple[str, str, str, str], RouteRow] = {}
    for name, backend in sorted(report.environment.get("backends", {}).items()):
        for target in backend.get("targets", ()):
            where = place(target["name"], target.get("hardware", ""))
            for route in target.get("routes", ()):
                key = name, route["name"], route["reach"], route.get("source", "")
                tally = Tally.of(checks[route["name"], where] + checks[EVERY_ROUTE, where])
                rows.setdefault(key, RouteRow(*key)).targets[where] = tally
    return list(rows.values())


@dataclass
class Observation:
    text: str
    example: Result
    targets: list[str]
    """Empty if it was seen on all of the backend's."""


def observations(report: Report) -> dict[str, dict[str, dict[str, list[Observation]]]]:
    """The notes of the results that did not fail, and each one's kink: by topic, then subject, then backend."""
    seen: dict[tuple[str, str, str], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        for topic, text in result.notes.items():
            if topic == "kink" or (result.outcome not in FAILING and topic != MISSING_KERNEL):
                seen[topic, subject(result), result.backend][text].append(result)
    topics: dict[str, dict[str, dict[str, list[Observation]]]] = {}
    for (topic, name, backend), texts in sorted(seen.items(), key=lambda item: item[0]):
        places = {text: {place(each.target, each.hardware) for each in results} for text, results in texts.items()}
        everywhere = set().union(*places.values())
        topics.setdefault(topic, {}).setdefault(name, {})[backend] = [
            Observation(text, texts[text][0], [] if places[text] == everywhere else sorted(places[text]))
            for text in sorted(texts)
        ]
    return topics


def setting(report: Report, result: Result) -> dict[str, str]:
    """The versions and the hardware of the run that gave a result, by label."""

    def has_target(run: dict[str, Any]) -> bool:
        targets = run.get("backends", {}).get(result.backend, {}).get("targets", ())
        return any((each["name"], each.get("hardware", "")) == (result.target, result.hardware) for each in targets)

    run = next(filter(has_target, report.environment.get("runs", ())), report.environment)
    backend, machine = run.get("backends", {}).get(result.backend, {}), facts(run)
    found = {**(backend.get("versions") or {result.backend: backend.get("version")}), "Python": backend.get("python")}
    found |= {"GPU": result.hardware, "Driver": result.hardware and run.get("driver")}
    found |= {name: machine.get(name) for name in ("CPU", "Platform", "dlconform")}
    return {name: str(value) for name, value in found.items() if value}


def facts(run: dict[str, Any]) -> dict[str, str]:
    """One run's environment in words, by label."""
    shard, seconds = run.get("shard"), run.get("seconds")
    selection = {option: given for option, given in run.get("selection", {}).items() if given}
    found = {
        "Started": run.get("started"),
        "Duration": None if seconds is None else f"{seconds:,.0f} s",
        "Profile": run.get("profile"),
        "Seed": run.get("seed"),
        "Shard": shard and f"{shard[0]}/{shard[1]}",
        "Selection": " ".join(f"--{option.lstrip('-')} {_words(given)}" for option, given in selection.items()),
        "CPU": run.get("cpu"),
        "GPUs": ", ".join(map(_gpu, run.get("gpus", ()))) or "none",
        "Driver": run.get("driver"),
        "Platform": run.get("platform"),
        "Python": run.get("python"),
        "dlconform": run.get("dlconform"),
    }
    return {label: str(value) for label, value in found.items() if value not in (None, "")}


def _words(given: Any) -> str:
    if isinstance(given, list | tuple):
        return ",".join(map(str, given))
    return given if isinstance(given, str) else to_json(given)


def _gpu(gpu: dict[str, Any]) -> str:
    memory = gpu.get("memory")
    return f"{gpu['name']} ({round(memory / 2**30)} GiB)" if type(memory) is int and 0 < memory < 2**60 else gpu["name"]
