"""Operators that give indices, or that mark and count them."""

import torch
import torch.nn.functional as F

from dlconform.adapter import Table

OPS: Table = {
    "ArgMax": lambda x, *, axis, keepdims: torch.argmax(x, axis, bool(keepdims)),
    "ArgMin": lambda x, *, axis, keepdims: torch.argmin(x, axis, bool(keepdims)),
    "ArgSort": lambda x, *, axis, descending: torch.argsort(x, dim=axis, descending=bool(descending), stable=True),
    "SearchSorted": lambda boundaries, x, *, side: torch.searchsorted(boundaries, x, side=side),
    "IsIn": lambda x, members: torch.isin(x, members),
    "OneHot": lambda indices, *, depth, axis, to: F.one_hot(indices, depth).movedim(-1, axis).to(getattr(torch, to)),
    "Bincount": lambda indices, *, length: torch.bincount(indices, minlength=length),
}
