"""Writes docs/defects.md from the backends' known-defect files."""

import re
import tomllib
from pathlib import Path

from dlconform._model.result import KINDS

DOCS = Path(__file__).parent
OPENING = """# Defects found

What the suite finds in the pinned releases, all on a CPU. Each name links to a script that shows the defect with that
framework alone. The kinds are model-labelled. `python docs/list_defects.py` generates this page from the
[known-defect files](known-defects.md).
"""


def page() -> str:
    sections, counts = [], []
    for path in sorted(DOCS.parent.glob("adapters/*/known_defects.toml")):
        defects, folder = tomllib.loads(path.read_text("utf-8"))["defect"], path.parent.name
        versions = ", ".join(sorted({defect["seen"] for defect in defects}))
        by_kind = [sum(defect["kind"] == kind for defect in defects) for kind in KINDS]
        counts.append((f"[{folder}](#{folder})", *by_kind))
        rows = [f"## {folder}\n\nVersion {versions}.\n\n| Defect | Kind | What is wrong |\n| --- | --- | --- |"]
        for defect in sorted(defects, key=lambda each: each["id"]):
            summary = re.sub(r"[|*_<]", r"\\\g<0>", defect["summary"])
            upstream = f" [Upstream]({defect['upstream']})." if "upstream" in defect else ""
            fixed = f" Fixed in {defect['versions'].lstrip('<')}." if "versions" in defect else ""
            link = f"[{defect['id']}](../adapters/{folder}/{defect['script']})"
            rows.append(f"| {link} | {KINDS[defect['kind']]} | {summary}{fixed}{upstream} |")
        sections.append("\n".join(rows) + "\n")
    totals = ("all", *map(sum, zip(*(row[1:] for row in counts), strict=True)))
    table = [("Framework", *KINDS.values()), ("---",) * (1 + len(KINDS)), *counts, totals]
    return "\n".join([OPENING, *(f"| {' | '.join(map(str, row))} |" for row in table), "", *sections])


if __name__ == "__main__":
    (DOCS / "defects.md").write_text(page(), "utf-8")
