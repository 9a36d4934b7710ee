"""A model that is also trained, saved and loaded."""

import copy
import itertools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from dlconform.adapter import Array, Call, Optimizer, Reach, Setup
from dlconform.testing import (
    Cause,
    Event,
    Key,
    Mismatch,
    OracleReference,
    Suspect,
    Tensors,
    Tolerance,
    compare,
    direction,
    round_to,
    widen,
)

from ._model import FIRST_IS_RIGHT, Model
from ._updates import adam_changes, judge_change, sgd_changes

SGD = Optimizer("sgd", 0.02, momentum=0.8)
ADAM = Optimizer("adam", 0.02, betas=(0.85, 0.99), epsilon=1e-3)
OPTIMIZERS = {"sgd": SGD, "adam": ADAM}
# Frameworks differ on whether Adam adds epsilon before its bias correction.
_EPSILON_FIRST = {"sgd": (False,), "adam": (False, True)}
Gradients = tuple[OracleReference, ...]


@dataclass(frozen=True)
class Checkpoint:
    folder: str
    """Relative to the backend's working directory, and deleted with it."""
    weights: Tensors
    gradients: Gradients


class TrainedModel(Model):
    optimizer = SGD
    gradients: Gradients = ()
    """Those of every step so far, which is all that an optimizer's state depends on."""
    checkpoint: Checkpoint | None = None

    def next_batch(self) -> Call:
        """Replicas that differ have no one right gradient. They get cotangents of zero, and move by momentum alone."""
        cotangents = {
            name: round_to(direction(self.rng, old.shape) * self.agreed, self.graph.dtype)
            for name, old in self.concrete.call.cotangents.items()
        }
        return replace(self.concrete.call, cotangents=cotangents, wrt=self.graph.params)

    def step(self) -> None:
        call = self.next_batch()
        self.log(f"step:{self.optimizer.kind}", f"{self.optimizer.kind} step")
        self.executor.step(call, self.optimizer)
        self.verify_step(call)

    def verify_step(self, call: Call) -> None:
        """The first replica has changed as the oracle's does on the whole batch, and the others are equal to it."""
        agreed = self.agreed
        self.gradients += (self.reference(replace(self.concrete, params=self.weights, call=call)),)
        first, *others = self.executor.read()
        faults: list[list[Mismatch]] = []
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
            elif mismatches := _differences(first, other):
                self.fail(mismatches, other, replica)

    def save(self, method: str = "save") -> None:
        folder = Path(tempfile.mkdtemp(prefix="saved-", dir=self.target.process.scratch)).name
        self.log("save", method.replace("_", " to "))
        self.executor.call(method, folder)
        self.checkpoint = Checkpoint(folder, self.weights, self.gradients)

    def load(self) -> None:
        if self.checkpoint:
            self.log("load")
            self.executor.call("load", self.checkpoint.folder)
            self.record(self.checkpoint.weights)
            self.gradients = self.checkpoint.gradients

    def reloaded(self, setup: Setup | None = None) -> "TrainedModel":
        """A new model, built with other weights, that has loaded this one's checkpoint."""
        other, weights = copy.copy(self), self.draw()
        other.history = [*self.history, Event("build", "build anew")]
        other.build(weights, setup or self.setup)
        other.load()
        return other

    def _judge_step(self, after: Tensors, wide: bool, epsilon_first: bool) -> list[Mismatch]:
        def change(name: str, gradients: Gradients) -> Tolerance:
            width = OracleReference.widest if wide else OracleReference.narrowest
            own, dtype = [width(each, Key("gradients", name)) for each in gradients], self.graph.dtype
            if self.optimizer.kind == "sgd":
                return [*sgd_changes(own, self.optimizer, dtype)][-1]
            return [*adam_changes(own, self.optimizer, dtype, epsilon_first=epsilon_first)][-1]

        mismatches = []
        for name in self.graph.params:
            right, old = change(name, self.gradients), widen(self.weights[name])
            suspects = [
                Suspect(
                    "wrong-value",
                    change(name, self.gradients[-1:]),
                    Cause("state-lost", "the optimizer's state was lost"),
                )
            ]
            for version in self.earlier:
                reverted = replace(right, value=right.value + version[name] - old)
                suspects.append(
                    Suspect("stale-weights", reverted, Cause("earlier-start", "the step started from an earlier value"))
                )
            comparison = judge_change(name, self.weights, after, right, self.graph.dtype, suspects)
            mismatches += [_about_the_weight(mismatch, name, old) for mismatch in comparison.mismatches]
        if all(each.tensor in self.tied and each.diagnosis != "stale-weights" for each in mismatches):
            cause = Cause("only-shared", "only shared weights are wrong")
            return [each.because(cause, "tie-broken") for each in mismatches]
        return mismatches


def _about_the_weight(mismatch: Mismatch, name: str, old: Array) -> Mismatch:
    """A script sees the weight, not its change, so the allowed range moves by the old value."""
    if (deviation := mismatch.deviation) is None:
        return replace(mismatch, key=Key("weights", name), shape=old.shape)
    (low, high), start = deviation.allowed, float(old[deviation.index])
    return replace(
        mismatch, key=Key("weights", name), deviation=replace(deviation, allowed=(start + low, start + high))
    )


def _differences(first: Tensors, other: Tensors) -> list[Mismatch]:
    mismatches = []
    for name, value in first.items():
        apart = Suspect("replicas-diverged", Tolerance.exactly(other[name]), FIRST_IS_RIGHT)
        if mismatch := compare(name, other[name], Tolerance.exactly(value), [apart]):
            mismatches.append(replace(mismatch, diagnosis=apart.diagnosis, key=Key("weights", name)))
    return mismatches
