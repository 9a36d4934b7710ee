"""Calls a check once, and says whose its failure is: an ancestor target's, a known defect's, or new."""

import contextlib
import functools
from collections.abc import Callable, Mapping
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
from dlconform._pytest.assertions import OBSERVATIONS, Nonconformance, Observations
from dlconform._pytest.checks import Check
from dlconform._pytest.inheritance import not_among
from dlconform._pytest.selection import TargetPlan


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


class Caller:
    def __init__(self, defects: DefectIndex, given_up: Mapping[BackendTarget, str]) -> None:
        """`given_up` holds the targets that are no longer asked, each with the reason."""
        self._defects, self._given_up = defects, given_up

    def attempt(self, call: Invocation) -> Attempt:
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
            attempt = self.attempt(Invocation(check, live, functools.partial(call.function, target=live)))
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


def _as_failure(error: AssertionError | Raised | Died | FellBack) -> Nonconformance:
    if isinstance(error, Nonconformance):
        return error
    mismatch = Mismatch("wrong-value", str(error)) if isinstance(error, AssertionError) else mismatch_of(error)
    return Nonconformance([mismatch]).with_traceback(error.__traceback__)
