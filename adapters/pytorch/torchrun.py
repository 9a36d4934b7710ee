"""`check_model` on a model that spans the ranks of a user's process group: DDP, FSDP2 or DTensor.

Every rank runs the whole check. All that it looks at is the first rank's, so all take the same steps to one verdict.
"""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import replace
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from dlconform._inprocess.errors import BadType, BadValue, CodeRaised
from dlconform._inprocess.interface import Function, ModelHandle
from dlconform.adapter import Array, Call, Run, encode

from .handle import Copy, ModuleHandle, widen
from .inprocess import TorchInProcess
from .interception import Widening
from .keeping import keep
from .tensors import Tensor, Tensors


def spans_ranks(model: Any) -> bool:
    if _modules(model, FullyShardedDataParallel):
        raise BadType("check_model takes FSDP2's fully_shard, and not the older FullyShardedDataParallel")
    wrappers = (FSDPModule, DistributedDataParallel) if dist.get_world_size() > 1 else FSDPModule
    return bool(_modules(model, wrappers)) or any(isinstance(each, DTensor) for each in model.parameters())


class AcrossRanks(TorchInProcess):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device
        self._latest: list[Run] = []
        self._takes_dtensors = False
        """Whether the model that is running does. The plain one gets whole tensors."""

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        self._group = dist.new_group(backend="gloo")  # of its own, so that no message meets one of the model's
        try:
            with super().isolated():
                yield
        finally:
            dist.destroy_process_group(self._group)
            del self._group  # this joins its threads, which abort a Python that is exiting

    def gather(self, value: Any) -> list[Any]:
        """Each rank's value. They are mostly equal, and then only digests travel."""
        digests = self._all_gather(hashlib.sha256(encode(value)).digest())
        return [value] * len(digests) if len(set(digests)) == 1 else self._all_gather(value)

    def devices(self) -> list[str]:
        return [self._device]

    def read(self, tensor: Tensor) -> Array:
        values: Array = self.gather(super().read(tensor))[0]
        return values

    def writable(self, tensor: Tensor, original: Tensor) -> Tensor:
        if isinstance(original, DTensor) and self._takes_dtensors:
            whole = DTensor.from_local(tensor, original.device_mesh, [Replicate()] * original.device_mesh.ndim)
            tensor = whole.redistribute(placements=original.placements)
        return super().writable(tensor, original)

    @contextlib.contextmanager
    def open_handle(self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Iterator[ModelHandle]:
        with contextlib.ExitStack() as undo:
            yield _Handle(self, model, undo)

    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        assert isinstance(handle, (_Handle, _Unsharded))
        self._takes_dtensors = any(isinstance(weight, DTensor) for weight in handle.leaves().values())
        own, error = Run({}), None
        try:
            own = super().run(_whole(function, handle.loss_scale), call, device, handle)
        except CodeRaised as raised:
            error = raised.error
        errors = self.gather(error and (type(error).__name__, str(error)))
        if any(errors):
            rank = next(rank for rank, each in enumerate(errors) if each)
            alike = error if errors.count(errors[0]) == len(errors) else None
            raise CodeRaised(alike or RuntimeError(f"on rank {rank}, {': '.join(errors[rank])}")) from error
        # No wrapper reduces the gradients of inputs, or those of a copy. Their mean undoes the scales of the losses.
        reduced = handle.parameters if handle.reduces_gradients else ()
        unreduced = self.gather({name: g for name, g in own.gradients.items() if name not in reduced})
        means = {name: _mean([each[name] for each in unreduced]) for name in unreduced[0]}
        self._latest = self.gather(replace(own, gradients={**own.gradients, **means}))
        return self._latest[0]

    def on_other_ranks(self, run: Callable[[], Run]) -> list[Run]:
        run()
        return self._latest[1:]

    def _all_gather(self, value: Any) -> list[Any]:
        values = [None] * dist.get_world_size()
        dist.all_gather_object(values, value, self._group)
        return values


class _Handle(ModuleHandle):
    def __init__(self, backend: AcrossRanks, model: Any, undo: contextlib.ExitStack) -> None:
        self._gather, self._units = backend.gather, _modules(model, FSDPModule)
        self._reshard()
        _require_all_ranks(model)
        peers = {dist.get_rank()}  # the ranks that compute one output together
        self._dtypes: set[str] = set()
        self._computed_with = _as_computed_with(model)
        for weight in self._computed_with.values():
            peers.update(weight.device_mesh.mesh.flatten().tolist() if isinstance(weight, DTensor) else ())
            self._dtypes.update([str(weight.dtype).rpartition(".")[2]] if weight.is_floating_point() else ())
        self._is_tensor_parallel = len(peers) > 1
        replicas = sorted(set(self._gather(min(peers))))
        averages = len(replicas) > 1 and _modules(model, (FSDPModule, DistributedDataParallel))
        self.loss_scale = 0.5 + replicas.index(min(peers)) / (len(replicas) - 1) if averages else 1.0
        """The ranks' scales differ, and their mean is 1. So only a gradient that is averaged comes out right."""
        for buffer in () if self._is_tensor_parallel else model.buffers():
            # Each rank has gathered running statistics from its own data.
            undo.callback(keep(buffer))
            buffer.copy_(torch.from_numpy(np.asarray(backend.read(buffer))))
        for gradient in (each.grad for each in model.parameters() if each.grad is not None):
            undo.callback(keep(gradient))  # it may be a view of one of DDP's buckets
        super().__init__(backend, model, dict(model.named_parameters()), undo)
        self.reduces_gradients = True

    def read(self, name: str) -> list[Array]:
        return self._gather(super().read(name)[0])

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        try:
            with super().running(seed):
                yield
        except CodeRaised:
            if self._units and hasattr(self._units[0], "reset_iter_state"):  # from PyTorch 2.13
                self._units[0].reset_iter_state()
            raise
        finally:
            self._reshard()

    def dtypes(self) -> Collection[str]:
        return self._dtypes

    def widened(self) -> ModelHandle | None:
        """None if a weight is a tensor subclass, as for float8, whose arithmetic a float64 copy would lose."""
        kinds = {type(each.to_local() if isinstance(each, DTensor) else each) for each in self._weights.values()}
        return _Unsharded(self) if kinds and kinds <= {torch.Tensor, torch.nn.Parameter} else None

    def _tensor_like(self, weight: Tensor, values: Array) -> Tensor:
        return _distributed_like(weight, super()._tensor_like(weight, values).to(weight.dtype))

    def _visible(self) -> dict[str, Any]:
        """Between tensor-parallel modules, a plain tensor may be one rank's part of a value."""
        return {} if self._is_tensor_parallel else super()._visible()

    def _reshard(self) -> None:
        """After a forward pass, FSDP's root keeps its gathered parameters, which no later write reaches."""
        for unit in self._units:
            unit.reshard()


class _Unsharded(Copy):
    """In float64, with the weights that FSDP would gather and without FSDP itself. Tensor parallelism stays."""

    loss_scale = 1.0
    _base: _Handle

    def __init__(self, base: _Handle) -> None:
        weights = list(base._weights.values())
        super().__init__(base, widen, Widening(base._computed_with[id(weights[0])].dtype, weights))

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        with super().running(seed), contextlib.ExitStack() as undo:
            for unit in self._base._units:
                undo.enter_context(_without_fsdp(unit))
            yield

    def _copy_of(self, parameter: Tensor) -> Tensor:
        whole = widen(parameter.detach().full_tensor() if isinstance(parameter, DTensor) else parameter.detach())
        return _distributed_like(self._base._computed_with.get(id(parameter), parameter), whole)

    def _visible(self) -> dict[str, Any]:
        return {} if self._base._is_tensor_parallel else super()._visible()


@contextlib.contextmanager
def _without_fsdp(unit: Any) -> Iterator[None]:
    """Turns off FSDP's hooks, registered forward methods and `unshard`, which would replace the copy's weights."""

    def others(hooks: Any) -> Any:
        return type(hooks)(each for each in hooks.items() if not _is_fsdp_hook(each[1]))

    own = {key: others(getattr(unit, key)) for key in ("_forward_pre_hooks", "_forward_hooks")}
    own.update(unshard=lambda *_, **__: None, reshard=lambda: None)
    state: dict[str, Any] = {"_pre_forward": lambda _, *inputs: inputs, "_post_forward": lambda _, __, output: output}
    with mock.patch.multiple(unit, **own), mock.patch.multiple(unit._get_fsdp_state(), **state):
        yield


def _is_fsdp_hook(hook: Any) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("torch.distributed.fsdp.")


def _distributed_like(weight: Tensor, whole: Tensor) -> Tensor:
    if not isinstance(weight, DTensor):
        return whole
    return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)


