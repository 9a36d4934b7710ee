"""What a framework implements so that `check_op` and `check_model` can run in its users' process."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dlconform._inprocess.errors import BadType
from dlconform._model.call import Call, Run
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause
from dlconform._model.target import Capability

Tensors = dict[str, Any]
Function = Callable[[Tensors], Tensors]
Record = Callable[[str, Any], None]


@contextlib.contextmanager
def attributes_kept(owner: Any) -> Iterator[None]:
    before = dict(vars(owner))
    try:
        yield
    finally:
        vars(owner).clear()
        vars(owner).update(before)


class ModelHandle(ABC):
    """Access to a user's model. All changes made through it are undone when it is closed."""

    parameters: Sequence[str]
    frozen: Sequence[str]
    buffers: Sequence[str] = ()
    """The buffers whose replicas are compared."""
    thaw: str
    """How users of this framework unfreeze a parameter."""

    @abstractmethod
    def __call__(self, *inputs: Any) -> Any:
        """The forward pass."""

    @abstractmethod
    def leaves(self) -> Tensors:
        """What the framework differentiates, for each parameter that is not frozen."""

    @abstractmethod
    def read(self, name: str) -> list[Array]:
        """A copy of a parameter or buffer from each replica."""

    @abstractmethod
    def write(self, name: str, values: Array) -> None:
        """Set a parameter as the framework's users do."""

    @abstractmethod
    def rewind(self, seed: int) -> None:
        """Undo what a forward pass changes, such as running statistics. `seed` is for the layers' own generators."""

    @abstractmethod
    def traced(self, record: Record) -> contextlib.AbstractContextManager[None]:
        """Calls `record` with each layer's name and output."""

    @abstractmethod
    def without_dropout(self) -> contextlib.AbstractContextManager[None]:
        """Turns dropout off, since devices draw different masks."""

    @abstractmethod
    def moved(self, device: str) -> contextlib.AbstractContextManager[ModelHandle]:
        """The same model on another device."""

    def constant_rows(self, name: str) -> list[int]:
        """Rows of a parameter whose gradient the framework withholds on purpose, such as an embedding's padding."""
        return []

    def strays(self) -> dict[str, Cause]:
        """Tensors that the model holds as if they were parameters, and that no optimizer will see."""
        return {}


class InProcessBackend(ABC):
    """A framework, in the caller's process."""

    capabilities: Sequence[Capability] = ()
    """Which of LAYOUTS, ACCUMULATE and OVERWRITE it has."""
    always_seeded = True
    """False where `seed` is slow or cannot be undone. It is then only used once two calls have differed."""
    takes_arrays = False
    """Whether its models take NumPy arrays for tensors."""
    detaching: str
    """The calls by which its users cut a graph."""

    @abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abstractmethod
    def read(self, tensor: Any) -> Array:
        """A copy of the tensor's values."""

    @abstractmethod
    def device_of(self, tensor: Any) -> str: ...

    @abstractmethod
    def devices(self) -> list[str]: ...

    @abstractmethod
    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        """`function` on new tensors, each in its array's dtype, and a backward pass if the call has cotangents.

        `Run.inputs` has the inputs afterwards, and each cotangent under its output's name, if tensors can change.
        """

    @abstractmethod
    def isolated(self) -> contextlib.AbstractContextManager[None]:
        """Turns gradients on and TF32 off. Restores those switches and the random state."""

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Makes the next draws the same as after the last call with this seed."""

    def is_marked(self, tensor: Any) -> bool:
        """Whether the user has asked for this tensor's gradient."""
        return False

    def lost_leaf(self, tensor: Any) -> Cause | None:
        """Why backward would leave this marked tensor without a gradient."""
        return None

    def open_handle(self, model: Any, inputs: Sequence[Any]) -> contextlib.AbstractContextManager[ModelHandle]:
        raise BadType(
            f"check_model does not take a {type(model).__name__}. Pass a function of the parameters and the inputs "
            "to check_op."
        )
