"""Results counted by backend and suite, and the verdict."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from dlconform._model.result import FAILING, KINDS, SUITES, Report, Result

from ._vendors import vendor_notices
from ._words import count

# What a reader sees of a result, worst first: its label and its symbol. The outcome, with known defects set apart.
STATUSES = {
    "crash": ("crash", "‼"),
    "timeout": ("timeout", "◷"),
    "fail": ("new failure", "✕"),
    "known": ("known defect", "▲"),
    "pass": ("pass", "✓"),
    "void": ("void", "○"),
    "unsupported": ("unsupported", "∅"),
}


def status(result: Result) -> str:
    return "known" if result.outcome in FAILING and result.known is not None else result.outcome


def subject(result: Result) -> str:
    return result.subject or "+".join(result.ops) or result.check or result.suite


def place(target: str, hardware: str) -> str:
    """A target's name, which tells two models of GPU apart."""
    return f"{target} [{hardware}]" if hardware else target


@dataclass
class Tally:
    """How many results have each status."""

    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Tally":
        return cls(Counter(map(status, results)))

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def new(self) -> int:
        return sum(self.counts[outcome] for outcome in FAILING)

    @property
    def checked(self) -> int:
        return self.new + self.counts["known"] + self.counts["pass"]


@dataclass
class Row:
    """One backend's line of the scoreboard."""

    backend: str
    version: str
    suites: dict[str, Tally]
    overall: Tally
    operators: int
    """How many operators have a checked result."""
    defects: str
    """The known defects that it met, by kind."""
    inapplicable: tuple[str, ...] = ()
    """The suites that mean nothing for it."""


@dataclass
class Scoreboard:
    suites: list[str]
    rows: list[Row]
    overall: Tally


def scoreboard(report: Report) -> Scoreboard:
    by_backend: dict[str, list[Result]] = {}
    for result in report.results:
        by_backend.setdefault(result.backend, []).append(result)
    inapplicable = {backend: _inapplicable(report, backend) for backend in by_backend}
    seen = {result.suite for result in report.results}.union(*inapplicable.values())
    suites = [suite for suite in SUITES if suite in seen] + sorted(seen - set(SUITES))
    rows = [
        Row(
            backend,
            report.environment.get("backends", {}).get(backend, {}).get("version") or "",
            {suite: Tally.of(result for result in results if result.suite == suite) for suite in suites},
            Tally.of(results),
            len({op for r in results if r.outcome not in ("unsupported", "void") for op in r.ops}),
            defects_by_kind(report, Report({}, results).defects_met),
            inapplicable[backend],
        )
        for backend, results in sorted(by_backend.items())
    ]
    return Scoreboard(suites, rows, Tally.of(report.results))


def _inapplicable(report: Report, backend: str) -> tuple[str, ...]:
    targets = report.environment.get("backends", {}).get(backend, {}).get("targets")
    return ("gradients",) if targets and not any(each.get("gradients", True) for each in targets) else ()


def verdict(report: Report, overall: Tally) -> tuple[str, str]:
    """One word, and the figures behind it."""
    word = "Passed" if report.passed else "Failed" if overall.new or report.errors else "Incomplete"
    parts = [count(overall.new, "new failure")]
    if report.errors:
        parts.append(count(len(report.errors), "error"))
    if overall.counts["known"]:
        parts.append(f"{count(overall.counts['known'], 'failure')} from known defects")
    parts.append(f"{overall.counts['pass']:,} of {count(overall.checked, 'check')} passed")
    return word, ", ".join(parts)


def defects_by_kind(report: Report, ids: Collection[str]) -> str:
    """Such as "3 known defects (2 silently wrong, 1 loses precision)"."""
    kinds = Counter(report.known_defects.get(name, {}).get("kind") for name in ids)
    parts = [f"{kinds[kind]:,} {words}" for kind, words in KINDS.items() if kinds[kind]]
    if parts and (others := len(ids) - sum(kinds[kind] for kind in KINDS)):
        parts.append(f"{others:,} of no stated kind")
    return count(len(ids), "known defect") + (f" ({', '.join(parts)})" if parts else "")


def fixed_defects(report: Report) -> list[str]:
    """A part of a run may simply lack the case that shows a defect."""
    return report.fixed if not report.partial and (report.environment.get("shard") or [1, 1])[1] == 1 else []


def notices(report: Report) -> list[tuple[str, str]]:
    """What a reader must know besides the results, as (kind, text), the gravest last."""
    found = vendor_notices(report)
    for name, backend in report.environment.get("backends", {}).items():
        if backend.get("unavailable"):
            cure = f"\nCure: {backend['cure']}" if backend.get("cure") else ""
            found.append(("Unavailable", f"{name}: {backend['unavailable']}{cure}"))
    if fixed := fixed_defects(report):
        found.append(("Fixed", f"{defects_by_kind(report, fixed)} now fixed for these cases: {', '.join(fixed)}"))
    found += [("Warning", text) for text in report.warnings]
    found += [("Error", text) for text in report.errors]
    if report.partial:
        found.append(("Partial", f"this report is partial: {report.partial}"))
    return found
