"""The interface of a reference: what one call should give, as tolerances."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator

import numpy as np

from dlconform._compare.jitter import Precision
from dlconform._compare.tolerance import Tolerance
from dlconform._model.call import Call
from dlconform._model.concrete import ConcreteCase
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key


class Reference(ABC):
    """Most results lie within the narrowest tolerance, which is cheap. Wider ones are derived on demand."""

    call: Call
    precision: Precision
    concrete: ConcreteCase | None = None
    """The case, if the call is one of the suite's."""
    jitter_pairs: tuple[int, ...] = (1, 4)
    """For each wider tolerance, how many pairs of jittered evaluations it takes."""

    @abstractmethod
    def keys(self, field: str) -> list[Key]:
        """The `outputs` or `gradients` that it knows."""

    @abstractmethod
    def narrowest(self, key: Key) -> Tolerance:
        """The tolerance for rounding alone."""

    def widening(self, key: Key) -> Iterator[Tolerance]:
        """Ever wider tolerances for one pass. A result is right if any of them admits it."""
        narrow = self.narrowest(key)
        yield narrow
        for pairs in self.jitter_pairs if narrow.budget.any() else ():
            yield self._widened(key, narrow, self.spread(key, pairs))

    def widest(self, key: Key) -> Tolerance:
        return [*self.widening(key)][-1]

    def spread(self, key: Key, pairs: int) -> Array:
        """The largest change of each element over this many pairs of jittered evaluations."""
        raise NotImplementedError

    def label(self, key: Key) -> str:
        """The tensor's name in messages and known defects."""
        if key.field == "inputs":
            return f"afterwards, {'' if key.name in self.call.inputs else 'the cotangent of '}{key.name}"
        return f"d/d{key.name}" if key.field == "gradients" else key.name

    def dtypes(self, key: Key) -> tuple[str, ...]:
        """The dtypes that the tensor may have, the usual one first. Empty if any will do."""
        return ()

    def updated_inputs(self) -> Collection[str | None]:
        """The inputs that the call may write to."""
        return ()

    def convention(self, key: Key, actual: Array) -> str:
        """The subgradient that `actual` holds, in words. Empty if there is no kink."""
        return ""

    def notes(self, key: Key, actual: Array) -> dict[str, str]:
        """What there is to say of a right tensor, by topic."""
        return {"kink": convention} if (convention := self.convention(key, actual)) else {}

    def unsettled(self, key: Key) -> Array | None:
        """The elements that have no one right value, but must be the same on all of a framework's targets."""
        return None

    def _widened(self, key: Key, narrow: Tolerance, spread: Array) -> Tolerance:
        return narrow.widened(self._floored(key, spread))

    def _floored(self, key: Key, spread: Array) -> Array:
        """A few draws can leave one element's spread small by chance, so raise it to the median."""
        return np.asarray(np.maximum(spread, np.median(spread)))
