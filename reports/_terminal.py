"""The summary that ends a run."""

import shlex
from pathlib import Path

from dlconform._model.result import Report

from ._causes import Cause, bug_path, causes
from ._scores import Row, Scoreboard, Tally, defects_by_kind, notices, scoreboard, verdict
from ._words import count, headline, printable

MOST_CAUSES = 10


def summary(report: Report, index: Path) -> str:
    """The scoreboard, the new failures, the notices, the verdict, and last the report's path."""
    board = scoreboard(report)
    found = causes(report.results)
    new = [cause for cause in found if cause.first.known is None]
    blocks = [_table(board)] if board.rows else []
    if new:
        blocks.append(f"{count(board.overall.new, 'new failure')}, {count(len(new), 'cause')}:")
        blocks += [_describe(cause, index.parent) for cause in new[:MOST_CAUSES]]
        if len(new) > MOST_CAUSES:
            blocks.append(f"  The report has {count(len(new) - MOST_CAUSES, 'more cause')}.")
    lines = [f"{kind}: {text}".replace("\n", "\n  ") for kind, text in notices(report)]
    if met := report.defects_met:
        lines.insert(0, f"Known: {defects_by_kind(report, met)}, in {count(board.overall.counts['known'], 'result')}")
    word, figures = verdict(report, board.overall)
    blocks += ["\n".join(lines), f"{word.upper()}: {figures}\nReport: {index}"]
    return printable("\n\n".join(filter(None, blocks)))


def _table(board: Scoreboard) -> str:
    rare = [name for name in ("crash", "timeout") if board.overall.counts[name]]
    statuses = ["fail", *rare, "known", "unsupported", "void"]
    rows = [["passed/checked", *board.suites, "|", "new", *statuses[1:]]]
    rows += [
        [row.backend, *_cells(row), "|", *(f"{row.overall.counts[name]:,}" for name in statuses)] for row in board.rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def _cells(row: Row) -> list[str]:
    return ["n/a" if suite in row.inapplicable else _cell(tally) for suite, tally in row.suites.items()]


def _cell(tally: Tally) -> str:
    return f"{'! ' if tally.new else ''}{tally.counts['pass']:,}/{tally.checked:,}" if tally.checked else "-"


def _describe(cause: Cause, folder: Path) -> str:
    first = cause.first
    lines = [first.id, headline(first.message)]
    if cause.repeats:
        lines.append(f"Also fails: {cause.repeats}")
    if resembles := first.notes.get("resembles"):
        lines.append(f"Resembles {headline(resembles)}")
    if first.script:
        lines.append(f"Reproduce: python {shlex.quote(str(folder / first.script_path))}")
    if first.rerun:
        lines.append(f"Rerun: {first.rerun}")
    lines.append(f"Bug report: {folder / bug_path(first)}")
    return "\n    ".join([f"  {cause.title} ({count(len(cause.results), 'result')})", *filter(None, lines)])
