"""A user's live modules, optimizers and schedulers, for `check_sync` and `check_resume`."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Iterable, Iterator

import numpy as np
import torch
from torch import nn

from dlconform._inprocess.access import RandomState, StateAccess
from dlconform.adapter import Array

from .tensors import Tensor, to_array

_REGISTRIES = frozenset(vars(nn.Module())) - {"training"}
_WRAPPED = ("_orig_mod.", "_checkpoint_wrapped_module.", "_fsdp_wrapped_module.")


class TorchAccess(StateAccess):
    def __init__(self) -> None:
        self._modes = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    @contextlib.contextmanager
    def callers_mode(self) -> Iterator[None]:
        with torch.inference_mode(self._modes[0]), torch.set_grad_enabled(self._modes[1]):
            yield

    def is_leaf(self, value: Any) -> bool:
        return isinstance(value, (torch.Tensor, torch.Generator))

    def is_mutable(self, leaf: Any) -> bool:
        return True

    def is_random(self, leaf: Any) -> bool:
        return isinstance(leaf, torch.Generator)

    def is_trainable(self, leaf: Any) -> bool:
        return bool(getattr(leaf, "requires_grad", False))

    def gradient(self, leaf: Any) -> Any:
        return leaf.grad if isinstance(leaf, nn.Parameter) else None

    def read(self, leaf: Any) -> Array | None:
        if isinstance(leaf, torch.Generator):
            return to_array(leaf.get_state())
        if nn.parameter.is_lazy(leaf) or leaf.is_meta or leaf.is_nested:
            return None
        tensor = leaf.detach().full_tensor() if _is_sharded(leaf) else leaf.detach()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        return to_array(tensor.float() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor).copy()

    def like(self, tensor: Tensor, values: Array) -> Tensor:
        new = torch.from_numpy(np.array(values)).to(tensor.device, tensor.dtype)
        if not _is_sharded(tensor):
            return new
        distribute = sys.modules["torch.distributed.tensor"].distribute_tensor
        return distribute(new, tensor.device_mesh, tensor.placements, src_data_rank=None)

    def assign(self, leaf: Tensor, values: Array) -> None:
        with torch.inference_mode(leaf.is_inference()), torch.no_grad():
            leaf.copy_(self.like(leaf, values))

    def parts(self, value: Any) -> dict[Any, Any] | None:
        if isinstance(value, nn.Module):
            _reshard(value)
            own = {key: each for key, each in vars(value).items() if key not in _REGISTRIES}
            # A parallel wrapper's attributes are its bookkeeping.
            own = {} if isinstance(value, nn.parallel.DistributedDataParallel) else own
            return {**dict(value._parameters.items()), **dict(value._buffers.items()), **value._modules, **own}
        if isinstance(value, torch.optim.Optimizer):
            return {key: each for key, each in vars(value).items() if key != "defaults"}
        # Those of FSDP hold tensors whose memory has been freed.
        return {} if str(type(value).__module__).startswith("torch.distributed.") else None

    def weights(self, model: Any) -> dict[str, Any] | None:
        if not isinstance(model, nn.Module):
            return None
        found = {}
        for prefix, module in model.named_modules(remove_duplicate=False):
            _reshard(module)
            # No checkpoint has the other buffers, such as a rotary table: each copy makes its own.
            kept = [each for each in module._buffers.items() if each[0] not in module._non_persistent_buffers_set]
            for key, tensor in (*module._parameters.items(), *kept):
                if tensor is not None:
                    found[functools.reduce(_without, _WRAPPED, f"{prefix}.{key}".lstrip("."))] = tensor
        return found

    @contextlib.contextmanager
    def inference(self, models: Iterable[Any]) -> Iterator[None]:
        """Sets the flags alone, since `eval()` may do more, such as merge adapters."""
        modules = [each for model in models if isinstance(model, nn.Module) for each in model.modules()]
        training = [each for each in modules if getattr(each, "training", False)]
        fast = torch.backends.mha.get_fastpath_enabled()
        try:
            # The fast path of transformer layers returns zeros for padding, which no other implementation does.
            torch.backends.mha.set_fastpath_enabled(False)
            _set_training(training, False)
            torch.clear_autocast_cache()
            with torch.no_grad():
                yield
        finally:
            torch.backends.mha.set_fastpath_enabled(fast)
            _set_training(training, True)
            for module in modules:
                _reshard(module)

    def random_states(self) -> dict[str, RandomState]:
        states = {"torch": RandomState(torch.get_rng_state, torch.set_rng_state, "torch.get_rng_state()")}
        if accelerator := torch.accelerator.current_accelerator(check_available=True):
            module, name = torch.get_device_module(accelerator), f"torch.{accelerator.type}"
            states[name] = RandomState(module.get_rng_state, module.set_rng_state, f"{name}.get_rng_state()")
        return states


def _set_training(modules: Iterable[Any], training: bool) -> None:
    for module in modules:
        if "training" in vars(module):  # in a fraction of the time of a module's __setattr__
            vars(module)["training"] = training
        else:
            module.training = training


def _without(name: str, part: str) -> str:
    return name.replace(part, "")


def _is_sharded(tensor: Tensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def _reshard(module: Any) -> None:
    """After a forward pass, FSDP2 may hold gathered copies in place of the parameters, and would use them again."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is not None and isinstance(module, fsdp.FSDPModule):
        module.reshard()
