"""Distributed checkpoints, as the tutorials of torch.distributed.checkpoint save and load them."""

from __future__ import annotations

import threading
from typing import Any

import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import state_dict

from .group import Group


class _LateWriter(dcp.FileSystemWriter):  # type: ignore[misc]
    """A slow disk. It writes only when told to, so that a save which is no snapshot fails every time."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.may_write = threading.Event()

    def write_data(self, *arguments: Any, **keywords: Any) -> Any:
        self.may_write.wait()
        return super().write_data(*arguments, **keywords)


class Checkpoints:
    def __init__(self, model: Any, group: Group) -> None:
        self._model, self._group = model, group.for_checkpoints
        self._pending: list[tuple[_LateWriter, Any]] = []

    def save(self, folder: str, optimizer: Any) -> None:
        self.finish()
        dcp.save(self._state(optimizer), checkpoint_id=folder, process_group=self._group)

    def start_save(self, folder: str, optimizer: Any) -> None:
        self.finish()
        writer = _LateWriter(folder)
        future = dcp.async_save(self._state(optimizer), storage_writer=writer, process_group=self._group)
        self._pending.append((writer, future))

    def finish(self) -> None:
        while self._pending:
            writer, future = self._pending.pop()
            writer.may_write.set()
            future.result()

    def optimizer_in(self, folder: str) -> str:
        """The kind of optimizer whose state is there, if any."""
        self.finish()
        keys = dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
        kinds = {"adam": "optimizer.param_groups.0.betas", "sgd": "optimizer.param_groups.0.momentum"}
        return next((kind for kind, key in kinds.items() if key in keys), "")

    def load(self, folder: str, optimizer: Any) -> None:
        state = self._state(optimizer)
        dcp.load(state, checkpoint_id=folder, process_group=self._group)
        state_dict.set_model_state_dict(self._model, state["model"])
        if optimizer is not None:
            state_dict.set_optimizer_state_dict(self._model, optimizer, state["optimizer"])

    def _state(self, optimizer: Any) -> dict[str, Any]:
        state = {"model": state_dict.get_model_state_dict(self._model)}
        if optimizer is not None:
            state["optimizer"] = state_dict.get_optimizer_state_dict(self._model, optimizer)
        return state
