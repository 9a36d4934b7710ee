"""The values that pass between a model's modules, and their cotangents, in the order in which they are computed."""

import collections
import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dlconform._inprocess import trees
from dlconform._inprocess.program import Program
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float


@dataclass
class ModuleCall:
    """One call of a submodule. `inputs` and `outputs` are keys of `Trace.values`."""

    module: str
    kind: str
    caller: str
    """The module that made the call. Empty for the model itself."""
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.module} ({self.kind})"


class Trace:
    """One forward pass. A module inside a compiled graph does not appear."""

    def __init__(self, program: Program, changes: Tensors | None = None) -> None:
        self.calls: list[ModuleCall] = []
        """In the order in which they end."""
        self.values: Tensors = {}
        self._backend, self._open = program.backend, list[tuple[ModuleCall, int]]()
        self._counts = collections.Counter[str]()
        self.outputs = replace(program, observer=self).forward(changes)

    def layer_outputs(self) -> Tensors:
        """By a label for people. A layer that runs twice appears twice."""
        outputs, counts = {}, collections.Counter[str]()
        for call in self.calls:
            for key in call.outputs:
                counts[call.label] += 1
                outputs[f"{call.label} #{counts[call.label]}" if counts[call.label] > 1 else call.label] = self.values[
                    key
                ]
        return outputs

    def watching(self, tensors: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def enter(self, module: str, kind: str, arguments: Any) -> Any:
        call, count = ModuleCall(module, kind, self._open[-1][0].module if self._open else ""), self._counts[module]
        self._counts[module] += 1
        call.inputs = self._record(arguments, _key(module, count, "input"))
        self._open.append((call, count))
        return arguments

    def leave(self, module: str, result: Any) -> Any:
        call, count = self._open.pop()
        while call.module != module:  # the model has caught an error of the modules above this one
            call, count = self._open.pop()
        call.outputs = self._record(result, _key(module, count, "output"))
        self.calls.append(call)
        return result

    def _record(self, tree: Any, prefix: str) -> list[str]:
        keys, seen = [], set()
        for key, tensor in trees.leaves(tree, prefix, self._backend.is_tensor).items():
            try:
                values = self._backend.read(tensor)
            except Exception:  # symbolic
                continue
            if is_float(values) and id(tensor) not in seen:
                seen.add(id(tensor))
                self.values[key] = values
                keys.append(key)
        return keys


def tapped_run(program: Program, trace: Trace, keys: Collection[str]) -> Run:
    """A run whose gradients also hold the cotangent of each of these values.

    Each has a tensor of zeros added to it, whose gradient is that cotangent in any framework.
    """
    zeros = {key: np.zeros_like(trace.values[key]) for key in keys}
    return replace(program, values=program.values | zeros, wrt=(*program.wrt, *zeros), observer=Taps()).run()


class Taps:
    """Adds the program's inputs that are named after values between modules to those values."""

    def __init__(self, captured: Collection[str] = ()) -> None:
        self._captured = captured
        self._tensors: Mapping[str, Any] = {}
        self._counts = collections.Counter[tuple[str, str]]()
        self._forward = True
        self.seen: dict[str, Any] = {}
        """The `captured` values, as tensors of the framework."""

    @contextlib.contextmanager
    def watching(self, tensors: Mapping[str, Any]) -> Iterator[None]:
        self._tensors, self._forward, self.seen = tensors, True, {}
        self._counts.clear()
        yield
        self._forward = False

    def enter(self, module: str, kind: str, arguments: Any) -> Any:
        return self._tapped(module, "input", arguments)

    def leave(self, module: str, result: Any) -> Any:
        return self._tapped(module, "output", result)

    def _tapped(self, module: str, side: str, tree: Any) -> Any:
        # Checkpointing repeats calls during the backward pass, the last one first.
        self._counts[module, side] += 1 if self._forward else -1
        count, made = self._counts[module, side] - self._forward, dict[int, Any]()

        prefix = _key(module, count, side)
        if not any(key.startswith(prefix) for key in (*self._captured, *self._tensors)):
            return tree

        def tap(key: str, leaf: Any) -> Any:
            if key in self._captured:
                self.seen[key] = leaf * 1  # a copy, since the model may go on to write to it
            if key in self._tensors:
                made[id(leaf)] = leaf + self._tensors[key]
            return made.get(id(leaf), leaf)

        return trees.mapped(tree, prefix, tap)


def _key(module: str, count: int, side: str) -> str:
    return f"{module}#{count} {side}"
