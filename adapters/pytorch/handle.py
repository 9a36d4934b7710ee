"""A user's module with copies in place of its parameters and buffers, whose originals are never touched."""

from __future__ import annotations

import contextlib
import copy
from typing import Any, ContextManager, Iterator, Sequence

import torch
from torch import nn

from dlconform._inprocess import trees
from dlconform._inprocess.interface import ModelHandle, Record, attributes_kept
from dlconform._model.mismatch import Cause
from dlconform.adapter import Array, dtype_of

from .leaves import lost_leaf, nodes_behind, sources
from .tensors import Tensor, Tensors, to_array, to_tensor

_REGISTRIES = frozenset(vars(nn.Module()))
_UNREGISTERED = Cause(
    "unregistered",
    "it is not among model.parameters(), so no optimizer updates it and model.to() leaves it behind",
    "Hold it in an nn.Parameter, nn.ParameterList, nn.ModuleList or nn.ModuleDict",
)


@contextlib.contextmanager
def open_handle(model: Any, inputs: Sequence[Any], device: str | None = None) -> Iterator[ModuleHandle]:
    if any(nn.parameter.is_lazy(tensor) for tensor in (*model.parameters(), *model.buffers())):
        # The first call changes even the class of a lazy module. Its buffers cannot copy themselves.
        lazy = filter(nn.parameter.is_lazy, model.buffers())
        model = copy.deepcopy(model, {id(each): type(each)(device=each.device, dtype=each.dtype) for each in lazy})
        with torch.no_grad():
            model(*trees.mapped(tuple(inputs), "", lambda _, leaf: leaf.clone() if torch.is_tensor(leaf) else leaf))
    with contextlib.ExitStack() as undo:
        yield ModuleHandle(model, device, undo)


