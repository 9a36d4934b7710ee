"""Turns a job into exactly one result, whatever the framework does."""

import shlex
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dlconform._catalog.registry import Subject
from dlconform._interface import Cost, FellBack, Unsupported
from dlconform._judge.diagnosis import Finding
from dlconform._known import KnownDefect, Situation
from dlconform._remote.pool import GivenUp
from dlconform._remote.process import Died, Raised
from dlconform._repro import script_for
from dlconform._results import FAILING, Result
from dlconform._run.bench import Bench, Nonconformance
from dlconform._run.jobs import Check, Job, Site
from dlconform._run.localize import name_the_layer
from dlconform._run.options import Options
from dlconform._run.workshop import FRAMEWORK_ERRORS, Workshop, refusal

_MOST_DEADLY_SUBJECTS = 10
_LONGEST_MESSAGE = 4000


@dataclass
class _Attempt:
    bench: Bench
    outcome: str
    message: str = ""
    failure: Nonconformance | None = None
    known: list[KnownDefect] = field(default_factory=list)
    """The entries that explain the failure; empty unless they explain all of it."""


class Runner:
    def __init__(self, workshop: Workshop, defects: Sequence[KnownDefect]) -> None:
        self._workshop = workshop
        self._options = workshop.options
        self._defects: dict[str, list[KnownDefect]] = defaultdict(list)
        for defect in defects:
            self._defects[defect.backend].append(defect)
        self._uncovered: dict[Hashable, list[KnownDefect]] = {}
        self._confirmed: set[tuple[str, str, str]] = set()
        self._deadly: dict[Site, set[str]] = defaultdict(set)
        self._given_up: dict[Site, str] = {}

    def run(self, name: str, check: Check, job: Job) -> Result:
        started = time.perf_counter()
        attempt = self._attempt(check, job)
        if attempt.failure and self._deserves_retry(job, attempt, attempt.failure):
            first, culprit = attempt, attempt.failure.blamed or job.site
            self._workshop.start_afresh(culprit, job.case)
            attempt = self._attempt(check, job)
            if attempt.failure:
                self._confirmed.add(_signature(job, attempt.failure))
            else:
                attempt.bench.notes["retried"] = f"passed in a fresh process, after: {first.message[:300]}"
        if attempt.failure and self._deserves_search(job, attempt):
            name_the_layer(self._workshop, job, attempt.bench, attempt.failure)
        self._count_deaths(job, attempt)
        self._workshop.pool.between_checks()
        return self._result(name, check, job, attempt, time.perf_counter() - started)

    def newly_covered(self, check: Check, job: Job) -> list[str]:
        """The known defects under which this job may fail, but for those already given for its subject."""
        where = _situation(check, job, job.site)
        key = job.site.backend.name, job.case.subject, job.case.blueprint.graph.ops
        if key not in self._uncovered:
            self._uncovered[key] = [each for each in self._current(job.site) if each.condition.has_ops(job.case)]
        covered = [defect for defect in self._uncovered[key] if defect.covers(where)]
        for defect in covered:
            self._uncovered[key].remove(defect)
        return [defect.id for defect in covered]

    def _attempt(self, check: Check, job: Job) -> _Attempt:
        bench = Bench(self._workshop, job)
        try:
            if reason := check.lacks(job):
                raise Unsupported(reason)
            if job.site in self._given_up:
                raise GivenUp("crash", self._given_up[job.site])
            check.function(bench, *job.args)
        except Nonconformance as error:
            outcome, failure = "fail", error
        except FRAMEWORK_ERRORS as error:
            declined = refusal(job.site, job.case, error) if isinstance(error, Raised) else error
            if isinstance(declined, Unsupported):
                return _Attempt(bench, "unsupported", str(declined))
            outcome = error.outcome if isinstance(error, Died) else "fail"
            diagnosis = outcome if isinstance(error, Died) else "fell-back" if isinstance(error, FellBack) else "raised"
            failure = Nonconformance([Finding(diagnosis, str(error)[:_LONGEST_MESSAGE])], error)
        else:
            names = ", ".join(dict.fromkeys(bench.void))
            why = f"the budget of {names} is so wide that zeros would pass"
            return _Attempt(bench, "void", why) if names else _Attempt(bench, "pass")
        finally:
            bench.close()
        attempt = _Attempt(bench, outcome, failure.findings[0].message, failure)
        self._look_up(check, job, attempt, failure)
        return attempt

    def _look_up(self, check: Check, job: Job, attempt: _Attempt, failure: Nonconformance) -> None:
        site = failure.blamed or job.site
        where = _situation(check, job, site)
        explanations = [[each for each in self._current(site) if each.explains(where, f)] for f in failure.findings]
        if all(explanations):
            attempt.known = list(dict.fromkeys(each for found in explanations for each in found))
            return
        # What is new comes first.
        new = failure.findings[explanations.index([])]
        failure.findings = [new, *(finding for finding in failure.findings if finding is not new)]
        attempt.message = new.message
        for other in self._defects[site.backend.name]:
            if other.explains(where, new):
                attempt.bench.notes["resembles"] = f"{other.id}, which is known for versions {other.versions}"

    def _current(self, site: Site) -> list[KnownDefect]:
        return [defect for defect in self._defects[site.backend.name] if defect.affects(site.backend.version)]

    def _deserves_retry(self, job: Job, attempt: _Attempt, failure: Nonconformance) -> bool:
        """An earlier case may have poisoned the process. A start costs seconds, so a fault is confirmed only once."""
        # Even a known fallback may be an earlier graph's doing, and then leaves this case unchecked for nothing.
        settled = attempt.known and not isinstance(failure.source, FellBack)
        if settled or not self._options.retry or isinstance(failure.source, GivenUp):
            return False
        if isinstance(failure.source, Died):
            return not failure.source.was_fresh
        return _signature(job, failure) not in self._confirmed

    def _deserves_search(self, job: Job, attempt: _Attempt) -> bool:
        """The search for a layer runs several more graphs, which a known defect is worth only where that is cheap."""
        return not attempt.known or (attempt.outcome == "fail" and job.site.target.cost is Cost.LOW)

    def _count_deaths(self, job: Job, attempt: _Attempt) -> None:
        deadly = self._deadly[job.site]
        if attempt.outcome in ("crash", "timeout") and not attempt.known:
            deadly.add(job.case.subject.name)
            if len(deadly) >= _MOST_DEADLY_SUBJECTS:
                cause = (
                    f"{job.site.name} died on {len(deadly)} operators in a row, and was given up on: {attempt.message}"
                )
                self._given_up.setdefault(job.site, cause)
        elif attempt.outcome != "unsupported":
            deadly.clear()

    def _result(self, name: str, check: Check, job: Job, attempt: _Attempt, seconds: float) -> Result:
        case, site, failure = job.case, job.site, attempt.failure
        result = Result(
            id=name,
            suite=check.suite,
            backend=site.backend.name,
            target=site.name,
            ops=list(case.blueprint.graph.ops),
            attrs={key: _plain(value) for key, value in case.attrs.items() if value is not None},
            dtype=case.dtype,
            outcome=attempt.outcome,
            message=attempt.message,
            seconds=round(seconds, 4),
            check=check.name,
            subject=case.subject.name,
            case=case.id,
            variant=case.variant.name or job.label,
            hardware=site.target.hardware,
            notes=attempt.bench.notes,
        )
        if attempt.outcome in FAILING and failure:
            finding, *others = failure.findings
            also = ", ".join(dict.fromkeys(other.tensor for other in others if other.tensor))
            result.message = "\n".join(filter(None, [finding.message, also and f"Also wrong: {also}.", failure.remark]))
            result.diagnosis, result.evidence = finding.diagnosis, finding.evidence
            result.blamed = failure.blamed.name if failure.blamed else ""
            result.rerun = self._rerun(name, site, case.subject.name)
            if attempt.known:
                result.known, result.script = attempt.known[0].id, attempt.known[0].script
                if attempt.known[1:]:
                    result.notes["also known"] = " ".join(defect.id for defect in attempt.known[1:])
            if not result.script:
                self._add_script(result, failure.blamed or site, attempt.bench, failure)
        return _in_own_words(result, case.subject) if case.subject.titles else result

    @staticmethod
    def _add_script(result: Result, site: Site, bench: Bench, failure: Nonconformance) -> None:
        try:
            result.script = script_for(result.id, site, bench.transcript, failure)
        except Exception as error:  # any adapter's source may defeat the cutting, and the failure matters more
            result.notes["script"] = f"none could be made: {type(error).__name__}: {error}"

    def _rerun(self, name: str, site: Site, subject: str) -> str:
        options, backend = self._options, site.backend.name
        words = ["dlconform", "run", "--target", site.name, "--profile", options.profile, "--case", name]
        words += options.to_rebuild(subject)
        words += ["--op", subject] if subject in options.ops and subject not in options.models else []
        words += ["--case-timeout", f"{options.timeout:.8g}"] if options.timeout != Options.timeout else []
        words += ["--seed", str(options.seed)] if options.seed else []
        words += ["--python", f"{backend}={options.pythons[backend]}"] if backend in options.pythons else []
        return shlex.join([*words, "--report-dir", "dlconform-rerun"])


def _in_own_words(result: Result, subject: Subject) -> Result:
    say, evidence = subject.in_own_words, dict(result.evidence)
    if "tensor" in evidence:
        evidence["tensor"] = say(evidence["tensor"])
    if "layers" in evidence:
        evidence["layers"] = [{**layer, "name": say(layer["name"])} for layer in evidence["layers"]]
    result.message, result.evidence = say(result.message), evidence
    return result


def _situation(check: Check, job: Job, site: Site) -> Situation:
    return Situation(check.suite, check.name, job.label, site.name, job.case)


def _signature(job: Job, failure: Nonconformance) -> tuple[str, str, str]:
    return job.site.backend.name, job.case.subject.name, failure.findings[0].diagnosis


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.item() if hasattr(value, "item") else value
