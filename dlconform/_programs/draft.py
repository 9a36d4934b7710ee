"""A program under construction. The oracle follows each step, and refuses one that could not be judged."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Builder, make_node
from dlconform._compare.jitter import signed_noise
from dlconform._compare.oracle import ORACLE_NOISE, OracleReference
from dlconform._compare.parts import refitted
from dlconform._model.call import Call
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import FLOATS, SMALLEST_NORMAL, dtype_of, is_float, round_to, widen
from dlconform._model.graph import Array, Graph, Node, Shape
from dlconform._model.inputs import Input
from dlconform._model.mismatch import Key
from dlconform._oracle.evaluation import forward
from dlconform._oracle.registry import SUBJECTS, Subject
from dlconform._oracle.storage import VIEWS, bases, showing_writes
from dlconform._oracle.types import float_dtype
from dlconform._oracle.undefined import undefined_elements
from dlconform._programs.program import specs_of

MOST_NODES = 12
_MOST_AXES = 5
_LARGEST = 1e3
"""Sums and products of such values stay far from overflow, and do not drown the other elements' errors."""
_BARE = ("Neg", "Abs", "Relu", "Exp", "Tanh", "Add", "Mul")
_SLIGHT, _FLATTEST, _STEEPEST = 1e-9, 1e-3, 100
_ROUNDING, _MANY = 1e-5, 256
_ANY_NUMBER = np.array([0.0, -_LARGEST, _LARGEST])


class Rejected(Exception):
    """The step would make the program invalid, or too dull to show a fault."""


@contextmanager
def _rejecting_errors() -> Iterator[None]:
    """A reference has no checks of its own, so a shape that does not fit may raise anything."""
    try:
        yield
    except Exception:
        raise Rejected from None


