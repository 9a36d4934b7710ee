"""One known defect, and the test of whether it explains a failure. docs/known-defects.md has the format."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dlconform._catalog.cases import Case
from dlconform._catalog.samples import frozen
from dlconform._judge.diagnosis import Finding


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
    suites: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    """All of these must match."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    message: str = ""

    def covers(self, where: Situation) -> bool:
        case = where.case
        return (
            self.has_ops(case)
            and _matches(self.targets, [where.target, where.target.partition("/")[2]])
            and _matches(self.dtypes, [case.dtype])
            and _matches(self.variants, [case.variant.name or "plain"])
            and _matches(self.suites, [where.suite])
            and _matches(self.checks, [where.check, f"{where.check}:{where.label}"])
            and all(_matches((trait,), case.traits) for trait in self.traits)
            and self._has_attrs(case)
        )

    def has_ops(self, case: Case) -> bool:
        return _matches(self.ops, [case.subject.name, *case.blueprint.graph.ops])

    def explains(self, finding: Finding) -> bool:
        return (
            _matches(self.diagnosis, [finding.diagnosis])
            and _matches(self.tensors, [finding.tensor])
            and re.search(self.message, finding.message, re.IGNORECASE) is not None
        )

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
    versions: str = ""
    upstream: str = ""
    script: str = ""
    """The source of the standalone script. It is shown, never run."""
    shipped: bool = False
    intermittent: bool = False
    """Only some runs show it, so one without failures does not show it to be fixed."""

    def affects(self, version: str) -> bool:
        return not self.versions or _satisfies(version, self.versions)

    def covers(self, where: Situation) -> bool:
        return self.condition.covers(where) and any(other.covers(where) for other in self.when)

    def explains(self, where: Situation, finding: Finding) -> bool:
        conditions_hold = (other.explains(finding) and other.covers(where) for other in self.when)
        return self.condition.explains(finding) and self.condition.covers(where) and any(conditions_hold)


def _matches(patterns: tuple[str, ...], names: Iterable[str]) -> bool:
    folded = (name.casefold() for name in names)
    return not patterns or any(name == each or fnmatchcase(name, each) for name in folded for each in patterns)


def _folded(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key.casefold(): value for key, value in attrs.items()}


def _allows(wanted: Any, value: Any) -> bool:
    """A list is the value itself, or its alternatives. TOML has no null, so "none" stands for it."""
    choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return any(
        choice.casefold() == str(value).casefold() if isinstance(choice, str) else frozen(choice) == value
        for choice in choices
    )


@functools.cache
def _satisfies(version: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False
