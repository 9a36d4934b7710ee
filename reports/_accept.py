"""`dlconform accept`: a bounded known-defect entry for each cause of a report's new failures."""

import hashlib
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from glob import escape
from typing import Any

from dlconform._known.fitting import bounds_for
from dlconform._model.errors import UsageError
from dlconform._model.mismatch import MADE_FINITE
from dlconform._model.result import Report, Result

from ._causes import VAGUE, VARYING, Cause, causes, is_operator
from ._scores import subject
from ._words import count, headline, printable

_HALVES = ["bfloat16", "float16"]
_OUTLIER = 16
"""An error this many times the median is measured against a reference near zero, and would void the bound."""
_FEW_ELEMENTS = 4
"""The error of so small a tensor, relative to its own values, swings widely with the seed."""
_Table = dict[str, Any]
_Seen = tuple[Result, dict[str, Any]]
"""A failure, and one item of its `mismatches`."""


def accepted(report: Report) -> str:
    """The text of a known-defect file."""
    new = [cause for cause in causes(report.results) if cause.first.known is None]
    if unmeasured := [result for cause in new for result in cause.results if not result.mismatches]:
        raise UsageError(f"{unmeasured[0].id} has no measurements, as in a report of an earlier release; run again")
    blocks = [f"# {count(len(new), 'cause')}. Read each entry, and give it a summary of your own."]
    for cause in new:
        blocks.append("\n".join(["[[defect]]", *(f"{key} = {_toml(value)}" for key, value in _entry(cause).items())]))
    return "\n\n".join(blocks)


def _entry(cause: Cause) -> _Table:
    seen = [(result, facts) for result in cause.results for facts in result.mismatches if "known" not in facts]
    when = _tables(cause, [each for each in seen if not each[1].get("behind")], narrow=True)
    diagnoses = {facts["diagnosis"] for _, facts in seen if not facts.get("behind")}
    loud = diagnoses <= {"raised", "crash", "timeout"}
    name = re.sub(r"[^a-z0-9]+", "-", f"{cause.first.backend} {subject(cause.first)} {cause.first.diagnosis}".lower())
    entry = {
        "id": f"{name}-{hashlib.sha256(ascii((cause.first.id, cause.places)).encode()).hexdigest()[:4]}",
        "backend": cause.first.backend,
        "summary": f"{cause.title}: {headline(cause.first.message, 160)}",
        "kind": "raises" if loud else "precision" if diagnoses == {"precision"} else "wrong",
        "diagnosis": _distinct(each for table in when for each in table["diagnosis"]),
        "targets": _distinct(escape(result.blamed or result.target) for result in cause.results),
        "intermittent": bool(cause.marks),
    }
    entry |= when[0] if len(when) == 1 else {"when": when}
    entry["also"] = _tables(cause, [each for each in seen if each[1].get("behind")], narrow=False)
    return {key: value for key, value in entry.items() if value or key.startswith("max_")}


def _tables(cause: Cause, seen: Sequence[_Seen], narrow: bool) -> list[_Table]:
    """One for each way in which a subject is wrong. `narrow` restricts them to cases like those that failed."""
    groups: dict[tuple[str, str], list[_Seen]] = defaultdict(list)
    for result, facts in seen:
        alike = facts["diagnosis"] in VAGUE or ("share" in facts and not is_operator(result))
        way = MADE_FINITE.name if MADE_FINITE.name in facts["causes"] else "" if alike else facts["diagnosis"]
        groups[subject(result), way].append((result, facts))
    ops: dict[str, list[str]] = defaultdict(list)
    for (name, diagnosis), group in sorted(groups.items()):
        for table in _faults(group, vague=not diagnosis):
            cases = _cases(cause, group) if narrow and "cases" not in table else {}
            ops[json.dumps(table | {key: value for key, value in cases.items() if key not in table})].extend(
                group[0][0].ops if group[0][0].program else [name]
            )
    return [{"ops": _distinct(names), **json.loads(table)} for table, names in ops.items()]


