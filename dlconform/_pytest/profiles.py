"""The profiles: one table of the checks, samples and variants that each kind of target gets."""

import enum
import functools
from dataclasses import dataclass, field, fields, replace
from typing import Any

from dlconform._backends.target import BackendTarget
from dlconform._model.target import Capability, Cost

PROFILES = ("quick", "standard", "full")


class Kind(enum.Flag):
    ANY = 0
    BASELINE = enum.auto()
    PRIMARY = enum.auto()
    """The baseline, or an accelerator in the same mode. It has kernels that no other target reaches."""
    REPEAT = enum.auto()
    """The baseline's mode on another device that is no accelerator."""
    ACCELERATOR = enum.auto()
    REPLICATED = enum.auto()
    BATCHED = enum.auto()
    REDUCED = enum.auto()
    """Computes in a coarser format on purpose. Its budgets are too wide to follow training."""
    OWN_WEIGHTS = enum.auto()
    """Stores weights in its own way, and does not merely swap the baseline's kernels."""
    FORWARD_ONLY = enum.auto()
    """Has no gradients. Such a baseline's outputs are checked under device parity."""
    OWN_COMPILER = enum.auto()
    """Added by --compiler."""
    SHARDED = enum.auto()
    """Splits inputs or weights over ranks. Of the catalog, it gets only the cases with sharded inputs."""
    FAST = enum.auto()
    MEDIUM = enum.auto()
    SLOW = enum.auto()


ANY = Kind.ANY
BASELINE, PRIMARY, REPEAT, ACCELERATOR, REPLICATED, BATCHED, REDUCED, OWN_WEIGHTS, FORWARD_ONLY, *_REST = Kind
OWN_COMPILER, SHARDED, FAST, MEDIUM, SLOW = _REST
SPEEDS = {Cost.LOW: FAST, Cost.MEDIUM: MEDIUM, Cost.HIGH: SLOW}
_ALL, _BOTH = ("*",), ("float32", "float64")
_TRAINED = (("MLP", "float32"), ("MLP", "float64"), ("TransformerBlock", "float32"))
_FIXED_PROGRAMS = {
    SHARDED: 0,
    PRIMARY | FAST: 24,
    FORWARD_ONLY | FAST: 24,
    PRIMARY: 6,
    REPEAT: 0,
    SLOW | BATCHED: 3,
    BATCHED: 6,
}
_BY_VALUES = {SHARDED: 0, SLOW | REPEAT: 0, BATCHED: 3}
_SEARCHED = {SHARDED: False, PRIMARY: True, REPEAT: False, BATCHED: True, FORWARD_ONLY: True}


def _row(otherwise: object, **rules: dict[Kind, Any]) -> Any:
    """Each profile has rules. The first whose kinds a target all has gives the value, and else it is `otherwise`."""
    return field(default=otherwise, metadata=rules)


