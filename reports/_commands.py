"""`dlconform merge`, `dlconform diff` and `dlconform accept`."""

import argparse
from pathlib import Path

from dlconform._model.paths import anonymous, typed_path
from dlconform._model.result import Report

from ._diff import compare, diff_listing, diff_summary
from ._folder import INDEX, check_folder, would_lose, write, write_files
from ._format import Reader
from ._merge import merge
from ._terminal import summary
from ._words import printable

_REPORT_HELP = "a report's folder, or its results.json"


def add_commands(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Register the commands. Each sets `handler`, which takes the parsed arguments and returns the exit status."""
    about = "join shards and machines into one report; exit 1 if it fails or lacks a shard"
    parser = subparsers.add_parser("merge", help=about, description=about)
    parser.add_argument("reports", metavar="DIR", nargs="+", type=typed_path, help=_REPORT_HELP)
    parser.add_argument("--report-dir", metavar="OUT", type=typed_path, required=True, help="where to write the result")
    parser.set_defaults(handler=_merge)

    about = "show regressions, fixes and lost coverage; exit 1 on a regression or on lost coverage"
    parser = subparsers.add_parser("diff", help=about, description=about)
    parser.add_argument("old", metavar="OLD", type=typed_path, help=_REPORT_HELP)
    parser.add_argument("new", metavar="NEW", type=typed_path, help=_REPORT_HELP)
    parser.add_argument("--report-dir", metavar="OUT", type=typed_path, help="also write diff.html, .md and .txt there")
    parser.add_argument("--narrower", action="store_true", help="NEW selects fewer checks on purpose: compare those")
    parser.set_defaults(handler=_diff)

    about = "print a known-defect entry for each cause of a report's new failures, to give to --known"
    parser = subparsers.add_parser("accept", help=about, description=about)
    parser.add_argument("report", metavar="DIR", type=Path, help=_REPORT_HELP)
    parser.set_defaults(handler=_accept)


def _accept(args: argparse.Namespace) -> int:
    from ._accept import accepted

    print(accepted(Reader().read(args.report)))
    return 0


def publish(report: Report, folder: Path) -> str:
    """Write the report, unless that would lose an earlier one for nothing. Returns the summary for the terminal."""
    if not would_lose(report, folder):
        return summary(report, write(report, folder))
    verdict = summary(report, folder / INDEX).rpartition("\n")[0]
    return printable(f"{verdict}\nThere is no result, so the earlier report in {folder} is kept.")


def _merge(args: argparse.Namespace) -> int:
    check_folder(args.report_dir)
    report = merge(_read(args.reports))
    print(publish(report, args.report_dir))
    return 0 if report.passed else 1


def _read(paths: list[Path]) -> list[tuple[str, Report]]:
    """Each report, with the name to call it by."""
    reader = Reader()
    return [(anonymous(str(path)), reader.read(path)) for path in paths]


def _diff(args: argparse.Namespace) -> int:
    (old_name, old), (new_name, new) = _read([args.old, args.new])
    diff = compare(old, new, old_name, new_name, args.narrower)
    print(diff_summary(diff))
    if folder := args.report_dir:
        from ._pages import diff_markdown, diff_page

        home = args.new if args.new.is_dir() else args.new.parent
        beside_report = home.resolve() == folder.resolve() and (folder / INDEX).is_file()
        files = {"diff.md": diff_markdown(diff), "diff.html": diff_page(diff, beside_report)}
        write_files({**files, "diff.txt": diff_listing(diff)}, folder)
        print(printable(f"Report: {folder / 'diff.html'}"))
    return 0 if diff.passed else 1
