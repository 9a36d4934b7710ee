"""A model's life on one device: written, read, trained, moved, saved and loaded."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from dlconform.adapter import Array, Call, Graph, Optimizer, Table, Target

from .executor import FunctionExecutor
from .model import Model
from .modes import Forward, prove_placement
from .routes import WRITERS
from .tensors import Tensors, to_array

_CHECKPOINT = "checkpoint.pt"


class ModelExecutor(FunctionExecutor):
    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table) -> None:
        super().__init__(graph, target, table)
        self.model = Model(graph, table, {name: self._tensor(array) for name, array in params.items()})
        self._optimizer: Any = None
        self._state_for_next_optimizer: dict[str, Any] | None = None

    def write(self, params: dict[str, Array], route: str) -> None:
        WRITERS[route](self.model, {name: self._tensor(array) for name, array in params.items()})

    def read(self) -> list[dict[str, Array]]:
        return [{name: to_array(weight) for name, weight in self.model.graph_leaves().items()}]

    def layer_params(self, node: str) -> list[Array]:
        return [to_array(parameter) for parameter in self.model.graph_layers[node].parameters()]

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self._optimizer_for(optimizer).zero_grad()
        with self.mode.settings(self.device):
            self._forward_and_backward(call)
            self._optimizer.step()
        if self.device.type == "lazy":
            torch._lazy.mark_step()  # ends the trace, as a training loop on this device must

    def move(self) -> None:
        self._devices_used.add(self.other_device.type)
        self.model.to(self.other_device)
        self.device, self.other_device = self.other_device, self.device
        prove_placement(self.model.state_dict(), self.device)
        if {self.device.type, self.other_device.type} - {"cpu", "lazy"}:
            # The docs of Module.cuda and Module.xpu tell users to construct the optimizer after the move.
            self._state_for_next_optimizer, self._optimizer = self._optimizer_state(), None

    def save(self, folder: str) -> None:
        checkpoint = {"model": self.model.state_dict(), "optimizer": self._optimizer_state()}
        # torch.save needs a storage, which lazy tensors do not have.
        checkpoint = tree_map_only(torch.Tensor, lambda x: x.cpu() if x.device.type == "lazy" else x, checkpoint)
        torch.save(checkpoint, Path(folder, _CHECKPOINT))

    def load(self, folder: str) -> None:
        checkpoint = torch.load(Path(folder, _CHECKPOINT), map_location="cpu", weights_only=True)
        self.model.load_state_dict(checkpoint["model"])
        if self._optimizer is None or checkpoint["optimizer"] is None:
            self._state_for_next_optimizer, self._optimizer = checkpoint["optimizer"], None
        else:
            self._optimizer.load_state_dict(checkpoint["optimizer"])

    def _optimizer_for(self, optimizer: Optimizer) -> Any:
        if self._optimizer is None:
            self._optimizer = _create_optimizer(self.model, optimizer)
            if self._state_for_next_optimizer is not None:
                self._optimizer.load_state_dict(self._state_for_next_optimizer)
        return self._optimizer

    def _optimizer_state(self) -> Any:
        return self._state_for_next_optimizer if self._optimizer is None else self._optimizer.state_dict()

    def _function(self, training: bool) -> Forward:
        for holder in self.model.graph_holders():  # Model.train would miss a layer whose label another took over
            holder.training = training
        return self.model

    def _held(self, wrt: tuple[str, ...]) -> Tensors:
        for holder in self.model.graph_holders():
            for name, weight in holder.graph_weights().items():
                weight.requires_grad_(name in wrt)
                weight.grad = None
        return self.model.graph_leaves()


def _create_optimizer(model: Model, optimizer: Optimizer) -> Any:
    if optimizer.kind == "sgd":
        return torch.optim.SGD(model.parameters(), optimizer.rate, momentum=optimizer.momentum)
    if optimizer.kind == "adam":
        return torch.optim.Adam(model.parameters(), optimizer.rate, betas=optimizer.betas, eps=optimizer.epsilon)
    raise ValueError(f"unknown optimizer {optimizer.kind!r}")
