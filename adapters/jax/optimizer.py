"""The optimizers that ship with JAX, with their state kept apart from the weights."""

from __future__ import annotations

from typing import Any

import jax
from jax.example_libraries import optimizers

from dlconform.adapter import Optimizer, Target

from .proofs import staged
from .tensors import Tensors


class Stepper:
    """JAX packs each weight with its moments. They are unpacked between steps, so that a weight can be written."""

    def __init__(self, optimizer: Optimizer, weights: Tensors, target: Target) -> None:
        if optimizer.kind == "adam":
            start, update, _ = optimizers.adam(optimizer.rate, *optimizer.betas, optimizer.epsilon)
        else:
            start, update, _ = optimizers.momentum(optimizer.rate, optimizer.momentum)
        self.optimizer = optimizer
        self._update = staged(update, target)
        self.moments = {name: slots[1:] for name, slots in _unpack(start(weights)).items()}
        self.steps = 0

    def step(self, weights: Tensors, gradients: Tensors) -> Tensors:
        """The new value of each weight that has a gradient."""
        state = optimizers.pack_optimizer_state(
            {name: optimizers.JoinPoint((weights[name], *self.moments[name])) for name in gradients}
        )
        updated = _unpack(self._update(self.steps, gradients, state))
        self.steps += 1
        self.moments.update({name: slots[1:] for name, slots in updated.items()})
        return {name: slots[0] for name, slots in updated.items()}

    def move(self, placement: Any) -> None:
        self.moments = jax.device_put(self.moments, placement)


def _unpack(state: Any) -> dict[str, tuple[Any, ...]]:
    return {name: point.subtree for name, point in optimizers.unpack_optimizer_state(state).items()}
