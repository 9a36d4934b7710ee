"""Lists in a report the known defects that the run met, and those that it saw fixed."""

from collections.abc import Sequence

from dlconform._known.entry import KnownDefect
from dlconform._model.result import XFAIL, Report
from dlconform._pytest.options import Options
from dlconform._pytest.profiles import PROFILES

XFAIL_LISTING = {"backend": "", "summary": "Marked xfail in pytest.", "upstream": ""}


def listing(defect: KnownDefect) -> dict[str, str]:
    return {"backend": defect.backend, "summary": defect.summary, "upstream": defect.upstream, "kind": defect.kind}


def add_known_defects(
    report: Report, options: Options, defects: Sequence[KnownDefect], covered: Sequence[KnownDefect]
) -> None:
    """`covered` holds the known defects under which a check of this run could have failed."""
    seen, passed = report.defects_met, {result.id for result in report.results if result.outcome == "pass"}
    for defect in defects:
        _list_under_its_backend(report, defect)
        version = report.environment["backends"].get(defect.backend, {}).get("version", "")
        tried = not passed.isdisjoint(defect.witnesses) or (
            defect in covered and not report.partial and _had_its_chance(defect, options)
        )
        if defect.id in seen or (tried and not defect.is_newer_than(version)):
            report.known_defects[defect.id] = listing(defect)
    if XFAIL in seen:
        report.known_defects[XFAIL] = XFAIL_LISTING
    if retried := [result for result in report.results if "retried" in result.notes]:
        first = retried[0]
        report.warnings.append(
            f"{len(retried)} check(s) failed, and then passed in a fresh process: an earlier failure had "
            f"poisoned theirs. The first is {first.id}, which {first.notes['retried']}"
        )


def _list_under_its_backend(report: Report, defect: KnownDefect) -> None:
    """Met or not, so that the page can say where a pass did not try it."""
    backend = report.environment["backends"].get(defect.backend, {})
    if defect.affects(backend.get("version", "")) and "version" in backend:
        top = defect.condition
        where = dict.fromkeys((each.ops or top.ops, each.targets or top.targets) for each in defect.when)
        backend.setdefault("defects", {})[defect.id] = {
            **{key: getattr(defect, key) for key in ("summary", "upstream", "kind", "versions")},
            "where": [{"ops": list(ops), "targets": list(targets)} for ops, targets in where],
        }


def _had_its_chance(defect: KnownDefect, options: Options) -> bool:
    """Whether an entry without witnesses is fixed if no check fails. A shipped one may need all of `full`."""
    if options.shard or defect.intermittent or defect.witnesses:
        return False
    ops = {op.casefold() for op in options.ops}
    all_its_ops = not ops or (bool(defect.condition.ops) and ops >= set(defect.condition.ops))
    whole = options.profile == PROFILES[-1] and options.filters.keys() <= {"backend", "op"} and all_its_ops
    return whole or not defect.shipped
