"""What failing cases share and passing ones lack."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dlconform._model.result import Result

from ._format import to_json

_MOST_ALTERNATIVES = 3
_MOST_UNEXPLAINED = 0.2
"""The share of the passing cases that may have a trigger too."""


@dataclass(frozen=True)
class Condition:
    """Holds for every failing case."""

    field: str
    """`dtype`, `variant`, `spelling` or `attrs`."""
    words: str
    holds: Callable[[Result], bool]
    attribute: str = ""


def trigger(failing: Sequence[Result], passing: Sequence[Result]) -> tuple[Condition, ...]:
    """The one or two conditions that set the most passing cases apart, if they set nearly all apart."""
    plain = list(_conditions(failing, passing)) if passing else []
    return _best(plain, passing) or _best([*plain, *_lengths(failing)] if passing else [], passing)


def _best(conditions: Sequence[Condition], passing: Sequence[Result]) -> tuple[Condition, ...]:
    left = {each: {at for at, result in enumerate(passing) if each.holds(result)} for each in conditions}
    choices = [each for size in (1, 2) for each in itertools.combinations(conditions, size)]
    unexplained = {choice: len(set.intersection(*map(left.__getitem__, choice))) for choice in choices}
    best = min(choices, key=unexplained.__getitem__, default=())
    return best if best and unexplained[best] <= _MOST_UNEXPLAINED * len(passing) else ()


def in_words(conditions: Sequence[Condition]) -> str:
    """Such as "only with dilations and strides", or "only in bfloat16"."""
    attributes = " and ".join(each.words for each in conditions if each.field == "attrs")
    parts = [each.words for each in conditions if each.field != "attrs"] + [f"with {attributes}"] * bool(attributes)
    return f"only {', '.join(parts)}" if parts else ""


def _conditions(failing: Sequence[Result], passing: Sequence[Result]) -> Iterator[Condition]:
    for field, opening in (("dtype", "in"), ("variant", "in the variant"), ("spelling", "in the spelling")):
        values = sorted({getattr(result, field) for result in failing})
        if len(values) <= _MOST_ALTERNATIVES and all(values):
            yield Condition(field, f"{opening} {' or '.join(values)}", _among(field, values))
    samples = list({to_json(result.attrs): result.attrs for result in (*failing, *passing)}.values())
    for name in sorted(set.intersection(*(set(result.attrs) for result in failing))):
        seen = {to_json(result.attrs[name]) for result in failing}
        usual = Counter(to_json(attrs.get(name)) for attrs in samples).most_common(1)[0][0]
        if len(seen) == 1 and not isinstance(value := failing[0].attrs[name], list):
            yield Condition("attrs", f"{name}={value}", _attribute(name, seen.__contains__), name)
        elif usual not in seen:
            yield Condition("attrs", name, _attribute(name, usual.__ne__), name)


def _lengths(failing: Sequence[Result]) -> Iterator[Condition]:
    """A window's length tells which of the kernels for one, two and three axes it reaches."""
    for name in sorted(failing[0].attrs):
        if len(lengths := {_length(result, name) for result in failing}) == 1 and (length := lengths.pop()):
            yield Condition("attrs", f"{name} of length {length}", _of_length(name, length))


def _length(result: Result, name: str) -> int:
    return len(value) if isinstance(value := result.attrs.get(name), list) else 0


def _of_length(name: str, length: int) -> Callable[[Result], bool]:
    return lambda result: _length(result, name) == length


def _among(field: str, values: Sequence[str]) -> Callable[[Result], bool]:
    return lambda result: getattr(result, field) in values


def _attribute(name: str, test: Callable[[str], bool]) -> Callable[[Result], bool]:
    return lambda result: test(to_json(result.attrs.get(name)))
