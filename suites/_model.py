"""A model in the framework, beside the oracle's copy of what each of its replicas should hold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from dlconform.adapter import Capability, Reach, Route, Run, Setup
from dlconform.testing import (
    Case,
    Cause,
    Comparison,
    ConcreteCase,
    Event,
    Key,
    LiveTarget,
    Mismatch,
    Nonconformance,
    OracleReference,
    Suspect,
    Tensors,
    Tolerance,
    assert_conforms,
    compare,
    exposed,
    fail,
    generator,
    judge,
    round_to,
    storable,
)

from ._layers import LayerComparison
from ._routes import widest_route

_USUAL = Setup()
_EARLIER_READ = Cause("earlier-read", "the output is right, and the read shows an earlier value")
FIRST_IS_RIGHT = Cause("first-replica-right", "replica 0 is right")


class Model:
    """Each action changes the framework's model, and changes the oracle's copy as far as the framework promises."""

    def __init__(
        self,
        target: LiveTarget,
        case: Case,
        concrete: ConcreteCase | None = None,
        *,
        gradients: bool = False,
        setup: Setup = _USUAL,
    ) -> None:
        self.target, self.case = target, case
        self.history: list[Event] = []
        concrete = concrete or target.concrete(case)
        self.graph = exposed(concrete.graph)
        self.concrete = replace(concrete, graph=self.graph)
        self.replicated = target.has(Capability.REPLICAS)
        self.build(self.concrete.params, setup)
        # Training would change buffers, and not use them.
        call = replace(concrete.call, training=False) if self.graph.buffers else concrete.call
        self.probes = [call if gradients else replace(call, cotangents={})]
        """The calls by which the model is verified."""
        self.rng = generator(f"weights of {case.id}", target.seed)

    def build(self, weights: Tensors, setup: Setup) -> None:
        """Go on with a new model of the framework."""
        self.executor, self.setup = self.target.open(replace(self.concrete, params=weights)), setup
        if setup != _USUAL:
            ways = {f"on {setup.ranks} rank(s)": setup.ranks, "without values": setup.deferred}
            ways |= {f"for {setup.arithmetic}": bool(setup.arithmetic), "with its optimizer": bool(setup.optimizer)}
            self.log("build", f"set up {' and '.join(way for way, holds in ways.items() if holds)}")
            self.executor.call("rebuild", setup)
        count = len(self.executor.read()) if self.replicated else 1
        if self.replicated and count < (setup.ranks or max(self.target.spec.ranks, 2)):
            fail("fell-back", f"the target claims replicas, and has {count}")
        self.held: list[Tensors | None] = [weights] * count
        """By replica; None while nothing is promised, between a write and its sync."""
        self.earlier: list[Tensors] = []
        """The first replica's former weights, newest first."""

    @property
    def arithmetic(self) -> str:
        return self.setup.arithmetic or self.target.spec.arithmetic

    def reference(self, concrete: ConcreteCase) -> OracleReference:
        return OracleReference(concrete, self.arithmetic)

    @property
    def weights(self) -> Tensors:
        return self.held[0] or {}

    @property
    def agreed(self) -> bool:
        return all(held is self.held[0] for held in self.held)

    @property
    def tied(self) -> list[str]:
        return [name for name in self.graph.params if sum(name in node.inputs for node in self.graph.nodes) > 1]

    def draw(self, names: Iterable[str] | None = None) -> Tensors:
        """New values for some weights, or all."""
        arithmetic, leaves = self.target.spec.arithmetic, self.case.blueprint.leaves
        digits = storable(arithmetic) or self.graph.dtype
        drawn = {name: leaves[name].domain.draw(self.rng, leaves[name].shape) for name in names or self.weights}
        return {name: round_to(round_to(value, digits), self.graph.dtype) for name, value in drawn.items()}

    def write(self, values: Tensors, route: Route, what: str = "") -> None:
        what = what or ("all weights" if len(values) == len(self.weights) else ", ".join(values))
        self.log(f"write:{route.name}", f"write {what} by {route.name}")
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
        self.log("sync")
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
            self.write(self.weights, widest_route(self.target.spec), "the first replica's weights")
        if None in self.held:
            self.sync()

    def move(self) -> None:
        self.log("move")
        self.executor.call("move")

    def verify(self) -> None:
        """Every replica computes with the weights that it ought to hold, and a read shows them."""
        for call in self.probes:
            runs = self.executor.run_replicas(call) if self.replicated else [self.executor.run(call)]
            for replica, (held, run) in enumerate(zip(self.held, runs, strict=True)):
                if held is not None:
                    self._judge_forward(replica, replace(self.concrete, params=held, call=call), run)
            # Replicas that differ may average their gradients, which then belong to neither's weights.
            if call.cotangents and self.agreed:
                self._judge_gradients(replace(self.concrete, params=self.weights, call=call), runs)
        self._verify_read()

    def _verify_read(self) -> None:
        replicas = self.executor.read()
        for replica, (held, seen) in enumerate(zip(self.held, replicas, strict=True)):
            for name, value in (held or {}).items():
                if name not in seen:
                    self.fail([Mismatch("wrong-shape", f"a read has no {name}", name)], replicas, replica)
                if not np.array_equal(seen[name], value):
                    stale = [
                        Suspect("stale-weights", Tolerance.exactly(old[name]), _EARLIER_READ) for old in self.earlier
                    ]
                    if mismatch := compare(name, seen[name], Tolerance.exactly(value), stale):
                        self.fail([replace(mismatch, key=Key("weights", name))], seen, replica)

    def log(self, name: str, words: str = "") -> None:
        self.history.append(Event(name, words or name))

    def fail(self, mismatches: Sequence[Mismatch], source: object = None, replica: int | None = None) -> NoReturn:
        __tracebackhide__ = True
        history, replica = tuple(self.history), replica if self.replicated else None
        raise Nonconformance([replace(each, history=history, replica=replica) for each in mismatches], source)

    def _judge_forward(self, replica: int, concrete: ConcreteCase, run: Run) -> None:
        layers = LayerComparison(concrete, run, self.arithmetic)
        if layers.culprit is None:
            assert_conforms(Comparison(void=layers.void))
            return
        mismatch = layers.mismatch()
        if concrete.params is not self.weights and layers.taken_from([self.weights]):
            cause = Cause("local-write-spread", "a write that is declared to be local has reached it")
            mismatch = mismatch.because(cause, "wrong-value")
        elif stale := layers.taken_from(self.earlier):
            why = f"it still computes with an earlier {' and '.join(stale)}"
            sharing = layers.right_with(stale[0]) if len(stale) == 1 else []
            why += f", while {sharing[0]}, which shares it, has the new one" if sharing else ""
            mismatch = mismatch.because(Cause("earlier-weights", why), "tie-broken" if sharing else "stale-weights")
        elif replica and self.agreed:
            mismatch = mismatch.because(FIRST_IS_RIGHT, "replicas-diverged")
        self.fail([mismatch], run, replica)

    def _judge_gradients(self, concrete: ConcreteCase, runs: Sequence[Run]) -> None:
        """A backward pass may keep its own copy of a weight, such as a transposed one."""
        expected = self.reference(concrete)
        for replica, run in enumerate(runs):
            comparison = judge(expected, run)
            if comparison.mismatches:
                self.fail(comparison.mismatches, run, replica)
            assert_conforms(Comparison(void=comparison.void))
