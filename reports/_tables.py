"""The page's tables of weight routes, observations and machines."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from dlconform._model.result import Report

from ._format import to_json
from ._scores import place, subject


@dataclass
class RouteRow:
    backend: str
    name: str
    reach: str
    source: str
    targets: list[str] = field(default_factory=list)


def routes(report: Report) -> list[RouteRow]:
    """Each way to set weights, with the targets on which it promises the same."""
    rows: dict[tuple[str, str, str, str], RouteRow] = {}
    for name, backend in sorted(report.environment.get("backends", {}).items()):
        for target in backend.get("targets", ()):
            for route in target.get("routes", ()):
                key = name, route["name"], route["reach"], route.get("source", "")
                rows.setdefault(key, RouteRow(*key)).targets.append(place(target["name"], target.get("hardware", "")))
    return list(rows.values())


Observations = dict[str, dict[str, dict[str, list[str]]]]
"""By subject, then backend, then what was seen: the targets, or none if all of the backend's agree."""


def observations(report: Report) -> dict[str, Observations]:
    """The results' notes, by topic."""
    seen: dict[tuple[str, str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for result in report.results:
        for topic, text in result.notes.items():
            if topic != "also known":
                seen[topic, subject(result), result.backend][text].add(place(result.target, result.hardware))
    topics: dict[str, Observations] = {}
    for (topic, name, backend), texts in sorted(seen.items()):
        everywhere = set().union(*texts.values())
        topics.setdefault(topic, {}).setdefault(name, {})[backend] = {
            text: [] if targets == everywhere else sorted(targets) for text, targets in sorted(texts.items())
        }
    return topics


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
