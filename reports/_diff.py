"""What changed between two reports."""

from collections import defaultdict
from dataclasses import dataclass, field

from dlconform._model.result import CHECKED, FAILING, Report, Result

from ._causes import Cause, causes
from ._scores import place, subject
from ._words import count, headline, printable, some

KINDS = ("Regressions", "Fixes", "Lost coverage", "Changed known defects", "New coverage")
REGRESSIONS, FIXES, LOST, CHANGED, GAINED = KINDS
_MOST_GROUPS = 10


@dataclass
class Change:
    """Checks on one target that changed in the same way."""

    title: str
    results: list[Result]
    """As they are in the new report, or in the old one if the new one lacks them."""

    @property
    def subjects(self) -> str:
        return some(map(subject, self.results), 5)


@dataclass
class Diff:
    old: str
    new: str
    changes: dict[str, list[Change]]
    """By kind, the largest group first."""
    notes: list[str]
    unchanged: int
    compared_nothing: bool = False
    causes: list[Cause] = field(default_factory=list)
    """Of the regressions."""

    def size(self, kind: str) -> int:
        return sum(len(change.results) for change in self.changes[kind])

    @property
    def passed(self) -> bool:
        return not (self.changes[REGRESSIONS] or self.changes[LOST] or self.compared_nothing)

    @property
    def verdict(self) -> str:
        if self.changes[REGRESSIONS]:
            return "Regressed"
        return "No regression" if self.passed else "Coverage lost" if self.changes[LOST] else "Nothing compared"

    @property
    def figures(self) -> str:
        return (
            f"{count(self.size(REGRESSIONS), 'regression')}, {self.size(FIXES):,} fixed, "
            f"{count(self.size(LOST), 'check')} lost, {self.size(GAINED):,} gained, {self.unchanged:,} unchanged"
        )


def compare(old: Report, new: Report, old_name: str, new_name: str, narrower: bool = False) -> Diff:
    """`narrower` says that `new` was meant to hold fewer checks. It excuses none that a partial run may have lost."""
    notes = _environment_changes(old, new, moved := _moved_hardware(old, new))
    notes += [f"results on {before} are compared with results on {after}" for before, after in moved.items()]
    for name, report in ((old_name, old), (new_name, new)):
        notes += [f"{name} is partial: {report.partial}"] if report.partial else []
        notes += [f"{name} has an error: {text}" for text in report.errors]

    befores = {(result.id, moved.get(result.hardware, result.hardware)): result for result in old.results}
    afters = {(result.id, result.hardware): result for result in new.results}
    if disjoint := befores.keys().isdisjoint(afters):
        notes.append("the two reports have no check in common")
    absent = [key for key, result in befores.items() if key not in afters and result.outcome in CHECKED]
    if absent and narrower and not (new.partial or new.errors or disjoint):
        notes.append(f"--narrower leaves out {count(len(absent), 'check')} that only {old_name} has")
        befores = {key: result for key, result in befores.items() if key in afters}
    elif absent and not narrower:
        notes.append(f"{new_name} lacks {count(len(absent), 'check')}; if it is narrower on purpose, pass --narrower")
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    unchanged = 0
    for key in sorted(befores.keys() | afters.keys()):
        before, after = befores.get(key), afters.get(key)
        result = after or befores[key]
        if kind := _classify(before, after):
            title = f"{_state(before)} -> {_state(after)} on {place(result.target, result.hardware)}"
            groups[kind, title].append(result)
        else:
            unchanged += result.outcome in CHECKED
    changes: dict[str, list[Change]] = {kind: [] for kind in KINDS}
    for (kind, title), results in sorted(groups.items(), key=lambda item: -len(item[1])):
        changes[kind].append(Change(title, results))
    regressed = [result for change in changes[REGRESSIONS] for result in change.results]
    by_cause = causes([*regressed, *(result for result in new.results if result.outcome == "pass")])
    nothing = not any(result.outcome in CHECKED for result in new.results)
    return Diff(old_name, new_name, changes, notes, unchanged, nothing, by_cause)


