"""What an executor is asked to compute, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field

from dlconform._model.graph import Array, Shape

SCALAR = "scalar"
"""The name under which a bound graph takes `Call.scalar` among its leaves."""
REFILL = 5.0
"""What an input of `Call.overwritten` is filled with."""


@dataclass(frozen=True)
class Earlier:
    """A forward pass before the one that is judged. Its floats are all ones, and its results are dropped."""

    sizes: tuple[tuple[int, int], ...] = ()
    """Each size that the inputs' axes do not have in this call, with the one that they have instead."""
    scalar: float | None = None
    """Its own value of `Call.scalar`."""

    def shape(self, usual: Shape) -> Shape:
        return tuple(dict(self.sizes).get(size, size) for size in usual)


@dataclass(frozen=True)
class Call:
    """One forward pass, and a backward pass if there are cotangents.

    Floating-point arrays hold values that the graph's dtype represents exactly; one that NumPy lacks arrives as
    float32. Integers and Booleans arrive in their own types.
    """

    inputs: dict[str, Array]
    cotangents: dict[str, Array] = field(default_factory=dict)
    """By output name."""
    wrt: tuple[str, ...] = ()
    """The inputs and parameters to differentiate. All others are frozen."""
    tangents: dict[str, Array] = field(default_factory=dict)
    """A direction for each of `wrt`, in forward mode and second order."""
    training: bool = True
    """The framework's mode. Table entries that depend on it take `training`."""
    layouts: dict[str, str] = field(default_factory=dict)
    """Memory layout by input name, or by output name for a cotangent: transposed, channels-last, strided,
    broadcast (stride 0 along the first axis) or, with OFFSETS, offset (contiguous, one element into its storage)."""
    prefill: float | None = None
    """What every gradient buffer holds beforehand."""
    accumulate: bool = False
    """Whether backward adds to the gradient buffers."""
    passes: int = 1
    """How often forward and backward run before the gradients are read."""
    moved: bool = False
    """MOVE: the inputs are made and marked on the other device, then moved here. Gradients are the sources'."""
    before: tuple[Earlier, ...] = ()
    """CALLS: the same function is first called in these other ways."""
    scalar: float | None = None
    """CALLS: a Python float that the function takes, for `Node.follows`."""
    overwritten: tuple[str, ...] = ()
    """CALLS: the inputs that are refilled between the passes. The backward pass must refuse, or be right."""
    nested: bool = False
    """NESTED_FORWARD_MODE: forward mode differentiates its own derivative once more, along the same tangents."""
    grad_mode: str = ""
    """GRAD_MODES: the switch that turns gradients off for this call, `no_grad` or `inference_mode`."""
    poisoned: bool = False
    """NAN_MEMORY: memory that the call allocates holds NaN until it is written to."""
    shards: dict[str, int] = field(default_factory=dict)
    """SHARDS: by input name, the axis along which it is split over the ranks. The other inputs are replicated."""
    ranks: int = 0
    """SHARDS: over how many of the target's ranks, in a graph without weights. 0 for all."""


@dataclass(frozen=True)
class Run:
    """What the framework gave, in its own dtype, unrepaired."""

    outputs: dict[str, Array]
    gradients: dict[str, Array | None] = field(default_factory=dict)
    """By name in `Call.wrt`; in forward mode, by output name. A missing gradient stays None."""
    inputs: dict[str, Array] = field(default_factory=dict)
    """The framework's input tensors, read back afterwards."""


@dataclass(frozen=True)
class Optimizer:
    """`sgd`: v = momentum * v + g, then w -= rate * v. `adam`: as in Kingma and Ba's Algorithm 1."""

    kind: str
    rate: float
    momentum: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8


@dataclass(frozen=True)
class Setup:
    """How a sharded model is built."""

    ranks: int = 0
    """Over how many of the target's ranks. 0 for all."""
    deferred: bool = False
    """Whether it is built without values, as on the meta device, and filled once it is sharded."""
    arithmetic: str = ""
    """The format that it computes in. The weights that it stores and updates keep the graph's dtype."""
    optimizer: Optimizer | None = None
    """One that is created with the model, and not by the first step."""


@dataclass(frozen=True)
class Memory:
    """What a device's allocator holds, in bytes."""

    in_use: int
    cached: int = 0
