"""A twin that is also trained, saved and loaded."""

import copy
import itertools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from dlconform._catalog.cases import direction
from dlconform._dtypes import round_to, widen
from dlconform._graph import Array
from dlconform._interface import Optimizer, Reach
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding, Suspect
from dlconform._judge.expectation import Expectation, Key
from dlconform._judge.oracle import Tensors
from dlconform._judge.verdict import compare

from ._twin import Twin
from ._updates import adam_changes, judge_change, sgd_changes

SGD = Optimizer("sgd", 0.02, momentum=0.8)
ADAM = Optimizer("adam", 0.02, betas=(0.85, 0.99), epsilon=1e-3)
# Frameworks differ on whether Adam adds epsilon before its bias correction.
_EPSILON_FIRST = {"sgd": (False,), "adam": (False, True)}
Gradients = tuple[Expectation, ...]


@dataclass(frozen=True)
class Checkpoint:
    folder: str
    """Relative to the backend's working directory, with which it goes."""
    weights: Tensors
    gradients: Gradients


class Life(Twin):
    optimizer = SGD
    gradients: Gradients = ()
    """Those of every step so far, which is all that an optimizer's state depends on."""
    checkpoint: Checkpoint | None = None

    def step(self) -> None:
        """The first replica changes as the oracle's does on the whole batch, and the others end up equal to it.

        Replicas that differ have no one right gradient, so they get cotangents of zero and move by momentum alone.
        """
        agreed, before, graph = self.agreed, self.weights, self.graph
        cotangents = {
            name: round_to(direction(self.rng, old.shape) * agreed, graph.dtype)
            for name, old in self.trial.call.cotangents.items()
        }
        call = replace(self.trial.call, cotangents=cotangents, wrt=graph.params)
        self.history.append(f"{self.optimizer.kind} step")
        self.executor.step(call, self.optimizer)
        self.gradients += (self.bench.expect(replace(self.trial, params=before, call=call)),)
        first, *others = self.executor.read()
        faults: list[list[Finding]] = []
        for wide, epsilon_first in itertools.product((False, True), _EPSILON_FIRST[self.optimizer.kind]):
            faults.append(self._judge_step(first, wide, epsilon_first))
            if not faults[-1]:
                break
        else:
            self.fail(min(reversed(faults), key=len), first, 0)
        self.record(first, Reach.ALL if agreed else Reach.LOCAL)
        for replica, other in enumerate(others, 1):
            if not agreed:
                self.held[replica] = other
            elif findings := _differences(first, other):
                self.fail(findings, other, replica)

    def save(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="saved-", dir=self.bench.process.scratch)).name
        self.history.append("save")
        self.executor.call("save", folder)
        self.checkpoint = Checkpoint(folder, self.weights, self.gradients)

    def load(self) -> None:
        if self.checkpoint:
            self.history.append("load")
            self.executor.call("load", self.checkpoint.folder)
            self.record(self.checkpoint.weights)
            self.gradients = self.checkpoint.gradients

    def reloaded(self) -> "Life":
        """A new model, built with other weights, that has loaded this one's checkpoint."""
        other, weights = copy.copy(self), self.draw()
        other.history = [*self.history, "build anew"]
        other.executor = self.bench.open(replace(self.trial, params=weights))
        other.held, other.earlier = [weights] * len(self.held), []
        other.load()
        return other

    def _judge_step(self, after: Tensors, wide: bool, epsilon_first: bool) -> list[Finding]:
        def change(name: str, gradients: Gradients) -> Bounds:
            width = Expectation.widest if wide else Expectation.narrowest
            own, dtype = [width(each, Key("gradients", name)) for each in gradients], self.graph.dtype
            if self.optimizer.kind == "sgd":
                return [*sgd_changes(own, self.optimizer, dtype)][-1]
            return [*adam_changes(own, self.optimizer, dtype, epsilon_first=epsilon_first)][-1]

        findings = []
        for name in self.graph.params:
            right, old = change(name, self.gradients), widen(self.weights[name])
            suspects = [Suspect("wrong-value", change(name, self.gradients[-1:]), "the optimizer's state was lost")]
            for version in self.earlier:
                reverted = replace(right, value=right.value + version[name] - old)
                suspects.append(Suspect("stale-weights", reverted, "the step started from an earlier value"))
            verdict = judge_change(name, self.weights, after, right, self.graph.dtype, suspects)
            findings += [_about_the_weight(finding, name, old) for finding in verdict.findings]
        if all(each.tensor in self.tied and each.diagnosis != "stale-weights" for each in findings):
            remark = "only shared weights are wrong"
            return [replace(each, diagnosis="tie-broken", message=f"{each.message}; {remark}") for each in findings]
        return findings


def _about_the_weight(finding: Finding, name: str, old: Array) -> Finding:
    """A script sees the weight, not its change."""
    bounds = finding.bounds and replace(finding.bounds, value=old + finding.bounds.value)
    return replace(finding, key=("weights", name), bounds=bounds)


def _differences(first: Tensors, other: Tensors) -> list[Finding]:
    findings = []
    for name, value in first.items():
        apart = Suspect("replicas-diverged", Bounds.exactly(other[name]), "replica 0 is right")
        if finding := compare(name, other[name], Bounds.exactly(value), [apart]):
            findings.append(replace(finding, diagnosis=apart.diagnosis, key=("weights", name)))
    return findings
