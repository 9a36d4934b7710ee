"""What an adapter implements. Runs in the backend's process: NumPy only, Python 3.8."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from dlconform._model.call import Call, Memory, Optimizer, Run, Setup
from dlconform._model.dtypes import ALL_DTYPES
from dlconform._model.graph import Array, Graph
from dlconform._model.target import Target

if TYPE_CHECKING:
    from dlconform._backends.printing import Printer


class Unsupported(Exception):
    """The framework lacks what a case needs. The message is the reason."""


class FellBack(Exception):
    """A run did not happen where, or in the way that, its target claims."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        """One word for what differed, such as `device` or `arithmetic`. Known defects can match it."""


def require(condition: object, reason: str) -> None:
    """Declare a case unsupported, for `reason`, unless `condition` holds."""
    if not condition:
        raise Unsupported(reason)


@dataclass(frozen=True)
class Refusal:
    """An error by which the framework itself says that it lacks a kernel or a derivative."""

    pattern: str
    """A regular expression, searched in "ExceptionType: message". A group named `kernel` says what is missing."""
    reason: str
    dtypes: tuple[str, ...] = ALL_DTYPES
    methods: tuple[str, ...] = ("open", "run", "forward_mode", "second_order")
    ops: tuple[str, ...] = ()
    """The operators that it may be said of. Empty for all."""
    vendor: bool = False
    """Whether only a vendor's device or compiler may say so."""


class Executor(ABC):
    """A graph built on a target. Only `run` is required; each other method belongs to a capability."""

    @abstractmethod
    def run(self, call: Call) -> Run:
        """The outputs, and the gradient of sum(output * cotangent) for each of `call.wrt`."""

    def forward_mode(self, call: Call) -> Run:
        """FORWARD_MODE: the outputs, and each one's derivative along `call.tangents`."""
        raise NotImplementedError

    def second_order(self, call: Call) -> Run:
        """SECOND_ORDER: the outputs, and the gradient of sum(gradient * tangent) for each of `call.wrt`."""
        raise NotImplementedError

    def write(self, params: dict[str, Array], route: str) -> None:
        """WEIGHTS: set some or all parameters and buffers by one of the target's routes, on the first replica."""
        raise NotImplementedError

    def read(self) -> list[dict[str, Array]]:
        """WEIGHTS: the parameters and buffers of each replica."""
        raise NotImplementedError

    def layer_params(self, node: str) -> list[Array]:
        """WEIGHTS: what the framework answers when asked for one layer's parameters."""
        raise NotImplementedError

    def run_replicas(self, call: Call) -> list[Run]:
        """REPLICAS: the same call on every replica."""
        raise NotImplementedError

    def sync(self) -> None:
        """REPLICAS: the call that routes with `Reach.AFTER_SYNC` need."""
        raise NotImplementedError

    def step(self, call: Call, optimizer: Optimizer) -> None:
        """STEP: forward, backward and one update. The first step creates the optimizer; its state lives on.

        Replicas share out the first axis of every input and cotangent, and sum their gradients.
        """
        raise NotImplementedError

    def backward(self, call: Call, sync: bool) -> None:
        """MICRO_BATCHES: add the gradients of some rows, shared out as in `step`, to those since the last `update`.

        Without `sync`, the ranks put off summing them. A rank does not use an output whose cotangent is zero there.
        """
        raise NotImplementedError

    def clip(self, limit: float) -> list[float]:
        """MICRO_BATCHES: scale those gradients down to a norm of `limit`. Gives the norm before, from each replica."""
        raise NotImplementedError

    def update(self, optimizer: Optimizer) -> None:
        """MICRO_BATCHES: the optimizer's part of a step, with those gradients."""
        raise NotImplementedError

    def rebuild(self, setup: Setup) -> None:
        """SHARDS: build the model anew in this way, with the weights that it was opened with."""
        raise NotImplementedError

    def start_save(self, folder: str) -> None:
        """SHARDS and SAVE: begin to save in the background. A later `load` or `close` waits for the end."""
        raise NotImplementedError

    def collective(self, kind: str, call: Call) -> list[Run]:
        """COLLECTIVES: what each rank has after a collective on its shard of the one input, as the graph's output."""
        raise NotImplementedError

    def move(self) -> None:
        """MOVE: move the model to the target's other device, or back."""
        raise NotImplementedError

    def save(self, folder: str) -> None:
        """SAVE: store the weights, and any optimizer state, in the framework's own format."""
        raise NotImplementedError

    def load(self, folder: str) -> None:
        """SAVE: restore what `save` stored, here or on another executor of the same graph."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release what dropping the object would not."""


class Adapter(ABC):
    """A framework behind the interface. One instance lives in each backend process."""

    operators: Mapping[str, Callable[..., Any]]
    """Operator name to the call that the framework's users would write."""
    refusals: Sequence[Refusal] = ()
    printer: Printer | None = None
    """Without one, a failure's script replays the case through dlconform."""

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The framework's version first, then its toolchain's, by name."""

    @abstractmethod
    def targets(self) -> list[Target]:
        """Every target on this machine. The first is the baseline, which the others are compared with."""

    @abstractmethod
    def open(self, graph: Graph, params: dict[str, Array], target: Target) -> Executor:
        """Build `graph` on `target`. `params` holds the first values of its parameters and buffers."""

    def compilers(self) -> list[str]:
        """The names that --compiler takes."""
        return []

    def compiled_targets(self, compiler: str) -> list[Target]:
        """The targets that --compiler adds for one of `compilers()`. Raises Unsupported if it is not installed."""
        raise NotImplementedError

    def memory(self, target: Target) -> Memory | None:
        """The allocator's own count for the target's device, if the framework keeps one."""
        return None

    def probe(self, target: Target) -> None:  # noqa: B027
        """Copy a tensor to the target's accelerator and back. If that raises after an error, the process is ended."""