def _classify(before: Result | None, after: Result | None) -> str | None:
    if after is None or after.outcome not in CHECKED:
        return LOST if before and before.outcome in CHECKED else None
    if before is None or before.outcome not in CHECKED:
        return REGRESSIONS if after.is_new_failure else GAINED
    if after.outcome == "pass":
        return FIXES if before.outcome in FAILING else None
    if before.known and after.is_new_failure and after.notes.keys() & {"resembles", "beside"}:
        return REGRESSIONS  # it outgrew its entry
    if (before.outcome, before.diagnosis) == (after.outcome, after.diagnosis):
        return None
    return REGRESSIONS if before.outcome == "pass" or after.is_new_failure else CHANGED


def _state(result: Result | None) -> str:
    if result is None:
        return "not run"
    if result.outcome not in FAILING:
        return result.outcome
    return (result.diagnosis or result.outcome) + ("" if result.known is None else " (known)")


def _moved_hardware(old: Report, new: Report) -> dict[str, str]:
    """The old model of GPU and the new one, when just one has taken the place of another."""
    before, after = ({result.hardware for result in report.results} - {""} for report in (old, new))
    gone, come = before - after, after - before
    return {gone.pop(): come.pop()} if len(gone) == len(come) == 1 else {}


def _environment_changes(old: Report, new: Report, moved: dict[str, str]) -> list[str]:
    """Each model of GPU is compared with itself, since the runs of a merged report may differ in anything."""

    def facts(report: Report, renamed: dict[str, str]) -> dict[tuple[str, str], set[str]]:
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for run in report.environment.get("runs") or [report.environment]:
            own = {key: run.get(key) for key in ("dlconform", "profile", "seed", "driver", "cpu")}
            for name, backend in run.get("backends", {}).items():
                own[name] = backend.get("version") or "unavailable"
                own |= {f"{name}'s {part}": version for part, version in [*backend.get("versions", {}).items()][1:]}
            gpus = {renamed.get(gpu["name"], gpu["name"]) for gpu in run.get("gpus", ())}
            for key, value in own.items():
                for machine in (gpus or {""}) if value is not None else ():
                    found[key, machine].add(str(value))
        return found

    before, after = facts(old, moved), facts(new, {})
    if len({machine for _, machine in before}) == len({machine for _, machine in after}) == 1:
        before, after = ({(key, ""): values for (key, _), values in each.items()} for each in (before, after))
    return [
        f"{key}{machine and f' on {machine}'}: {', '.join(sorted(values))} -> {', '.join(sorted(after[key, machine]))}"
        for (key, machine), values in before.items()
        if after.get((key, machine), values) != values
    ]


def diff_listing(diff: Diff) -> str:
    """Every changed check, one a line."""
    rows = (
        f"{kind}\t{change.title}\t{result.id}"
        for kind, changes in diff.changes.items()
        for change in changes
        for result in change.results
    )
    return printable("\n".join([f"## dlconform diff: {diff.verdict}", *rows, ""]))


def diff_summary(diff: Diff) -> str:
    blocks = ["\n".join([f"From {diff.old} to {diff.new}", *(f"  {note}" for note in diff.notes)])]
    if diff.causes:
        titles = (f"  {cause.title} ({len(cause.results):,})" for cause in diff.causes[:_MOST_GROUPS])
        blocks.append("\n".join([f"The regressions have {count(len(diff.causes), 'cause')}:", *titles]))
    for kind, changes in diff.changes.items():
        if not changes:
            continue
        lines = [f"{kind}: {diff.size(kind):,}"]
        for change in changes[:_MOST_GROUPS]:
            lines.append(f"  {change.title}: {change.subjects} ({len(change.results):,})")
            if kind != GAINED:
                lines.append(f"    {change.results[0].id}")
            if kind == REGRESSIONS and change.results[0].message:
                lines.append(f"    {headline(change.results[0].message)}")
        if len(changes) > _MOST_GROUPS:
            lines.append(f"  and {count(len(changes) - _MOST_GROUPS, 'more group')}")
        blocks.append("\n".join(lines))
    return printable("\n\n".join([*blocks, f"{'PASSED' if diff.passed else 'FAILED'}: {diff.figures}"]))
