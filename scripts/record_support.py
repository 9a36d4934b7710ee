"""Writes a backend's support.toml from a report of an unfiltered run on the pinned release.

    python scripts/record_support.py REPORT [BACKEND ...]

Use the default or the full profile. The deeper the profile, the more cases the record holds to.
"""

import json
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from dlconform import fixtures, reports
from dlconform._backends.discovery import discover, load_backend
from dlconform._backends.target import targets_of
from dlconform._cases.derivation import cases_of
from dlconform._cases.sharding import sharded_cases
from dlconform._known.support import FILE_NAME, group_of
from dlconform._oracle.registry import SUBJECTS
from dlconform._pytest.profiles import kind_of, scope_of

HEADER = "# What each target is known to run. scripts/record_support.py writes this; docs/known-defects.md explains it."


def listed(key: str, names: set[str]) -> str:
    return textwrap.fill(f"{key} = {json.dumps(sorted(names))}", 120, subsequent_indent="    ")


def main(folder: str, *names: str) -> None:
    fixtures.load()
    report = reports.read(Path(folder))
    if report.partial or report.environment["selection"].keys() - {"backend"}:
        sys.exit("The report must be of a whole run.")
    subjects = [each for each in SUBJECTS.values() if each.kind != "model"]
    cases = {case.id: case for each in subjects for case in (*cases_of(each), *sharded_cases(each))}
    for backend in discover(names or sorted({result.backend for result in report.results}), {}):
        reasons = {refusal.reason for refusal in backend.refusals}
        lines = [HEADER, f'version = "{report.environment["backends"][backend.name]["version"].partition("+")[0]}"']
        ran = {result.target for result in report.results}
        for target in (each for each in targets_of(backend) if each.name in ran and not each.spec.hardware):
            refused, declined = defaultdict(set), set()
            for result in report.results:
                case = cases.get(result.case)
                if not case or result.target != target.name or target.lacks(case):
                    continue
                if group_of(case) != case.dtype:  # a kind of call is listed even if nothing refuses it
                    refused.setdefault(group_of(case), set())
                if result.outcome == "unsupported" and result.message in reasons:
                    refused[group_of(case)].add(result.subject)
                elif result.outcome == "unsupported" and case.tier == 0:
                    declined.add(result.subject)
            tier = scope_of(report.environment["profile"], kind_of(target)).tier
            lines += ["", f'[targets."{target.name.partition("/")[2]}"]', f"tier = {tier}"]
            lines += [listed(f"refused.{group}", subjects) for group, subjects in sorted(refused.items())]
            lines += [listed("declined", declined)] if declined else []
        load_backend(backend.name).known_defects.with_name(FILE_NAME).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
