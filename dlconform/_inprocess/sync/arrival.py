"""Gives each of the source's tensors its result: it arrives, it does not, it arrives wrong, or it was not seen."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from dlconform._compare.wording import sentence
from dlconform._inprocess.errors import CallRaised
from dlconform._inprocess.results import UPSTREAM, ResultCollector, rounded_up
from dlconform._inprocess.sync import rows, suspects
from dlconform._inprocess.sync.pair import Pair, Push, is_finite
from dlconform._inprocess.sync.probes import Probes, Response
from dlconform._inprocess.weights import stale_weights
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause, Mismatch

_WHY_MISSING = "sync skips it, or the replica computes with a copy that it made earlier"
_MISSING = Cause("not-pushed", _WHY_MISSING, "Push it, and refresh what is packed, folded or cached from it")
_UNTRAINED = Cause(
    "untrained",
    f"it is a buffer or frozen, and {_WHY_MISSING}",
    "Push it too, or name it in ignore= if it never changes",
)
_PART = Cause("partly", "other parts of the tensor do", "Check that every shard and fused part is written, to its end")
_UNREACHED = Cause(
    "unreached",
    "the inputs do not reach it, or its effect is within rounding",
    "Pass more or other inputs, or name it in ignore=",
)
_UNREACHED_ROWS = Cause("unreached-rows", "the inputs do not reach them", "Pass more or longer inputs")
_ELSEWHERE = Cause(UPSTREAM, "the replica follows it, but is wrong through others", "Mend those first")


@dataclass
class Arrivals:
    pair: Pair
    collector: ResultCollector
    bases: Callable[[], Iterable[Probes]]
    responses: dict[str, Response] = field(default_factory=dict)
    _faults: dict[str, tuple[Mismatch, Cause]] = field(default_factory=dict)
    _unseen_rows: dict[str, Array] = field(default_factory=dict)

    def probe(self) -> None:
        for name, weight in self.pair.weights.items():
            self.pair.progress.stage(f"changing {name}")
            if response := self._response(name):
                self.responses[name] = response
                if response.is_missing:
                    cause = _MISSING if self.pair.access.is_trainable(weight.leaf) else _UNTRAINED
                    self._faults[name] = replace(stale_weights(name), remark=" of the replica"), cause
                elif rows.is_stack(weight.original):
                    self._probe_each(name, len(weight.original))

    def explain(self, wrong: Probes | None, first: Push) -> None:
        """`wrong` is at weights with which the replica differs from the source, if any were met."""
        self.pair.progress.stage("looking for tensors that arrive wrong")
        if self._faults or (wrong and not is_finite(wrong.base.actual)):
            return
        self._probe_slices()
        if self._faults:
            return
        if wrong is not next(iter(self.bases())):
            for (names, cause), push in suspects.wrong_alone(self.responses):
                self._blame(names, push, cause)
        if wrong and not self._faults:
            there = {x: y if y.probes is wrong else wrong.response(x) for x, y in self.responses.items()}
            names, cause = suspects.blamed(wrong, {name: each for name, each in there.items() if each}, first)
            self._blame(names, wrong.base, cause)
        for name, response in self.responses.items() if not (wrong or self._faults) else ():
            self._check_rows(name, response.probes)

    def report(self, anything_wrong: bool) -> None:
        for name in self.pair.weights:
            variant, response = f"arrives:{name}", self.responses.get(name)
            notes = {"tensor": name}
            if name in self._faults:
                mismatch, cause = self._faults[name]
                self.collector.add(variant, mismatch, cause=cause, notes=notes)
            elif response is None:
                self.collector.add(
                    variant, outcome="void", message=f"{name} was not seen", cause=_UNREACHED, notes=notes
                )
            elif anything_wrong or self._faults:
                message = f"{name} was not judged"
                self.collector.add(variant, outcome="void", message=message, cause=_ELSEWHERE, notes=notes)
            else:
                self.collector.add(variant, notes=notes | {"share": rounded_up(response.resolution)})
            if (unseen := self._unseen_rows.get(name)) is not None and unseen.any():
                message = f"{unseen.sum()} of the {len(unseen)} rows of {name} were not seen ({rows.listed(unseen)})"
                self.collector.add(f"rows:{name}", outcome="void", message=message, cause=_UNREACHED_ROWS, notes=notes)

    def _blame(self, names: Iterable[str], push: Push, cause: Cause) -> None:
        mismatch = push.outside(push.noise)
        assert mismatch
        for name in names:
            others = self.pair.weights[name].names[1:]
            is_tie = cause is suspects.TIE or (bool(others) and cause.name in ("partly", "misplaced"))
            label = f"{name}, which is also {' and '.join(others)}," if others else name
            statement = f"{label} arrives wrong, so {sentence(mismatch)}"
            fault = Mismatch("tie-broken" if is_tie else "wrong-value", statement, evidence=mismatch.evidence)
            self._faults[name] = fault, suspects.TIE if is_tie else cause

    def _response(self, name: str, chosen: Array | None = None) -> Response | None:
        return next(filter(None, (probes.response(name, chosen) for probes in self.bases())), None)

    def _probe_each(self, name: str, count: int) -> None:
        """Each matrix of a stack, as if it were a tensor of its own."""
        found = [self._response(name, np.arange(count) == at) for at in range(count)]
        self._unseen_rows[name] = np.array([each is None for each in found])
        if (missing := np.array([bool(each and each.is_missing) for each in found])).any():
            mismatch = stale_weights(f"{name}[{rows.listed(missing)}]")
            self._faults[name] = replace(mismatch, remark=" of the replica"), _MISSING
        doubtful = [each for each in (self.responses[name], *found) if each and not each.agrees]
        self.responses[name] = max(doubtful, key=lambda each: each.error, default=self.responses[name])

    def _probe_slices(self) -> None:
        """A single row shows best at the second base, whose weights are larger."""
        if not next(iter(self.bases())).is_coarse:
            return
        *_, probes = itertools.islice(self.bases(), 2)
        values = {name: self.pair.weights[name].original for name in self.responses}
        # A tied table has a check of its own, which says more.
        values = {name: each for name, each in values.items() if len(self.pair.weights[name].names) == 1}
        for name, axis, at in rows.slices(values):
            chosen = np.arange(values[name].shape[axis]) == at
            response = None if name in self._faults else probes.response(name, chosen, axis)
            if response and response.is_missing:
                mismatch = stale_weights(f"{name}[{':, ' * axis}{at}]")
                self._faults[name] = replace(mismatch, remark=" of the replica"), _PART

    def _check_rows(self, name: str, probes: Probes) -> None:
        if key := rows.looked_up_by(probes, name):
            self._check_other_tokens(name, key, probes)
        elif name not in self._unseen_rows:
            self._unseen_rows[name] = rows.unreached(probes, name)

    def _check_other_tokens(self, name: str, key: str, probes: Probes) -> None:
        """They reach the rest of an embedding."""
        base, tokens = probes.base, self.pair.inputs[key]
        index = np.arange(len(base.values[name]))
        unseen = self._unseen_rows[name] = ~np.isin(index, tokens)
        # A table may be a small part of what the first layer gets, so the change that showed is kept.
        values = self.responses[name].again().values
        for batch in rows.other_tokens(tokens, len(index)):
            inputs = {key: batch}
            try:
                push = Push(self.pair, values, inputs, self.pair.expected(values, inputs), self.pair.actual(inputs))
            except CallRaised:  # a token may have a meaning of its own, as that for an image does
                continue
            if push.mismatch(base.noise):
                why = f"the replica is wrong for some of the tokens {rows.listed(np.isin(index, batch))}"
                self._blame([name], push, Cause("rows", why, "Check that every row is written"))
                del self._unseen_rows[name]
                return
            if push.outside(base.noise):  # its neighbours have been pushed since
                self.pair.settled(values)
            unseen[batch.ravel()] = False
