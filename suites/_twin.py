"""A model in the framework, beside what each of its replicas ought to hold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from dlconform._catalog.cases import generator
from dlconform._dtypes import round_to, storable
from dlconform._interface import Capability, Reach, Route, Run
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding, Suspect
from dlconform._judge.network import exposed
from dlconform._judge.oracle import Tensors, Trial
from dlconform._judge.verdict import compare, judge
from dlconform._run.bench import Bench, Nonconformance

from ._blame import Inquest
from ._jobs import widest_route


class Twin:
    """Each action changes the framework's model, and our record of it as far as the framework has promised."""

    def __init__(self, bench: Bench, trial: Trial | None = None, *, gradients: bool = False) -> None:
        self.bench = bench
        trial = trial or bench.trial
        self.graph = exposed(trial.graph)
        self.trial = replace(trial, graph=self.graph)
        self.executor = bench.open(self.trial)
        self.replicated = bench.site.has(Capability.REPLICAS)
        count = len(self.executor.read()) if self.replicated else 1
        if self.replicated and count < 2:
            bench.fail("fell-back", f"the target claims replicas, and has {count}")
        self.held: list[Tensors | None] = [self.trial.params] * count
        """By replica; None while nothing is promised, between a write and its sync."""
        self.history: list[str] = []
        self.earlier: list[Tensors] = []
        """The first replica's former weights, newest first."""
        # Training would change buffers, and not use them.
        call = replace(trial.call, training=False) if self.graph.buffers else trial.call
        self.probes = [call if gradients else replace(call, cotangents={})]
        """The calls by which the model is verified."""
        self.rng = generator(f"weights of {bench.case.id}", bench.seed)

    @property
    def weights(self) -> Tensors:
        return self.held[0] or {}

    @property
    def agreed(self) -> bool:
        return all(held is self.held[0] for held in self.held)

    @property
    def tied(self) -> list[str]:
        return [name for name in self.graph.params if sum(name in node.inputs for node in self.graph.nodes) > 1]

    @property
    def when(self) -> str:
        return f"after [{'; '.join(self.history)}]" if self.history else "as built"

    def draw(self, names: Iterable[str] | None = None) -> Tensors:
        """New values for some weights, or all."""
        arithmetic, leaves = self.bench.site.target.arithmetic, self.bench.case.blueprint.leaves
        digits = storable(arithmetic) or self.graph.dtype
        drawn = {name: leaves[name].domain.draw(self.rng, leaves[name].shape) for name in names or self.weights}
        return {name: round_to(round_to(value, digits), self.graph.dtype) for name, value in drawn.items()}

    def write(self, values: Tensors, route: Route, what: str = "") -> None:
        what = what or ("all weights" if len(values) == len(self.weights) else ", ".join(values))
        self.history.append(f"write {what} by {route.name}")
        self.executor.write(values, route.name)
        self.record(values, route.reach)

    def record(self, values: Tensors, reach: Reach = Reach.ALL) -> None:
        """Note that the first replica now holds `values`, and the others as far as `reach` goes."""
        old, new = self.weights, {**self.weights, **values}
        self.earlier = [old, *self.earlier]
        others = self.held[1:]
        if reach is Reach.ALL:
            whole = len(values) == len(new)
            others = [new if whole or held is old else held and {**held, **values} for held in others]
        self.held = [new, *([None] * len(others) if reach is Reach.AFTER_SYNC else others)]

    def sync(self) -> None:
        self.history.append("sync")
        self.executor.call("sync")
        self.held = [self.weights] * len(self.held)

    def deliver(self, values: Tensors, route: Route, what: str = "") -> None:
        """Write, sync if the route needs it, and verify."""
        self.write(values, route, what)
        if None in self.held:
            self.verify()
            self.sync()
        self.verify()

    def reunite(self) -> None:
        """Make the replicas equal, by the means that the framework offers."""
        if not self.agreed and None not in self.held:
            self.write(self.weights, widest_route(self.bench.site), "the first replica's weights")
        if None in self.held:
            self.sync()

    def move(self) -> None:
        self.history.append("move")
        self.executor.call("move")

    def verify(self) -> None:
        """Every replica computes with the weights that it ought to hold, and a read shows them."""
        for call in self.probes:
            runs = self.executor.run_replicas(call) if self.replicated else [self.executor.run(call)]
            for replica, (held, run) in enumerate(zip(self.held, runs, strict=True)):
                if held is not None:
                    self._judge_forward(replica, replace(self.trial, params=held, call=call), run)
            # Replicas that differ may average their gradients, which then belong to neither's weights.
            if call.cotangents and self.agreed:
                self._judge_gradients(replace(self.trial, params=self.weights, call=call), runs)
        self._verify_read()

    def _verify_read(self) -> None:
        replicas = self.executor.read()
        for replica, (held, seen) in enumerate(zip(self.held, replicas, strict=True)):
            for name, value in (held or {}).items():
                if name not in seen:
                    self.fail([Finding("wrong-shape", f"a read has no {name}", name)], replicas, replica)
                if not np.array_equal(seen[name], value):
                    why = "the output is right, and the read shows an earlier value"
                    stale = [Suspect("stale-weights", Bounds.exactly(old[name]), why) for old in self.earlier]
                    if finding := compare(name, seen[name], Bounds.exactly(value), stale):
                        self.fail([replace(finding, key=("weights", name))], seen, replica)

    def fail(self, findings: Sequence[Finding], source: object = None, replica: int | None = None) -> NoReturn:
        where = f" on replica {replica}" if self.replicated and replica is not None else ""
        raise Nonconformance(
            [replace(each, message=f"{self.when},{where} {each.message}") for each in findings], source
        )

    def _judge_forward(self, replica: int, trial: Trial, run: Run) -> None:
        inquest = Inquest(trial, run, self.bench.site.target.arithmetic)
        if inquest.culprit is None:
            self.bench.void += inquest.void
            return
        diagnosis = remark = ""
        if trial.params is not self.weights and inquest.taken_from([self.weights]):
            diagnosis, remark = "wrong-value", "a write that is declared to be local has reached it"
        elif stale := inquest.taken_from(self.earlier):
            diagnosis, remark = "stale-weights", f"it still computes with an earlier {' and '.join(stale)}"
            if len(stale) == 1 and (tied := inquest.right_with(stale[0])):
                diagnosis, remark = "tie-broken", f"{remark}, while {tied[0]}, which shares it, has the new one"
        elif replica and self.agreed:
            diagnosis, remark = "replicas-diverged", "replica 0 is right"
        self.fail([inquest.finding(diagnosis, remark)], run, replica)

    def _judge_gradients(self, trial: Trial, runs: Sequence[Run]) -> None:
        """A backward pass may keep its own copy of a weight, such as a transposed one."""
        expected = self.bench.expect(trial)
        for replica, run in enumerate(runs):
            verdict = judge(expected, run)
            self.bench.void += verdict.void
            if verdict.findings:
                self.fail(verdict.findings, run, replica)
