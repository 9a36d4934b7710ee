"""Failures grouped by their cause. docs/report.md has the rules."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from dlconform._model.result import FAILING, INHERITED, Result

from ._scores import place, subject
from ._triggers import Condition, in_words, trigger
from ._words import headline, some

VAGUE = ("wrong-value", "precision", "scaled")
"""One fault gets any of these diagnoses, as the case's size and dtype decide."""
MARKS = ("flaky", "batch-only")
VARYING = re.compile(r"0x[0-9a-f]+|(?<![\w/])/[\w./-]+|\d+(?:[, x.]+\d+)*")
"""The addresses, paths and sizes in an error, which differ from case to case."""
_LOUD = ("crash", "timeout", "fell-back")
_OF_STATE = ("stale-weights", "replicas-diverged", "tie-broken", "name-dependent", "leak")
# How many operators must share a sign on one target before it is taken for one fault. The vaguer, the more.
_FEWEST = {"size": 5, "variant": 5, "dtype": 5, "death": 5, "diagnosis": 8, "trace": 24, "side": 24}
_Group = list[Result]


@dataclass
class Cause:
    results: list[Result]
    """The best example first."""
    passes: Sequence[Result] = ()
    """The passing results of the same subjects on the same targets."""

    @property
    def first(self) -> Result:
        return self.results[0]

    @functools.cached_property
    def direct(self) -> list[Result]:
        """Without the chains and models that only repeat an operator's fault."""
        return list(filter(is_operator, self.results)) or self.results

    @property
    def kind(self) -> str:
        kinds = [kind for kind, _ in Counter(map(_kind, self.direct)).most_common()]
        return some(kinds[:1] if set(kinds) <= set(VAGUE) else kinds)

    @property
    def subjects(self) -> str:
        return some(sorted(map(subject, self.direct)))

    @property
    def repeats(self) -> str:
        """The chains and models that fail because of it."""
        return some(sorted({*map(subject, self.results)} - {*map(subject, self.direct)}))

    @property
    def places(self) -> str:
        return some(sorted(map(culprit, self.results)))

    @functools.cached_property
    def conditions(self) -> tuple[Condition, ...]:
        tried = {(subject(result), result.check) for result in self.direct}
        return trigger(self.direct, [result for result in self.passes if (subject(result), result.check) in tried])

    @property
    def trigger(self) -> str:
        return in_words(self.conditions)

    @property
    def marks(self) -> list[str]:
        return [mark for mark in MARKS if any(mark in result.notes for result in self.results)]

    @functools.cached_property
    def heirs(self) -> str:
        """The targets that have this fault only because their baseline has it."""
        return some(sorted(result.target for result in self.results if INHERITED in result.notes))

    @property
    def title(self) -> str:
        start, inherited = (
            f"{self.kind} in {self.subjects} on {self.places}",
            self.heirs and f"inherited by {self.heirs}",
        )
        return ", ".join(filter(None, [start, self.trigger, *self.marks, inherited]))


def causes(results: Iterable[Result]) -> list[Cause]:
    """New failures first, then known defects; among each, the inherited last, and else the largest first."""
    known: dict[str, _Group] = defaultdict(list)
    passes: dict[tuple[str, str], _Group] = defaultdict(list)
    new: _Group = []
    for result in results:
        if result.outcome == "pass":
            passes[subject(result), culprit(result)].append(result)
        elif result.outcome in FAILING:
            (new if result.known is None else known[result.known]).append(result)
    found = []
    for group in (*known.values(), *_grouped(sorted(new, key=lambda r: (r.id, r.hardware)))):
        where = dict.fromkeys((subject(result), culprit(result)) for result in group)
        found.append(Cause(_examples_first(group), [result for each in where for result in passes[each]]))
    return sorted(
        found, key=lambda cause: (cause.first.known is not None, bool(cause.heirs), -len(cause.results), cause.first.id)
    )


def bug_path(example: Result) -> str:
    """Where a cause's bug report is written, relative to the report's folder."""
    return f"bugs/{PurePosixPath(example.script_path).stem}.md"


def is_operator(result: Result) -> bool:
    return result.ops == [subject(result)]


def culprit(result: Result) -> str:
    """The target that is wrong."""
    return result.blamed or place(result.target, result.hardware)


def _grouped(failures: _Group) -> list[_Group]:
    operators: dict[tuple[str, str, str], _Group] = defaultdict(list)
    for result in filter(is_operator, failures):
        operators[result.backend, _family(result), subject(result)].append(result)
    split = {key: _by_target(group) for key, group in operators.items()}
    others: dict[tuple[str, str, str], _Group] = defaultdict(list)
    for result in (result for result in failures if not is_operator(result)):
        backend, family, layer = result.backend, _family(result), _first_bad_layer(result)
        suspects = (group for op in (layer, *result.ops) for group in split.get((backend, family, op), ()))
        # A profile may give a target a model, and not the operator's case that fails.
        if home := min(suspects, key=lambda group: culprit(result) not in map(culprit, group), default=None):
            home.append(result)
        else:
            others[backend, family, "" if family in _OF_STATE else layer or subject(result)].append(result)
    groups = [*(group for each in split.values() for group in each), *others.values()]
    return _joined_by_signs(_joined_by_error(groups))


