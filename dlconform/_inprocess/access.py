"""What a framework implements so that `check_sync` and `check_resume` can read and write a user's live objects.

A model handle will not do for these: the user's own code must see each write, and nothing is put back between passes.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from dlconform._model.graph import Array


class RandomState(NamedTuple):
    """A generator that belongs to the process."""

    get: Callable[[], Any]
    set: Callable[[Any], object]
    cure: str
    """The calls by which users save and load it."""


class StateAccess(ABC):
    @abstractmethod
    def is_leaf(self, value: Any) -> bool:
        """Whether it is a tensor, a variable, a random key or a generator."""

    @abstractmethod
    def read(self, leaf: Any) -> Array | None:
        """A copy of its values, whole if it is sharded. None if it holds none."""

    @abstractmethod
    def like(self, tensor: Any, values: Array) -> Any:
        """A new tensor of the same dtype, in the same place."""

    @abstractmethod
    def assign(self, leaf: Any, values: Array) -> None:
        """Write to a mutable leaf, as an optimizer does."""

    @abstractmethod
    def is_mutable(self, leaf: Any) -> bool: ...

    def is_random(self, leaf: Any) -> bool:
        """Whether it is the state of a generator."""
        return False

    def label(self, leaf: Any) -> str:
        """Its own name, if it has one."""
        return ""

    def gradient(self, leaf: Any) -> Any:
        """The gradient that it has accumulated, or None."""
        return None

    def parts(self, value: Any) -> dict[Any, Any] | None:
        """What one of the framework's objects holds, where its attributes would not tell. Else None."""
        return None

    def weights(self, model: Any) -> dict[str, Any] | None:
        """A model's parameters and buffers, as a checkpoint has them. None unless it is a model that holds its own."""
        return None

    def is_trainable(self, leaf: Any) -> bool:
        """Of one of a model's weights: whether it is neither frozen nor a buffer."""
        return True

    def applied(self, model: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """A callable that holds the model's weights, and its inputs. The first input may have been those weights."""
        return model, inputs

    def callers_mode(self) -> AbstractContextManager[object]:
        """Gradients are on or off as they were when this object was made."""
        return contextlib.nullcontext()

    def inference(self, models: Iterable[Any]) -> AbstractContextManager[object]:
        """Surrounds a forward pass that needs no gradient, draws no dropout and updates no statistics."""
        return contextlib.nullcontext()

    def random_states(self) -> dict[str, RandomState]:
        return {}
