"""Calls a check: retries a new failure in a fresh process, and looks failures up among the known defects."""

import contextlib
import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dlconform._backends.live import LiveTarget
from dlconform._backends.target import BackendTarget, MissingKernel
from dlconform._known.entry import KnownDefect
from dlconform._known.index import DefectIndex
from dlconform._known.support import supported_since
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.mismatch import Cause, Mismatch, mismatch_of
from dlconform._model.remote import Died, GivenUp, Raised
from dlconform._model.result import INHERITED, MISSING_KERNEL
from dlconform._model.target import Cost
from dlconform._pytest.assertions import OBSERVATIONS, Nonconformance, Observations
from dlconform._pytest.checks import Check
from dlconform._pytest.inheritance import not_among
from dlconform._pytest.localize import name_the_layer
from dlconform._pytest.selection import TargetPlan

_MOST_DEADLY_SUBJECTS = 10


@dataclass
class Attempt:
    """One call of a check's function."""

    outcome: str = "pass"
    message: str = ""
    """Why it is unsupported or void."""
    notes: dict[str, str] = field(default_factory=dict)
    failure: Nonconformance | None = None
    known: list[KnownDefect] = field(default_factory=list)
    """The entries that explain the failure; empty unless they explain all of it."""
    explained: list[tuple[Mismatch, str]] = field(default_factory=list)
    """The mismatches that an entry explains, each with its id."""


class Invocation(NamedTuple):
    """A check, ready to be called."""

    check: Check
    target: LiveTarget
    function: Callable[..., object]
    """Takes the keyword `target`, to run on another."""


@dataclass
class _History:
    """What a backend has run in this worker since its process was last restarted for a retry."""

    count: int = 0
    latest: deque[str] = field(default_factory=lambda: deque(maxlen=5))
    failed: deque[Invocation] = field(default_factory=lambda: deque(maxlen=3))


