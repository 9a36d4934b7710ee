"""What a framework implements so that `check_op` and `check_model` can run in its users' process."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.errors import BadType
from dlconform._inprocess.trees import Node
from dlconform._model.call import Call, Run
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause
from dlconform._model.target import Capability

Tensors = dict[str, Any]
Function = Callable[[Tensors], Tensors]
Action = Callable[[], object]


class Interceptor(Protocol):
    """Sees each call of a submodule, and returns what the model goes on with."""

    def enter(self, module: str, kind: str, arguments: Any) -> Any: ...

    def leave(self, module: str, result: Any) -> Any: ...


class Held(NamedTuple):
    """What an optimizer updates."""

    names: list[str]
    """The model's parameters, each as often as the optimizer holds it."""
    foreign: int
    """How many of its tensors are none of them."""

    @classmethod
    def among(cls, held: Sequence[Any], parameters: Tensors) -> Held:
        names = {id(parameter): name for name, parameter in parameters.items()}
        own = [names[id(each)] for each in held if id(each) in names]
        return cls(own, len(held) - len(own))


class ModelHandle(ABC):
    """Access to a user's model. All changes made through it are undone when it is closed."""

    parameters: Sequence[str]
    frozen: Sequence[str]
    buffers: Sequence[str] = ()
    """The buffers whose replicas are compared."""
    thaw: str
    """How users of this framework unfreeze a parameter."""
    dropout = True
    """Whether the next passes run with dropout, if the model has any."""
    reduces_gradients = False
    """Whether a wrapper reduces them over ranks. A backward pass that starts inside the model would leave it stuck."""
    widest = "float64"
    """The finest format that a copy of the model can compute in."""

    @abstractmethod
    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """The forward pass. It is called within `running`."""

    @abstractmethod
    def leaves(self) -> Tensors:
        """What the framework differentiates, for each parameter."""

    @abstractmethod
    def read(self, name: str) -> list[Array]:
        """A copy of a parameter or buffer from each replica."""

    @abstractmethod
    def write(self, name: str, values: Array) -> None:
        """Set a parameter as the framework's users do. Every pass is preceded by a write of each."""

    @abstractmethod
    def running(self, seed: int) -> AbstractContextManager[None]:
        """Surrounds one forward and backward pass, which starts from the same state as every other.

        `seed` is for the layers' own generators.
        """

    @abstractmethod
    def intercepted(self, interceptor: Interceptor) -> AbstractContextManager[None]:
        """Shows each submodule's calls to `interceptor`. It is entered within `running`."""

    @abstractmethod
    def moved(self, device: str) -> AbstractContextManager[ModelHandle]:
        """The same model on another device."""

    def bound(self, leaves: Tensors) -> AbstractContextManager[None]:
        """For a functional framework: the forward pass uses these in place of `leaves()`."""
        return contextlib.nullcontext()

    def without_reduction(self) -> AbstractContextManager[None]:
        """Surrounds a pass after which no gradient reaches the model's own parameters."""
        return contextlib.nullcontext()

    def widened(self) -> ModelHandle | None:
        """The same model, computing in `widest`, if the framework can make it so. It lasts as long as this handle."""
        return None

    def keep_caches(self, forward: Callable[[], bool]) -> None:
        """From now on, keep what only a first pass sets. `forward` runs a pass, and tells if it gave the same."""
        return

    def uncached(self) -> AbstractContextManager[None]:
        """Passes start without what earlier passes have cached or compiled."""
        return contextlib.nullcontext()

    def copies_of(self, name: str, values: Array) -> list[str]:
        """The attributes that seem to have been computed from a parameter while it held `values`."""
        return []

    def owners(self, name: str) -> list[str]:
        """The modules that hold a parameter, as the interceptor hears them called. A tied one has several."""
        return [name.rpartition(".")[0]]

    def plain_name(self, name: str) -> str:
        """A parameter's or module's name without what compilers and other wrappers add to it."""
        return name

    def dtypes(self) -> Collection[str]:
        """The formats that its layers are set to compute in."""
        return ()

    def held_by(self, optimizer: Any) -> Held:
        raise BadType(f"optimizer must be one that holds the model's parameters, not a {type(optimizer).__name__}")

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
    has_marks = False
    """Whether a backward pass differentiates only the inputs that the user has marked."""
    detaching: str
    """The calls by which its users cut a graph."""

    @abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abstractmethod
    def is_model(self, value: Any) -> bool: ...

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
        A call that is not `training` runs with gradients turned off. The backward pass runs within `users_code`.
        """

    @abstractmethod
    def pullback(self, function: Function, inputs: Tensors, cotangents: Tensors, wrt: Sequence[str]) -> Tensors:
        """The gradients as tensors that can be differentiated again. It is called within `run`."""

    @abstractmethod
    def isolated(self) -> AbstractContextManager[None]:
        """Turns gradients on and TF32 off. Actions those switches and the random state."""

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Makes the next draws the same as after the last call with this seed."""

    @abstractmethod
    def open_handle(
        self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> AbstractContextManager[ModelHandle]:
        """The inputs are for a model that has yet to make its weights."""

    @staticmethod
    def random_state_kept() -> AbstractContextManager[object]:
        """For code that runs before its framework is known."""
        return contextlib.nullcontext()

    def state_access(self) -> StateAccess:
        raise BadType("check_sync and check_resume take PyTorch, JAX and Keras")

    def for_model(self, model: Any) -> InProcessBackend:
        """The backend that checks this model. One that spans several processes needs them to work together."""
        return self

    def on_other_ranks(self, run: Callable[[], Run]) -> list[Run]:
        """What a run gives in each process of such a model but the first. The run itself gives the first one's."""
        return []

    def with_weights(self, model: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """The model and its inputs, where the first input may be the model's weights."""
        return model, inputs

    def takes_arrays(self, model: Any) -> bool:
        """Whether the model takes NumPy arrays for tensors."""
        return False

    def unpack(self, value: Any) -> Node | None:
        """A container that is registered with the framework, one level deep."""
        return None

    def keep(self, value: Any) -> Action | None:
        """What puts a tensor, a generator or a whole model back as it is now. None for objects that Python can copy."""
        return None

    def writable(self, tensor: Any, original: Any) -> Any:
        """A tensor that may be written to, and that passes its gradient on, through the hooks on `original`."""
        return tensor

    def watching_dtypes(self, seen: set[str]) -> AbstractContextManager[None]:
        """Adds the formats that forward passes compute in to `seen`."""
        return contextlib.nullcontext()

    def poisoning(self) -> AbstractContextManager[object] | None:
        """Fills memory with NaN where code asks for it uninitialized. None if the framework has no such request."""
        return None

    def lacks_gradient(self, error: Exception) -> bool:
        """Whether the error says that code has no backward pass at all."""
        return isinstance(error, NotImplementedError)

    def own_checks(self, function: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Action]:
        """The framework's own tests of a registered operator, by variant. Each raises if it fails."""
        return {}

    def is_marked(self, tensor: Any) -> bool:
        """Whether the user has asked for this tensor's gradient."""
        return False

    def lost_leaf(self, tensor: Any) -> Cause | None:
        """Why backward would leave this marked tensor without a gradient."""
        return None
