"""Variants that rewrite a sample's graph: to write its result to a destination, or to map it over a batch."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Blueprint, make_node
from dlconform._cases.variants import Variant, can_lay_out
from dlconform._model.concrete import ConcreteCase
from dlconform._model.graph import Array, Shape
from dlconform._model.inputs import Domain, Input
from dlconform._model.target import Capability
from dlconform._oracle.registry import Subject

_DESTINATION = "out"
_UNWRITTEN = Domain("NaN", lambda rng, shape: np.full(shape, np.nan), lambda values: np.full(values.shape, True))
# A view's axis, and its step along it. It starts at the second element, and ends before the last.
_VIEWS = {"offset": (0, 1), "strided": (-1, 2)}
_BATCH = 3


def write_variants(subject: Subject, plain: ConcreteCase) -> Iterator[Variant]:
    """In place, with gradients, and by `out=`: to a whole tensor, a transposed one, and views inside a larger one."""
    graph = plain.graph
    if subject.kind != "operator" or subject.implementations or tuple(plain.call.cotangents) != graph.outputs[:1]:
        return
    first, shape = graph.nodes[0].inputs[0], graph.shapes[graph.outputs[0]]
    fits = first in plain.call.wrt and graph.shapes[str(first)] == shape
    forms = {"in-place": str(first), "out": _DESTINATION} if fits else {"out": _DESTINATION}
    for form, into in forms.items() if len(graph.outputs) == 1 else ():
        rewrite = functools.partial(_writing, into=into, shape=shape)
        whole = Variant(form, Capability.WRITES, rewrite=rewrite, backward=form == "in-place", optional=True)
        yield whole
        if can_lay_out("transposed", shape):
            yield replace(whole, name=f"{form}:transposed", needs=Capability.LAYOUTS, layouts={into: "transposed"})
        for view in _VIEWS if shape else ():
            inside = functools.partial(rewrite, view=view)
            yield replace(whole, name=f"{form}:{view}", needs=Capability.LAYOUTS, rewrite=inside)


def _writing(plain: Blueprint, into: str, shape: Shape, view: str = "") -> Blueprint:
    """The one output is all of the destination's memory, so a view's neighbours are judged too."""
    spec = plain.leaves.get(into, Input(shape, _UNWRITTEN, differentiable=False))
    node, viewing = replace(plain.graph.nodes[0], into=into), []
    if view:
        axis, step = _VIEWS[view]
        spec = _surrounded(spec, axis % len(shape), step)
        viewing = [make_node("Slice", "view", [into], {"starts": [1], "ends": [-1], "axes": [axis], "steps": [step]})]
        (part,) = viewing[0].outputs
        node = replace(node, inputs=tuple(part if name == into else name for name in node.inputs), into=part)
    leaves = plain.leaves | {into: spec}
    return Blueprint(replace(plain.graph, nodes=(*viewing, node), inputs=tuple(leaves), outputs=(into,)), leaves)


def _surrounded(spec: Input, axis: int, step: int) -> Input:
    """A larger input, of which `[1:-1:step]` along the axis is this one. NaN beside it would hide a write."""

    def draw(rng: Generator, shape: Shape) -> Array:
        whole = 2 * rng.standard_normal(shape)
        whole[(*[slice(None)] * axis, slice(1, -1, step))] = spec.domain.draw(rng, spec.shape)
        return whole

    shape = (*spec.shape[:axis], spec.shape[axis] * step + 2, *spec.shape[axis + 1 :])
    return replace(spec, shape=shape, domain=Domain(spec.domain.name, draw, spec.domain.allows))


def vmap_variants(plain: ConcreteCase) -> Iterator[Variant]:
    """Over every input but masks, with gradients. Then over the first input's second axis, without them."""
    inputs = {name: values for name, values in plain.call.inputs.items() if values.dtype != bool}
    if not inputs or plain.graph.buffers:  # running statistics have no meaning for a batch of batches
        return
    first = next(iter(inputs))
    every = Variant(
        "vmap", Capability.VMAP, rewrite=functools.partial(_mapped, dict.fromkeys(inputs, 0)), optional=True
    )
    yield every
    alone = functools.partial(_mapped, {first: min(1, inputs[first].ndim)})
    yield replace(every, name="vmap:first-input", rewrite=alone, backward=False)


def _mapped(axes: dict[str, int], plain: Blueprint) -> Blueprint:
    leaves = plain.leaves | {name: _stacked(plain.leaves[name], axis) for name, axis in axes.items()}
    mapped, nodes = dict(axes), []
    for node in plain.graph.nodes:
        in_axes = tuple(mapped.get(name or "") for name in node.inputs) if mapped.keys() & node.inputs else ()
        mapped |= dict.fromkeys(node.outputs if in_axes else (), 0)
        nodes.append(replace(node, in_axes=in_axes))
    return Blueprint(replace(plain.graph, nodes=tuple(nodes)), leaves)


def _stacked(spec: Input, axis: int) -> Input:
    def draw(rng: Generator, shape: Shape) -> Array:
        return np.stack([spec.domain.draw(rng, spec.shape) for _ in range(_BATCH)], axis)

    shape = (*spec.shape[:axis], _BATCH, *spec.shape[axis:])
    return replace(spec, shape=shape, domain=replace(spec.domain, draw=draw))
