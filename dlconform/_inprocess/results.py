"""Collects the results of one call, then returns them or raises."""

import functools
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dlconform._compare.differences.gradients import GradientCheck
from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.wording import sentence
from dlconform._model.mismatch import Cause, Mismatch
from dlconform._model.result import FAILING, Result

_SHOWN = 8


class ConformanceError(AssertionError):
    """A check of `check_op` or `check_model` failed."""

    __module__ = "dlconform"
    results: list[Result]
    """The checks that failed, each with its `diagnosis` and `message`."""
    all_results: list[Result]
    """Every check of the call."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.all_results = list(results)
        self.results = [result for result in results if result.outcome in FAILING]
        super().__init__(_summary(self.results, f"failed {len(self.results)} of {len(results)} checks"))

    def __reduce__(self) -> tuple[type, tuple[list[Result]]]:
        return type(self), (self.all_results,)


@dataclass
class ResultCollector:
    subject: str
    backend: str
    device: str
    dtype: str = ""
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
        suite: str = "gradients",
        device: str = "",
        notes: dict[str, str] | None = None,
    ) -> None:
        target, now = f"{self.backend}/{device or self.device}/eager", time.monotonic()
        message, notes = sentence(mismatch) if mismatch else message, dict(notes or {})
        if cause:
            message = f"{message}: {cause.why}. {cause.cure}"
            notes.update(cause=cause.name, cure=cause.cure)
        result = Result(
            f"{suite}/{self.subject}/{variant}/{self.dtype}/{target}",
            suite,
            self.backend,
            target,
            [self.subject],
            {},
            self.dtype,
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

    def add_gradient(
        self, name: str, comparison: GradientComparison, gradients: GradientCheck, device: str = ""
    ) -> None:
        notes = {"kink": "any subgradient passes here"} if name in gradients.kinked else {}
        add = functools.partial(self.add, f"d/d{name}", notes=notes, device=device)
        if comparison.mismatch:
            add(comparison.mismatch)
        elif comparison.resolution < 1:
            notes.update(coverage=comparison.coverage, resolution=f"{comparison.resolution:.1g}")
            add()
        elif gradients.plain.is_negligible(name):
            add(message=f"d/d{name} is zero, give or take rounding, and the output does not change with {name}")
        else:
            cure = "Try inputs of a milder size or a finer dtype"
            add(outcome="void", message=f"d/d{name} was not checked: rounding drowns the differences. {cure}")

    @property
    def failed(self) -> bool:
        return any(result.outcome in FAILING for result in self.results)

    def close(self) -> list[Result]:
        __tracebackhide__ = True
        if void := [result for result in self.results if result.outcome == "void"]:
            warnings.warn(_summary(void, f"left {len(void)} of {len(self.results)} checks void"), stacklevel=3)
        if self.failed:
            raise ConformanceError(self.results)
        return self.results


def first_of(mismatches: Sequence[Mismatch], remark: str = "") -> Mismatch | None:
    """A result holds one mismatch. `remark` ends its sentence."""
    return replace(mismatches[0], remark=remark) if mismatches else None


def _summary(results: Sequence[Result], headline: str) -> str:
    """One line for each kind of fault, since a model's parameters tend to share one."""
    kinds: dict[tuple[str | None, ...], list[Result]] = {}
    for result in results:
        kinds.setdefault((result.target, result.diagnosis, result.notes.get("cause")), []).append(result)
    lines = [f"{results[0].subject} {headline}" if results else headline]
    for first, *others in kinds.values():
        lines.append(f"  {first.diagnosis or first.outcome} on {first.target}, {first.dtype}: {first.message}")
        if others:
            more = f" and {len(others) - _SHOWN} more" if len(others) > _SHOWN else ""
            lines.append(f"    Likewise: {', '.join(other.variant for other in others[:_SHOWN])}{more}")
    return "\n".join(lines)
