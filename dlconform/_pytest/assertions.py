"""How a check fails, and how it reports what it saw."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

from dlconform._backends.live import LiveTarget
from dlconform._compare.comparison import Comparison
from dlconform._compare.wording import sentence
from dlconform._model.concrete import ConcreteCase
from dlconform._model.mismatch import Mismatch


class Nonconformance(AssertionError):
    """A check's failure. The first mismatch is the one reported, and a known defect must explain each."""

    def __init__(
        self,
        mismatches: Sequence[Mismatch],
        source: object = None,
        remark: str = "",
        blamed: LiveTarget | None = None,
        concrete: ConcreteCase | None = None,
    ) -> None:
        super().__init__(sentence(mismatches[0]))
        self.mismatches = mismatches
        self.source, self.concrete = source, concrete
        """The executor's answer that is wrong, and what it should have computed."""
        self.remark = remark
        """A second line for the message."""
        self.blamed = blamed
        """The target that is wrong, if it is not the check's own."""
        self.rest: Callable[[], list[Mismatch]] = list
        self.batch: tuple[str, ...] = ()
        """As in a Comparison."""


@dataclass
class Observations:
    """What a check saw, apart from faults."""

    notes: dict[str, str] = field(default_factory=dict)
    void: list[str] = field(default_factory=list)


OBSERVATIONS: ContextVar[Observations] = ContextVar("observations")


def assert_conforms(comparison: Comparison, when: str = "", remark: str = "") -> None:
    """Fail if the comparison has mismatches. `when` opens the message, and `remark` is its second line."""
    __tracebackhide__ = True
    seen = OBSERVATIONS.get()
    seen.notes |= comparison.notes
    seen.void += comparison.void
    if mismatches := [mismatch.when(when) for mismatch in comparison.mismatches]:
        failure = Nonconformance(mismatches, comparison.source, remark, concrete=comparison.concrete)
        failure.rest, failure.batch = comparison.rest, comparison.batch
        raise failure


def fail(diagnosis: str, statement: str) -> NoReturn:
    __tracebackhide__ = True
    raise Nonconformance([Mismatch(diagnosis, statement)])


def note(topic: str, text: str) -> None:
    """Record an observation that is not a fault, such as a convention that the framework follows."""
    OBSERVATIONS.get().notes[topic] = text
