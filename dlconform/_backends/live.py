"""A target as one check uses it: it runs cases, opens executors, and keeps a transcript of the calls."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dlconform._backends.process import BackendProcess
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._compare.comparison import Comparison, judge
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Call, Optimizer, Run
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.graph import Array, Graph
from dlconform._model.remote import FRAMEWORK_ERRORS


@dataclass
class Step:
    """One call into a framework, kept so that it can be replayed."""

    target: BackendTarget
    executor: int
    method: str
    """`open`, `close` or a method of Executor."""
    arguments: tuple[Any, ...]
    result: Any = None


class LiveTarget:
    def __init__(self, runner: CaseRunner, target: BackendTarget, transcript: list[Step] | None = None) -> None:
        self.name, self.spec, self.has = target.name, target.spec, target.has
        self.planned, self.runner = target, runner
        self.seed = runner.cache.seed
        self.transcript = [] if transcript is None else transcript
        self._opened: list[RemoteExecutor] = []

    @property
    def baseline(self) -> "LiveTarget":
        return LiveTarget(self.runner, self.planned.baseline or self.planned, self.transcript)

    @property
    def process(self) -> BackendProcess:
        return self.runner.pool.process(self.planned)

    def concrete(self, case: Case) -> ConcreteCase:
        """The case with this run's values."""
        return self.runner.cache.concrete(case, self.spec)

    def reference(self, concrete: ConcreteCase) -> OracleReference:
        return oracle_for(concrete, self.spec.arithmetic)

    def run(self, case: Case) -> Comparison:
        """Run the case twice, in a batch if the target compiles, and compare it with the oracle."""
        concrete, handle = self.concrete(case), -1 - len(self.transcript)
        steps = [Step(self.planned, handle, concrete.method, (concrete.call,)) for _ in range(2)]
        self.transcript += [Step(self.planned, handle, "open", (concrete.graph, concrete.params)), *steps]
        runs, comparison = self.runner.run(self.planned, case)
        for step, run in zip(steps, runs, strict=True):
            step.result = run
        return comparison

    def compare(self, run: Run, concrete: ConcreteCase) -> Comparison:
        """Compare an executor's run with the oracle's value for `concrete`."""
        reference = self.reference(concrete)
        return self.runner.judge_network(self.planned, concrete, lambda followed: judge(followed or reference, run))

    def open(self, concrete: ConcreteCase) -> "RemoteExecutor":
        """An executor of the case's graph and weights. It is closed when the check ends."""
        return self._open(concrete.graph, concrete.params)

    def request(self, name: str, *arguments: Any) -> Any:
        """One of the requests of `worker.Server`. The transcript leaves it out."""
        return self.runner.pool.request(self.planned, name, *arguments)

    def replay(self, steps: Iterable[tuple[int, str, Sequence[Any]]]) -> Any:
        """Make the calls, each given as executor, method and arguments, and return the last one's result."""
        executors: dict[int, RemoteExecutor] = {}
        result = None
        for handle, method, arguments in steps:
            if method == "open":
                executors[handle] = self._open(*arguments)
                continue
            if method == "save":
                (self.process.scratch / arguments[0]).mkdir(exist_ok=True)
            result = executors[handle].call(method, *arguments)
        return result

    def close(self) -> None:
        while self._opened:
            with contextlib.suppress(*FRAMEWORK_ERRORS):
                self._opened.pop(0).release()

    def _open(self, graph: Graph, params: Tensors) -> "RemoteExecutor":
        executor = RemoteExecutor(self, len(self._opened))
        self._opened.append(executor)
        executor.call("open", graph, params)
        return executor


class RemoteExecutor:
    """An Executor that lives in the backend's process."""

    def __init__(self, target: LiveTarget, handle: int) -> None:
        self._target, self._process, self._handle = target, target.process, handle
        self._request = functools.partial(self._process.request, timeout=target.runner.pool.timeout)

    def call(self, method: str, *arguments: Any) -> Any:
        step = Step(self._target.planned, self._handle, method, arguments)
        self._target.transcript.append(step)
        if method == "open":
            self._request("open", self._handle, *arguments, self._target.spec)
        elif method == "close":
            self.release()
        else:
            step.result = self._request("invoke", self._handle, method, *arguments)
        self._process.served += 1
        return step.result

    def keep(self, node: str) -> list[Array]:
        """Like `layer_params`, but the backend's process keeps the arrays themselves for the request `kept`."""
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

    def read(self) -> list[Tensors]:
        replicas: list[Tensors] = self.call("read")
        return replicas

    def write(self, params: Tensors, route: str) -> None:
        self.call("write", params, route)

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self.call("step", call, optimizer)


def steps_up_to(source: object, transcript: Sequence[Step]) -> tuple[list[Step], int | None]:
    """The calls on one target that led to `source`, and its index if the last call gave a list that holds it.

    If no call gave `source`, as when the last one raised, these are all the calls on the last call's target.
    """
    end, index = len(transcript), None
    for position, step in enumerate(transcript if source is not None else ()):
        found = [at for at, item in enumerate(step.result if isinstance(step.result, list) else ()) if item is source]
        if found or step.result is source:
            end, index = position + 1, next(iter(found), None)
            break
    return [step for step in transcript[:end] if step.target is transcript[end - 1].target], index


def concrete_of(steps: Sequence[Step]) -> ConcreteCase | None:
    """What the last call computes, if its executor has done nothing since it was opened but compute."""
    last = steps[-1]
    opening, *uses = (step for step in steps if step.executor == last.executor)
    if not uses or any(step.method not in ("run", "forward_mode", "second_order") for step in uses):
        return None
    return ConcreteCase(opening.arguments[0], opening.arguments[1], last.arguments[0], last.method)
