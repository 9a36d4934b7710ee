"""Faults in the loop, `foreach` and fused kernels of optimizers, and in gradient clipping."""

from collections.abc import Callable
from typing import Any

import torch

from . import Fault, in_kernel

Wrong = Callable[..., Any]


def ignoring(option: str) -> Wrong:
    def wrong(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return kernel(*args, **kwargs | {option: type(kwargs[option])(0)})

    return wrong


def leaving(part: Callable[[list[Any]], list[Any]]) -> Wrong:
    """An in-place kernel that does not write to `part` of its first argument, a tensor or a list of them."""

    def wrong(kernel: Any, first: Any, *args: Any, **kwargs: Any) -> Any:
        views = part([first] if isinstance(first, torch.Tensor) else list(first))
        before = [view.clone() for view in views]
        result = kernel(first, *args, **kwargs)
        for view, values in zip(views, before, strict=True):
            view.copy_(values)
        return result

    return wrong


def _from(start: Callable[[int], int]) -> Callable[[list[Any]], list[Any]]:
    return lambda tensors: [x.view(-1)[start(x.numel()) :] for x in tensors if x.is_contiguous()]


_PARTS = {
    "the tail of a vector loop": _from(lambda size: size - size % 16 if size > 64 else size),
    "all past the first chunk": _from(lambda size: 2**15),
    "the last of several tensors": lambda tensors: tensors[1:][-1:],
    "a tensor that is not contiguous": lambda tensors: [x for x in tensors if not x.is_contiguous()],
    "a tensor with an offset": lambda tensors: [x for x in tensors if x.storage_offset()],
}
_WRITERS = (
    ("Adam", "addcdiv_"),
    ("RMSprop", "addcmul_"),
    ("Adam", "_foreach_addcdiv_"),
    ("NAdam", "_foreach_lerp_"),
    ("Adadelta", "_foreach_add_"),
    ("AdamW", "_fused_adamw_"),
    ("Adagrad", "_fused_adagrad_"),
    ("SGD", "_fused_sgd_"),
)
_OPTIONS = (
    ("Adam", "_fused_adam_", ("amsgrad", "maximize", "weight_decay", "eps")),
    ("AdamW", "_fused_adamw_", ("amsgrad", "maximize", "weight_decay", "eps")),
    ("SGD", "_fused_sgd_", ("nesterov", "dampening", "maximize", "weight_decay")),
    ("Adagrad", "_fused_adagrad_", ("lr_decay", "maximize", "weight_decay", "eps")),
)


def _one_step_behind(kernel: Any, *lists: Any, **kwargs: Any) -> Any:
    return kernel(*lists[:5], [(step - 1).clamp_min(1) for step in lists[5]], **kwargs)


def _coupled(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    return torch.ops.aten._fused_adam_(*args, **kwargs)


def _always_euclidean(kernel: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
    return kernel(tensors, 2)


def _nothing(kernel: Any, *args: Any, **kwargs: Any) -> None:
    pass


FAULTS = [
    *(
        Fault("optimizers", op, f"{kernel} skips {words}", in_kernel(kernel, leaving(part)))
        for op, kernel in _WRITERS
        for words, part in _PARTS.items()
        if kernel.startswith("_f") or "several" not in words
    ),
    *(
        Fault("optimizers", op, f"{kernel} ignores {option}", in_kernel(kernel, ignoring(option)))
        for op, kernel, options in _OPTIONS
        for option in options
    ),
    Fault("optimizers", "Adam", "the bias correction lags", in_kernel("_fused_adam_", _one_step_behind)),
    Fault("optimizers", "AdamW", "the decay joins the gradient", in_kernel("_fused_adamw_", _coupled)),
    Fault("optimizers", "Adam", "AMSGrad keeps no maximum", in_kernel("_foreach_maximum_", _nothing)),
    Fault("optimizers", "ClipGradNorm", "the norm is always Euclid's", in_kernel("_foreach_norm", _always_euclidean)),
    Fault("optimizers", "ClipGradValue", "no lower bound", in_kernel("_foreach_clamp_min_", _nothing)),
    Fault(
        "optimizers",
        "ClipGradNorm",
        "the last gradient is not scaled",
        in_kernel("_foreach_mul_", leaving(_PARTS["the last of several tensors"])),
    ),
]
