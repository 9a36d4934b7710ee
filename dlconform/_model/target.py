"""Targets, and what they declare about themselves."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


class Capability(enum.Enum):
    """What a target can do. Each value completes the sentence "this target has no ..."."""

    OPERATORS = "way to run a bare operator"
    LAYOUTS = "strided tensors"
    OFFSETS = "tensors that start inside their storage"
    WRITES = "in-place or out= forms"
    NAN_MEMORY = "way to fill new memory with NaN"
    NO_BACKWARD = "call without a backward pass"
    GRAD_MODES = "switch that turns gradients off"
    VMAP = "vmap"
    CALLS = "calls that vary, overwrite an input or draw a mask"
    ACCUMULATE = "gradient buffers that accumulate"
    OVERWRITE = "gradient buffers that are overwritten"
    INFERENCE = "inference mode"
    FORWARD_MODE = "forward mode"
    NESTED_FORWARD_MODE = "forward mode over forward mode"
    SECOND_ORDER = "second-order gradients"
    WEIGHTS = "stored weights"
    REPLICAS = "replicas"
    STEP = "optimizer"
    MOVE = "second device to move to"
    SAVE = "way to save and load"
    SHARDS = "sharded tensors"
    COLLECTIVES = "collectives"
    MICRO_BATCHES = "way to take a step in parts"
    NAMES = "names for layers and weights"


class Cost(enum.Enum):
    """The time a target takes over a new case. Slow targets run fewer cases."""

    LOW = "under 20 ms"
    MEDIUM = "under 100 ms"
    HIGH = "more"


class Reach(enum.Enum):
    """Which replicas a write changes."""

    ALL = "all replicas at once"
    AFTER_SYNC = "all replicas after a sync call"
    LOCAL = "one replica"


@dataclass(frozen=True)
class Route:
    """One of the framework's own ways to set weights, and what it promises."""

    name: str
    reach: Reach
    source: str
    """Where the framework documents that promise."""
    bulk: bool = False
    """Whether one call of the framework takes many weights, and so can refuse them all."""
    by_name: bool = False
    """Whether the framework itself matches the names with its weights, and so can refuse an unknown one."""


@dataclass(frozen=True)
class Target:
    """A device and a way of running on it."""

    device: str
    mode: str
    dtypes: tuple[str, ...] = ("float32",)
    capabilities: tuple[Capability, ...] = (Capability.OPERATORS,)
    cost: Cost = Cost.LOW
    environment: dict[str, str] = field(default_factory=dict)
    """Variables that must be set before the framework loads. Such a target gets a process of its own."""
    hardware: str = ""
    """The accelerator's model; empty on a CPU."""
    arithmetic: str = ""
    """A format coarser than the dtype that this mode computes in on purpose: tf32, float16 or bfloat16."""
    batched: bool = False
    """Whether compiling many cases as one graph saves time."""
    routes: tuple[Route, ...] = ()
    compiler: str = ""
    """The name under which the framework knows this mode's compiler, if it has a registry of them."""
    vendor: bool = False
    """Whether it is a device or a compiler that the user brought. Named by --target, it gets the baseline's cases."""
    on_request: bool = False
    """Whether it runs only when its mode is named, in every profile."""
    gradients: bool = True
    """False for a target that only runs forward. Its calls have no cotangents, and it gets no check of gradients."""
    ranks: int = 1
    """The number of processes or devices over which it shards or replicates."""
    front_end: str = ""
    """The mode that runs this compiler's front end on the baseline's kernels. What is wrong there too is inherited."""


def names_target(pattern: str, target: str) -> bool:
    """A pattern may leave out the end of a name: `torch` and `torch/cpu` stand for all that starts so."""
    pattern, target = pattern.casefold().rstrip("/"), target.casefold()
    return any(fnmatchcase(target, pattern + rest) for rest in ("", "/*", ":*"))
