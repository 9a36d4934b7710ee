"""Writes docs/defects.md from the backends' known-defect files."""

import re
import tomllib
from pathlib import Path

DOCS = Path(__file__).parent
OPENING = """# Defects found

Silent faults, wrong errors and crashes that the suite finds in the pinned releases, all on a CPU. Each name links to a
script that shows the defect with that framework alone. `python docs/list_defects.py` generates this page from the
[known-defect files](known-defects.md). A few are wrong values or lost weights that their framework's authors know of
and accept; their summaries say so.
"""


def page() -> str:
    sections, counts = [], []
    for path in sorted(DOCS.parent.glob("adapters/*/known_defects.toml")):
        defects, folder = tomllib.loads(path.read_text("utf-8"))["defect"], path.parent.name
        versions = ", ".join(sorted({defect["versions"].strip("=.*") for defect in defects}))
        counts.append(f"[{folder}](#{folder}) {len(defects)}")
        rows = [f"## {folder}\n\nVersion {versions}.\n\n| Defect | What is wrong |\n| --- | --- |"]
        for defect in sorted(defects, key=lambda each: each["id"]):
            summary = re.sub(r"[|*_<]", r"\\\g<0>", defect["summary"])
            upstream = f" [Upstream]({defect['upstream']})." if "upstream" in defect else ""
            rows.append(f"| [{defect['id']}](../adapters/{folder}/{defect['script']}) | {summary}{upstream} |")
        sections.append("\n".join(rows) + "\n")
    return "\n".join([OPENING, ", ".join(counts) + ".\n", *sections])


if __name__ == "__main__":
    (DOCS / "defects.md").write_text(page(), "utf-8")
