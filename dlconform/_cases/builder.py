"""Builds graphs from the catalog's operators."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dlconform._model.errors import UsageError, unknown_name
from dlconform._model.graph import Graph, Node
from dlconform._model.inputs import Input
from dlconform._model.samples import Sample, frozen
from dlconform._oracle.registry import REQUIRED, SUBJECTS, Subject
from dlconform._oracle.storage import showing_writes


@dataclass(frozen=True)
class Blueprint:
    """A graph without values yet, and what each of its leaves may hold."""

    graph: Graph
    leaves: dict[str, Input]


class Builder:
    """`net.Relu(x)` adds a node and returns its output's name, or a tuple of names. `name=` names the node.

    `into=` writes the result to a value: `net.Relu(x, into=x)` works in place.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._leaves: dict[str, Input] = {}
        self._roles: dict[str, list[str]] = {"inputs": [], "params": [], "buffers": []}

    def input(self, name: str, spec: Input) -> str:
        return self._leaf("inputs", name, spec)

    def param(self, name: str, spec: Input) -> str:
        return self._leaf("params", name, spec)

    def buffer(self, name: str, spec: Input) -> str:
        return self._leaf("buffers", name, Input(spec.shape, spec.domain, differentiable=False))

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op.startswith("_"):
            raise AttributeError(op)
        return functools.partial(self.add, op)

    def add(self, op: str, /, *inputs: str | None, name: str = "", into: str | None = None, **attrs: Any) -> Any:
        node = replace(make_node(op, name or f"{op.lower()}{len(self._nodes)}", inputs, attrs), into=into)
        self._nodes.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def finish(self, outputs: str | Sequence[str]) -> Blueprint:
        names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        inputs, params, buffers = (tuple(leaves) for leaves in self._roles.values())
        return Blueprint(showing_writes(Graph(tuple(self._nodes), inputs, names, params, buffers)), dict(self._leaves))

    def _leaf(self, role: str, name: str, spec: Input) -> str:
        if name not in self._leaves:
            self._leaves[name] = spec
            self._roles[role].append(name)
        return name


def make_node(op: str, name: str, inputs: Sequence[str | None], attrs: dict[str, Any]) -> Node:
    """A node with its defaults filled in. Its outputs are `NAME_out`, or `NAME_out0`, `NAME_out1` and so on."""
    subject = SUBJECTS.get(op)
    if subject is None or subject.kind != "operator":
        raise unknown_name("operator", op, [other.name for other in SUBJECTS.values() if other.kind == "operator"])
    full = {**subject.defaults, **{key: frozen(value) for key, value in attrs.items()}}
    for key, value in full.items():
        if key not in subject.defaults or value is REQUIRED:
            raise UsageError(f"{op} {'needs the' if value is REQUIRED else 'has no'} attribute {key}")
    count = subject.outputs(full) if callable(subject.outputs) else subject.outputs
    outputs = tuple(f"{name}_out{position if count > 1 else ''}" for position in range(count))
    changed = tuple(key for key in full if full[key] != subject.defaults[key])
    absent = (None,) * (len(subject.input_names(len(inputs))) - len(inputs))
    return Node(name, op, (*inputs, *absent), outputs, full, changed)


def blueprint(subject: Subject, base: Sample, wiring: Sequence[tuple[str, str | None]] = ()) -> Blueprint:
    """The graph of one sample. `wiring` feeds an input from another one, or from None to leave it out."""
    net = Builder()
    specs = dict(zip(subject.input_names(len(base.inputs)), base.inputs, strict=False))
    sources = [dict(wiring).get(name, name) for name in specs]
    inputs = [net.input(name, spec) if name and (spec := specs[name]) else None for name in sources]
    if subject.kind == "operator":
        return net.finish(net.add(subject.key, *inputs, name=subject.name.lower(), **base.attrs))
    return net.finish(subject.function(net, *inputs, **base.attrs))