class Attempts:
    """What one pytest worker remembers from check to check."""

    def __init__(self, defects: DefectIndex, retry: bool) -> None:
        self._defects, self._retry = defects, retry
        self._confirmed: set[tuple[str, str, str]] = set()
        self._histories: dict[str, _History] = defaultdict(_History)
        self._deadly: dict[BackendTarget, set[str]] = defaultdict(set)
        self._given_up: dict[BackendTarget, str] = {}

    def run(self, check: Check, target: LiveTarget, function: Callable[..., object]) -> Attempt:
        call = Invocation(check, target, function)
        attempt = self._attempt(call)
        if attempt.failure and self._deserves_retry(check, attempt, attempt.failure):
            attempt = self._retried(call, attempt, attempt.failure)
        history = self._histories[check.target.backend.name]
        history.count += 1
        history.latest.append(check.id)
        if (failure := attempt.failure) and "flaky" not in attempt.notes:
            history.failed.extend([call] if attempt.outcome == "fail" else [])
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
        cause = "" if first.known else self._poisoner(call, culprit, history.failed)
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
        for suspect in list(suspects)[::-1]:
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
        return self._attempt(call)

    def _attempt(self, call: Invocation) -> Attempt:
        check, seen = call.check, Observations()
        token = OBSERVATIONS.set(seen)
        attempt = Attempt(notes=seen.notes)
        try:
            if check.target in self._given_up:
                raise GivenUp("crash", self._given_up[check.target])
            call.function()
        except Unsupported as error:
            return replace(attempt, outcome="unsupported", message=str(error))
        except (AssertionError, Raised, Died, FellBack) as error:
            attempt.failure = failure = _as_failure(error)
            if isinstance(error, Raised) and (refusal := check.target.refusal(check.case, error)):
                if not (version := supported_since(check.target, check.case)):
                    notes = {MISSING_KERNEL: refusal.kernel} if isinstance(refusal, MissingKernel) else {}
                    return Attempt("unsupported", str(refusal), seen.notes | notes)
                cause = Cause("lost-support", "")
                failure.mismatches = [failure.mismatches[0].because(cause)]
                failure.remark = f"Support was lost: {check.target.backend.name} {version} runs this case."
            died = failure.mismatches[0].diagnosis in ("crash", "timeout")
            attempt.outcome = failure.mismatches[0].diagnosis if died else "fail"
            if inherited := self._inherited(call, failure):
                return inherited
            self._look_up(check, attempt, failure)
        else:
            if names := ", ".join(dict.fromkeys(seen.void)):
                attempt.outcome, attempt.message = "void", f"the budget of {names} is so wide that zeros would pass"
        finally:
            OBSERVATIONS.reset(token)
        return attempt

    def _inherited(self, call: Invocation, failure: Nonconformance) -> Attempt | None:
        """The attempt of a target of the framework's own that has all of this failure, if there is one."""
        if failure.blamed or call.check.target in self._given_up:
            return None
        attempts = (self._shared_with(plan, call, failure) for plan in call.check.plan.ancestors)
        return next(filter(None, attempts), None)

    def _shared_with(self, plan: TargetPlan, call: Invocation, failure: Nonconformance) -> Attempt | None:
        """That target's attempt, if it has all of the failure. Otherwise the failure is cut down to what it lacks."""
        if (check := replace(call.check, plan=plan)).lacks:
            return None
        behind = failure.rest()
        call.target.close()  # the two may share a process, and so the handles of their executors
        with contextlib.closing(LiveTarget(call.target.runner, plan.target)) as live:
            attempt = self._attempt(Invocation(check, live, functools.partial(call.function, target=live)))
        if attempt.failure is None or attempt.failure.blamed:
            return None
        theirs = [*attempt.failure.mismatches, *(each for each, _ in attempt.explained), *attempt.failure.rest()]
        own, behind = not_among(theirs, failure.mismatches), not_among(theirs, behind)
        if own or behind:
            failure.mismatches, failure.rest = own or behind, behind.copy if own else list
            return None
        call.target.transcript[:] = live.transcript
        attempt.failure.blamed = live
        attempt.failure.remark = f"That is on {live.name}; {call.target.name} is wrong in the same way."
        attempt.notes[INHERITED] = live.name
        return attempt

    def _look_up(self, check: Check, attempt: Attempt, failure: Nonconformance) -> None:
        target = failure.blamed.planned if failure.blamed else check.target
        where, backend, mismatches = check.situation(target), target.backend, list(failure.mismatches)
        explanations = self._defects.explaining(backend, where, mismatches)
        if all(explanations):  # a known defect excuses its own fault, and the rest of the case still counts
            mismatches += failure.rest()
            explanations = self._defects.explaining(backend, where, mismatches)
        pairs = list(zip(mismatches, explanations, strict=True))
        attempt.explained = [(mismatch, found[0].id) for mismatch, found in pairs if found]
        known = list(dict.fromkeys(defect for found in explanations for defect in found))
        if new := [mismatch for mismatch, found in pairs if not found]:
            failure.mismatches = new
            notes = {
                "beside": " ".join(each.id for each in known),
                "resembles": self._defects.resembling(backend, where, new[0]),
            }
            attempt.notes |= {topic: text for topic, text in notes.items() if text}
        else:
            attempt.known = known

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


def _as_failure(error: AssertionError | Raised | Died | FellBack) -> Nonconformance:
    if isinstance(error, Nonconformance):
        return error
    mismatch = Mismatch("wrong-value", str(error)) if isinstance(error, AssertionError) else mismatch_of(error)
    return Nonconformance([mismatch]).with_traceback(error.__traceback__)


def _signature(check: Check, failure: Nonconformance) -> tuple[str, str, str]:
    subject, diagnosis = check.case.subject, failure.mismatches[0].diagnosis
    if subject.kind == "program":  # each would be another subject, and shrinking has run it many times already
        return check.target.backend.name, subject.kind, ""
    return check.target.backend.name, subject.name, diagnosis