def _modules(model: Any, kinds: Any) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, kinds)]


def _require_all_ranks(model: Any) -> None:
    """With a pipeline or a hand-written split, other ranks hold other weights under the same names."""
    meshes = [each.device_mesh.size() for each in model.parameters() if isinstance(each, DTensor)]
    groups = [each.process_group.size() for each in _modules(model, DistributedDataParallel)]
    spanned = max(meshes, default=1) * max(groups, default=1)
    if (groups or _modules(model, FSDPModule)) and spanned < dist.get_world_size():
        raise BadValue(f"the model spans {spanned} of {dist.get_world_size()} ranks, and check_model needs it on all")


def _as_computed_with(model: Any) -> dict[int, Tensor]:
    """Each parameter as the forward pass sees it, by the stored one's id.

    FSDP frees what it gathered, so only the dtype and any tensor-parallel placements are of use.
    """
    found = {id(weight): weight for weight in model.parameters()}
    for unit in _modules(model, FSDPModule):
        stored = dict(unit.named_parameters(remove_duplicate=False))
        unit.unshard()
        found.update({id(stored[name]): each for name, each in unit.named_parameters() if each is not stored[name]})
        unit.reshard()
    return found


def _whole(function: Function, loss_scale: float) -> Function:
    """With its DTensors gathered, and its cotangents scaled."""

    def gathered(tensor: Tensor) -> Tensor:
        tensor = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        if tensor.requires_grad and loss_scale != 1:
            tensor = tensor.view_as(tensor)
            tensor.register_hook(lambda cotangent: cotangent * loss_scale)
        return tensor

    def whole(inputs: Tensors) -> Tensors:
        return {name: gathered(tensor) for name, tensor in function(inputs).items()}

    return whole


def _mean(gradients: list[Array | None]) -> Array | None:
    present = [gradient for gradient in gradients if gradient is not None]
    if len(present) < len(gradients) or all(gradient is gradients[0] for gradient in gradients):
        return gradients[0]
    mean: Array = np.asarray(np.mean(present, 0)).view(type(present[0]))
    return mean
