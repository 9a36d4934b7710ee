"""Collects the results of one call, then returns them or raises."""

import collections
import functools
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.wording import sentence
from dlconform._model.mismatch import Cause, Mismatch
from dlconform._model.result import FAILING, Result

UPSTREAM = "upstream"
"""The cause of a result that is void because a module after it is wrong."""
_SHOWN = 8


class ConformanceError(AssertionError):
    """A check of `check_op`, `check_model`, `check_sync` or `check_resume` failed."""

    __module__ = "dlconform"
    results: list[Result]
    """The checks that failed, each with its `diagnosis` and `message`."""
    all_results: list[Result]
    """Every check of the call."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.all_results = Results(results)
        self.results = [result for result in results if result.outcome in FAILING]
        headline = f"failed {len(self.results)} of {len(results)} checks"
        super().__init__(_summary(results[0].subject if results else "", self.results, headline))

    def __reduce__(self) -> tuple[type, tuple[list[Result]]]:
        return type(self), (self.all_results,)


class Results(list[Result]):
    """The results of one call. They print as a short summary."""

    def __repr__(self) -> str:
        if not self:
            return "no checks"
        counts = collections.Counter(result.outcome for result in self)
        targets = ", ".join(dict.fromkeys(result.target for result in self))
        headline = f"on {targets}, {self[0].dtype}: {', '.join(f'{n} {outcome}' for outcome, n in counts.items())}"
        if resolutions := [float(each.notes["resolution"]) for each in self if "resolution" in each.notes]:
            headline += f". A gradient that is {100 * max(resolutions):.3g}% off would have shown"
        return _summary(self[0].subject, [result for result in self if result.outcome != "pass"], headline)


@dataclass
class ResultCollector:
    subject: str
    backend: str
    device: str
    dtype: str = ""
    """That of all results, also of those that were added before it was known."""
    suite: str = "gradients"
    """That of the results which name none."""
    results: list[Result] = field(default_factory=list)
    _since: float = field(default_factory=time.monotonic)

    def add(
        self,
        variant: str,
        mismatch: Mismatch | None = None,
        *,
        outcome: str = "",
        message: str = "",
        cause: Cause | None = None,
        suite: str = "",
        device: str = "",
        notes: dict[str, str] | None = None,
    ) -> None:
        target, now = f"{self.backend}/{device or self.device}/eager", time.monotonic()
        message, notes = sentence(mismatch) if mismatch else message, dict(notes or {})
        suite = suite or self.suite
        if cause:
            message = f"{message}: {cause.why}. {cause.cure}"
            notes.update(cause=cause.name, cure=cause.cure)
        result = Result(
            "",  # `close` gives the id and the dtype
            suite,
            self.backend,
            target,
            [self.subject],
            {},
            "",
            outcome or ("fail" if mismatch else "pass"),
            mismatch.diagnosis if mismatch else None,
            message=message,
            seconds=now - self._since,
            subject=self.subject,
            variant=variant,
            notes=notes,
            evidence=mismatch.evidence if mismatch else {},
        )
        self.results.append(result)
        self._since = now

    def add_once(self, variant: str, mismatch: Mismatch | None = None, **options: Any) -> None:
        if not any(result.variant == variant for result in self.results):
            self.add(variant, mismatch, **options)

    def add_gradient(
        self,
        name: str,
        comparison: GradientComparison,
        negligible: bool,
        device: str = "",
        notes: dict[str, str] | None = None,
        variant: str = "",
    ) -> None:
        """`negligible`: the gradient is only rounding error, so no relative error could show."""
        notes = dict(notes or {})
        add = functools.partial(self.add, variant or f"d/d{name}", notes=notes, device=device)
        if comparison.mismatch:
            add(comparison.mismatch)
        elif not comparison.is_undecided:
            notes.update(coverage=comparison.coverage)
            if math.isfinite(comparison.resolution):
                notes.update(resolution=rounded_up(comparison.resolution))
            add()
        elif negligible:
            add(message=f"d/d{name} is zero, give or take rounding, and the output does not change with {name}")
        else:
            cure = "Try a finer dtype, inputs of a milder size, or trusted code as against="
            add(outcome="void", message=f"d/d{name} was not checked: rounding drowns it. {cure}")

    def add_unjudged(self, name: str, modules: Sequence[str]) -> None:
        """A gradient that is behind a fault which has its own result: that of one of `modules`, if any is known."""
        why = f"it passes through {modules[0]}, whose backward pass is wrong" if modules else "others are wrong"
        cause = Cause(UPSTREAM, why, "Mend that first")
        self.add(f"d/d{name}", outcome="void", message=f"d/d{name} was not checked", cause=cause)

    @property
    def failed(self) -> bool:
        return any(result.outcome in FAILING for result in self.results)

    def close(self) -> Results:
        __tracebackhide__ = True
        for each in self.results:
            each.id, each.dtype = f"{each.suite}/{self.subject}/{each.variant}/{self.dtype}/{each.target}", self.dtype
        if void := [each for each in self.results if each.outcome == "void" and each.notes.get("cause") != UPSTREAM]:
            headline = f"left {len(void)} of {len(self.results)} checks void"
            warnings.warn(_summary(self.subject, void, headline), stacklevel=3)
        if self.failed:
            raise ConformanceError(self.results)
        return Results(self.results)


def first_of(mismatches: Sequence[Mismatch], remark: str = "") -> Mismatch | None:
    """A result holds one mismatch. `remark` ends its sentence."""
    return replace(mismatches[0], remark=remark) if mismatches else None


def rounded_up(number: float) -> str:
    if not number:
        return "0"
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return f"{math.ceil(number / unit) * unit:.2g}"


def _summary(subject: str, results: Sequence[Result], headline: str) -> str:
    """One line for each kind of fault, since a model's parameters tend to share one."""
    kinds: dict[tuple[str | None, ...], list[Result]] = {}
    for result in results:
        kinds.setdefault((result.target, result.diagnosis or result.outcome, result.notes.get("cause")), []).append(
            result
        )
    lines = [f"{subject} {headline}".lstrip()]
    for first, *others in kinds.values():
        lines.append(f"  {first.diagnosis or first.outcome} on {first.target}, {first.dtype}: {first.message}")
        if others:
            more = f" and {len(others) - _SHOWN} more" if len(others) > _SHOWN else ""
            lines.append(f"    Likewise: {', '.join(other.variant for other in others[:_SHOWN])}{more}")
    return "\n".join(lines)
