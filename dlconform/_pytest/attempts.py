"""Retries a new failure in a fresh process, and gives up on a target that keeps dying."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dlconform._backends.live import LiveTarget
from dlconform._backends.target import BackendTarget
from dlconform._known.index import DefectIndex
from dlconform._model.interface import FellBack
from dlconform._model.remote import Died, GivenUp
from dlconform._model.target import Cost
from dlconform._pytest.assertions import Nonconformance
from dlconform._pytest.checks import Check
from dlconform._pytest.localize import name_the_layer
from dlconform._pytest.verdict import Attempt, Caller, Invocation

_MOST_DEADLY_SUBJECTS = 10


def _suspects() -> deque[Invocation]:
    return deque(maxlen=3)


@dataclass
class _History:
    """What a backend has run in this worker since its process was last restarted for a retry."""

    count: int = 0
    latest: deque[str] = field(default_factory=lambda: deque(maxlen=5))
    failed: deque[Invocation] = field(default_factory=_suspects)
    failed_on: dict[BackendTarget, deque[Invocation]] = field(default_factory=lambda: defaultdict(_suspects))

    def add_failure(self, call: Invocation) -> None:
        self.failed.append(call)
        self.failed_on[call.check.target].append(call)

    def suspects(self, target: BackendTarget) -> list[Invocation]:
        """The latest failures, likeliest first. A poisoned device may go unused while other targets fail."""
        calls = [*reversed(self.failed_on[target]), *reversed(self.failed)]
        return list({call.check.id: call for call in calls}.values())


class Attempts:
    """What one pytest worker remembers from check to check."""

    def __init__(self, defects: DefectIndex, retry: bool) -> None:
        self._retry = retry
        self._confirmed: set[tuple[str, str, str]] = set()
        self._histories: dict[str, _History] = defaultdict(_History)
        self._deadly: dict[BackendTarget, set[str]] = defaultdict(set)
        self._given_up: dict[BackendTarget, str] = {}
        self._caller = Caller(defects, self._given_up)

    def run(self, check: Check, target: LiveTarget, function: Callable[..., object]) -> Attempt:
        call = Invocation(check, target, function)
        attempt = self._caller.attempt(call)
        if attempt.failure and self._deserves_retry(check, attempt, attempt.failure):
            attempt = self._retried(call, attempt, attempt.failure)
        history = self._histories[check.target.backend.name]
        history.count += 1
        history.latest.append(check.id)
        if (failure := attempt.failure) and "flaky" not in attempt.notes:
            if attempt.outcome == "fail":
                history.add_failure(call)
            if failure.batch:
                target.transcript.clear()  # its calls are those of the case alone, which passes
                others = [each for each in failure.batch if each != check.case.id]
                attempt.notes["batch-only"] = f"passes alone, and fails in one graph with {', '.join(others)}"
            # The search runs several more graphs, which a known defect is worth only on a fast target.
            elif check.case.subject.kind != "program" and (
                not attempt.known or (attempt.outcome == "fail" and target.spec.cost is Cost.LOW)
            ):
                name_the_layer(target, failure)
        self._count_deaths(check, attempt)
        return attempt

    def has_given_up(self, target: BackendTarget) -> bool:
        return target in self._given_up

    def _retried(self, call: Invocation, first: Attempt, failure: Nonconformance) -> Attempt:
        """Try again in a fresh process. A failure that then passes still counts, unless an earlier one caused it."""
        check, culprit = call.check, (failure.blamed or call.target).planned
        history = self._histories.pop(culprit.backend.name, _History())
        call.target.runner.pool.discard(culprit)
        second = self._again(call, culprit)
        if second.failure:
            self._confirmed.add(_signature(check, second.failure))
            return second
        cause = "" if first.known else self._poisoner(call, culprit, history.suspects(culprit))
        call.target.transcript.clear()  # replaying it would show nothing
        if first.known or cause:
            second.notes["retried"] = (
                f"passed in a fresh process, after{cause and f' {cause} had failed'}: {str(failure)[:300]}"
            )
            return second
        before = f"; the last were {', '.join(history.latest)}" if history.latest else ""
        first.notes["flaky"] = f"passes in a fresh process, and failed after {history.count} other check(s){before}"
        return first

    def _poisoner(self, call: Invocation, target: BackendTarget, suspects: Iterable[Invocation]) -> str:
        """The earlier failed check that makes this one fail when both run in a fresh process, if there is one."""
        for suspect in suspects:
            call.target.runner.pool.discard(target)
            self._again(suspect, suspect.check.target)
            suspect.target.close()
            if self._again(call, target).failure:
                call.target.runner.pool.discard(target)
                return suspect.check.id
        return ""

    def _again(self, call: Invocation, target: BackendTarget) -> Attempt:
        call.target.close()
        call.target.transcript.clear()
        call.target.runner.forget(target, call.check.case)
        return self._caller.attempt(call)

    def _deserves_retry(self, check: Check, attempt: Attempt, failure: Nonconformance) -> bool:
        """An earlier case may have poisoned the process. A restart takes seconds, so a fault is confirmed only once."""
        error = failure.mismatches[0].error
        # Even a known fall-back may be caused by an earlier graph, and would leave this case unchecked.
        settled = attempt.known and not isinstance(error, FellBack)
        if settled or not self._retry or isinstance(error, GivenUp):
            return False
        if isinstance(error, Died):
            return not error.was_fresh
        return _signature(check, failure) not in self._confirmed

    def _count_deaths(self, check: Check, attempt: Attempt) -> None:
        deadly = self._deadly[check.target]
        if attempt.failure and attempt.outcome in ("crash", "timeout") and not attempt.known:
            deadly.add(check.case.subject.name)
            if len(deadly) >= _MOST_DEADLY_SUBJECTS:
                cause = f"{check.target.name} died on {len(deadly)} operators in a row, and was given up on"
                self._given_up.setdefault(check.target, f"{cause}: {attempt.failure}")
        elif attempt.outcome != "unsupported":
            deadly.clear()


def _signature(check: Check, failure: Nonconformance) -> tuple[str, str, str]:
    subject, diagnosis = check.case.subject, failure.mismatches[0].diagnosis
    if subject.kind == "program":  # each would be another subject, and shrinking has run it many times already
        return check.target.backend.name, subject.kind, ""
    return check.target.backend.name, subject.name, diagnosis
