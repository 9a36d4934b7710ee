"""Calls a check: retries a new failure in a fresh process, and looks failures up among the known defects."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from dlconform._backends.live import LiveTarget
from dlconform._backends.runner import refusal
from dlconform._backends.target import BackendTarget
from dlconform._compare.wording import sentence
from dlconform._known.entry import KnownDefect
from dlconform._known.index import DefectIndex
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.mismatch import Cause, Mismatch
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, GivenUp, Raised
from dlconform._model.target import Cost
from dlconform._pytest.assertions import OBSERVATIONS, Nonconformance, Observations
from dlconform._pytest.checks import Check
from dlconform._pytest.localize import name_the_layer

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


class Attempts:
    """What one pytest worker remembers from check to check."""

    def __init__(self, defects: DefectIndex, retry: bool) -> None:
        self._defects, self._retry = defects, retry
        self._confirmed: set[tuple[str, str, str]] = set()
        self._deadly: dict[BackendTarget, set[str]] = defaultdict(set)
        self._given_up: dict[BackendTarget, str] = {}

    def run(self, check: Check, target: LiveTarget, function: Callable[[], object]) -> Attempt:
        attempt = self._attempt(check, target, function)
        if (first := attempt.failure) and self._deserves_retry(check, attempt, first):
            target.close()
            target.transcript.clear()
            target.runner.restart((first.blamed or target).planned, check.case)
            attempt = self._attempt(check, target, function)
            if attempt.failure:
                self._confirmed.add(_signature(check, attempt.failure))
            else:
                attempt.notes["retried"] = f"passed in a fresh process, after: {sentence(first.mismatches[0])[:300]}"
        # The search runs several more graphs, which a known defect is worth only on a fast target.
        if attempt.failure and (not attempt.known or (attempt.outcome == "fail" and target.spec.cost is Cost.LOW)):
            name_the_layer(target, attempt.failure)
        self._count_deaths(check, attempt)
        return attempt

    def _attempt(self, check: Check, target: LiveTarget, function: Callable[[], object]) -> Attempt:
        seen = Observations()
        token = OBSERVATIONS.set(seen)
        attempt = Attempt(notes=seen.notes)
        try:
            if check.target in self._given_up:
                raise GivenUp("crash", self._given_up[check.target])
            function()
        except (AssertionError, *FRAMEWORK_ERRORS) as error:
            declined = refusal(check.target, check.case, error) if isinstance(error, Raised) else error
            if isinstance(declined, Unsupported):
                return replace(attempt, outcome="unsupported", message=str(declined))
            attempt.outcome = error.outcome if isinstance(error, Died) else "fail"
            attempt.failure = _as_failure(error)
            self._look_up(check, attempt, attempt.failure)
        else:
            if names := ", ".join(dict.fromkeys(seen.void)):
                attempt.outcome, attempt.message = "void", f"the budget of {names} is so wide that zeros would pass"
        finally:
            OBSERVATIONS.reset(token)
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
        return not error.was_fresh if isinstance(error, Died) else _signature(check, failure) not in self._confirmed

    def _count_deaths(self, check: Check, attempt: Attempt) -> None:
        deadly = self._deadly[check.target]
        if attempt.failure and attempt.outcome in ("crash", "timeout") and not attempt.known:
            deadly.add(check.case.subject.name)
            if len(deadly) >= _MOST_DEADLY_SUBJECTS:
                cause = f"{check.target.name} died on {len(deadly)} operators in a row, and was given up on"
                self._given_up.setdefault(check.target, f"{cause}: {attempt.failure}")
        elif attempt.outcome != "unsupported":
            deadly.clear()


def _as_failure(error: Exception) -> Nonconformance:
    if isinstance(error, Nonconformance):
        return error
    if isinstance(error, FellBack):
        mismatch = Mismatch("fell-back", error=error, causes=(Cause(error.cause, ""),) if error.cause else ())
    elif isinstance(error, Raised | Died):
        mismatch = Mismatch(error.outcome if isinstance(error, Died) else "raised", error=error)
    else:  # a plain `assert`
        mismatch = Mismatch("wrong-value", str(error))
    return Nonconformance([mismatch]).with_traceback(error.__traceback__)


def _signature(check: Check, failure: Nonconformance) -> tuple[str, str, str]:
    return check.target.backend.name, check.case.subject.name, failure.mismatches[0].diagnosis