def _faults(group: list[_Seen], vague: bool) -> Iterator[_Table]:
    """What most of the failures look like, and then the others, by their cases."""
    full = [each for each in group if each[0].dtype not in _HALVES]
    scaled = [each for each in full if "scale" in each[1] and is_operator(each[0])]
    if 2 * len(scaled) > len(full):
        factors = [facts["scale"] for _, facts in scaled]
        margin = max(max(abs(factor - 1) for factor in factors) / 20, 0.001)
        ends = (min(factors) - margin, max(factors) + margin)
        yield _fault(scaled, vague=False) | {"scale": [float(f"{end:.5g}") for end in ends]}
        # A half format blurs the factor, and hides a slight one at some seeds.
        yield _fault([each for each in group if each not in full] + scaled, vague) | {"dtypes": _HALVES}
        others = [each for each in full if each not in scaled]
    else:
        limit = _OUTLIER * statistics.median_high(facts.get("relative", 0.0) for _, facts in group)
        small = [each for each in group if each[1].get("elements", math.inf) <= _FEW_ELEMENTS]
        others = [each for each in group if each[1].get("relative", 0.0) > limit > 0]
        others += [each for each in small if each not in others] if 2 * len(small) < len(group) else []
        others = others if len(others) < len(group) else []
        yield _fault([each for each in group if each not in others], vague)
    if others:
        table = _fault(others, vague)
        table |= {key: _OUTLIER * table[key] for key in ("max_error", "max_relative") if key in table}
        yield table | {"cases": _distinct(escape(result.case) for result, _ in others)}


def _fault(group: Sequence[_Seen], vague: bool) -> _Table:
    """The diagnoses, the tensors, the error and the size."""
    facts, bounds = [each for _, each in group], bounds_for(each for _, each in group)
    table: _Table = {"diagnosis": _distinct([*(each["diagnosis"] for each in facts), *(VAGUE if vague else ())])}
    tensors = [escape(each["tensor"]) for each in facts]
    if not is_operator(group[0][0]):  # which of a model's many elements are just over their budgets depends on the seed
        tensors = [re.sub("^(d2?/d|output|tangent|).*", r"\1*", each) if each else "" for each in tensors]
    if not is_operator(group[0][0]) or facts[0].get("behind"):
        bounds = {key: value for key, value in bounds.items() if key not in ("max_share", "inputs")}
    if all(MADE_FINITE.name in each["causes"] for each in facts):
        table["causes"] = MADE_FINITE.name
    if all(tensors):
        table["tensors"] = _distinct(tensors)
    if errors := _distinct(_error_pattern(result.error) for result, _ in group if result.error):
        table["error"] = "|".join(errors)
    return table | bounds


def _cases(cause: Cause, group: Sequence[_Seen]) -> _Table:
    """Conditions that all these failures meet."""
    results, table = [result for result, _ in group], _Table()
    if any(result.check != result.suite for result in results):
        table["suites"] = _distinct(result.suite for result in results)
    if "float32" not in (dtypes := _distinct(result.dtype for result in results)):
        table["dtypes"] = dtypes
    if all(result.variant and result.case.endswith(f"/{result.variant}") for result in results):
        table["variants"] = _distinct(escape(result.variant) for result in results)
    if results[0].program:  # what its operators alone do not say
        shared = [trait for trait in results[0].traits if all(trait in result.traits for result in results)]
        return table | {"suites": ["programs"]} | ({"traits": shared} if shared else {})
    if all(result.spelling for result in results):
        table["spellings"] = _distinct(result.spelling for result in results)
    if not is_operator(results[0]):
        return table
    if names := [each.attribute for each in cause.conditions if each.attribute]:
        table["attrs"] = {name: _distinct(result.attrs[name] for result in results) for name in names}
    elif not table and all(facts.get("share", 1) >= 1 / 4 for _, facts in group):
        # A fault of a few elements may hang on their values, and so reach other samples at another seed.
        failing = _distinct(map(_sample, results))
        passing = {_sample(each) for each in cause.passes if subject(each) == subject(results[0])} - {*failing}
        table |= {"cases": failing} if len(passing) >= len(failing) else {}
    return table


def _sample(result: Result) -> str:
    """A glob for the result's sample in any dtype and variant."""
    return escape(result.case.removesuffix(f"/{result.variant}").removesuffix(result.dtype)) + "*"


def _error_pattern(error: str) -> str:
    return ".*".join(re.escape(part).replace("\\ ", " ") for part in VARYING.split(error[:120]))


def _distinct(values: Iterable[Any]) -> list[Any]:
    return [value for _, value in sorted({json.dumps(value): value for value in values}.items())]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, list):
        if value and isinstance(value[0], dict):
            return "[\n" + "".join(f"  {_toml(item)},\n" for item in value) + "]"
        return _toml(value[0]) if len(value) == 1 and isinstance(value[0], str) else f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str):
        return json.dumps(printable(value), ensure_ascii=False)
    return '"none"' if value is None else str(value).lower()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_]+", name) else _toml(name)
