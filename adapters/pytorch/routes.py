"""PyTorch's ways to set weights, and how far each reaches."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

import torch

from dlconform.adapter import Reach, Route, require

from .model import Model
from .tensors import Tensors


def _load_state_dict(model: Model, values: Tensors) -> None:
    state = model.state_dict()
    for name, value in values.items():
        state.update(dict.fromkeys(model.graph_keys.get(name, [name]), value))
    model.load_state_dict(state)


def _copy(model: Model, values: Tensors) -> None:
    weights = model.graph_leaves()
    with torch.no_grad():
        for name, value in values.items():
            weights[name].copy_(value)


def _assign_data(model: Model, values: Tensors) -> None:
    weights = model.graph_leaves()
    for name, value in values.items():
        require(weights[name].shape == value.shape, "assigning to data replaces the tensor, shape included")
        weights[name].data = value


def _copy_into_data(model: Model, values: Tensors) -> None:
    weights = model.graph_leaves()
    for name, value in values.items():
        weights[name].data.copy_(value)


def _copy_into_state_dict(model: Model, values: Tensors) -> None:
    state = model.state_dict()
    for name, value in values.items():
        state[model.graph_keys[name][0]].copy_(value)


_DOCS = "https://docs.pytorch.org/docs/stable/"
_MODULE = _DOCS + "generated/torch.nn.Module.html#torch.nn.Module."
_DATA = "https://pytorch.org/blog/pytorch-0_4_0-migration-guide/"
_DDP = _DOCS + "generated/torch.nn.parallel.DistributedDataParallel.html"
_DDP_TUTORIAL = "https://docs.pytorch.org/tutorials/intermediate/ddp_tutorial.html#save-and-load-checkpoints"

_ON_ONE_DEVICE = (
    ("load_state_dict", _load_state_dict, _MODULE + "load_state_dict"),
    ("copy_", _copy, _DOCS + "notes/autograd.html#no-grad-mode"),
    ("assign-data", _assign_data, _DATA),
    ("data.copy_", _copy_into_data, _DATA),
    ("state_dict.copy_", _copy_into_state_dict, _MODULE + "state_dict"),
)
EVERY_RANK = Route("load_state_dict-on-every-rank", Reach.ALL, _DDP_TUTORIAL, bulk=True, by_name=True)
_THEN_BROADCAST = Route(
    "copy_-then-broadcast", Reach.AFTER_SYNC, _DOCS + "distributed.html#torch.distributed.broadcast"
)

ROUTES = tuple(
    Route(name, Reach.ALL, source, bulk=writer is _load_state_dict, by_name=writer is _load_state_dict)
    for name, writer, source in _ON_ONE_DEVICE
)
DDP_ROUTES = (EVERY_RANK, _THEN_BROADCAST, *(replace(route, reach=Reach.LOCAL, source=_DDP) for route in ROUTES))
_DCP = _DOCS + "distributed.checkpoint.html#torch.distributed.checkpoint.state_dict.set_model_state_dict"
FULL_STATE_DICT = Route("set_model_state_dict", Reach.ALL, _DCP)
FROM_FIRST_RANK = Route("broadcast_from_rank0", Reach.ALL, _DCP)
SHARDED_ROUTES = (
    *(route for route in ROUTES if route.name in ("load_state_dict", "copy_")),
    FULL_STATE_DICT,
    FROM_FIRST_RANK,
)
"""Every rank takes part in each. The first two are given DTensors."""
WRITERS: dict[str, Callable[[Model, Tensors], None]] = {
    **{name: writer for name, writer, _ in _ON_ONE_DEVICE},
    EVERY_RANK.name: _load_state_dict,
    _THEN_BROADCAST.name: _copy,
}
