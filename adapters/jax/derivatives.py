"""A program's derivatives, as pure functions that can be compiled whole.

Each takes the differentiated leaves, the frozen ones, the cotangents and the tangents, and gives the outputs and the
derivatives.
"""

from __future__ import annotations

from typing import Callable, Tuple

import jax

from dlconform.adapter import Program

from .tensors import Tensors

Results = Tuple[Tensors, Tensors]
Derivative = Callable[[Program, Tensors, Tensors, Tensors, Tensors], Results]


def reverse(program: Program, free: Tensors, frozen: Tensors, cotangents: Tensors, tangents: Tensors) -> Results:
    if not cotangents:
        return program({**frozen, **free}), {}

    def seeded(leaves: Tensors) -> Results:
        outputs = program({**frozen, **leaves})
        return {name: outputs[name] for name in cotangents}, outputs

    _, pull_back, outputs = jax.vjp(seeded, free, has_aux=True)
    # An output of the wrong dtype should be reported as that, not as a rejected cotangent.
    (gradients,) = pull_back({name: seed.astype(outputs[name].dtype) for name, seed in cotangents.items()})
    return outputs, gradients


def forward(program: Program, free: Tensors, frozen: Tensors, cotangents: Tensors, tangents: Tensors) -> Results:
    outputs, slopes = jax.jvp(lambda leaves: program({**frozen, **leaves}), (free,), (tangents,))
    return outputs, _of_floats(slopes)


def nested_forward(program: Program, free: Tensors, frozen: Tensors, cotangents: Tensors, tangents: Tensors) -> Results:
    (outputs, _), (_, slopes) = jax.jvp(lambda at: forward(program, at, frozen, {}, tangents), (free,), (tangents,))
    return outputs, _of_floats(slopes)


def second(program: Program, free: Tensors, frozen: Tensors, cotangents: Tensors, tangents: Tensors) -> Results:
    def gradient(leaves: Tensors) -> Results:
        outputs, gradients = reverse(program, leaves, frozen, cotangents, {})
        return gradients, outputs

    _, pull_back, outputs = jax.vjp(gradient, free, has_aux=True)
    return outputs, pull_back(tangents)[0]


def _of_floats(slopes: Tensors) -> Tensors:
    return {name: None if each is None or each.dtype == jax.dtypes.float0 else each for name, each in slopes.items()}