@dataclass(frozen=True)
class Scope:
    """What one profile gives to one kind of target."""

    selected: bool = _row(True, quick={PRIMARY: True, OWN_COMPILER: True, ANY: False})
    """Whether it runs without being named by --target or --require."""
    baseline: bool = _row(False, **{name: {FORWARD_ONLY: False, BASELINE: True} for name in PROFILES})
    parity: bool = _row(True, **{name: {FORWARD_ONLY: True, BASELINE: False} for name in PROFILES})
    sharded: bool = _row(False, **{name: {SHARDED: True} for name in PROFILES})

    # The catalog.
    tier: int = _row(
        0,
        standard={SHARDED: 1, PRIMARY | FAST: 3, PRIMARY: 1, FAST: 2, MEDIUM: 1},
        full={SHARDED: 2, SLOW | REPEAT: 1, SLOW | PRIMARY: 3, SLOW: 2, PRIMARY: 4, FAST: 4, MEDIUM: 3},
    )
    """The highest `Case.tier`."""
    value_tier: int = _row(0, **dict.fromkeys(PROFILES[1:], _BY_VALUES))
    """The same for variants that change only values, which cost a compiling target no compilation."""
    spelling_tier: int = _row(-1, standard={PRIMARY | FAST: 2, PRIMARY: 0}, full={PRIMARY: 3})
    """The same for a table's further spellings. They differ above the kernels, so a device's other modes get none."""
    long_axes: bool = _row(True, full={PRIMARY: True, ACCELERATOR: True, ANY: False})
    """They are slow, and aim at a device's limits, which its baseline's mode reaches on a CPU."""
    witnesses: bool = _row(False, standard={ANY: True})
    """Whether it gets the witnesses of its known defects, whatever their tier. `full` has their tiers."""

    programs: int = _row(0, standard=_FIXED_PROGRAMS, full=_FIXED_PROGRAMS)
    """How many of the fixed programs. With any, it also gets the shrunk ones of its known defects."""
    searched: bool = _row(False, **dict.fromkeys(PROFILES, _SEARCHED))
    """Whether `dlconform search` takes it without being named."""

    # Models.
    models: tuple[str, ...] = _row(
        (),
        quick={BASELINE: ("MLP",)},
        standard={
            SHARDED: ("MLP",),
            BASELINE: _ALL,
            FAST: _ALL,
            MEDIUM: ("VGG16", "ResidualBlock", "TransformerBlock"),
            SLOW: ("ResidualBlock",),
        },
        full={SHARDED: ("MLP", "TransformerBlock", "ResidualBlock"), ANY: _ALL},
    )
    model_dtypes: tuple[str, ...] = _row(
        _BOTH[:1], standard={BASELINE: _BOTH}, full={BASELINE: _BOTH, SLOW: _BOTH[:1], ANY: _BOTH}
    )
    model_samples: int | None = _row(1, full={ANY: None})
    training: bool = _row(
        False,
        standard={SHARDED: False, FORWARD_ONLY: False, BASELINE: True, SLOW: False, ANY: True},
        full={SHARDED: False, FORWARD_ONLY: False, ANY: True},
    )
    """Optimizer steps, and gradients of a model's inputs."""
    trained_models: tuple[tuple[str, str], ...] = _row(
        _TRAINED[:1], full={SLOW: _TRAINED[:1], REPLICATED: _TRAINED[:2], ANY: _TRAINED}
    )
    moved_models: tuple[str, ...] = _row(("MLP",), full={ANY: ()})
    """Empty for all of `models`."""
    statistics: bool = _row(True, quick={ANY: False})
    inference: bool = _row(True, quick={SLOW: False}, standard={SHARDED: False, SLOW: False})
    """Whether checks of weights also run in inference mode, which is one more compilation."""

    # Stored weights.
    weights: bool = _row(
        False,
        standard={SHARDED | SLOW: True, SHARDED: False, REDUCED: False, SLOW: False, OWN_WEIGHTS: True},
        full={REDUCED: False, ANY: True},
    )
    replicas: bool = _row(False, standard={REDUCED: False, REPLICATED: True}, full={REDUCED: False, REPLICATED: True})
    write_checks: int | None = _row(None, quick={ANY: 1})
    route_by_route: bool = _row(False, quick={FAST: True}, standard={FAST: True}, full={ANY: True})
    """Whether each route gets a check and a model of its own. Otherwise one check takes them all in turn."""
    deep_routes: str = _row(
        "",
        standard={
            REDUCED: "",
            SHARDED: "",
            ACCELERATOR | FAST: "all",
            REPLICATED | FAST: "all",
            ACCELERATOR: "widest",
            REPLICATED: "widest",
            BASELINE: "widest",
        },
        full={REDUCED: "", SHARDED: "", ANY: "all"},
    )
    """The routes by which a deep network is written."""
    tied_models: tuple[str, ...] = _row((), full={BASELINE: ("TransformerBlock",)})
    sequences: int = _row(
        0,
        standard={PRIMARY | FAST: 4, REPLICATED | FAST: 4, FAST: 2, MEDIUM: 1},
        full={
            PRIMARY | FAST: 12,
            REPLICATED | FAST: 12,
            FAST: 6,
            PRIMARY | MEDIUM: 4,
            REPLICATED | MEDIUM: 4,
            MEDIUM: 2,
            PRIMARY: 2,
            REPLICATED: 2,
            SLOW: 1,
        },
    )
    all_names: bool = _row(
        False,
        standard={BASELINE | FAST: True, PRIMARY: False, REPEAT: False, REPLICATED: False, FAST: True},
        full={ANY: True},
    )
    """Whether every naming scheme is tried. Another device, or a replica, treats names as the baseline does."""
    reuse: bool = _row(False, standard={PRIMARY: True}, full={SHARDED: False, ANY: True})
    leak_cycles: int = _row(2, standard={SHARDED: 0}, full={SHARDED: 0, SLOW: 2, ANY: 4})
    """0 for no check of leaks. The gauges see only the first rank's process."""


@functools.cache
def scope_of(profile: str, kind: Kind) -> Scope:
    values: dict[str, Any] = {}
    for row in fields(Scope):
        rules = row.metadata.get(profile, {})
        values[row.name] = next((value for needed, value in rules.items() if needed in kind), row.default)
    return Scope(**values)


def widened(scope: Scope, like: Scope, models: bool) -> Scope:
    """With at least the catalog's cases that `like` has, and its models too if `models`."""
    scope = replace(scope, tier=max(scope.tier, like.tier), value_tier=max(scope.value_tier, like.value_tier))
    scope = replace(scope, long_axes=scope.long_axes or like.long_axes)
    if scope.spelling_tier >= 0:
        scope = replace(scope, spelling_tier=max(scope.spelling_tier, like.spelling_tier))
    return replace(scope, models=like.models, model_dtypes=like.model_dtypes) if models else scope


def kind_of(target: BackendTarget) -> Kind:
    spec = target.spec
    facts = {
        BASELINE: target.baseline is None,
        PRIMARY: target.is_primary,
        REPEAT: target.repeats_kernels,
        ACCELERATOR: spec.hardware,
        REPLICATED: target.has(Capability.REPLICAS),
        SHARDED: target.has(Capability.SHARDS),
        BATCHED: spec.batched,
        REDUCED: spec.arithmetic,
        OWN_WEIGHTS: _has_own_weights(target),
        OWN_COMPILER: spec.vendor and spec.compiler,
        FORWARD_ONLY: not spec.gradients,
    }
    return functools.reduce(Kind.__or__, (kind for kind, holds in facts.items() if holds), SPEEDS[spec.cost])


def _has_own_weights(target: BackendTarget) -> bool:
    if target.baseline is None or target.spec.hardware or target.has(Capability.REPLICAS):
        return True
    # A second CPU device is already checked as the place that the baseline's moves go to.
    if target.spec.environment or target.repeats_kernels:
        return False
    return target.has(Capability.MOVE) or target.spec.routes != target.baseline.spec.routes
