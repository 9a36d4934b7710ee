"""Cases: a sample, a dtype and a variant. Values are drawn only when a case is made concrete."""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Blueprint, blueprint
from dlconform._cases.integers import draw_integers
from dlconform._cases.variants import PLAIN, Variant
from dlconform._model.call import Call
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import INTEGRAL, is_float, round_to, storable
from dlconform._model.graph import Array, Shape
from dlconform._model.samples import Sample
from dlconform._oracle.evaluation import forward
from dlconform._oracle.registry import Subject
from dlconform._oracle.types import named_dtypes


@dataclass(frozen=True, eq=False)
class Case:
    subject: Subject
    sample: Sample
    dtype: str = "float32"
    variant: Variant = PLAIN
    tier: int = 0
    """From 0, an operator's first sample, to 4. A profile gives each target the cases up to a tier."""
    spelling: str = ""
    """One of a backend's further ways to write the operator. Empty for the main one."""

    @functools.cached_property
    def id(self) -> str:
        spelled = self.spelling and f"as:{self.spelling}"
        return "/".join(filter(None, [self.subject.describe(self.sample), spelled, self.dtype, self.variant.name]))

    @property
    def blueprint(self) -> Blueprint:
        plan = _blueprint(self.subject, self.sample, self.variant.wiring, self.variant.rewrite)
        if not self.spelling:
            return plan
        return replace(plan, graph=replace(plan.graph, nodes=(replace(plan.graph.nodes[0], spelling=self.spelling),)))

    @property
    def elements(self) -> int:
        """Of all its inputs and weights."""
        return sum(math.prod(spec.shape) for spec in self.blueprint.leaves.values())

    @property
    def runs_alone(self) -> bool:
        """Whether it stays out of a compiling target's batches."""
        return self.subject.kind == "model"

    @property
    def float_dtype(self) -> str:
        """Its graph's dtype. A case in integers may have floats beside them, such as a scale."""
        return "float32" if self.dtype in INTEGRAL else self.dtype

    @functools.cached_property
    def dtypes(self) -> frozenset[str]:
        """Those that a target must have."""
        return frozenset({self.dtype, *named_dtypes(self.blueprint.graph)})

    @functools.cached_property
    def attrs(self) -> dict[str, Any]:
        return {**self.subject.defaults, **self.sample.attrs}

    @functools.cached_property
    def traits(self) -> frozenset[str]:
        """The sample's own traits, and those of its shapes: `rank:N` of the first input, `empty`, `scalar`."""
        shapes = [spec.shape for spec in self.sample.inputs if spec is not None]
        found = {*self.sample.traits, *(f"rank:{len(shape)}" for shape in shapes[:1])}
        found |= {"empty"} if any(0 in shape for shape in shapes) else set()
        found |= {"scalar"} if () in shapes else set()
        found |= {f"with:{name}" for name in self.subject.optional & set(self.blueprint.leaves)}
        found |= {f"without:{name}" for name in self.subject.optional - set(self.blueprint.leaves)}
        training = self.variant.options.get("training", self.sample.training)
        return frozenset({*found, "training" if training else "inference"})

    def concrete(self, seed: int, arithmetic: str = "") -> ConcreteCase:
        """The case with values, which depend on nothing but its id and `seed`.

        A target that computes in a coarser `arithmetic` gets values that it holds exactly, so that ties stay ties.
        """
        if arithmetic:
            coarse = replace(self, dtype=storable(arithmetic)).concrete(seed)
            return coarse.stored_as(self.dtype)
        variant, graph = self.variant, self.blueprint.graph
        rng = generator(self.id, seed)
        leaves = self._draw(rng, generator(self.subject.describe(self.sample) + variant.name))
        options = {"training": self.sample.training, **variant.options_in(self.dtype)}
        values = forward(graph, leaves, training=options["training"])
        wrt = tuple(
            name for name, spec in self.blueprint.leaves.items() if spec.differentiable and name != variant.frozen
        )
        has_derivative = self.subject.differentiable and self.dtype not in INTEGRAL
        wrt = wrt if has_derivative and any(is_float(values[name]) for name in graph.outputs) else ()
        seeded = [name for name in graph.outputs if is_float(values[name]) and variant.method != "forward_mode"]
        if not (variant.backward and wrt):
            wrt, seeded = wrt if "grad_mode" in options else (), []
        call = Call(
            inputs={name: leaves[name] for name in graph.inputs},
            cotangents={name: self._direction(rng, name, values[name].shape) for name in seeded},
            tangents={name: self._direction(rng, name, leaves[name].shape) for name in wrt if variant.method != "run"},
            wrt=wrt,
            layouts=dict(variant.layouts),
            shards=dict(variant.shards),
            **options,
        )
        shaped = replace(graph, dtype=self.float_dtype, shapes={name: value.shape for name, value in values.items()})
        weights = {name: leaves[name] for name in (*graph.params, *graph.buffers)}
        return ConcreteCase(shaped, weights, call, variant.method, variant.meets_kinks, extreme=variant.extreme)

    def _draw(self, rng: Generator, fixed: Generator) -> dict[str, Array]:
        if self.dtype in INTEGRAL:
            drawn = draw_integers(self.blueprint, self.dtype, self.variant, rng, fixed)
            return {name: self._laid_out(name, values) for name, values in drawn.items()}
        leaves: dict[str, Array] = {}
        position = 0
        for name, spec in self.blueprint.leaves.items():
            domain = spec.domain
            values = np.asarray(domain.draw(rng if domain.seeded else fixed, spec.shape))
            if self.variant.values and domain.allows and spec.differentiable:
                changed = self.variant.values(values, position, fixed)
                values = np.where(self._is_legal(domain.allows, round_to(changed, self.dtype)), changed, values)
                position += 1
            leaves[name] = self._laid_out(name, values)
        if self.variant.copied:
            leaves[self.variant.copied[0]] = leaves[self.variant.copied[1]]
        return leaves

    def _is_legal(self, allows: Callable[[Array], Array], values: Array) -> Array:
        """NaN and infinity may come to an input without a bound. IEEE 754 rules on what is out of bounds, too."""
        if not self.variant.extreme:
            return allows(values)
        return np.asarray(allows(np.nan_to_num(values, nan=np.finfo(values.dtype).max)) | self.subject.ieee)

    def _direction(self, rng: Generator, name: str, shape: Shape) -> Array:
        values, leaf = direction(rng, shape), self.blueprint.leaves.get(name)
        return self._laid_out(name, leaf.domain.tangent(values) if leaf else values)

    def _laid_out(self, name: str, values: Array) -> Array:
        return round_to(self.variant.laid_out(name, values), self.float_dtype)


def generator(key: str, seed: int | None = None) -> Generator:
    return np.random.default_rng([zlib.crc32(key.encode()), *([] if seed is None else [1, seed])])


def direction(rng: Generator, shape: Shape) -> Array:
    """Random and signed, with no element so small that a fault could hide behind it."""
    values = rng.uniform(-1, 1, shape)
    return np.asarray(values + np.copysign(0.5, values))


@functools.lru_cache(maxsize=2**15)
def _blueprint(
    subject: Subject,
    base: Sample,
    wiring: tuple[tuple[str, str | None], ...],
    rewrite: Callable[[Blueprint], Blueprint] | None,
) -> Blueprint:
    return rewrite(_blueprint(subject, base, wiring, None)) if rewrite else blueprint(subject, base, wiring)
