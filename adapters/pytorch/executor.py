"""Runs and differentiates a graph whose leaves all arrive with the call."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from dlconform.adapter import REFILL, SCALAR, Array, Call, Earlier, Executor, Graph, Run, Table, Target, bind

from .memory import poisoned
from .modes import Forward, mode_of, prove_placement
from .tensors import Tensor, Tensors, lay_out, snapshot, to_tensor


class FunctionExecutor(Executor):
    def __init__(self, graph: Graph, target: Target, table: Table) -> None:
        self.graph = graph
        self.device = torch.device(target.device)
        self.other_device = torch.device("lazy" if self.device.type == "cpu" else "cpu")
        self.mode = mode_of(target)
        self._table = table
        self._programs: dict[bool, Forward] = {}
        self._devices_used = {self.device.type}

    def run(self, call: Call) -> Run:
        memory = poisoned(self.device) if call.poisoned else contextlib.nullcontext()
        grad_mode = getattr(torch, call.grad_mode)() if call.grad_mode else contextlib.nullcontext()
        with self.mode.settings(self.device), memory, grad_mode:
            if call.before:
                self.mode.expect_other_calls()
            for earlier in call.before:
                self._forward_and_backward(_as_made_earlier(call, earlier))
            outputs, leaves = self._forward_and_backward(call)
            return Run(
                snapshot(outputs),
                snapshot({name: leaves[name].grad for name in call.wrt} if call.cotangents else {}),
                snapshot({name: leaves[name] for name in call.inputs}),
            )

    def forward_mode(self, call: Call) -> Run:
        if call.nested:
            return self._nested_forward_mode(call)
        inputs = self._inputs(call, self.device)
        leaves = {**self._held(()), **inputs}
        with self.mode.settings(self.device), forward_ad.dual_level():
            duals = {name: forward_ad.make_dual(leaves[name], self._tensor(call.tangents[name])) for name in call.wrt}
            outputs = self._forward(call, {**inputs, **duals}, leaves)
            derivatives = {name: forward_ad.unpack_dual(output).tangent for name, output in outputs.items()}
            return Run(snapshot(outputs), snapshot(derivatives), snapshot(inputs))

    def second_order(self, call: Call) -> Run:
        inputs, leaves = self._marked_leaves(call, self.device)
        wrt = {name: leaves[name] for name in call.wrt}
        with self.mode.settings(self.device):
            outputs = self._forward(call, inputs, leaves)
            first = _gradients(*self._seeds(outputs, call.cotangents, call.layouts), wrt, create_graph=True)
            second = _gradients(*self._seeds(first, call.tangents, {}), wrt, create_graph=False)
            return Run(snapshot(outputs), snapshot(second), snapshot(inputs))

    def close(self) -> None:
        self.mode.close()
        if "lazy" in self._devices_used:
            with contextlib.suppress(RuntimeError):  # the device keeps an error that it raised, for the next to wait
                torch._lazy.wait_device_ops()

    def _nested_forward_mode(self, call: Call) -> Run:
        """Only `torch.func` nests."""
        inputs = self._inputs(call, self.device)
        leaves = {**self._held(()), **inputs}
        tangents = {name: self._tensor(call.tangents[name]) for name in call.wrt}

        def jvp(point: Tensors) -> Any:
            return torch.func.jvp(lambda duals: self._forward(call, {**inputs, **duals}, leaves), (point,), (tangents,))

        with self.mode.settings(self.device):
            (outputs, _), (_, second) = torch.func.jvp(jvp, ({name: leaves[name] for name in call.wrt},), (tangents,))
            return Run(snapshot(outputs), snapshot(second), snapshot(inputs))

    def _function(self, training: bool) -> Forward:
        if training not in self._programs:
            self._programs[training] = bind(self.graph, self._table, training=training)
        return self._programs[training]

    def _held(self, wrt: tuple[str, ...]) -> Tensors:
        """The leaves that the executor holds, with no gradient yet, and frozen unless in `wrt`."""
        return {}

    def _forward_and_backward(self, call: Call) -> tuple[Tensors, Tensors]:
        """The outputs, and the leaves with their `grad` filled in."""
        home = self.other_device if call.moved else self.device
        self._devices_used.add(home.type)
        sources, leaves = self._marked_leaves(call, home)
        if call.prefill is not None:
            for name in call.wrt:
                leaves[name].grad = torch.full_like(leaves[name], call.prefill)
        for _ in range(call.passes):
            if not call.accumulate:
                for name in call.wrt:
                    leaves[name].grad = None
            inputs = {name: source.to(self.device) for name, source in sources.items()} if call.moved else sources
            outputs = self._forward(call, inputs, leaves)
            roots, cotangents = self._seeds(outputs, call.cotangents, call.layouts)
            if roots and not _backward(roots, cotangents, [leaves[name] for name in call.overwritten]):
                return self._forward_and_backward(replace(call, overwritten=()))
        return outputs, leaves

    def _forward(self, call: Call, inputs: Tensors, leaves: Tensors) -> Tensors:
        for name in inputs.keys() & self.graph.outputs:  # autograd lets nothing write to a leaf
            copy, layout = inputs[name].clone(), call.layouts.get(name)
            inputs = {**inputs, name: lay_out(copy, layout) if layout else copy}
        if any(node.drops(call.training) for node in self.graph.nodes):
            torch.manual_seed(0)  # so that a second run, and a script, draw the same mask
        arguments = inputs if call.scalar is None else {**inputs, SCALAR: call.scalar}
        outputs = self.mode.forward(self._function(call.training), arguments, self.device)
        prove_placement(outputs, self.device)
        self.mode.prove(leaves, self.device)
        return outputs

    def _marked_leaves(self, call: Call, device: torch.device) -> tuple[Tensors, Tensors]:
        """The inputs, and all leaves. Those in `call.wrt` require a gradient."""
        inputs = self._inputs(call, device)
        for name in inputs.keys() & call.wrt:
            inputs[name].requires_grad_()
        return inputs, {**self._held(call.wrt), **inputs}

    def _inputs(self, call: Call, device: torch.device) -> Tensors:
        return {name: self._tensor(array, call.layouts.get(name), device) for name, array in call.inputs.items()}

    def _seeds(
        self, values: Tensors, seeds: dict[str, Array], layouts: dict[str, str]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The values that a backward pass can start from, and the seed of each."""
        # A value of the wrong shape is left out, so that it is reported as such and not as autograd's complaint.
        names = [
            name
            for name, seed in seeds.items()
            if values[name] is not None and values[name].requires_grad and values[name].shape == seed.shape
        ]
        return [values[name] for name in names], [self._tensor(seeds[name], layouts.get(name)) for name in names]

    def _tensor(self, array: Array, layout: str | None = None, device: torch.device | None = None) -> Tensor:
        tensor = self.mode.arrange(to_tensor(array, self.graph.dtype, device or self.device))
        return lay_out(tensor, layout).detach() if layout else tensor


