"""What one pytest worker keeps between checks: its backends' processes, and work that several checks share."""

import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from dlconform._catalog.cases import Case
from dlconform._interface import FellBack, Run, Unsupported
from dlconform._judge.expectation import Expectation
from dlconform._judge.network import judge_network
from dlconform._judge.oracle import Trial
from dlconform._judge.verdict import Verdict, judge_repeated
from dlconform._remote.pool import Pool
from dlconform._remote.process import Died, Raised
from dlconform._run import batching
from dlconform._run.jobs import Job, Site
from dlconform._run.options import Options

FRAMEWORK_ERRORS = (Unsupported, FellBack, Raised, Died)
_MOST_REMEMBERED = 600
_Value = TypeVar("_Value")
Answer = tuple[list[Run], Verdict]


class Workshop:
    def __init__(self, options: Options, jobs: Iterable[Job]) -> None:
        self.options = options
        self.pool = Pool()
        self._small: OrderedDict[Hashable, Any] = OrderedDict()
        self._model: tuple[Case | None, OrderedDict[Hashable, Any]] = None, OrderedDict()
        self._ahead: dict[tuple[Site, Case], list[Run]] = {}
        by_site: dict[Site, dict[Case, None]] = {}
        for job in jobs:
            for site in filter(None, [job.site, job.site.baseline]):
                if site.target.batched and job.case.subject.kind != "model" and not site.lacks(job.case):
                    by_site.setdefault(site, {})[job.case] = None
        self._batches = {site: batching.batches(cases) for site, cases in by_site.items()}

    def request(self, site: Site, name: str, *arguments: Any, patience: float = 1.0) -> Any:
        process = self.pool.process(site.backend, site.target)
        try:
            return process.request(name, *arguments, timeout=self.options.timeout * patience)
        finally:
            process.served += 1

    def execute(self, site: Site, trial: Trial, *more: Trial, patience: float = 1.0) -> list[Run]:
        """Two runs of the trial on one new executor, then two of each further trial of the same graph."""
        arguments = trial.graph, trial.params, site.target, trial.method, trial.call, *(each.call for each in more)
        runs: list[Run] = self.request(site, "execute", *arguments, patience=patience)
        return runs

    def judge_network(self, site: Site, trial: Trial, judge_by: Callable[[Expectation | None], Verdict]) -> Verdict:
        def attempt(other: Trial) -> list[Run] | None:
            try:
                return self.execute(site, other)
            except (Unsupported, FellBack, Raised):
                return None

        return judge_network(trial, site.target.arithmetic, judge_by, attempt)

    def trial(self, site: Site, case: Case) -> Trial:
        arithmetic = site.target.arithmetic
        return self._remembered(case, ("trial", arithmetic), lambda: case.trial(self.options.seed, arithmetic))

    def expectation(self, site: Site, case: Case) -> Expectation:
        arithmetic = site.target.arithmetic
        return self._remembered(case, ("oracle", arithmetic), lambda: Expectation(self.trial(site, case), arithmetic))

    def answer(self, site: Site, case: Case) -> Answer:
        """The case's runs on a site, judged. Raises one of FRAMEWORK_ERRORS, again if asked again."""

        def work() -> Answer | Exception:
            try:
                return self._answer(site, case)
            except FRAMEWORK_ERRORS as error:
                return error

        found = self._remembered(case, site, work)
        if isinstance(found, Exception):
            raise found.with_traceback(None)
        return found

    def start_afresh(self, site: Site, case: Case) -> None:
        self.pool.discard(site.backend, site.target)
        self._shelf(case).pop((case, site), None)

    def _answer(self, site: Site, case: Case) -> Answer:
        if reason := site.lacks(case):
            raise Unsupported(reason)
        if batch := self._batches.get(site, {}).get(case):
            for member in batch:
                del self._batches[site][member]
            trials = {member: self.trial(site, member) for member in batch if self._may_join(site, member)}
            self._run_ahead(site, batching.programs_of(trials), trials)
        runs = self._ahead.pop((site, case), None)
        if runs and not (verdict := judge_repeated(self.expectation(site, case), runs)).findings:
            return runs, verdict
        try:
            # A failure in a batch may be a neighbour's doing, and only counts if it shows alone.
            runs = self.execute(site, self.trial(site, case))
        except Raised as error:
            raise refusal(site, case, error) or error from None

        def judge_by(expected: Expectation | None) -> Verdict:
            return judge_repeated(expected or self.expectation(site, case), runs)

        if case.subject.kind != "model":
            return runs, judge_by(None)
        return runs, self.judge_network(site, self.trial(site, case), judge_by)

    def _may_join(self, site: Site, case: Case) -> bool:
        """What the plain target refuses would most likely sink the batch. One that compiles is too dear to ask."""
        try:
            return site.baseline is None or site.baseline.target.batched or bool(self.answer(site.baseline, case))
        except FRAMEWORK_ERRORS:
            return False

    def _run_ahead(self, site: Site, programs: list[list[Case]], trials: dict[Case, Trial]) -> None:
        if sum(map(len, programs)) < 2:
            return
        rounds = batching.in_rounds([[trials[case] for case in program] for program in programs])
        try:
            runs = self.execute(site, *rounds, patience=3)
        except (Unsupported, FellBack, Raised):
            if middle := len(programs) // 2:
                self._run_ahead(site, programs[:middle], trials)
                self._run_ahead(site, programs[middle:], trials)
        except Died:
            pass  # each case now runs alone, and the guilty one dies again
        else:
            for position, program in enumerate(programs):
                for turn, case in enumerate(program):
                    self._ahead[site, case] = [batching.part_of(run, position) for run in runs[2 * turn : 2 * turn + 2]]

    def _shelf(self, case: Case) -> OrderedDict[Hashable, Any]:
        """Models are large, so only the latest one is remembered."""
        if case.subject.kind != "model":
            return self._small
        if self._model[0] is not case:
            self._model = case, OrderedDict()
        return self._model[1]

    def _remembered(self, case: Case, topic: Hashable, make: Callable[[], _Value]) -> _Value:
        shelf, key = self._shelf(case), (case, topic)
        value: _Value = shelf.pop(key) if key in shelf else make()
        shelf[key] = value
        if len(shelf) > _MOST_REMEMBERED:
            shelf.popitem(last=False)
        return value


def refusal(site: Site, case: Case, error: Raised) -> Unsupported | None:
    """The framework's own word that it lacks a kernel. An operator's most ordinary case has no such excuse."""
    if site.baseline is None and case.subject.kind == "operator" and case.tier == 0:
        return None
    for each in site.backend.refusals:
        if case.dtype in each.dtypes and error.stage in each.methods and re.search(each.pattern, str(error)):
            return Unsupported(each.reason)
    return None
