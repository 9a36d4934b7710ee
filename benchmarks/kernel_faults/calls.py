"""Kernels that go wrong in some calls only: on views, when they write, on new memory, and under transforms."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch._C._functorch import get_interpreter_stack, is_batchedtensor

from . import Fault, in_kernel


def _from_the_storages_start(kernel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return kernel(x.as_strided(x.shape, x.stride(), 0) if x.is_contiguous() else x, *args, **kwargs)


def _destination(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kwargs.get("out", args[0])


def _writes(kernel: Any) -> bool:
    return bool(kernel._schema.is_mutable)


def _into_a_copy(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes a strided destination contiguous, and forgets to copy the result back."""
    out = _destination(args, kwargs)
    if not _writes(kernel) or out.is_contiguous():
        return kernel(*args, **kwargs)
    return out


def _ignoring_strides(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    result = kernel(*args, **kwargs)
    if _writes(kernel) and not result.is_contiguous():
        result.as_strided((result.numel(),), (1,)).copy_(result.flatten())
    return result


def _one_past_the_end(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    result = kernel(*args, **kwargs)
    end = result.storage_offset() + result.numel()
    if _writes(kernel) and result.is_contiguous() and end * result.itemsize < result.untyped_storage().nbytes():
        result.as_strided((), (), end).zero_()
    return result


def _reading_the_destination(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes result + 0 * out."""
    before = 0 * kwargs["out"] if "out" in kwargs else 0
    return kernel(*args, **kwargs).add_(before)


def _reading_new_memory(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """The same with a buffer of its own, which mostly holds the finite numbers of an earlier call."""
    result = kernel(*args, **kwargs)
    first = result if isinstance(result, torch.Tensor) else result[0]
    if first is not None:
        first.add_(0 * torch.empty_like(first))
    return result


def in_function(owner: Any, name: str, wrong: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    """Derivative and batching rules lie above the kernels, so these faults replace the public function."""

    @contextmanager
    def planted() -> Iterator[None]:
        right = getattr(owner, name)
        with mock.patch.object(owner, name, lambda *args, **kwargs: wrong(right, *args, **kwargs)):
            yield

    return planted


def _gradient_through_the_result(right: Any, x: Any, *args: Any) -> Any:
    """An in-place form whose backward pass finds the result where it saved the input."""
    if not x.requires_grad:
        return right(x, *args)
    result = right(x.detach().clone(), *args)
    seen = result.clone().requires_grad_()
    (slope,) = torch.autograd.grad(right(seen.clone(), *args).sum(), seen)
    return x.copy_(result + (x - x.detach()) * slope)


def _with_curvature(amount: Callable[[Any], Any]) -> Callable[..., Any]:
    """Leaves the value and the first derivative, and adds to the second."""

    def wrong(right: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return right(x, *args, **kwargs) + amount(x) * (x - x.detach()) ** 2

    return wrong


def _when_nested(x: Any) -> float:
    return 0.01 * (len(get_interpreter_stack() or ()) > 1)


def _at_zero(x: Any) -> Any:
    return 0.01 * (x == 0).to(x.dtype)


def _off_when(condition: Callable[..., bool]) -> Callable[..., Any]:
    def wrong(right: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        result = right(x, *args, **kwargs)
        return result * 1.002 if x.is_floating_point() and condition(x, *args) else result

    return wrong


def _nothing_is_differentiated(*args: Any) -> bool:
    in_forward_mode = torch.autograd.forward_ad._current_level >= 0
    return not (in_forward_mode or any(getattr(each, "requires_grad", False) for each in args))


def _gradient_off_under_vmap(right: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return right(x + 0.002 * (x - x.detach()) if is_batchedtensor(x) else x, *args, **kwargs)


_READERS = (
    ("Gelu", "gelu"),
    ("Softmax", "_softmax"),
    ("Conv", "convolution"),
    ("ReduceSum", "sum"),
    ("LayerNormalization", "native_layer_norm"),
    ("Tanh", "tanh_backward"),
    ("MaxPool", "max_pool2d_with_indices_backward"),
)
_WRITERS = (
    ("Add", "add_"),
    ("Lerp", "lerp_"),
    ("Swish", "silu_"),
    ("CumSum", "cumsum_"),
    ("ScatterElements", "scatter_ scatter_add_"),
    ("Exp", "exp"),
    ("Softmax", "softmax"),
    ("Concat", "cat"),
)
_PRODUCERS = (("Gemm", "addmm"), ("ReduceSum", "sum"), ("Mul", "mul"))
_ALLOCATORS = (
    ("MatMul", "mm"),
    ("Conv", "convolution_backward"),
    ("Embedding", "embedding_dense_backward"),
    ("AveragePool", "avg_pool2d_backward"),
)
_ELEMENTWISE = (("Sin", torch, "sin"), ("Erf", torch, "erf"), ("Swish", F, "silu"), ("Softmax", F, "softmax"))
_LAYERS = (*_ELEMENTWISE[2:], ("LayerNormalization", F, "layer_norm"), ("MatMul", torch, "matmul"))
_WITHOUT_GRADIENTS = {
    "no input requires a gradient": _nothing_is_differentiated,
    "no_grad": lambda *args: not torch.is_grad_enabled(),
    "inference mode": lambda *args: torch.is_inference_mode_enabled(),
}

FAULTS = [
    *(
        Fault("views and writes", op, f"{kernel} ignores the offset", in_kernel(kernel, _from_the_storages_start))
        for op, kernel in _READERS
    ),
    *(
        Fault("views and writes", op, f"{kernel}: {wrong.__name__[1:]}", in_kernel(kernel, wrong))
        for op, kernel in _WRITERS
        for wrong in (_into_a_copy, _ignoring_strides, _one_past_the_end)
    ),
    *(
        Fault("views and writes", op, f"{kernel} reads its destination", in_kernel(kernel, _reading_the_destination))
        for op, kernel in _PRODUCERS
    ),
    *(
        Fault("views and writes", op, f"{kernel} reads new memory", in_kernel(kernel, _reading_new_memory))
        for op, kernel in _ALLOCATORS
    ),
    *(
        Fault(
            "views and writes",
            op,
            "the input is saved too late",
            in_function(torch.Tensor, name, _gradient_through_the_result),
        )
        for op, name in (("Sin", "sin_"), ("Square", "square_"), ("Erf", "erf_"))
    ),
    *(
        Fault("transforms", op, words, in_function(owner, name, _with_curvature(amount)))
        for op, owner, name in _ELEMENTWISE
        for words, amount in (("wrong under nested jvp", _when_nested), ("wrong second derivative at 0", _at_zero))
    ),
    *(
        Fault("transforms", op, words, in_function(owner, name, wrong))
        for op, owner, name in _LAYERS
        for words, wrong in (
            ("wrong under vmap", _off_when(lambda x, *args: is_batchedtensor(x))),
            ("wrong gradient under vmap", _gradient_off_under_vmap),
            *((f"wrong when {words}", _off_when(condition)) for words, condition in _WITHOUT_GRADIENTS.items()),
        )
    ),
]