class Draft(Builder):
    """A Builder whose values are known as it goes. `add` raises Rejected, and `attempt` undoes what led to that."""

    def __init__(self, rng: Generator, dtype: str, entries: Collection[str], training: bool, gradients: bool) -> None:
        """`entries` holds the keys of the backend's operator table that the program may use."""
        super().__init__()
        self.rng, self.dtype, self.entries, self.training = rng, dtype, entries, training
        self.gradients = gradients
        self.values: Tensors = {}
        """What each leaf and each result holds by now."""
        self.most_elements = 2048
        self._drawn: Tensors = {}

    @property
    def nodes(self) -> Sequence[Node]:
        return self._nodes

    @property
    def leaves(self) -> Mapping[str, Input]:
        return self._leaves

    @property
    def subjects(self) -> Mapping[str, Subject]:
        """The catalog."""
        return SUBJECTS

    def shape(self, name: str) -> Shape:
        return self.values[name].shape

    def base(self, name: str) -> str:
        """The value that owns this one's memory."""
        return bases(Graph(tuple(self._nodes), (), ())).get(name, name)

    def require(self, condition: object) -> None:
        if not condition:
            raise Rejected

    def attempt(self, step: Callable[["Draft"], object]) -> bool:
        """Take the step, or leave the draft as it was."""
        before = list(self._nodes), dict(self._leaves), dict(self.values)
        try:
            step(self)
        except Rejected:
            self._nodes, self._leaves, self.values = before
            return False
        return True

    def leaf(self, spec: Input) -> str:
        """A new input, with values from its domain."""
        self.require(0 < np.prod(spec.shape) <= self.most_elements)
        name = f"x{len(self._leaves)}"
        with _rejecting_errors():  # a domain may know only its sample's shape
            self._leaves[name], self._drawn[name] = spec, round_to(spec.domain.draw(self.rng, spec.shape), self.dtype)
        self.require(self._drawn[name].shape == spec.shape)
        self.values[name] = widen(self._drawn[name])
        return name

    def add(self, op: str, /, *inputs: str | None, name: str = "", into: str | None = None, **attrs: Any) -> Any:
        """It also takes a Node's `in_axes`."""
        in_axes = attrs.pop("in_axes", ())
        with _rejecting_errors():
            node = replace(make_node(op, f"{op.lower()}{len(self._nodes)}", inputs, attrs), into=into, in_axes=in_axes)
        self.require(node.entry in self.entries and len(self._nodes) < MOST_NODES)
        self.require(self._has_one_dtype(node) and not self._shares_state(node))
        self.require(all(self._admits(node, position, each) for position, each in enumerate(node.inputs) if each))
        self.require(self._has_clear_winners(node) if SUBJECTS[op].exact else self._is_well_conditioned(node))
        self.values = self._values_after(node)
        self.require(all(self._is_telling(self.values[each]) for each in node.outputs))
        if not node.into:
            with _rejecting_errors():
                alone = Graph((node,), node.operands, node.outputs)
                self.require(not undefined_elements(alone, self.values, training=self.training))
        self._nodes.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def follow(self, node: Node, attribute: str, offset: float) -> None:
        """Have the function compute this attribute from `Call.scalar`."""
        self._nodes = [
            replace(each, follows=each.follows | {attribute: offset}) if each.name == node.name else each
            for each in self._nodes
        ]

    def program(self, outputs: Sequence[str], **options: Any) -> ConcreteCase:
        """The finished case. `options` holds fields of its Call."""
        used = {name for node in self._nodes for name in node.operands}
        leaves = {name: self._drawn[name] for name in self._leaves if name in used}
        wrt = [name for name in leaves if self.gradients and self._leaves[name].differentiable]
        wrt = [name for name in wrt if self.rng.random() < 0.85] or wrt[:1]
        graph = showing_writes(Graph(tuple(self._nodes), tuple(leaves), tuple(outputs), dtype=self.dtype))
        unseeded = dict.fromkeys(graph.outputs if wrt else (), np.zeros(0))
        call = Call(leaves, unseeded, tuple(wrt), training=self.training, **options)
        with _rejecting_errors():
            case = refitted(ConcreteCase(graph, {}, call, is_generated=True), graph, leaves)
            self.require(bool(case.call.cotangents) == self.gradients and _can_be_judged(OracleReference(case)))
        return case

    def _dtype_of(self, name: str) -> str:
        values = self.values[name]
        return (
            float_dtype(Graph(tuple(self._nodes), (), (), dtype=self.dtype), name)
            if is_float(values)
            else dtype_of(values)
        )

    def _has_one_dtype(self, node: Node) -> bool:
        """Frameworks promote mixed dtypes each in their own way, as they do integers with a float attribute.

        Indices and masks do not count.
        """
        subject = SUBJECTS[node.op]
        data = (name for at, name in enumerate(node.inputs) if name and at not in subject.index_inputs)
        found = {self._dtype_of(name) for name in (*data, node.into) if name}
        # A table makes its constants in the program's dtype, so after a cast to another float it must need none.
        fits = not found & {*FLOATS} - {self.dtype} or node.op in VIEWS or (node.op in _BARE and not node.changed)
        fits &= found <= {*FLOATS} or not any(isinstance(node.attrs[name], float) for name in node.changed)
        return subject.converts or (len(found) <= 1 and found <= {*subject.dtypes} and fits)

    def _shares_state(self, node: Node) -> bool:
        """Whether two operands are one input that a framework may update, as it does running statistics."""
        nodes = [*self._nodes, node]
        uses = Counter(name for each in nodes for name in each.operands)
        return self.training and any(
            uses[name] > 1
            for each in nodes
            for role, name in zip(SUBJECTS[each.op].input_names(len(each.inputs)), each.inputs, strict=False)
            if name and role in SUBJECTS[each.op].updates
        )

    def _admits(self, node: Node, position: int, name: str) -> bool:
        """Whether the value lies in a domain that the operator's samples give to this input."""
        values, own = self.values[name], self._leaves.get(name)
        if own and values.dtype.kind == "i" and not any(name in each.inputs for each in self._nodes):
            return True  # indices that were drawn for this node
        if not (own or is_float(values)):  # a computed integer is no index, as nothing keeps it in range
            is_mask = values.dtype == bool and node.op == "Where"
            return is_mask or position not in SUBJECTS[node.op].index_inputs
        # The framework's own mask decides what follows a dropout.
        probes = (values, _ANY_NUMBER) if self._is_random else (values,)
        for spec in specs_of(node, position):
            allows = spec.domain.allows
            if own and (own.domain.name, own.differentiable) == (spec.domain.name, spec.differentiable):
                return self._is_unwritten(name) or bool(allows and allows(values).all())
            if allows and spec.differentiable and is_float(values) and all(allows(each).all() for each in probes):
                return True
        return False

    def _is_unwritten(self, leaf: str) -> bool:
        return not any(node.into and self.base(node.into) == leaf for node in self._nodes)

    @property
    def _is_random(self) -> bool:
        return any(node.drops(self.training) for node in self._nodes)

    def _forward(self, graph: Graph, leaves: Tensors) -> Tensors:
        with _rejecting_errors():
            return forward(graph, leaves, training=self.training)

    def _as_input_grows(self, node: Node, steps: Sequence[float]) -> list[Array]:
        """Its first result, with its first float input off by each of these shares. Empty if it has no such input."""
        leaves = {name: self.values[name] for name in node.inputs if name}
        first = next((name for name in leaves if is_float(leaves[name])), None)
        if first is None:
            return []
        graph = Graph((replace(node, into=None),), tuple(leaves), node.outputs, dtype=self.dtype)
        noise = signed_noise(np.random.default_rng(0), leaves[first].shape, 0.1)
        moved = (leaves | {first: leaves[first] * (1 + step * noise)} for step in steps)
        return [self._forward(graph, each)[node.outputs[0]] for each in moved]

    def _has_clear_winners(self, node: Node) -> bool:
        """Whether rounding leaves alone which of many elements it picks. Jitter would try only a few of those."""
        size = self.values[node.operands[0]].size
        if not (
            self.gradients and size > _MANY and (results := self._as_input_grows(node, (-_ROUNDING, 0, _ROUNDING)))
        ):
            return True
        below, result, above = results
        is_pick = is_float(result) and size > _MANY * result.size
        return not is_pick or bool(np.allclose(below + above, 2 * result, rtol=_SLIGHT, atol=0))

    def _is_well_conditioned(self, node: Node) -> bool:
        """Whether the result follows its first input, and not too steeply. A norm of equal elements does neither.

        With gradients it must not be nearly flat either, as a normalization over two elements is.
        """
        if not (results := self._as_input_grows(node, (0.0, _SLIGHT, 0.5))):
            return True
        result, near, far = results
        if not (is_float(result) and result.size and np.isfinite(result).all()):
            return True  # for `_is_telling` to say
        size = np.abs(result).max()
        follows = not np.abs(far - result).max() <= _SLIGHT * size
        slope = np.abs(near - result).max() / (_SLIGHT * size or 1)
        is_residue = self.gradients and 0 < slope < _FLATTEST
        return bool(follows and slope <= _STEEPEST and not is_residue)

    def _values_after(self, node: Node) -> Tensors:
        if node.into or any(each.into for each in self._nodes):  # what a write changes depends on all the views so far
            leaves = {name: self._drawn[name] for name in self._leaves}
            graph = showing_writes(Graph((*self._nodes, node), tuple(leaves), node.outputs, dtype=self.dtype))
        else:
            leaves = {name: self.values[name] for name in node.operands}
            graph = Graph((node,), tuple(leaves), node.outputs, dtype=self.dtype)
        values = self.values | self._forward(graph, leaves)
        if node.drops(self.training):
            kept = values[node.outputs[0]]
            self.require(kept.all() and not graph.writes)  # its mask is read from its zeros
            values[node.outputs[0]] = kept * (self.rng.random(kept.shape) < 0.5) * 2
        return values

    def _is_telling(self, values: Array) -> bool:
        """A constant tensor would hide the faults before it and after it."""
        if not (0 < values.size <= self.most_elements and values.ndim <= _MOST_AXES):
            return False
        if not is_float(values):
            return not self._is_random and (values.size < 3 or values.min() < values.max())
        sizes = np.abs(values)
        if ((sizes > 0) & (sizes < max(SMALLEST_NORMAL[self.dtype], _LARGEST**-4))).any():  # it might underflow
            return False
        peak = sizes.max()
        return bool(1 / _LARGEST < peak < _LARGEST and (values.size < 3 or np.ptp(values) > peak / _LARGEST))


def _can_be_judged(reference: OracleReference) -> bool:
    """Whether each tensor is finite, and so little moved by rounding that a fault would show."""
    keys = [*reference.keys("outputs"), *reference.keys("gradients")]
    return all(_is_stable(reference, key) for key in keys)


def _is_stable(reference: OracleReference, key: Key) -> bool:
    tolerance = reference.narrowest(key)
    if not np.isfinite(tolerance.value).all():
        return False
    if not tolerance.budget.any():  # integers, and results that are only moved, are compared exactly
        return reference.is_only_moved(key.name) or not reference.spread(key, 1).any()
    return not tolerance.widened(2 * reference.spread(key, 1)).is_void(ORACLE_NOISE)
