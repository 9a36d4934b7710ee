"""Dispatch modes for users' code: computing in float64, noting casts, and poisoning uninitialized memory."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Collection, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .keeping import storage_of
from .tensors import Tensor

aten = torch.ops.aten
_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_DRAWS = {aten.rand, aten.randn, aten.rand_like, aten.randn_like, aten.uniform_, aten.normal_, aten.exponential_}
_DRAWS |= {aten.bernoulli, aten.bernoulli_}
_EMPTIES = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled while a mode is on, and the guard against that would import the compiler."""
        return False

    @contextlib.contextmanager
    def eagerly(self) -> Iterator[None]:
        compiles = "torch._dynamo" in sys.modules
        with torch.compiler.set_stance("force_eager") if compiles else contextlib.nullcontext(), self:
            yield


class Widening(_Mode):
    """Keeps code in float64 that casts to a narrower format inside, as most normalizations of language models do."""

    def __init__(self, narrow: torch.dtype, originals: Collection[Tensor]) -> None:
        """`narrow` is the model's own dtype. `originals` are its own weights, which must not be reached."""
        super().__init__()
        self._narrow, self._originals = narrow, set(map(storage_of, originals)) - {0}

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function.overloadpacket in _DRAWS:
            return self._drawn(function, args, kwargs)
        if function is aten.native_dropout.default and args[2] is not False and args[1] < 1:
            mask = function(args[0].to(self._narrow), *args[1:])[1]
            return args[0] * mask / (1 - args[1]), mask
        if function is aten._grouped_mm.default:
            return _grouped_product(*map(self._wide, args), **kwargs)
        if function.is_view:
            return function(*args, **kwargs)
        if kwargs.get("dtype") in _NARROW:
            kwargs["dtype"] = torch.float64
        if function._schema.is_mutable:
            return function(*args[:1], *map(self._wide, args[1:]), **kwargs)
        return self._wide(function(*map(self._wide, args), **kwargs))

    def _wide(self, value: Any) -> Any:
        if type(value) is list:
            return [self._wide(each) for each in value]
        if not isinstance(value, torch.Tensor) or value.dtype not in _NARROW:
            return value
        if storage_of(value) in self._originals:
            raise RuntimeError("the model reaches a weight by a view or a closure, which has no float64 copy")
        return value.double()

    def _drawn(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """A generator gives other numbers in another dtype."""
        if kwargs.get("dtype") == torch.float64:
            kwargs["dtype"] = self._narrow
        narrowed = [x.to(self._narrow) if isinstance(x, torch.Tensor) and x.dtype == torch.float64 else x for x in args]
        drawn = function(*narrowed, **kwargs)
        return args[0].copy_(drawn) if function._schema.is_mutable else self._wide(drawn)


class NotingCasts(_Mode):
    """Adds the formats to which floating-point tensors are rounded, by autocast or by the code itself, to `seen`."""

    def __init__(self, seen: set[str]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is aten._to_copy.default and args[0].is_floating_point() and result.dim():
            self._seen.add(str(result.dtype).rpartition(".")[2])
        return result


class Poisoning(_Mode):
    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return result.fill_(torch.nan) if function.overloadpacket in _EMPTIES and result.is_floating_point() else result


def _grouped_product(
    left: Tensor, right: Tensor, offs: Tensor = None, bias: None = None, out_dtype: Any = None
) -> Tensor:
    """The product of mixtures of experts, which PyTorch lacks in float64. `offs` holds each group's end."""
    if offs is None:
        return left @ right
    groups = [slice(start, stop) for start, stop in zip([0, *offs.tolist()], offs.tolist())]
    if right.dim() == 3:
        unused = left.new_zeros(len(left) - groups[-1].stop, right.shape[-1])
        return torch.cat([*(left[rows] @ matrix for rows, matrix in zip(groups, right)), unused])
    if left.dim() == 3:
        unused = left.new_zeros(left.shape[1], right.shape[-1] - groups[-1].stop)
        return torch.cat([*(matrix @ right[:, columns] for columns, matrix in zip(groups, left)), unused], 1)
    return torch.stack([left[:, group] @ right[group] for group in groups])