def _by_target(group: _Group) -> list[_Group]:
    """One operator's failures. Targets that have no diagnosis in common have different faults."""
    parts: list[_Group] = []
    for name in dict.fromkeys(map(culprit, group)):
        own = [result for result in group if culprit(result) == name]
        alike = [part for part in parts if _coarse_kinds(part) & _coarse_kinds(own) and not _are_apart(part, own)]
        parts = [part for part in parts if part not in alike] + [[*(each for part in alike for each in part), *own]]
    return parts


def _are_apart(one: _Group, other: _Group) -> bool:
    """Whether a target that inherits the one's fault has the other besides, which is then its own."""
    pairs = (one, other), (other, one)
    return any({r.target for r in a if INHERITED in r.notes} & {r.target for r in b if not r.blamed} for a, b in pairs)


def _joined_by_error(groups: list[_Group]) -> list[_Group]:
    joined: dict[object, _Group] = defaultdict(list)
    for number, group in enumerate(groups):
        joined[(group[0].backend, _family(group[0])) if _kind(group[0]) == "raised" else number] += group
    return list(joined.values())


def _joined_by_signs(groups: list[_Group]) -> list[_Group]:
    """Joins the groups that share the most common sign, and so on. The vaguest sign gets only what is left."""
    sharing: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    scaled = (facts for group in groups for result in group for facts in result.mismatches[:1] if "scale" in facts)
    factors = set(map(_size, scaled))
    for number, group in enumerate(groups):
        for sign in _signs(list(filter(is_operator, group)) or group, factors):
            sharing[sign].add(number)
    left, joined = set(range(len(groups))), []
    while common := [sign for sign, members in sharing.items() if len(members & left) >= _FEWEST[sign[1]]]:
        members = sharing[max(common, key=lambda sign: (sign[1] != "side", len(sharing[sign] & left), sign))] & left
        joined.append([result for number in sorted(members) for result in groups[number]])
        left -= members
    return joined + [groups[number] for number in sorted(left)]


def _signs(group: _Group, factors: set[str]) -> Iterator[tuple[str, str, str]]:
    """What may link these failures with another operator's: a target, a kind of sign and its value.

    `factors` holds the sizes of the errors that are a constant factor. Other sizes agree only by chance.
    """
    kinds = Counter(map(_kind, group))
    signs = [("side", "raised" if "raised" in kinds else "wrong")]
    telling = {kind: count for kind, count in kinds.items() if kind not in (*VAGUE, "raised")}
    signs += [("death" if kind in _LOUD else "diagnosis", kind) for kind in telling if 3 * telling[kind] >= len(group)]
    sizes = Counter(size for result in group for size in map(_size, result.mismatches[:1]) if size in factors)
    signs += [("size", size) for size, count in sizes.items() if 2 * count >= len(group)]
    signs += [("trace", each) for each in (*telling, *sizes)]
    if all(result.variant for result in group):
        signs += [("variant", result.variant) for result in group]
    if all(result.dtype != "float32" for result in group):
        signs += [("dtype", result.dtype) for result in group]
    return ((name, *sign) for name in dict.fromkeys(map(culprit, group)) for sign in signs)


def _size(facts: dict[str, Any]) -> str:
    """The relative error. A tensor of one element has it too, though no factor is stated for it."""
    return f"{facts.get('relative', 0):.3g}"


def _examples_first(group: _Group) -> _Group:
    """The shortest script is the shrunk one."""
    ((usual, _),) = Counter(map(_kind, list(filter(is_operator, group)) or group)).most_common(1)

    def rank(result: Result) -> tuple[object, ...]:
        drawbacks = not is_operator(result), not result.standalone, _kind(result) != usual, bool(result.blamed)
        return *drawbacks, len(result.script), result.id, result.hardware

    return sorted(group, key=rank)


def _kind(result: Result) -> str:
    return result.diagnosis or result.outcome


def _coarse_kinds(group: _Group) -> set[str]:
    return {VAGUE[0] if kind in VAGUE else kind for kind in map(_kind, group)}


def _family(result: Result) -> str:
    """Equal for the failures that one fault of an operator can give. Empty for any wrong result."""
    if (kind := _kind(result)) == "raised":
        return VARYING.sub("#", headline(result.error or result.message)) or kind
    return kind if kind in (*_LOUD, *_OF_STATE) else ""


def _first_bad_layer(result: Result) -> str:
    """Its operator, if a layer was found."""
    errors = ((layer.get("op", ""), layer.get("error")) for layer in result.evidence.get("layers", ()))
    return next((op for op, error in errors if isinstance(error, str) or (error or 0) > 1), "")
