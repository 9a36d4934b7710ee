"""Puts a script together: what it shows, the calls, and the test of whether the fault is still there."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding
from dlconform._remote.discovery import load_backend
from dlconform._remote.process import Died
from dlconform._repro.direct import Draft, direct_draft
from dlconform._repro.literals import Literals, TooLarge
from dlconform._repro.replay import replay_draft
from dlconform._run.bench import Nonconformance, Step
from dlconform._run.jobs import Site

_MOST_SHOWN = 100


def script_for(title: str, site: Site, transcript: Sequence[Step], failure: Nonconformance) -> str:
    """Empty if the check never reached the framework, if its tensors are too large to write down, or for a leak."""
    finding = failure.findings[0]
    if finding.diagnosis == "leak":  # it shows in no call's answer
        return ""
    source = failure.source
    if isinstance(source, list) and not any(step.result is source for step in transcript):  # a case's two runs
        source = source[finding.diagnosis == "not-repeatable"]
    steps, path = _up_to(source, [step for step in transcript if step.site is site])
    if not steps:
        return ""
    adapter = load_backend(site.backend.name).adapter
    try:
        draft, seen = _draft(adapter, steps, path, finding)
        ending = _ending(draft, seen, failure, _follow(steps[-1].result, path))
    except TooLarge:
        return ""
    versions = ", ".join(f"{name} {version}" for name, version in site.backend.versions.items())
    exit_note = "Dies or hangs" if isinstance(failure.source, Died) else "Exits with status 0"
    header = [
        "A standalone script that needs only the framework and NumPy.",
        f"{exit_note} while the fault is there.",
        "",
        title,
        f"{finding.diagnosis}: {finding.message.partition(chr(10))[0]}",
        versions,
    ]
    comments = [f"# {line}".rstrip() for text in header for line in textwrap.wrap(ascii(text)[1:-1], 118) or [""]]
    variables = [f"os.environ[{name!a}] = {value!a}" for name, value in site.target.environment.items()]
    imports = sorted({*draft.imports, "import sys"}, key=lambda line: (line.startswith("from"), line))
    opening = [*comments, *(["import os", "", *variables] if variables else []), "", *imports]
    return "\n\n\n".join(filter(None, ["\n".join(opening), *draft.blocks, ending])) + "\n"


def _up_to(source: object, steps: list[Step]) -> tuple[list[Step], list[int]]:
    """The steps that lead to `source`, and its index if it is one of the last step's results."""
    for position, step in enumerate(steps):
        if source is not None and step.result is source:
            return steps[: position + 1], []
        for index, item in enumerate(step.result if isinstance(step.result, list) else ()):
            if item is source:
                return steps[: position + 1], [index]
    return steps, []


def _follow(result: Any, path: list[int]) -> Any:
    return result[path[0]] if path else result


def _draft(adapter: str, steps: list[Step], path: list[int], finding: Finding) -> tuple[Draft, str]:
    """The calls, and an expression for the tensor, or else the answer, that was wrong."""
    first, last = steps[0], steps[-1]
    field, name = finding.key or ("", "")
    one_call = all(step.executor == first.executor < 0 for step in steps)
    if one_call and field != "inputs" and finding.diagnosis not in ("not-repeatable", "fell-back"):
        package = adapter.partition(":")[0].rpartition(".")[0]
        if draft := direct_draft(package, first.arguments[0], last.arguments[0], last.method, first.site.target):
            return draft, f"{field}[{name!a}]" if field else "outputs"
    answer = "result" + "".join(f"[{index}]" for index in path)
    if finding.key and hasattr(_follow(last.result, path), field):
        answer += f".{field}.get({name!a})"
    elif finding.key and isinstance(_follow(last.result, path), dict):
        answer += f".get({name!a})"
    return replay_draft(adapter, steps), answer


def _ending(draft: Draft, seen: str, failure: Nonconformance, answer: Any) -> str:
    """Under a guard, since a replica's process may load this file again."""
    finding = failure.findings[0]
    if isinstance(failure.source, Died):
        body = [*draft.steps, 'sys.exit("It ran to its end.")']
    elif isinstance(failure.source, Exception):
        # Only this error is the fault: any other is the script's own, or a missing framework.
        kind = "FellBack" if finding.diagnosis == "fell-back" else str(failure.source).partition(":")[0]
        caught = [
            f"if type(error).__name__ != {kind!a}:",
            "    raise",
            "sys.excepthook(*sys.exc_info())",
            "sys.exit(0)",
        ]
        body = ["try:", *_indented(draft.steps), "except Exception as error:", *_indented(caught)]
        body.append('sys.exit("It raised nothing.")')
    else:
        shown, wrong = _test(finding, answer)
        body = [*draft.steps, "", f"actual = {seen}", *shown, f"sys.exit(0 if {wrong} else 1)"]
    return "\n".join(['if __name__ == "__main__":', *_indented(body)])


def _test(finding: Finding, answer: Any) -> tuple[list[str], str]:
    """Lines that show `actual`, and the condition under which it is wrong."""
    label, bounds = ascii(finding.tensor or "The answer"), finding.bounds
    if finding.diagnosis == "wrong-dtype":
        right = finding.message.rpartition(" ")[2]
        kind = '("bfloat16" if type(actual).__name__ == "Bfloat16" else actual.dtype.name)'
        return [f'print({label}, "is", {kind}, "and should be {right}")'], f'{kind} != "{right}"'
    if bounds is None or finding.key is None:
        return [f'print({label}, "is", actual)'], f"repr(actual) == {repr(answer)!a}"
    if finding.diagnosis in ("missing-gradient", "wrong-shape"):
        shape = bounds.value.shape
        shown = f'print({label}, "has shape", getattr(actual, "shape", None), "and should have", {shape})'
        return [shown], f"actual is None or actual.shape != {shape}"
    narrowed, expected, tolerance = _comparison(finding, bounds)
    literals = Literals()
    lines = [*narrowed, f"expected = {literals.array(expected)}", f"tolerance = {literals.array(tolerance)}"]
    lines.append(f'print({label}, "is", actual, "and should be", expected, sep="\\n")')
    return lines, "not np.all((np.abs(actual - expected) <= tolerance) | np.isinf(tolerance))"


def _comparison(finding: Finding, bounds: Bounds) -> tuple[list[str], Any, Any]:
    """The whole tensor if it is small, else its worst element; for a tie, the sum of the tied elements."""
    worst = tuple(finding.evidence.get("worst", ()))
    for members, total in bounds.totals if "tied with it" in finding.message else ():
        if members[worst]:
            tied = f"actual = actual.ravel()[{np.flatnonzero(members).tolist()}].sum()  # the tied elements"
            return [tied], np.array(total), np.array(bounds.budget[members].sum())
    low, high = bounds.hull or (bounds.value, bounds.value)
    with np.errstate(all="ignore"):
        middle, reach = (low + high) / 2, np.where(bounds.free, np.inf, bounds.budget + (high - low) / 2)
    # Three digits are enough, if rounded up.
    reach = np.vectorize(lambda x: float(f"{x * 1.01:.3g}"), otypes=[float])(
        reach if reach.size <= _MOST_SHOWN else reach[worst]
    )
    if middle.size <= _MOST_SHOWN:
        return [], np.asarray(middle), reach
    return [f"actual = actual[{worst}]  # the worst element"], np.asarray(middle[worst]), reach


def _indented(lines: Sequence[str]) -> list[str]:
    return textwrap.indent("\n".join(lines), "    ").splitlines()
