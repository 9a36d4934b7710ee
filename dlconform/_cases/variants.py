"""The rules that derive variants from a sample. Each applies to every operator that it makes sense for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Blueprint
from dlconform._model.call import Call
from dlconform._model.concrete import Extreme
from dlconform._model.dtypes import round_to
from dlconform._model.graph import Array, Shape
from dlconform._model.target import Capability
from dlconform._oracle.registry import Subject

PREFILL = 1.999
# Where piecewise definitions change their branch.
_LANDMARKS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 6.0, 2.5, -2.5)
_LAYOUT_RANKS = {"transposed": 2, "channels-last": 4, "strided": 1, "broadcast": 1}

ValueRule = Callable[[Array, int, Generator], Array]
"""New values for an input, from its ordinary ones, its position and a generator that ignores the seed."""


@dataclass(frozen=True, eq=False)
class Variant:
    name: str = ""
    needs: Capability | None = None
    method: str = "run"
    values: ValueRule | None = None
    copied: tuple[str, str] | None = None
    """An input, and the one whose values it takes."""
    wiring: tuple[tuple[str, str | None], ...] = ()
    frozen: str = ""
    layouts: Mapping[str, str] = field(default_factory=dict)
    shards: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the Call."""
    meets_kinks: bool = False
    extreme: Extreme | None = None
    resizes: bool = False
    """Whether it comes with a sample of another shape."""
    of_gradients: bool = False
    """Whether it changes nothing in the forward pass, and so does not apply to a target without gradients."""
    words: str = ""
    """Completes "with ..." in the messages of `check_op`."""
    rewrite: Callable[[Blueprint], Blueprint] | None = None
    backward: bool = True
    """False for a call without a derivative, in which no leaf requires a gradient unless a switch turns them off."""
    optional: bool = False
    """Whether a target that cannot run it gets no check of it, rather than an unsupported one."""
    early: bool = False
    """Whether it often selects another kernel or other compiled code, and so comes at tier 2 for every key sample."""

    def options_in(self, dtype: str) -> dict[str, Any]:
        """`options`, with a prefill that `dtype` holds exactly."""
        prefill = self.options.get("prefill")
        return {**self.options, **({} if prefill is None else {"prefill": float(round_to(prefill, dtype))})}

    def laid_out(self, name: str, values: Array) -> Array:
        """Values that the tensor's layout can hold: a broadcast one repeats its first row."""
        if self.layouts.get(name) != "broadcast":
            return values
        return np.broadcast_to(values[:1], values.shape, subok=True).copy()

    @property
    def keeps_program(self) -> bool:
        """Whether it changes nothing but values, and so needs no compilation of its own."""
        return bool(self.values or self.copied or not self.name) and self.method == "run" and not self.resizes


PLAIN = Variant()


def _zeros(values: Array, position: int, rng: Generator) -> Array:
    chosen = np.array(rng.random(values.shape) < 0.25)
    if values.size > 1:
        chosen.flat[:2] = True, position == 0
    return np.where(chosen, 0.0, values)


def _landmarks(values: Array, position: int, rng: Generator) -> Array:
    cycle = np.resize(_LANDMARKS, values.size)
    return (rng.permutation(cycle) if position else cycle).reshape(values.shape)


def _large(values: Array, position: int, rng: Generator) -> Array:
    """Magnitudes from 5 to 120, past the point where exp overflows in float32."""
    if position:
        return values
    sizes = rng.permutation(np.geomspace(120, 5, values.size) * np.resize([1, -1], values.size))
    return np.asarray(sizes.reshape(values.shape) * (1 + np.tanh(values) / 50))


VALUE_VARIANTS = (
    Variant("zeros", values=_zeros, meets_kinks=True),
    Variant("blank", values=lambda values, position, rng: values * bool(position) + 0.0, meets_kinks=True),
    Variant("landmarks", values=_landmarks, meets_kinks=True),
    Variant(
        "ties", values=lambda values, position, rng: rng.choice([0.75, -1.25, 0.25], values.shape), meets_kinks=True
    ),
    Variant("large", values=_large),
    Variant("small", values=lambda values, position, rng: values * (1 if position else 2.0**-10)),
)