class ModuleHandle(ModelHandle):
    thaw = "Call .requires_grad_(True) on it"

    def __init__(self, model: Any, device: str | None, undo: contextlib.ExitStack) -> None:
        self._model, self._device = model, device
        self._modules = dict(model.named_modules())
        self._strays = self._find_strays()
        originals = {name: each for name, each in model.named_parameters() if not nn.parameter.is_lazy(each)}
        floats = {name: each for name, each in originals.items() if each.is_floating_point()}
        self.parameters = list(floats)
        self.frozen = [name for name, each in floats.items() if not each.requires_grad]

        self._copies: dict[int, Tensor] = {}
        for module in self._modules.values():
            undo.enter_context(attributes_kept(module))
            for registry in (module._parameters, module._buffers):
                for key, tensor in list(registry.items()):
                    if tensor is not None and not nn.parameter.is_lazy(tensor):
                        undo.callback(registry.__setitem__, key, tensor)
                        registry[key] = self._copy(tensor)
        for module in self._modules.values():
            for key, value in _attributes(module).items():
                vars(module)[key] = trees.mapped(value, key, lambda _, leaf: self._copies.get(id(leaf), leaf))
            _hold_power_iteration(module, undo)
        self._weights = {name: self._copies[id(each)] for name, each in floats.items()}
        self._buffers = [(module, dict(module._buffers.items())) for module in self._modules.values()]
        self._first = {name: _attributes(module) for name, module in self._modules.items()}
        self._cached: dict[tuple[str, str], Any] = {}

    def __call__(self, *inputs: Any) -> Any:
        return self._model(*inputs)

    def leaves(self) -> Tensors:
        return self._weights

    def read(self, name: str) -> list[Array]:
        return [to_array(self._weights[name]).copy()]

    def write(self, name: str, values: Array) -> None:
        with torch.no_grad():
            self._weights[name].copy_(to_tensor(values, dtype_of(values), "cpu"))

    def rewind(self, seed: int) -> None:
        for module, buffers in self._buffers:
            for key, tensor in buffers.items():
                module._buffers[key] = None if tensor is None else tensor.clone()
        for name, module in self._modules.items():
            first = self._first[name]
            for key, value in _attributes(module).items():
                # What is set once is a cache, and stays. What is set again is state, such as a step count.
                if value is not first.get(key) and self._cached.setdefault((name, key), value) is not value:
                    self._cached[name, key] = first
                    vars(module).update({key: first[key]}) if key in first else vars(module).pop(key)

    @contextlib.contextmanager
    def traced(self, record: Record) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            for name, module in self._modules.items():
                if name and not isinstance(module, torch.jit.ScriptModule):
                    label = f"{name} ({type(module).__name__})"
                    hooks.enter_context(module.register_forward_hook(lambda _, __, y, label=label: record(label, y)))
            yield

    @contextlib.contextmanager
    def without_dropout(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for name, module in self._modules.items():
                # cuDNN's recurrent layers have no backward pass outside training.
                key, off = ("dropout", 0.0) if isinstance(module, nn.RNNBase) else ("training", False)
                undo.callback(self._configure, name, key, getattr(module, key))
                self._configure(name, key, off)
            yield

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        self.rewind(0)
        return open_handle(self._model, (), device)

    def constant_rows(self, name: str) -> list[int]:
        tables = [each for each in self._modules.values() if isinstance(each, (nn.Embedding, nn.EmbeddingBag))]
        weight = self._weights.get(name)
        return [each.padding_idx for each in tables if each.weight is weight and each.padding_idx is not None]

    def strays(self) -> dict[str, Cause]:
        return self._strays

    def _configure(self, name: str, key: str, value: Any) -> None:
        setattr(self._modules[name], key, value)
        if key in self._first[name]:
            self._first[name][key] = value

    def _copy(self, tensor: Tensor) -> Tensor:
        """Tied tensors stay tied."""
        if id(tensor) not in self._copies:
            values = tensor.detach().to(self._device or tensor.device, copy=True)
            is_parameter = isinstance(tensor, nn.Parameter)
            made = nn.Parameter(values, tensor.requires_grad) if is_parameter else values
            vars(made).update(vars(tensor))
            self._copies[id(tensor)] = made.requires_grad_(tensor.requires_grad)
        return self._copies[id(tensor)]

    def _find_strays(self) -> dict[str, Cause]:
        """Also adds the modules that hide in plain lists, whose buffers need protecting too."""
        registered, strays = set(map(id, self._model.parameters())), {}
        for prefix, module in list(self._modules.items()):
            held = {f"{prefix}.{key}".lstrip("."): value for key, value in _attributes(module).items()}
            found = [trees.leaves(value, name, _may_learn) for name, value in held.items()]
            for name, value in (item for some in found for item in some.items()):
                if isinstance(value, nn.Module):
                    known = set(map(id, self._modules.values()))
                    self._modules.update(each for each in value.named_modules(prefix=name) if id(each[1]) not in known)
                    origins = [each for each in value.parameters() if each.requires_grad]
                else:
                    origins = [value] if value.is_leaf else sources(nodes_behind([value]))
                if origins and registered.isdisjoint(map(id, origins)):
                    strays[name] = (torch.is_tensor(value) and lost_leaf(value, True)) or _UNREGISTERED
        return strays


def _may_learn(value: Any) -> bool:
    return isinstance(value, nn.Module) or (torch.is_tensor(value) and value.requires_grad)


def _attributes(module: Any) -> dict[str, Any]:
    return {key: value for key, value in vars(module).items() if key not in _REGISTRIES}


def _hold_power_iteration(module: Any, undo: contextlib.ExitStack) -> None:
    """Spectral norm treats its singular vectors as constants on purpose, so they must not follow a probe."""
    for holder in (module, *module._forward_pre_hooks.values()):
        if hasattr(holder, "n_power_iterations"):
            undo.callback(setattr, holder, "n_power_iterations", holder.n_power_iterations)
            holder.n_power_iterations = 0
