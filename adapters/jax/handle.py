"""A user's Flax or Equinox model, as a function of its parameters. The user's objects are only read."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from abc import abstractmethod
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence
from unittest import mock

import jax
import jax.numpy as jnp

from dlconform._inprocess.errors import users_code
from dlconform._inprocess.interface import Interceptor, ModelHandle
from dlconform.adapter import Array, dtype_of

from .tensors import Tensors, host_copy, to_numpy


def is_module_of(library: str, value: Any) -> bool:
    return library in sys.modules and isinstance(value, sys.modules[library].Module)


def is_model(value: Any) -> bool:
    return any(is_module_of(library, value) for library in _HANDLES)


def starts_with_variables(model: Any, inputs: Sequence[Any]) -> bool:
    """A linen module's variables come first, as in its `apply`."""
    return (
        is_module_of("flax.linen", model) and bool(inputs) and isinstance(inputs[0], Mapping) and "params" in inputs[0]
    )


def open_handle(model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> ContextManager[ModelHandle]:
    if is_module_of("flax.linen", model) and model.scope is None:
        options = {key: value for key, value in keywords.items() if key not in ("rngs", "mutable")}
        with users_code():
            model = model.bind(model.init(_rngs(), *inputs, **options))
    return contextlib.nullcontext(
        next(make for library, make in _HANDLES.items() if is_module_of(library, model))(model)
    )


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """Dropout keeps its masks, which would otherwise be drawn from other bits."""
    draw, was_wide = jax.random.bernoulli, jax.enable_x64.value

    def as_before(*arguments: Any, **options: Any) -> Any:
        with jax.enable_x64(was_wide):
            return draw(*arguments, **options)

    with jax.enable_x64(True), mock.patch.object(jax.random, "bernoulli", as_before):
        yield


class _Functional(ModelHandle):
    thaw = ""
    frozen = ()

    def __init__(self, tree: Any) -> None:
        """The parameters are the floating-point arrays in `tree`."""
        found, self._structure = jax.tree_util.tree_flatten_with_path(tree)
        self._leaves = {_dotted(path): leaf for path, leaf in found}
        self.parameters = [name for name, leaf in self._leaves.items() if _is_float_array(leaf)]
        self._written: dict[str, Array] = {}
        self._interceptor: Interceptor | None = None
        self._precision: Callable[[], ContextManager[Any]] = contextlib.nullcontext

    @abstractmethod
    def _apply(self, tree: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any: ...

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return self._apply(self._structure.unflatten(list(self._leaves.values())), inputs, keywords)

    def leaves(self) -> Tensors:
        return {name: self._leaves[name] for name in self.parameters}

    def read(self, name: str) -> list[Array]:
        return [to_numpy(self._leaves[name]).copy()]

    def write(self, name: str, values: Array) -> None:
        if self._written.get(name) is not values:
            with jax.enable_x64(True):
                self._leaves[name], self._written[name] = jnp.asarray(host_copy(values, dtype_of(values))), values

    def bound(self, leaves: Tensors) -> ContextManager[Any]:
        return mock.patch.object(self, "_leaves", {**self._leaves, **leaves})

    def running(self, seed: int) -> ContextManager[None]:
        return self._precision()

    def intercepted(self, interceptor: Interceptor) -> ContextManager[Any]:
        return mock.patch.object(self, "_interceptor", interceptor)

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        """Each run puts the parameters on its device."""
        return contextlib.nullcontext(self)

    def widened(self) -> ModelHandle:
        wide = copy.copy(self)
        wide._leaves, wide._written, wide._precision = dict(self._leaves), {}, in_float64
        return wide

    def _watched(self, name: str, module: Any, call: Callable[..., Any], inputs: Any, keywords: Any) -> Any:
        if not (name and self._interceptor):
            return call(*inputs, **keywords)
        inputs, keywords = self._interceptor.enter(name, type(module).__name__, (inputs, keywords))
        return self._interceptor.leave(name, call(*inputs, **keywords))

    @contextlib.contextmanager
    def _calls_watched(self, modules: Callable[[], dict[str, Any]]) -> Iterator[None]:
        """For libraries without hooks: each class's `__call__` is replaced for one pass."""
        found = modules() if self._interceptor else {}
        names = {id(module): name for name, module in found.items()}

        def watching(kind: type, call: Callable[..., Any]) -> Callable[..., Any]:
            def watched(module: Any, /, *inputs: Any, **keywords: Any) -> Any:
                name = names.get(id(module), "") if type(module) is kind else ""
                return self._watched(name, module, functools.partial(call, module), inputs, keywords)

            return watched

        calls = {type(module): type(module).__call__ for module in found.values() if callable(module)}
        with contextlib.ExitStack() as undo:
            for kind, call in calls.items():
                undo.enter_context(mock.patch.object(kind, "__call__", watching(kind, call)))
            yield


class _Linen(_Functional):
    def __init__(self, model: Any) -> None:
        self._module, variables = model.unbind()
        self._others = {key: value for key, value in variables.items() if key != "params"}
        super().__init__(variables.get("params", {}))

    def _apply(self, tree: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        def intercept(call: Callable[..., Any], inputs: Any, keywords: Any, context: Any) -> Any:
            is_call = context.method_name == "__call__" and context.module.scope is not None
            return self._watched(
                ".".join(context.module.path) if is_call else "", context.module, call, inputs, keywords
            )

        options = {"rngs": _rngs(), "mutable": list(self._others), **keywords}
        with sys.modules["flax.linen"].intercept_methods(intercept):
            result = self._module.apply({"params": tree, **self._others}, *inputs, **options)
        return result if options["mutable"] is False else result[0]


class _Nnx(_Functional):
    def __init__(self, model: Any) -> None:
        self._nnx = sys.modules["flax.nnx"]
        self._graph, parameters, self._state = self._nnx.split(model, self._nnx.Param, ...)
        super().__init__(parameters)

    def _apply(self, tree: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        model = self._nnx.merge(self._graph, tree, jax.tree.map(lambda leaf: leaf, self._state))

        def modules() -> dict[str, Any]:
            nodes = self._nnx.iter_graph(model)
            return {".".join(map(str, path)): node for path, node in nodes if isinstance(node, self._nnx.Module)}

        with self._calls_watched(modules):
            return model(*inputs, **keywords)


class _Equinox(_Functional):
    def _apply(self, tree: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        with self._calls_watched(lambda: dict(_equinox_modules(tree, ()))):
            return tree(*inputs, **keywords)


def _equinox_modules(module: Any, prefix: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    def is_child(node: Any) -> bool:
        return node is not module and is_module_of("equinox", node)

    for path, node in jax.tree_util.tree_leaves_with_path(module, is_child):
        if is_child(node):
            yield _dotted((*prefix, *path)), node
            yield from _equinox_modules(node, (*prefix, *path))


def _dotted(path: Sequence[Any]) -> str:
    """Flax holds each array in a box, which is no part of its name."""
    boxed = len(path) > 1 and path[-1] == jax.tree_util.GetAttrKey("value") and hasattr(path[-2], "key")
    return str(jax.tree_util.keystr(tuple(path[: -1 if boxed else None]), simple=True, separator="."))


def _is_float_array(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and jnp.issubdtype(leaf.dtype, jnp.floating)


def _rngs() -> dict[str, Any]:
    """Flax draws any stream that it is not given from that of the parameters."""
    return {"params": jax.random.key(0)}


_HANDLES: dict[str, Callable[[Any], ModelHandle]] = {"flax.linen": _Linen, "flax.nnx": _Nnx, "equinox": _Equinox}
