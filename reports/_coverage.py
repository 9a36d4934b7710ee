"""Whether a run, or all its shards together, checked what was asked for."""

from collections.abc import Iterable, Sequence
from typing import Any

from dlconform._model.target import names_target

from ._words import some

Environment = dict[str, Any]


def shortfalls(runs: Sequence[Environment]) -> list[str]:
    """The errors of one run, or of all the shards of one. docs/results.md describes `coverage`."""
    records = [run["coverage"] for run in runs if "coverage" in run]
    if len(records) < len(runs):
        return []
    errors = []
    if not any(record["checked"] for record in records):
        found = any(backend.get("targets") for run in runs for backend in run.get("backends", {}).values())
        cause = "the selection holds no case that can run" if found else "no backend is available"
        errors.append(f"nothing was checked: {cause}")
    for option, name in records[0]["unmet"]:
        if all([option, name] in record["unmet"] for record in records):
            given_as = "model" if name in runs[0].get("selection", {}).get("model", ()) else option
            errors.append(f"--{given_as} {name}: {_cause(option, name, runs)}")
    ran = {target for record in records for target in record["ran"]}
    idle = {target: why for record in records for target, why in record["idle"].items() if target not in ran}
    return errors + [f"{target} ran none of the selected checks that it should: {why}" for target, why in idle.items()]


def _cause(option: str, name: str, runs: Sequence[Environment]) -> str:
    if option == "case":
        return "no check with such an id ran; a glob matches only the checks of the profile"
    if option not in ("backend", "target", "require"):
        return "no check of it ran on the selected targets"
    backends = [item for run in runs for item in run.get("backends", {}).items()]
    if found := _named(name, (target for run in runs for target in run["coverage"]["planned"])):
        return f"nothing was checked on {some(found)}"
    if absent := _named(name.partition("/")[0], (each for each, facts in backends if facts.get("unavailable"))):
        return f"{absent[0]} is unavailable"
    if found := _named(name, (target["name"] for _, facts in backends for target in facts.get("targets", ()))):
        return f"the selection holds no check for {some(found)}"
    return "no such target was found or selected"


def _named(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if names_target(pattern, name)]
