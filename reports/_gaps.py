"""What a run did not check: the matrix's empty cells, and the listed defects that no case tried."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from dlconform._model.result import INHERITED, Report, Result

from ._scores import fixed_defects, place, subject
from ._words import web_link


def defects(report: Report) -> dict[str, dict[str, Any]]:
    """Each known defect of the run's backends, by id. Its `state` is `met`, `fixed` or `untried`."""
    listed = {
        name: {"backend": backend, **entry}
        for backend, facts in report.environment.get("backends", {}).items()
        for name, entry in facts.get("defects", {}).items()
    }
    states = dict.fromkeys(fixed_defects(report), "fixed") | dict.fromkeys(sorted(report.defects_met), "met")
    found = {}
    for name in {**listed, **report.known_defects, **states}:
        entry = listed.get(name, {}) | report.known_defects.get(name, {})
        found[name] = {key: entry.get(key, "") for key in ("backend", "summary", "kind", "versions")}
        found[name] |= {"upstream": web_link(entry.get("upstream")), "state": states.get(name, "untried")}
    return found


def cells(report: Report) -> list[tuple[str, str, str, list[str]]]:
    """For each subject and target of which there is more to say than its results do: why the target cannot run the
    subject, and the listed defects that no case met there."""
    ops: dict[str, list[str]] = {}
    met: dict[tuple[str, str], set[str]] = defaultdict(set)
    for result in report.results:
        ops.setdefault(subject(result), result.ops)
        if result.known:
            own = place(result.target, result.hardware)
            for where in {result.blamed or own, own if INHERITED in result.notes else result.blamed}:
                met[subject(result), where].update([result.known, *result.notes.get("also known", "").split()])
    models, fixed, found = report.environment.get("models", ops), fixed_defects(report), []
    for backend in report.environment.get("backends", {}).values():
        has = set(backend.get("operators", ()))
        for target in backend.get("targets", ()):
            where, listed = place(target["name"], target.get("hardware", "")), _listed(backend, target["name"])
            for name, needed in ops.items():
                missing = ", ".join(op for op in needed if has and op not in has)
                only_models = target.get("models_only") and name not in models
                reason = f"the framework has no {missing}" if missing else "it runs only models" if only_models else ""
                untried = sorted(listed[name.casefold()].difference(met[name, where], fixed)) if not reason else []
                found += [(name, where, reason, untried)] if reason or untried else []
    return found


def names(report: Report) -> Iterator[str]:
    """For each result, what its framework calls its subject and its target's mode."""
    backends = report.environment.get("backends", {})

    def of(result: Result) -> str:
        known = backends.get(result.backend, {}).get("names", {})
        return f"{known.get(result.subject, '')} {known.get(result.target.rpartition('/')[2], '')}"

    return map(of, report.results)


def _listed(backend: dict[str, Any], target: str) -> dict[str, set[str]]:
    """The ids of the defects that are listed for a target, by the case-folded name of their operator."""
    spellings, by_op = (target.casefold(), target.casefold().partition("/")[2]), defaultdict(set)
    for name, entry in backend.get("defects", {}).items():
        for where in entry.get("where", ()):
            if any(fnmatchcase(each, pattern) for each in spellings for pattern in where["targets"] or ["*"]):
                for op in where["ops"]:
                    by_op[op].add(name)
    return by_op
