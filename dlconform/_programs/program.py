"""A program as a case: a graph with fixed values, and the words by which known defects and a search tell it."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dlconform._cases.builder import Blueprint
from dlconform._cases.cases import Case
from dlconform._cases.variants import Variant
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import is_float, storable
from dlconform._model.graph import Graph, Node
from dlconform._model.inputs import Input, real
from dlconform._model.samples import Sample
from dlconform._model.target import Capability
from dlconform._oracle.registry import SUBJECTS, Subject
from dlconform._oracle.storage import bases

TRAITS = (
    *("gradients", "no-gradients", "twins", "long", "writes", "writes-input", "writes-view"),
    *("overwritten", "called-before", "resized", "rescaled", "dropout", "vmap"),
)
"""What a program may have, apart from `A>B` for each operator B that takes a result of A."""
_NEEDS = {
    **dict.fromkeys(("called-before", "overwritten", "dropout"), Capability.CALLS),
    "vmap": Capability.VMAP,
    "offset": Capability.OFFSETS,
}
_LONG = 64
_BEYOND_EVERY_PROFILE = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Program(Case):
    """Its values are part of it, so `--seed` does not change them."""

    name: str
    """Such as `Program(seed=3,number=17)`. A shrunk program keeps the name of the one that it came from."""
    case: ConcreteCase
    is_shrunk: bool = False
    batch: tuple[str, ...] = ()
    """The ids of the programs that it was shrunk from, if they failed only as one graph."""

    @functools.cached_property
    def id(self) -> str:
        return f"{self.name}/{self.dtype}"

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        """Each input has the domain that the first operator to take it would draw it from."""
        graph = self.case.graph
        leaves: dict[str, Input] = {}
        for node in graph.nodes[::-1]:
            taken = ((position, name) for position, name in enumerate(node.inputs) if name in graph.inputs)
            leaves |= {str(name): next(specs_of(node, position), real()) for position, name in taken}
        return Blueprint(
            graph, {name: replace(leaves.get(name, real()), shape=graph.shapes[name]) for name in graph.inputs}
        )

    @functools.cached_property
    def attrs(self) -> dict[str, Any]:
        first, *others = self.case.graph.nodes
        return {} if others else first.attrs

    @functools.cached_property
    def traits(self) -> frozenset[str]:
        """Those of TRAITS, those that its nodes would have as cases of their own, and `A>B`."""
        graph = self.case.graph
        own = (trait for node in graph.nodes for trait in _node_traits(graph, node))
        return frozenset({*own, *structure_of(self.case), "training" if self.case.call.training else "inference"})

    @property
    def runs_alone(self) -> bool:
        return self.is_shrunk or self.variant.needs is Capability.CALLS  # a shrunk one would fail its batch

    def concrete(self, seed: int, arithmetic: str = "") -> ConcreteCase:
        return self.case.stored_as(storable(arithmetic)).stored_as(self.dtype) if arithmetic else self.case


def program_of(name: str, case: ConcreteCase, is_shrunk: bool = False) -> Program:
    """A shrunk program's subject is its operators, so that failures which shrink alike are one cause in a report."""
    call = case.call
    title = "+".join(sorted(node.op for node in case.graph.nodes)) if is_shrunk else "Program"
    features = {*structure_of(case), *call.layouts.values()}
    needs = next((need for feature, need in _NEEDS.items() if feature in features), None)
    needs = needs or (Capability.LAYOUTS if call.layouts else None)
    layouts = [f"{each}:{'inputs' if key in call.inputs else 'cotangent'}" for key, each in call.layouts.items()]
    # Known defects name the variant that brings their fault out in the catalog.
    zeros = ["zeros" for values in call.inputs.values() if is_float(values) and not values.all()]
    variant = Variant([*layouts, *zeros, ""][0] if is_shrunk else "", needs, backward=bool(call.wrt))
    base = Sample((), {}, training=call.training)
    return Program(
        _subject(title),
        base,
        case.graph.dtype,
        variant,
        tier=_BEYOND_EVERY_PROFILE,
        name=name,
        is_shrunk=is_shrunk,
        case=replace(case, is_generated=True),
    )


@functools.cache
def _subject(title: str) -> Subject:
    return Subject(title, "program", program_of, ())


def specs_of(node: Node, position: int) -> Iterator[Input]:
    """What the operator's ordinary samples give to one input: those with the node's attributes, or else the first.

    That one has as many outputs, since TopK's indices need values that differ.
    """
    subject = SUBJECTS[node.op]
    plain = (base for base in subject.samples if not base.traits and subject.defaults | base.attrs == node.attrs)
    count = subject.outputs
    alike = (
        base
        for base in subject.samples
        if not callable(count) or count(subject.defaults | base.attrs) == len(node.outputs)
    )
    for base in list(plain) or [next(alike, subject.samples[0])]:
        last = len(base.inputs) - 1
        variadic = position > last and len(subject.input_names(position + 1)) > len(subject.input_names(last + 1))
        specs = base.inputs[last:] if variadic else base.inputs[position : position + 1]
        yield from filter(None, specs)


def _node_traits(graph: Graph, node: Node) -> Iterator[str]:
    subject = SUBJECTS[node.op]
    # Shrinking takes attributes away, so a sample may have more than the node.
    alike = (base for base in subject.samples if all(base.attrs.get(key) == node.attrs[key] for key in node.changed))
    yield from (trait for base in alike if node.changed for trait in base.traits)
    for role, name in zip(subject.input_names(len(node.inputs)), node.inputs, strict=False):
        yield from [f"{'with' if name else 'without'}:{role}"] if role in subject.optional else ()
    shapes = [graph.shapes[name] for name in node.inputs if name]
    yield from (f"rank:{len(shape)}" for shape in shapes[:1])
    yield from ["scalar"] if () in shapes else ()
    yield from ["vector"] if 1 in map(len, shapes) else ()
    yield from ["broadcast"] if len(set(shapes)) > 1 else ()


def structure_of(case: ConcreteCase) -> set[str]:
    """The case's TRAITS, and `A>B`."""
    graph, call = case.graph, case.call
    makers, owners = {name: node.op for node in graph.nodes for name in node.outputs}, bases(graph)
    written = [node.into for node in graph.nodes if node.into]
    pairs = itertools.combinations(graph.nodes, 2)
    facts = {
        "gradients" if call.wrt else "no-gradients": True,
        "twins": any(one.op == other.op and set(one.inputs) == set(other.inputs) for one, other in pairs),
        "long": any(size > _LONG for shape in graph.shapes.values() for size in shape),
        "writes": written,
        "writes-input": any(owners.get(name, name) in graph.inputs for name in written),
        "writes-view": any(name in owners for name in written),
        "vmap": any(node.in_axes for node in graph.nodes),
        "overwritten": call.overwritten,
        "called-before": call.before,
        "resized": any(each.sizes for each in call.before),
        "rescaled": any(each.scalar != call.scalar for each in call.before),
        "dropout": any(node.drops(call.training) for node in graph.nodes),
    }
    edges = {f"{makers[name]}>{node.op}" for node in graph.nodes for name in node.operands if name in makers}
    return edges | {trait for trait, holds in facts.items() if holds}
