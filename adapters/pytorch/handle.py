"""A user's module. It runs on its own parameters, so that every hook and wrapper is in force, and is put back after."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from dlconform._inprocess import trees
from dlconform._inprocess.errors import CodeRaised, users_code
from dlconform._inprocess.interface import Held, InProcessBackend, Interceptor, ModelHandle
from dlconform._inprocess.state import Snapshot
from dlconform._model.mismatch import Cause
from dlconform.adapter import Array

from .interception import Widening
from .keeping import keep, storage_of, with_hooks
from .leaves import lost_leaf, nodes_behind, sources
from .tensors import Tensor, Tensors, to_array

_REGISTRIES = frozenset(vars(nn.Module()))
_WRAPPERS = re.compile(r"(^|\.)(_orig_mod|module|_checkpoint_wrapped_module|_fsdp_wrapped_module)(?=\.|$)")
_UNREGISTERED = Cause(
    "unregistered",
    "it is not among model.parameters(), so no optimizer updates it and model.to() leaves it behind",
    "Hold it in an nn.Parameter, nn.ParameterList, nn.ModuleList or nn.ModuleDict",
)


@contextlib.contextmanager
def open_handle(
    backend: InProcessBackend, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[ModelHandle]:
    originals = dict(model.named_parameters())
    if any(nn.parameter.is_lazy(tensor) for tensor in (*model.parameters(), *model.buffers())):
        # The first call changes even the class of a lazy module. Its buffers cannot copy themselves.
        lazy = filter(nn.parameter.is_lazy, model.buffers())
        model = copy.deepcopy(model, {id(each): type(each)(device=each.device, dtype=each.dtype) for each in lazy})
        inputs, keywords = trees.mapped((inputs, keywords), "", lambda _, x: x.clone() if torch.is_tensor(x) else x)
        with torch.no_grad(), users_code():
            model(*inputs, **keywords)
        for name, parameter in model.named_parameters():
            if name in originals and not nn.parameter.is_lazy(originals[name]):
                with_hooks(parameter, originals[name])
    with contextlib.ExitStack() as undo:
        yield ModuleHandle(backend, model, originals, undo)


class _Module(ModelHandle):
    """What the model itself and its copies have in common."""

    thaw = "Call .requires_grad_(True) on it"

    def __init__(self, model: Any, modules: dict[str, Any], weights: Tensors) -> None:
        self._model, self._modules, self._weights = model, modules, weights
        self.parameters = list(weights)
        self.frozen = [name for name, each in weights.items() if not each.requires_grad]
        self._written: dict[str, tuple[Array, int]] = {}
        """The array that each weight holds, as long as the weight has this version."""
        self._reducers = [each for each in modules.values() if isinstance(each, nn.parallel.DistributedDataParallel)]

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return self._model(*inputs, **keywords)

    def leaves(self) -> Tensors:
        return self._weights

    def read(self, name: str) -> list[Array]:
        values = to_array(self._weights[name]).copy()
        self._written[name] = values, _version(self._weights[name])
        return [values]

    def write(self, name: str, values: Array) -> None:
        weight = self._weights[name]
        held, version = self._written.get(name, (None, 0))
        if held is not values or version != _version(weight):
            with torch.inference_mode(weight.is_inference()), torch.no_grad():
                weight.copy_(self._tensor_like(weight, values))
            self._written[name] = values, _version(weight)

    @contextlib.contextmanager
    def intercepted(self, interceptor: Interceptor) -> Iterator[None]:
        def before(name: str, module: Any, inputs: Any, keywords: Any) -> Any:
            if not torch.compiler.is_compiling():
                return interceptor.enter(name, type(module).__name__, (inputs, keywords))
            return None

        def after(name: str, module: Any, inputs: Any, result: Any) -> Any:
            return None if torch.compiler.is_compiling() else interceptor.leave(name, result)

        with contextlib.ExitStack() as hooks:
            for name, module in self._visible().items():
                enter, leave = functools.partial(before, name), functools.partial(after, name)
                hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    @contextlib.contextmanager
    def without_reduction(self) -> Iterator[None]:
        """With `static_graph`, DDP takes its first forward pass for a whole step, even under `no_sync`."""
        with contextlib.ExitStack() as undo:
            for each in self._reducers:
                undo.enter_context(each.no_sync())
                undo.callback(setattr, each, "static_graph", each.static_graph)
                each.static_graph = False
            yield

    def owners(self, name: str) -> list[str]:
        weight = self._weights.get(name)
        held = self._modules.items() if weight is not None else ()
        return [owner for owner, module in held if any(each is weight for each in module._parameters.values())]

    def plain_name(self, name: str) -> str:
        return _WRAPPERS.sub("", name).lstrip(".")

    def constant_rows(self, name: str) -> list[int]:
        return self._padding.get(name, [])

    @functools.cached_property
    def _padding(self) -> dict[str, list[int]]:
        tables = [each for each in self._modules.values() if isinstance(each, (nn.Embedding, nn.EmbeddingBag))]
        return {
            name: [each.padding_idx for each in tables if each.weight is weight and each.padding_idx is not None]
            for name, weight in self._weights.items()
        }

    def _tensor_like(self, weight: Tensor, values: Array) -> Tensor:
        """A tensor that can be copied into the weight."""
        return torch.from_numpy(np.asarray(values))

    def _visible(self) -> dict[str, Any]:
        return {
            name: each for name, each in self._modules.items() if name and not isinstance(each, torch.jit.ScriptModule)
        }

    def _configure(self, undo: contextlib.ExitStack) -> None:
        """For one pass."""
        for module in self._modules.values():
            # Spectral norm treats its singular vectors as constants on purpose, so they must not follow a probe.
            holders = [module, *module._forward_pre_hooks.values()]
            settings: list[Any] = [
                (x, "n_power_iterations", 0) for x in holders if "n_power_iterations" in getattr(x, "__dict__", ())
            ]
            if isinstance(module, (nn.Embedding, nn.EmbeddingBag)):  # it would rescale a probe's weights unseen
                settings.append((module, "max_norm", None))
            if not self.dropout:
                # cuDNN's recurrent layers have no backward pass outside training.
                settings.append(
                    (module, "dropout", 0.0) if isinstance(module, nn.RNNBase) else (module, "training", False)
                )
            for owner, key, value in settings:
                undo.callback(setattr, owner, key, getattr(owner, key))
                setattr(owner, key, value)


class ModuleHandle(_Module):
    def __init__(self, backend: InProcessBackend, model: Any, originals: Tensors, undo: contextlib.ExitStack) -> None:
        """`originals` are the parameters that the user holds. They are not the model's own if it was lazy."""
        made = {name: each for name, each in model.named_parameters() if not nn.parameter.is_lazy(each)}
        super().__init__(
            model, dict(model.named_modules()), {name: x for name, x in made.items() if x.is_floating_point()}
        )
        self._originals = originals
        self._strays = self._find_strays()
        self._held = {
            path: tensor
            for prefix, module in self._modules.items()
            for key, value in {**_attributes(module), **dict(module._buffers.items())}.items()
            for path, tensor in trees.leaves(value, f"{prefix}.{key}".lstrip("."), torch.is_tensor).items()
            if tensor.is_floating_point() and not isinstance(tensor, nn.Parameter) and tensor.layout == torch.strided
        }
        self._backend, self.reduces_gradients = backend, bool(self._reducers)
        for each in self._reducers:
            undo.callback(setattr, each, "require_forward_param_sync", each.require_forward_param_sync)
        self._first = self._state = self._snapshot()
        for weight in self._weights.values():
            undo.callback(keep(weight))
        undo.callback(self._first.restore)
        undo.callback(torch.clear_autocast_cache)

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self._state.restore()
        with contextlib.ExitStack() as undo:
            self._configure(undo)
            yield

    def keep_caches(self, forward: Callable[[], bool]) -> None:
        self._state = self._snapshot()
        with contextlib.suppress(CodeRaised):
            forward()
            self._state.take_state_from(self._first)
            if forward():
                return
        self._state = self._first

    @contextlib.contextmanager
    def uncached(self) -> Iterator[None]:
        warm, self._state = self._state, self._first
        try:
            yield
        finally:
            self._state = warm

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        return contextlib.nullcontext(Copy(self, lambda tensor: tensor.to(device, copy=True), None))

    def widened(self) -> ModelHandle | None:
        weights = list(self._weights.values())
        if any(type(each) is not nn.Parameter or each.device.type not in ("cpu", "cuda") for each in weights):
            return None
        return Copy(self, widen, Widening(weights[0].dtype if weights else torch.float32, weights))

    def copies_of(self, name: str, values: Array) -> list[str]:
        weight, owners = self._weights.get(name), self.owners(name)
        if weight is None:
            return []
        sample = torch.tensor(np.asarray(values).ravel()[:: max(1, values.size // 8)], device=weight.device)

        def is_copy(path: str, tensor: Tensor) -> bool:
            if tensor.grad_fn is not None:
                return any(source is weight for source in sources(nodes_behind([tensor])))
            nearby = any(owner.startswith(path.rpartition(".")[0]) for owner in owners)
            fits = nearby and tensor.numel() >= weight.numel() and tensor.device == weight.device and not tensor.is_meta
            return bool(fits and len(sample.unique()) > 2 and all((tensor == x).any() for x in sample.to(tensor.dtype)))

        return [path for path, tensor in self._held.items() if is_copy(path, tensor)]

    def held_by(self, optimizer: Any) -> Held:
        if not hasattr(optimizer, "param_groups"):
            return super().held_by(optimizer)
        return Held.among([each for group in optimizer.param_groups for each in group["params"]], self._originals)

    def strays(self) -> dict[str, Cause]:
        return self._strays

    def _snapshot(self) -> Snapshot:
        """Of all but the weights, which each pass writes, their views, and the flags that mirror DDP's reducer."""
        weights, memory = set(map(id, self._weights.values())), set(map(storage_of, self._weights.values())) - {0}
        skipped = weights | set(map(id, self._reducers))

        def is_skipped(value: Any) -> bool:
            return id(value) in skipped or (isinstance(value, torch.Tensor) and storage_of(value) in memory)

        roots = [self._model, *(each.module for each in self._reducers), *self._model.buffers()]
        return Snapshot(self._backend, roots, is_skipped)

    def _visible(self) -> dict[str, Any]:
        """A hook inside a compiled module would change what is compiled."""
        compiled = [
            f"{name}.".lstrip(".")
            for name, each in self._modules.items()
            if "_orig_mod" in each._modules or getattr(each, "_compiled_call_impl", None)
        ]
        return {name: each for name, each in super()._visible().items() if not name.startswith(tuple(compiled))}

    def _find_strays(self) -> dict[str, Cause]:
        """Also adds the modules that hide in plain lists."""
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


class Copy(_Module):
    """The same modules with other tensors, which they hold only during a pass."""

    def __init__(self, base: ModuleHandle, convert: Callable[[Tensor], Tensor], widening: Widening | None) -> None:
        base._first.restore()
        self._base, self._convert, self._widening = base, convert, widening
        self._copies: dict[int, Tensor] = {}
        for tensor in (each for module in base._modules.values() for each in module._parameters.values()):
            if tensor is not None and id(tensor) not in self._copies and not nn.parameter.is_lazy(tensor):
                self._copies[id(tensor)] = with_hooks(nn.Parameter(self._copy_of(tensor), tensor.requires_grad), tensor)
                self._copies[id(tensor)].__dict__.update(vars(tensor))
        super().__init__(base._model, base._modules, {name: self._copies[id(x)] for name, x in base._weights.items()})
        self._aliases = [
            (vars(module), key, changed)
            for module in self._modules.values()
            for key, value in _attributes(module).items()
            if (changed := trees.mapped(value, key, lambda _, leaf: self._copies.get(id(leaf), leaf))) is not value
        ]

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self._base._first.restore()
        changes = list(self._aliases)
        for module in self._modules.values():
            changes += [(module._parameters, key, self._copies.get(id(x), x)) for key, x in module._parameters.items()]
            changes += [(module._buffers, key, self._convert(x)) for key, x in module._buffers.items() if x is not None]
        with contextlib.ExitStack() as undo:
            for registry, key, value in changes:
                if value is not None:
                    undo.callback(registry.__setitem__, key, registry[key])
                    registry[key] = value
            self._configure(undo)
            undo.enter_context(self.without_reduction())
            undo.enter_context(self._widening.eagerly() if self._widening else contextlib.nullcontext())
            yield

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        return self._base.moved(device)

    def owners(self, name: str) -> list[str]:
        return self._base.owners(name)

    def constant_rows(self, name: str) -> list[int]:
        return self._base.constant_rows(name)

    def _tensor_like(self, weight: Tensor, values: Array) -> Tensor:
        return self._base._tensor_like(weight, values)

    def _copy_of(self, parameter: Tensor) -> Tensor:
        return self._convert(parameter.detach())


def widen(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _may_learn(value: Any) -> bool:
    return isinstance(value, nn.Module) or (torch.is_tensor(value) and value.requires_grad)


def _attributes(module: Any) -> dict[str, Any]:
    return {key: value for key, value in vars(module).items() if key not in _REGISTRIES}