def _sprinkled(special: float) -> ValueRule:
    """A few elements become `special`: one in the middle, the last, and the first of the last row if it is long."""

    def rule(values: Array, position: int, rng: Generator) -> Array:
        changed, row = np.array(values), values.shape[-1] if values.ndim > 1 else values.size
        changed.flat[[values.size // 3, -row if row > 2 else -1, -1 if row > 3 else values.size // 3]] = special
        return changed

    return rule


NON_FINITE_VARIANTS = (
    Variant("nan", values=_sprinkled(np.nan)),
    Variant("inf", values=_sprinkled(np.inf)),
    Variant("-inf", values=_sprinkled(-np.inf)),
)
INFERENCE = Variant("inference", Capability.INFERENCE, options={"training": False})
ACCUMULATE = Variant(
    "accumulate",
    Capability.ACCUMULATE,
    options={"accumulate": True, "passes": 2, "prefill": PREFILL},
    of_gradients=True,
    words="gradients that accumulate over two passes",
)
PREFILLED = Variant(
    "prefilled",
    Capability.OVERWRITE,
    options={"prefill": PREFILL},
    of_gradients=True,
    words=f"gradient buffers that hold {PREFILL} beforehand",
)
FORWARD_ONLY = Variant("forward-only", Capability.NO_BACKWARD, backward=False, of_gradients=True, optional=True)
NAN_MEMORY = Variant("nan-memory", Capability.NAN_MEMORY, options={"poisoned": True}, optional=True)
_FORWARD_MODE = Variant("forward-mode", Capability.FORWARD_MODE, "forward_mode", of_gradients=True)
_SECOND_ORDER = Variant("second-order", Capability.SECOND_ORDER, "second_order", of_gradients=True)
MODE_VARIANTS = (
    INFERENCE,
    ACCUMULATE,
    PREFILLED,
    _FORWARD_MODE,
    _SECOND_ORDER,
    replace(
        _FORWARD_MODE,
        name="forward-mode:nested",
        needs=Capability.NESTED_FORWARD_MODE,
        options={"nested": True},
        optional=True,
    ),
    FORWARD_ONLY,
    replace(FORWARD_ONLY, name="no-grad", needs=Capability.GRAD_MODES, options={"grad_mode": "no_grad"}),
    replace(FORWARD_ONLY, name="inference-mode", needs=Capability.GRAD_MODES, options={"grad_mode": "inference_mode"}),
    NAN_MEMORY,
)


def mode_variants(subject: Subject, training: bool, of_values: Iterable[Variant]) -> Iterator[Variant]:
    """The other ways to call a sample, and second derivatives at the special points among `of_values`."""
    for variant in (each for each in MODE_VARIANTS if training or each is not INFERENCE):
        # Compilers and graph optimizers fuse a chain otherwise when no backward pass needs its inner values.
        yield replace(variant, early=True) if variant is FORWARD_ONLY and subject.kind == "chain" else variant
    for special in (each for each in of_values if each.name in ("zeros", "landmarks") and not subject.exact):
        name = f"{_SECOND_ORDER.name}:{special.name}"
        yield replace(_SECOND_ORDER, name=name, values=special.values, meets_kinks=True, optional=True)


def value_variants(subject: Subject, blueprint: Blueprint) -> Iterator[Variant]:
    free = [name for name, spec in blueprint.leaves.items() if spec.domain.allows and spec.differentiable]
    for variant in VALUE_VARIANTS if free else ():
        # Kinks inside a chain combine, and probing its inputs cannot find all the valid subgradients.
        changes_first_only = variant.name in ("blank", "large", "small")
        first = blueprint.leaves[free[0]].domain.allows
        probes = {"blank": [0.0], "large": [100.0, -100.0], "small": [1e-3, -1e-3]}.get(variant.name, [])
        if changes_first_only and first and not first(np.array(probes)).any():
            continue
        if subject.kind == "operator" or not variant.meets_kinks:
            yield variant
    twins = _twins(blueprint, free)
    if twins and subject.kind == "operator":
        yield Variant("equal", copied=twins[::-1], meets_kinks=True)


def structure_variants(subject: Subject, blueprint: Blueprint, shapes: Mapping[str, Shape]) -> Iterator[Variant]:
    differentiable = [name for name, spec in blueprint.leaves.items() if spec.differentiable]
    yield from _frozen(differentiable)
    for name in blueprint.graph.inputs:
        if name in subject.optional:
            yield Variant(f"absent:{name}", wiring=((name, None),))
    if twins := _twins(blueprint, differentiable):
        yield Variant(f"same:{twins[0]},{twins[1]}", wiring=(twins[::-1],), meets_kinks=subject.kind == "operator")
    for layout in _LAYOUT_RANKS:
        inputs = [name for name in differentiable if can_lay_out(layout, shapes[name])]
        if layout == "broadcast":
            inputs = [
                name for name in inputs[:1] if blueprint.leaves[name].domain.allows and subject.kind == "operator"
            ]
        for variant in _in_layout(layout, "inputs", inputs, shapes):
            # Windows, normalizations and products have kernels for this layout. An elementwise operator has not.
            own_kernel = layout == "channels-last" and subject.kind == "operator" and len(set(shapes.values())) > 1
            yield replace(variant, early=True, optional=True) if own_kernel else variant
        yield from _in_layout(layout, "cotangent", blueprint.graph.outputs, shapes)
        if layout == "transposed" and len(inputs) > 1:
            yield from _in_layout(layout, "first-input", inputs[:1], shapes)
    # A fast path may ask only whether the first input is dense, and then read its weights or indices as if they were.
    yield from _in_layout("strided", "other-inputs", blueprint.graph.inputs[1:], shapes)
    for role, names in (("inputs", blueprint.graph.inputs), ("cotangent", blueprint.graph.outputs)):
        layouts, of_gradients = dict.fromkeys(names, "offset"), role == "cotangent"
        yield Variant(f"offset:{role}", Capability.OFFSETS, layouts=layouts, of_gradients=of_gradients, optional=True)


def call_variants(call: Call) -> Iterator[Variant]:
    """The variants of a user's call. Each input is laid out alone, so that a failure names it."""
    shapes = {name: value.shape for name, value in (call.cotangents | call.inputs).items()}
    yield from _frozen(call.wrt)
    yield from (ACCUMULATE, PREFILLED) if call.wrt else ()
    for layout in _LAYOUT_RANKS:
        for name in call.wrt if layout == "broadcast" else call.inputs:
            yield from _in_layout(layout, name, [name], shapes)
        yield from _in_layout(layout, "cotangent", call.cotangents, shapes)


def value_probes(inputs: Mapping[str, Array]) -> Iterator[tuple[Variant, dict[str, Array]]]:
    """Other values for a user's floating-point inputs. Kinks may need all inputs, and the rest change one at a time."""
    rules = {variant.name: variant for variant in VALUE_VARIANTS}
    for variant in (rules["zeros"], rules["ties"], rules["large"], *NON_FINITE_VARIANTS):
        assert variant.values
        for names in [list(inputs)] if variant.meets_kinks else [[name] for name in inputs]:
            rng = np.random.default_rng(0)
            values = {name: variant.values(inputs[name], at, rng) for at, name in enumerate(names)}
            label = variant.name if variant.meets_kinks else f"{variant.name}:{names[0]}"
            what = {"large": "large values", "nan": "NaN"}.get(variant.name, variant.name)
            yield replace(variant, name=label, words=f"{what} in {' and '.join(names)}"), values


def _frozen(differentiable: Sequence[str]) -> Iterator[Variant]:
    for name in differentiable if len(differentiable) > 1 else ():
        yield Variant(f"frozen:{name}", frozen=name, of_gradients=True, words=f"{name} frozen")


def _in_layout(layout: str, role: str, names: Iterable[str], shapes: Mapping[str, Shape]) -> Iterator[Variant]:
    """One variant for those of the tensors that can have the layout, if any can."""
    if layouts := {name: layout for name in names if can_lay_out(layout, shapes[name])}:
        name, words = f"{layout}:{role}", f"a {layout} {role}"
        yield Variant(name, Capability.LAYOUTS, layouts=layouts, of_gradients=role == "cotangent", words=words)


def _twins(blueprint: Blueprint, names: list[str]) -> tuple[str, str] | None:
    """The first two inputs of which the second may hold the first one's values."""
    for first, second in itertools.combinations(names, 2):
        one, other = blueprint.leaves[first], blueprint.leaves[second]
        if one.shape == other.shape and other.domain.name in ("", one.domain.name):
            return first, second
    return None


def can_lay_out(layout: str, shape: Shape) -> bool:
    enough_axes = len(shape) >= _LAYOUT_RANKS.get(layout, 0) and np.prod(shape) > 1
    return bool(enough_axes and (layout != "broadcast" or shape[0] > 1))