def _as_made_earlier(call: Call, earlier: Earlier) -> Call:
    inputs = {
        name: np.resize(np.ones_like(array) if array.dtype.kind == "f" else array, earlier.shape(array.shape))
        for name, array in call.inputs.items()
    }
    scalar = call.scalar if earlier.scalar is None else earlier.scalar
    return replace(call, inputs=inputs, cotangents={}, layouts={}, scalar=scalar)


def _backward(roots: list[Tensor], seeds: list[Tensor], overwritten: list[Tensor]) -> bool:
    """False if autograd refuses because those inputs were refilled, which is as right as the right gradient."""
    before = [tensor.detach().clone() for tensor in overwritten]
    for tensor in overwritten:
        tensor.detach().fill_(REFILL)
    try:
        torch.autograd.backward(roots, seeds)
    except RuntimeError as error:
        if overwritten and "modified" in str(error) and "inplace" in str(error):
            return False
        raise
    for tensor, values in zip(overwritten, before):
        tensor.detach().copy_(values)
    return True


def _gradients(roots: list[Tensor], seeds: list[Tensor], wrt: Tensors, *, create_graph: bool) -> Tensors:
    if not roots:
        return dict.fromkeys(wrt)
    gradients = torch.autograd.grad(roots, list(wrt.values()), seeds, create_graph=create_graph, allow_unused=True)
    return dict(zip(wrt, gradients))
