"""One known defect, and the test of whether it explains a failure. docs/known-defects.md has the format."""

import functools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import translate
from typing import Any

from dlconform._cases.cases import Case
from dlconform._compare.wording import sentence
from dlconform._known.patterns import found
from dlconform._known.versions import is_older, satisfies
from dlconform._model.mismatch import MADE_FINITE, Mismatch
from dlconform._model.remote import Died
from dlconform._model.samples import frozen
from dlconform._model.target import names_target

_FEW = 4


@dataclass(frozen=True)
class Situation:
    """A check of a case on a target."""

    suite: str
    check: str
    label: str
    target: str
    case: Case


@dataclass(frozen=True)
class Condition:
    """Every field that is set must hold. Names are case-folded globs, of which one must match."""

    diagnosis: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    spellings: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    """All of these must match."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    causes: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    """All of these must match events in the model's history, in this order. `a|b` stands for either."""
    last: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    max_error: float = math.inf
    max_relative: float = math.inf
    max_share: float = 1.0
    inputs: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """At every wrong element, each of these inputs lies in its range."""
    error: str = ""
    message: str = ""

    def covers(self, where: Situation) -> bool:
        case = where.case
        return (
            self.has_ops(case)
            and self.has_target(where.target)
            and _matches(self.dtypes, [case.dtype])
            and _matches(self.variants, [case.variant.name or "plain"])
            and _matches(self.spellings, [case.spelling or "main"])
            and (not self.cases or _matches(self.cases, [case.id]))
            and _matches(self.suites, [where.suite])
            and _matches(self.checks, [where.check, f"{where.check}:{where.label}"])
            and all(_matches((trait,), case.traits) for trait in self.traits)
            and self._has_attrs(case)
        )

    def has_ops(self, case: Case) -> bool:
        return _matches(self.ops, [case.subject.name, *case.blueprint.graph.ops])

    def explains(self, mismatch: Mismatch, any_share: bool = False) -> bool:
        layer, error, events = mismatch.layer, mismatch.error, [event.name for event in mismatch.history or ()]
        remaining = iter(events)
        return (
            _matches(self.diagnosis, [mismatch.diagnosis])
            and _matches(self.tensors, [mismatch.tensor])
            and _matches(self.causes, [cause.name for cause in mismatch.causes])
            and _matches(self.layers, [layer.name, layer.op] if layer else [])
            and all(any(_matches(tuple(pattern.split("|")), [event]) for event in remaining) for pattern in self.after)
            and _matches(self.last, ["build", *events][-1:] if mismatch.history is not None else [])
            and _matches(self.compared, [mismatch.compared])
            and _matches(self.signals, [error.signal] if isinstance(error, Died) else [])
            and (
                self.scale is None or (mismatch.scale is not None and self.scale[0] <= mismatch.scale <= self.scale[1])
            )
            and self._bounds(mismatch, any_share)
            and (not self.error or found(self.error, error.stderr if isinstance(error, Died) else str(error or "")))
            and (not self.message or found(self.message, sentence(mismatch)))
        )

    def _bounds(self, mismatch: Mismatch, any_share: bool) -> bool:
        """A fault without a size, such as an error or a missing gradient, is bounded by its diagnosis alone."""
        if mismatch.deviation is None:
            return True
        # A number in place of NaN or an infinity has no size either, and is still no small error.
        is_sized = any(0 < bound < math.inf for bound in (self.max_error, self.max_relative))
        if is_sized and not self.causes and MADE_FINITE in mismatch.causes:
            return False
        (error, relative), seen = mismatch.size, _folded(mismatch.inputs)
        return (
            error <= self.max_error
            and relative <= self.max_relative
            and (any_share or mismatch.deviation.share <= self.max_share)
            and all(
                name in seen and low <= seen[name][0] and seen[name][1] <= high
                for name, (low, high) in self.inputs.items()
            )
        )

    def has_target(self, target: str) -> bool:
        """As --target reads a pattern, which here may also leave out the backend."""
        names = target, target.partition("/")[2]
        return not self.targets or any(names_target(pattern, name) for pattern in self.targets for name in names)

    def _has_attrs(self, case: Case) -> bool:
        """The attributes are the sample's, or those of one node of a chain or a model."""
        nodes = (node.attrs for node in case.blueprint.graph.nodes if _matches(self.ops, [node.op]))
        return not self.attrs or any(
            all(_allows(self.attrs.get(key), _folded(attrs).get(key)) for key in self.attrs)
            for attrs in (case.attrs, *nodes)
        )


@dataclass(frozen=True, eq=False)
class KnownDefect:
    id: str
    backend: str
    summary: str
    condition: Condition
    when: tuple[Condition, ...] = (Condition(),)
    """One of these must hold as well."""
    also: tuple[Condition, ...] = ()
    """Further mismatches that follow from the defect. They are excused only in a case that shows the defect itself."""
    kind: str = ""
    versions: str = ""
    seen: str = ""
    """The version on which the script was run."""
    witnesses: tuple[str, ...] = ()
    """The ids of checks that fail at every seed while the defect is there."""
    upstream: str = ""
    script: str = ""
    """The source of the standalone script. It is shown, never run."""
    shipped: bool = False
    intermittent: bool = False
    """Only some runs show it, so one without failures does not show it to be fixed."""

    def affects(self, version: str) -> bool:
        return not self.versions or satisfies(version, self.versions)

    def is_newer_than(self, version: str) -> bool:
        """A release from before the defect was seen may never have had it, so it has not fixed it."""
        return is_older(version, self.seen)

    def causes(self, where: Situation, mismatch: Mismatch) -> bool:
        return any(
            other.explains(mismatch, _is_cropped(where, mismatch)) and other.covers(where) for other in self.also
        )

    def covers(self, where: Situation) -> bool:
        if self.shipped and where.case.subject.shadows:  # it is about the catalog's operator of that name
            return False
        return self.condition.covers(where) and any(other.covers(where) for other in self.when)

    def explains(self, where: Situation, mismatch: Mismatch) -> bool:
        cropped = _is_cropped(where, mismatch)
        conditions_hold = (other.explains(mismatch, cropped) and other.covers(where) for other in self.when)
        return self.condition.explains(mismatch, cropped) and self.covers(where) and any(conditions_hold)


def _is_cropped(where: Situation, mismatch: Mismatch) -> bool:
    """Shrinking crops a program's tensor to little but its wrong elements, so their share says nothing."""
    return where.case.subject.kind == "program" and bool(mismatch.deviation and mismatch.deviation.total <= _FEW)


def _matches(patterns: tuple[str, ...], names: Iterable[str]) -> bool:
    return not patterns or any(map(_any_of(patterns).match, map(str.casefold, names)))


@functools.cache
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Each also stands for itself, since an id may hold brackets."""
    return re.compile("|".join(rf"{re.escape(each)}\Z|{translate(each)}" for each in globs))


def _folded(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key.casefold(): value for key, value in attrs.items()}


def _allows(wanted: Any, value: Any) -> bool:
    """A list is the value itself, or its alternatives. TOML has no null, so "none" stands for it."""
    choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return any(
        choice.casefold() == str(value).casefold() if isinstance(choice, str) else frozen(choice) == value
        for choice in choices
    )
