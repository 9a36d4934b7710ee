"""What a check works with: its case, executors in the backend's process, and ways to fail."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from dlconform._graph import Array
from dlconform._interface import Call, Memory, Optimizer, Run
from dlconform._judge.diagnosis import Finding
from dlconform._judge.expectation import Expectation
from dlconform._judge.oracle import Trial
from dlconform._judge.verdict import Verdict, judge
from dlconform._remote.process import BackendProcess
from dlconform._run.jobs import Job, Site
from dlconform._run.workshop import FRAMEWORK_ERRORS, Answer, Workshop


class Nonconformance(Exception):
    """A check's failure. The first finding is the one reported, and a known defect must explain each."""

    def __init__(
        self, findings: Sequence[Finding], source: object = None, remark: str = "", blamed: Site | None = None
    ) -> None:
        super().__init__(findings[0].message)
        self.findings = findings
        self.source = source
        """The Run, or the weights, that the findings are about: a step's result, or an element of it."""
        self.remark = remark
        self.blamed = blamed


@dataclass
class Step:
    """One call into a framework, kept so that a script can replay it."""

    site: Site
    executor: int
    method: str
    """`open`, `close` or a method of Executor."""
    arguments: tuple[Any, ...]
    result: Any = None


class Bench:
    def __init__(self, workshop: Workshop, job: Job) -> None:
        self.site, self.case = job.site, job.case
        self.seed, self.profile = workshop.options.seed, workshop.options.profile
        self.notes: dict[str, str] = {}
        self.void: list[str] = []
        self.transcript: list[Step] = []
        self.judged: tuple[Run, Trial] | None = None
        """The latest run that was held to a trial, whose layers the runner searches if the check fails on it."""
        self._workshop = workshop
        self._opened: list[RemoteExecutor] = []

    @property
    def trial(self) -> Trial:
        return self._workshop.trial(self.site, self.case)

    @property
    def expected(self) -> Expectation:
        """The oracle's answer to `trial`, which all targets share."""
        return self._workshop.expectation(self.site, self.case)

    @property
    def process(self) -> BackendProcess:
        return self._workshop.pool.process(self.site.backend, self.site.target)

    def expect(self, trial: Trial) -> Expectation:
        return Expectation(trial, self.site.target.arithmetic)

    def answer(self, site: Site | None = None) -> Answer:
        """The case itself, run twice and judged, here or on another site."""
        site = site or self.site
        trial = self._workshop.trial(site, self.case)
        handle = -1 - len(self.transcript)
        steps = [Step(site, handle, trial.method, (trial.call,)) for _ in range(2)]
        self.transcript += [Step(site, handle, "open", (trial.graph, trial.params)), *steps]
        runs, verdict = self._workshop.answer(site, self.case)
        for step, run in zip(steps, runs, strict=True):
            step.result = run
        return runs, verdict

    def open(self, trial: Trial | None = None) -> "RemoteExecutor":
        """An executor of the trial's graph and weights. It is closed when the check ends."""
        trial = trial or self.trial
        executor = RemoteExecutor(self, self.process, len(self._opened), self._workshop.options.timeout)
        self._opened.append(executor)
        executor.call("open", trial.graph, trial.params)
        return executor

    def memory(self) -> Memory | None:
        found: Memory | None = self._workshop.request(self.site, "memory", self.site.target)
        return found

    def request(self, name: str, *arguments: Any) -> Any:
        """One of the worker's own requests, which no transcript holds."""
        return self._workshop.request(self.site, name, *arguments)

    def assert_conforms(self, run: Run, expected: Expectation, when: str = "") -> None:
        verdict = self._workshop.judge_network(
            self.site, expected.trial, lambda followed: judge(followed or expected, run)
        )
        self.judged = run, expected.trial
        self.accept(verdict, run, when=when)

    def accept(self, verdict: Verdict, source: object = None, when: str = "", remark: str = "") -> None:
        """Take over the verdict's notes, and fail if it has findings. `when` opens the message."""
        self.notes |= verdict.notes
        self.void += verdict.void
        if verdict.findings:
            prefix = f"{when}, " if when else ""
            raise Nonconformance([replace(f, message=prefix + f.message) for f in verdict.findings], source, remark)

    def fail(self, diagnosis: str, message: str, source: object = None) -> NoReturn:
        raise Nonconformance([Finding(diagnosis, message)], source)

    def close(self) -> None:
        for executor in self._opened:
            with contextlib.suppress(*FRAMEWORK_ERRORS):
                executor.release()


class RemoteExecutor:
    """An Executor that lives in the backend's process."""

    def __init__(self, bench: Bench, process: BackendProcess, handle: int, timeout: float) -> None:
        self._bench, self._process, self._handle = bench, process, handle
        self._request = functools.partial(process.request, timeout=timeout)

    def call(self, method: str, *arguments: Any) -> Any:
        step = Step(self._bench.site, self._handle, method, arguments)
        self._bench.transcript.append(step)
        if method == "open":
            self._request("open", self._handle, *arguments, step.site.target)
        elif method == "close":
            self.release()
        else:
            step.result = self._request("invoke", self._handle, method, *arguments)
        self._process.served += 1
        return step.result

    def keep(self, node: str) -> list[Array]:
        """`layer_params`, whose very arrays the backend's process keeps for the request `kept`."""
        arrays: list[Array] = self._request("keep", self._handle, node)
        return arrays

    def release(self) -> None:
        self._request("close", self._handle)

    def run(self, call: Call) -> Run:
        run: Run = self.call("run", call)
        return run

    def run_replicas(self, call: Call) -> list[Run]:
        runs: list[Run] = self.call("run_replicas", call)
        return runs

    def read(self) -> list[dict[str, Array]]:
        replicas: list[dict[str, Array]] = self.call("read")
        return replicas

    def write(self, params: dict[str, Array], route: str) -> None:
        self.call("write", params, route)

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self.call("step", call, optimizer)
