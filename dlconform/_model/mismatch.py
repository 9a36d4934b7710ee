"""One fault that a check found, as fields. `_compare/wording.py` turns it into a sentence."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dlconform._model.graph import Array, Node, Shape
from dlconform._model.interface import FellBack
from dlconform._model.remote import Died, Raised


class Key(NamedTuple):
    """Where a tensor is in an executor's answer."""

    field: str
    """`outputs`, `gradients` or `inputs` of a Run, or `weights` for a read."""
    name: str


@dataclass(frozen=True)
class Cause:
    """An explanation that fits the evidence. Code and known defects read the name; people read the rest."""

    name: str
    why: str
    cure: str = ""


MADE_FINITE = Cause("made-finite", "")


class Event(NamedTuple):
    """One thing that was done to a model."""

    name: str
    """`write:ROUTE`, `step:OPTIMIZER`, `sync`, `move`, `save`, `load` and so on."""
    words: str


@dataclass(frozen=True)
class Deviation:
    """How far a tensor is from its reference. The single values are those of the worst element.

    In a tensor of integers or Booleans they are ints, and exact.
    """

    index: tuple[int, ...]
    actual: float
    expected: float
    allowed: tuple[float, float]
    """The lowest and the highest value that would pass."""
    error: float
    """In budgets."""
    wrong: int
    total: int
    unit: str = "elements"
    """What `wrong` and `total` count."""
    finite_error: float = 0.0
    """The largest error of an element that is a number, in budgets."""
    relative: float = 0.0
    """The same, as a share of the reference's largest element."""
    mask: Array | None = field(default=None, compare=False, repr=False)
    """Which elements are wrong."""
    subgradients: tuple[float, float] | None = None
    """At a kink, the range of valid gradients."""
    tied: tuple[int, ...] = ()
    """The flat indices of tied elements whose sum is wrong. The single values are then about that sum."""

    @property
    def share(self) -> float:
        return self.wrong / self.total


@dataclass(frozen=True)
class Mismatch:
    diagnosis: str
    statement: str = ""
    """What is wrong, for a fault that is not about one element of a tensor."""
    tensor: str = ""
    """The wrong tensor's name in known defects, such as `d/dx`."""
    key: Key | None = None
    label: str = ""
    """What the deviation is about, where that is more than `tensor`, such as "the change of w"."""
    compared: str = "value"
    """`value`, or `change` where a weight's update is compared and not the weight."""
    deviation: Deviation | None = None
    inputs: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each input of the tensor's shape, the range of its values at the wrong elements."""
    shape: Shape | None = None
    """The right shape, for a tensor that has another one or is missing."""
    dtype: str = ""
    """The right dtype, for a tensor that has another one."""
    scale: float | None = None
    """The factor, if every element is wrong by the same one."""
    causes: tuple[Cause, ...] = ()
    error: Raised | Died | FellBack | None = None
    layer: Node | None = None
    """The first layer whose output is wrong."""
    history: tuple[Event, ...] | None = None
    """What was done to the model since it was built, in checks that change weights."""
    replica: int | None = None
    context: tuple[str, ...] = ()
    """Phrases that open the sentence, such as "in inference"."""
    remark: str = ""
    """Text that ends the sentence, with its own punctuation."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """An excerpt for the report. docs/results.md lists its keys."""

    @property
    def size(self) -> tuple[float, float]:
        """The error in budgets, and relative. NaN and infinity are infinite errors, unless they are the diagnosis."""
        if self.deviation is None:
            return 0.0, 0.0
        if not math.isfinite(self.deviation.actual) and self.diagnosis != "non-finite":
            return math.inf, math.inf
        return self.deviation.finite_error, self.deviation.relative

    def when(self, phrase: str) -> "Mismatch":
        return replace(self, context=(phrase, *self.context)) if phrase else self

    def because(self, cause: Cause, diagnosis: str = "") -> "Mismatch":
        return replace(self, causes=(*self.causes, cause), diagnosis=diagnosis or self.diagnosis)


def mismatch_of(error: Raised | Died | FellBack) -> Mismatch:
    if isinstance(error, FellBack):
        return Mismatch("fell-back", error=error, causes=(Cause(error.cause, ""),) if error.cause else ())
    return Mismatch(error.outcome if isinstance(error, Died) else "raised", error=error)
