"""What can go wrong in a backend's process, as the process that called it sees it."""

from dataclasses import dataclass

from dlconform._model.interface import FellBack, Unsupported


@dataclass(eq=False)
class Raised(Exception):
    """The framework raised an exception."""

    type: str
    text: str
    stage: str
    """`open`, or the executor's method that raised."""

    def __str__(self) -> str:
        return f"{self.type}: {self.text}"


@dataclass(eq=False)
class Died(Exception):
    """The process crashed, or was stopped because it hung."""

    outcome: str
    """`crash` or `timeout`."""
    reason: str
    signal: str = ""
    stderr: str = ""
    """The last lines that the process wrote."""
    was_fresh: bool = True
    """Whether it had run nothing before, so that no other case can be to blame."""

    def __str__(self) -> str:
        return f"{self.reason}. Its stderr ends:\n{self.stderr}" if self.stderr else self.reason


class GivenUp(Died):
    """The backend keeps dying, and is no longer started."""


FRAMEWORK_ERRORS = (Unsupported, FellBack, Raised, Died)
