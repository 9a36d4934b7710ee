"""A user's function or model with its example inputs, as a function from arrays to arrays."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol

import numpy as np

from dlconform._compare.function import ArrayFunction, coarsest, wide
from dlconform._inprocess import trees
from dlconform._inprocess.backends import reseed
from dlconform._inprocess.errors import BadType, BadValue, CodeRaised, described, users_code
from dlconform._inprocess.interface import InProcessBackend, Interceptor, ModelHandle
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.randomness import depends_on_seed
from dlconform._inprocess.state import Snapshot
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, is_float, stored_like
from dlconform._model.graph import Array

_OUTLIER = 1e3


class Observer(Interceptor, Protocol):
    def watching(self, tensors: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
        """Surrounds the forward pass, whose inputs are `tensors`."""


@dataclass(frozen=True)
class Arguments:
    """The caller's own objects, by name."""

    positional: Mapping[str, Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    taken: frozenset[str] = frozenset()

    @classmethod
    def of(cls, function: Any, inputs: Sequence[Any], keywords: Mapping[str, Any] | None) -> "Arguments":
        """The inputs get the function's parameter names, if it has any."""
        if not isinstance(keywords, Mapping | None) or not all(isinstance(key, str) for key in keywords or ()):
            raise BadType(f"kwargs must map names to values, but is a {type(keywords).__name__}")
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            parameters = {}.values()
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        if len(names) < len(inputs) or "output" in names[: len(inputs)]:
            names = ["input"] if len(inputs) == 1 else [f"input{index}" for index in range(len(inputs))]
        return cls(dict(zip(names, inputs, strict=False)), dict(keywords or {}))

    def leaves(self, wanted: Callable[[Any], bool]) -> dict[str, Any]:
        named = {**self.positional, **{self._name(key): value for key, value in self.keywords.items()}}
        return {path: leaf for name, value in named.items() for path, leaf in trees.leaves(value, name, wanted).items()}

    def filled(self, tensors: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of a call, with these in place of the caller's tensors."""
        inputs = [trees.mapped(value, name, tensors.get) for name, value in self.positional.items()]
        return inputs, {key: trees.mapped(value, self._name(key), tensors.get) for key, value in self.keywords.items()}

    def snapshot(self, backend: InProcessBackend, others: Sequence[Any] = ()) -> Snapshot:
        """Of the objects that a call gets as they are, and of `others`. It gets copies of the tensors."""
        roots = [*self.positional.values(), *self.keywords.values(), *others]
        copied = set(map(id, self.leaves(backend.is_tensor).values()))
        return Snapshot(backend, roots, lambda value: id(value) in copied)

    def apart_from(self, taken: Collection[str]) -> "Arguments":
        """With names that differ from those of a model's parameters."""
        if set(taken).isdisjoint([*self.positional, *self.keywords]):
            return self
        positional = {f"example {name}": value for name, value in self.positional.items()}
        return replace(self, positional=positional, taken=frozenset(taken))

    def _name(self, keyword: str) -> str:
        return f"kwargs[{keyword!r}]" if keyword in ("output", *self.positional, *self.taken) else keyword


@dataclass(frozen=True, kw_only=True)
class Program(ArrayFunction):
    backend: InProcessBackend
    function: Callable[..., Any]
    arguments: Arguments
    device: str
    progress: Progress
    state: Snapshot
    """The objects that a call may change. They are put back before each one."""
    handle: ModelHandle | None = None
    observer: Observer | None = None
    seed: int | None = None
    """Set before each call of a function that may draw random numbers."""
    writable: Mapping[str, Any] = field(default_factory=dict)
    """The inputs that the function may write to, each with the caller's own tensor."""
    written: tuple[str, ...] = ()
    """Those of them whose values afterwards count as outputs."""
    output_names: tuple[str, ...] = ()
    """For trusted code: the names of the outputs that its own stand for, in order."""

    def run(self, changes: Tensors | None = None, **options: Any) -> Run:
        self.progress.tick()
        self.state.restore()
        inputs = self.values | (changes or {})
        with contextlib.ExitStack() as stack:
            if self.handle:
                for name in self.handle.parameters:
                    self.handle.write(name, inputs.pop(name))
                stack.enter_context(self.handle.running(self.seed or 0))
                if self.observer:
                    stack.enter_context(self.handle.intercepted(self.observer))
            call = self.call(inputs=inputs, **options)
            if self.handle and not call.cotangents:
                stack.enter_context(self.handle.without_reduction())
            return self.backend.run(self.apply, call, self.device, self.handle)

    def apply(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """The function on the framework's tensors."""
        if self.seed is not None:
            reseed(self.backend, self.seed)
        tensors = tensors | {name: self.backend.writable(tensors[name], own) for name, own in self.writable.items()}
        inputs, keywords = self.arguments.filled(tensors)
        with self.observer.watching(tensors) if self.observer else contextlib.nullcontext(), users_code():
            result = self.function(*inputs, **keywords)
        return self.named(trees.leaves(result, "output", self.backend.is_tensor), tensors)

    def named(self, outputs: dict[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A call's outputs under their names, and what it has left in the inputs that count as outputs."""
        if self.output_names and set(outputs) != set(self.output_names):
            if len(outputs) != len(self.output_names):
                raise BadValue(
                    f"the trusted code must return {len(self.output_names)} array(s), one for each tensor that the "
                    f"code under test returns, but returned {len(outputs)}"
                )
            outputs = dict(zip(self.output_names, outputs.values(), strict=True))
        return outputs | {afterwards(name): inputs[name] for name in self.written}

    def as_fields(self) -> dict[str, Any]:
        """To build a program of another class from this one."""
        return {each.name: getattr(self, each.name) for each in fields(Program)}

    def inference(self) -> Tensors:
        """The outputs when nothing needs a gradient."""
        return self.run(cotangents={}, wrt=(), training=False).outputs

    def first_run(self) -> tuple["Program", Tensors]:
        """The program and its outputs. Nothing is marked in it, if it raises on inputs that need gradients."""
        try:
            return self, self.forward()
        except CodeRaised:
            unmarked = replace(self, wrt=())
            return unmarked, unmarked.forward()

    def changed_inputs(self) -> list[str]:
        """Those of `writable` in which a call leaves other values."""
        _, outputs = replace(self, written=tuple(self.writable)).first_run()
        return [name for name in self.writable if not same({"": outputs[afterwards(name)]}, {"": self.values[name]})]

    def with_arithmetic(self) -> "Program":
        """The program, knowing if it computes in a coarser format than it returns."""
        seen = set(self.handle.dtypes() if self.handle else ())
        with contextlib.suppress(CodeRaised), self.backend.watching_dtypes(seen):
            self.forward()
        return replace(self, arithmetic=coarsest([self.arithmetic, *seen]))

    def prepared(self, outputs: Tensors) -> "Program":
        """The program with cotangents for these outputs, and with a seed if it may be random."""
        _refuse_complex(outputs)
        cotangents = _cotangents(outputs) if any(is_float(y) and y.size for y in outputs.values()) else {}
        arithmetic = coarsest([self.arithmetic, *map(dtype_of, (outputs or self.values).values())])
        program = replace(self, cotangents=cotangents, wrt=self.wrt if cotangents else (), arithmetic=arithmetic)
        # A few random bits, as in stochastic depth, can repeat by chance, so try several times.
        repeats = not self.backend.always_seeded and all(same(outputs, self.forward()) for _ in range(8))
        return program if repeats else replace(program, seed=0)

    def cast_to(self, dtype: str) -> "Program":
        """With all floating-point values and cotangents in another format."""
        values, cotangents = (
            {name: np.asarray(value, dtype) if is_float(value) else value for name, value in arrays.items()}
            for arrays in (self.values, self.cotangents)
        )
        return replace(self, values=values, cotangents=cotangents, arithmetic="")

    def forward_only(self) -> "Program":
        return replace(self, wrt=(), cotangents={}, arithmetic=self.dtype)

    def movable(self, name: str) -> Array:
        movable = np.array(np.isfinite(self.values[name]))
        for row in self.handle.constant_rows(name) if self.handle else ():
            movable[row] = False
        return movable.ravel()

    @functools.cached_property
    def is_random(self) -> bool:
        if self.seed is None:
            return False

        def signature(seed: int) -> Tensors:
            # A mask on zeros shows in the gradient alone. Its values may differ anyway, by atomic adds.
            program = replace(self, seed=seed)
            run = program.run() if self.handle is None else Run(program.forward())
            return run.outputs | {name: np.asarray(g == 0) for name, g in run.gradients.items()}

        return depends_on_seed(signature, self.precision)


def afterwards(name: str) -> str:
    """The output that stands for what a call leaves in an input."""
    return f"afterwards, {name}"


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


def no_output_to_differentiate(outputs: Tensors) -> BadValue:
    found = ", ".join(f"{name} is {dtype_of(value)} of shape {value.shape}" for name, value in outputs.items())
    why = found or "the result holds no tensor of the inputs' framework"
    return BadValue(f"there is no floating-point output to differentiate: {why}. Pass against= to check the values")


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
