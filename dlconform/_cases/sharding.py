"""The catalog's cases with their inputs sharded over a mesh. Only sharded targets get them."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from dlconform._cases.cases import Case
from dlconform._cases.dimensions import is_elementwise
from dlconform._cases.variants import Variant
from dlconform._model.graph import Shape
from dlconform._model.target import Capability
from dlconform._oracle.registry import Subject


def sharded(names: list[str], axis: int, halved: bool = False) -> Variant:
    """These inputs are split along the axis, over all ranks or over two. The others are replicated."""
    name = f"{'halved' if halved else 'sharded'}:{','.join(names)}:{axis}"
    return Variant(name, Capability.SHARDS, shards=dict.fromkeys(names, axis), options={"ranks": 2} if halved else {})


@functools.cache
def sharded_cases(subject: Subject) -> list[Case]:
    """An operator's. Tier 0 has at most one, tier 1 those that reduce all rows to a scalar, and tier 2 the rest."""
    samples = subject.samples if subject.kind == "operator" else ()
    in_float32 = (Case(subject, base) for base in samples if "float32" in (base.dtypes or subject.dtypes))
    plain = [case for case in in_float32 if _shapes(case)]
    found = [(plain[0], *each) for each in _along_each_axis(plain[0])] if plain else []
    # Frameworks take other paths for even shards. Each set of optional inputs gets the first sample that has them.
    even = [case for case in plain if (rows := _first(case)[1][0]) and rows % 2 == 0]
    for case in {tuple(case.blueprint.leaves): case for case in reversed(even)}.values():
        name, tier = _first(case)[0], 1 if _gives_a_scalar(case) else 2
        found.append((case, sharded([name], 0, halved=True), tier))
        found += [] if case is plain[0] else [(case, sharded([name], 0), tier)]
    return [replace(case, variant=variant, tier=tier) for case, variant, tier in found]


def _along_each_axis(plain: Case) -> Iterator[tuple[Variant, int]]:
    shapes, (first, first_shape) = _shapes(plain), _first(plain)
    # The axis that an operator works along needs the most of its ranks.
    worked = plain.attrs.get("axis", plain.attrs.get("axes"))
    worked = worked[0] if isinstance(worked, tuple) and worked else worked
    chosen = first, worked % len(first_shape) if isinstance(worked, int) else 0
    first_tier = 2 if is_elementwise(plain.subject) and len(shapes) == 1 else 0
    for name, shape in shapes.items():
        yield from ((sharded([name], axis), first_tier if (name, axis) == chosen else 2) for axis in range(len(shape)))
    # As in data parallelism.
    batch = [name for name, shape in shapes.items() if shape[0] == first_shape[0]]
    if len(batch) > 1:
        yield sharded(batch, 0), 2


def _shapes(case: Case) -> dict[str, Shape]:
    """Of the inputs that have an axis."""
    leaves = case.blueprint.leaves
    return {name: leaves[name].shape for name in case.blueprint.graph.inputs if leaves[name].shape}


def _first(case: Case) -> tuple[str, Shape]:
    return next(iter(_shapes(case).items()))


def _gives_a_scalar(case: Case) -> bool:
    graph = case.concrete(0).graph
    return graph.shapes[graph.outputs[0]] == ()
