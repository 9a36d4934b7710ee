"""A user's Gluon block with new arrays behind its parameters, whose own arrays are never touched."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager, Iterator, Sequence

import mxnet as mx
from mxnet import gluon

from dlconform._inprocess.errors import BadValue, users_code
from dlconform._inprocess.interface import Held, Interceptor, ModelHandle
from dlconform.adapter import Array, dtype_of

from .targets import find_context
from .tensors import Tensors

# Gluon has no public way to tell a frozen weight from these.
_STATISTICS = ("running_mean", "running_var", "moving_mean", "moving_var")


@contextlib.contextmanager
def open_handle(model: Any, inputs: Sequence[Any], device: str | None = None) -> Iterator[BlockHandle]:
    blocks: list[Any] = []
    model.apply(blocks.append)
    parameters = dict(model.collect_params().items())
    with contextlib.ExitStack() as undo:
        for owner in (*blocks, *parameters.values()):
            undo.enter_context(_attributes_kept(owner))
        for name, parameter in parameters.items():
            if parameter._data is None and not parameter._deferred_init:
                raise BadValue(f"{name} has no values. Call the block's initialize() first.")
            if parameter._data is not None:
                _replace_arrays(parameter, device)
        _forget_graphs(blocks)
        if any(parameter._data is None for parameter in parameters.values()):
            with users_code():
                model(*inputs)
        if not device:
            _hold_dropout(blocks)
        yield BlockHandle(model, blocks, {name: each for name, each in parameters.items() if each._data is not None})


class BlockHandle(ModelHandle):
    thaw = "Set its grad_req to 'write'"

    def __init__(self, model: Any, blocks: list[Any], parameters: dict[str, Any]) -> None:
        self._model, self._blocks, self._parameters = model, blocks, parameters
        self.buffers = [
            name for name, each in parameters.items() if not each._differentiable or name.endswith(_STATISTICS)
        ]
        self.parameters = [name for name in parameters if name not in self.buffers]
        self.frozen = [name for name in self.parameters if parameters[name].grad_req == "null"]
        self._state = [(array, array.copy()) for name in self.buffers for array in parameters[name].list_data()]

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return self._model(*inputs, **keywords)

    def leaves(self) -> Tensors:
        return {name: _here(self._parameters[name]) for name in self.parameters}

    def read(self, name: str) -> list[Array]:
        return [array.asnumpy() for array in self._parameters[name].list_data()]

    def write(self, name: str, values: Array) -> None:
        make = mx.np.array if mx.util.is_np_array() else mx.nd.array
        self._parameters[name].set_data(make(values, dtype=dtype_of(values)))

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self._rewind()
        yield

    @contextlib.contextmanager
    def intercepted(self, interceptor: Interceptor) -> Iterator[None]:
        def watched(block: Any) -> Callable[..., Any]:
            forward, kind = block.forward, type(block).__name__
            return lambda *inputs: interceptor.leave(block.name, forward(*interceptor.enter(block.name, kind, inputs)))

        with contextlib.ExitStack() as undo:
            for block in {id(block): block for block in self._blocks}.values():
                undo.enter_context(_attributes_kept(block))
                if isinstance(block, gluon.HybridBlock):  # a hybridized block does not call its children
                    block._active = False
                if block is not self._model:
                    vars(block)["forward"] = watched(block)
            yield

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        self._rewind()
        return open_handle(self._model, (), device)

    def owners(self, name: str) -> list[str]:
        return [block.name for block in self._blocks if block is not self._model and name in block.params] or [""]

    def held_by(self, optimizer: Any) -> Held:
        return (
            Held.among(optimizer._params, self._parameters)
            if isinstance(optimizer, gluon.Trainer)
            else super().held_by(optimizer)
        )

    def _rewind(self) -> None:
        with mx.autograd.pause():
            for array, first in self._state:
                first.copyto(array)


@contextlib.contextmanager
def _attributes_kept(owner: Any) -> Iterator[None]:
    before = dict(vars(owner))
    try:
        yield
    finally:
        vars(owner).clear()
        vars(owner).update(before)


def _replace_arrays(parameter: Any, device: str | None) -> None:
    replicas = parameter.list_data()
    parameter._trainer = None
    if parameter._grad_req == "add":
        parameter._grad_req = "write"
    parameter._init_impl(replicas[0], [find_context(device)] if device else parameter.list_ctx())
    for old, new in zip(replicas[1:], parameter.list_data()[1:]):
        old.copyto(new)


def _hold_dropout(blocks: list[Any]) -> None:
    """Turn dropout off: repeating its masks takes a new seed, which would lose the caller's random state."""
    for block in blocks:
        if isinstance(block, gluon.nn.Dropout):
            block._rate = 0
        elif type(block).__module__.startswith("mxnet.gluon.rnn"):
            vars(block).update({key: 0 for key in ("_dropout", "_rate") if key in vars(block)})


def _forget_graphs(blocks: list[Any]) -> None:
    for block in blocks:
        if isinstance(block, gluon.HybridBlock):
            block._clear_cached_op()


def _here(parameter: Any) -> Any:
    """The replica in the context that the run has entered."""
    here = mx.context.current_context()
    return parameter.data(here if here in parameter.list_ctx() else parameter.list_ctx()[0])
