"""A user's function or model with its example inputs, as a function from arrays to arrays."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dlconform._compare.function import ArrayFunction, wide
from dlconform._inprocess import trees
from dlconform._inprocess.backends import reseed
from dlconform._inprocess.errors import BadType, BadValue
from dlconform._inprocess.interface import InProcessBackend, ModelHandle
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, is_float, stored_like
from dlconform._model.graph import Array

_OUTLIER = 1e3


@dataclass(frozen=True, kw_only=True)
class Program(ArrayFunction):
    backend: InProcessBackend
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    """The caller's own objects, by name."""
    device: str
    handle: ModelHandle | None = None
    loaded: Tensors = field(default_factory=dict)
    """The weights that the model holds now. Programs that share a handle share this."""
    seed: int | None = None
    """Set before each call of a function that may draw random numbers."""

    def run(self, changes: Tensors | None = None, **options: Any) -> Run:
        inputs = self.values | (changes or {})
        if self.handle:
            for name in self.handle.parameters:
                weight = inputs.pop(name)
                if self.loaded.get(name) is not weight:
                    self.handle.write(name, weight)
                    self.loaded[name] = weight
        return self.backend.run(self._apply, self.call(inputs=inputs, **options), self.device, self.handle)

    def filled(self, tensors: Mapping[str, Any]) -> list[Any]:
        """The arguments, with these in place of the caller's tensors."""
        return [trees.mapped(value, name, tensors.get) for name, value in self.arguments.items()]

    def _apply(self, tensors: dict[str, Any]) -> dict[str, Any]:
        if self.seed is not None:
            reseed(self.backend, self.seed)
        if self.handle:
            self.handle.rewind(self.seed or 0)
        return trees.leaves(self.function(*self.filled(tensors)), "output", self.backend.is_tensor)

    def prepared(self, outputs: Tensors) -> "Program":
        """The program with cotangents for these outputs, and with a seed if it may be random."""
        if not any(is_float(value) and value.size for value in outputs.values()):
            raise BadValue(f"there is no floating-point output to differentiate{_listed(outputs)}")
        _refuse_complex(outputs)
        program = replace(self, cotangents=_cotangents(outputs))
        # A few random bits, as in stochastic depth, can repeat by chance, so try several times.
        repeats = not self.backend.always_seeded and all(same(outputs, self.forward()) for _ in range(8))
        return program if repeats else replace(program, seed=0)

    def movable(self, name: str) -> Array:
        movable = np.array(np.isfinite(self.values[name]))
        for row in self.handle.constant_rows(name) if self.handle else ():
            movable[row] = False
        return movable.ravel()

    def is_random(self) -> bool:
        if self.seed is None:
            return False

        def signature(seed: int) -> Tensors:
            # A mask on zeros shows in the gradient alone. Its values may differ anyway, by atomic adds.
            program = replace(self, seed=seed)
            run = program.run() if self.handle is None else Run(program.forward())
            return run.outputs | {name: np.asarray(g == 0) for name, g in run.gradients.items()}

        first = signature(0)
        return not all(same(first, signature(seed)) for seed in range(1, 5))


def named_arguments(function: Callable[..., Any], inputs: Sequence[Any]) -> dict[str, Any]:
    """The inputs, by the function's parameter names if it has any."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    if len(names) < len(inputs) or "output" in names:
        names = ["input"] if len(inputs) == 1 else [f"input{index}" for index in range(len(inputs))]
    return dict(zip(names, inputs, strict=False))


def tensors_in(backend: InProcessBackend, arguments: Mapping[str, Any]) -> dict[str, Any]:
    found = [trees.leaves(value, name, backend.is_tensor) for name, value in arguments.items()]
    return {path: tensor for some in found for path, tensor in some.items()}


def read_all(backend: InProcessBackend, tensors: Mapping[str, Any]) -> Tensors:
    arrays = {}
    for name, tensor in tensors.items():
        try:
            arrays[name] = backend.read(tensor)
        except Exception as error:
            raise BadType(f"{name} must be a dense tensor that holds values: {described(error)}") from error
    _refuse_complex(arrays)
    return arrays


def same(one: Tensors, other: Tensors) -> bool:
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name], equal_nan=True) for name in one)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"


def _cotangents(outputs: Tensors) -> Tensors:
    """Random and signed. Outliers, such as a mask's -1e9, get less weight, or their rounding would drown the rest."""
    rng = np.random.default_rng(0)
    sizes = {name: np.abs(wide(value)) for name, value in outputs.items() if is_float(value)}
    usable = [size[np.isfinite(size)] for size in sizes.values()]
    least = min((float(size.min()) for size in usable if size.size), default=1.0)
    cotangents = {}
    for name, size in sizes.items():
        draws = rng.uniform(0.5, 1.5, size.shape) * rng.choice([-1, 1], size.shape)
        weight = np.where(np.isfinite(size), 1 / np.maximum(1, size / (_OUTLIER * max(1, least))), 0)
        cotangents[name] = stored_like(draws * weight, outputs[name])
    return cotangents


def _refuse_complex(arrays: Tensors) -> None:
    for name, value in arrays.items():
        if value.dtype.kind == "c":
            raise BadValue(f"{name} is complex. Wrap the function so that it takes and returns real tensors.")


def _listed(outputs: Tensors) -> str:
    found = ", ".join(f"{name} is {dtype_of(value)} of shape {value.shape}" for name, value in outputs.items())
    return f": {found}" if found else ": the result holds no tensor of the inputs' framework"
