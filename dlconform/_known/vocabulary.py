"""The names that a known defect's conditions may use. One that nothing has would match nothing, or everything."""

import functools
import itertools
import signal
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._cases.sharding import sharded_cases
from dlconform._cases.variants import MODE_VARIANTS, NON_FINITE_VARIANTS, VALUE_VARIANTS
from dlconform._model.errors import unknown_name
from dlconform._oracle.registry import SUBJECTS, Subject
from dlconform._programs.program import TRAITS


@dataclass(frozen=True)
class SuiteNames:
    """What the suites add to the catalog's names."""

    checks: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """Each check's labels, or None where they depend on the target. Without any check, every name is taken."""
    variants: Collection[str] = ()


def require_variant(pattern: str, ops: Collection[str], suites: SuiteNames) -> None:
    # Deriving cases takes time, so those of the entry's own operators come first.
    subjects = sorted(SUBJECTS.values(), key=lambda subject: subject.name.casefold() not in ops)
    derived = (name for subject in subjects if subject.kind != "model" for name in _variants_of(subject))
    general = (*VALUE_VARIANTS, *NON_FINITE_VARIANTS, *MODE_VARIANTS)
    fixed = ["plain", "sweep", "nan:x", *suites.variants, *(variant.name for variant in general)]
    _require("variant", pattern, itertools.chain(fixed, derived))


def require_trait(pattern: str, ops: Collection[str]) -> None:
    if ">" in pattern:  # of a program in which the second operator takes a result of the first
        for op in pattern.split(">", 1):
            _require("operator", op, SUBJECTS)
        return
    subjects = sorted(SUBJECTS.values(), key=lambda subject: subject.name.casefold() not in ops)
    fixed = ["empty", "scalar", "vector", "broadcast", "training", "inference", *TRAITS]
    fixed += [f"rank:{rank}" for rank in range(9)]
    _require("trait", pattern, itertools.chain(fixed, (name for subject in subjects for name in _traits_of(subject))))


def require_signal(pattern: str) -> None:
    _require("signal", pattern, signal.Signals.__members__)


def require_check(pattern: str, suites: SuiteNames) -> None:
    """A pattern is on `check` or on `check:label`."""
    start = pattern.partition(":")[0]
    start = start.partition("*")[0] + "*" if "*" in start else start
    if suites.checks and not any(fnmatchcase(name, start) for name, labels in suites.checks.items() if labels is None):
        labelled = [f"{name}:{label}" for name, labels in suites.checks.items() for label in labels or ()]
        _require("check", pattern, [*suites.checks, *labelled])


def require_attribute(name: str, ops: Collection[str]) -> None:
    """It must be one of these operators', or of a chain or a model that uses one."""

    def related() -> Iterator[Subject]:
        yield from (subject for subject in SUBJECTS.values() if not ops or subject.name.casefold() in ops)
        for subject in SUBJECTS.values():
            if subject.kind != "operator" and any(op.casefold() in ops for op in _ops_of(subject)):
                yield subject

    _require("attribute", name, (attribute for subject in related() for attribute in subject.defaults), glob=False)


def _require(kind: str, pattern: str, names: Iterable[str], glob: bool = True) -> None:
    seen = set()
    for name in names:
        if name.casefold() == pattern or (glob and fnmatchcase(name.casefold(), pattern)):
            return
        seen.add(name)
    raise unknown_name(kind, pattern, sorted(seen))


@functools.cache
def _variants_of(subject: Subject) -> set[str]:
    return {case.variant.name for case in (*cases_of(subject, other_sizes=False), *sharded_cases(subject))} - {""}


@functools.cache
def _traits_of(subject: Subject) -> set[str]:
    optional = {f"{word}:{name}" for word in ("with", "without") for name in subject.optional}
    return optional | {trait for base in subject.samples for trait in base.traits}


def _ops_of(subject: Subject) -> set[str]:
    return {op for base in subject.samples for op in Case(subject, base).blueprint.graph.ops}
