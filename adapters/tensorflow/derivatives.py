"""The ways to differentiate. Each takes a function without arguments, and the leaves that it reads."""

from __future__ import annotations

from typing import Any, Callable, Tuple

import tensorflow as tf

from .tensors import Tensors

Forward = Callable[[], Tensors]
Method = Callable[[Forward, Tensors, Tensors, Tensors], Tuple[Tensors, Tensors]]


def backpropagate(forward: Forward, leaves: Tensors, cotangents: Tensors) -> tuple[Tensors, Tensors]:
    """The outputs, and the gradients as the tape gives them, which may be sparse."""
    if not (leaves and cotangents):
        return forward(), dict.fromkeys(leaves if cotangents else ())
    with _tape(leaves) as tape:
        outputs = forward()
    return outputs, _pull_back(tape, outputs, leaves, cotangents)


def reverse(forward: Forward, leaves: Tensors, cotangents: Tensors, tangents: Tensors) -> tuple[Tensors, Tensors]:
    outputs, gradients = backpropagate(forward, leaves, cotangents)
    return outputs, _dense(gradients)


def forward_mode(forward: Forward, leaves: Tensors, cotangents: Tensors, tangents: Tensors) -> tuple[Tensors, Tensors]:
    with tf.autodiff.ForwardAccumulator(list(leaves.values()), [tangents[name] for name in leaves]) as accumulator:
        outputs = forward()
    return outputs, _dense({name: accumulator.jvp(output) for name, output in outputs.items()})


def nested_forward_mode(
    forward: Forward, leaves: Tensors, cotangents: Tensors, tangents: Tensors
) -> tuple[Tensors, Tensors]:
    with tf.autodiff.ForwardAccumulator(list(leaves.values()), [tangents[name] for name in leaves]) as accumulator:
        outputs, first = forward_mode(forward, leaves, cotangents, tangents)
    return outputs, _dense({name: None if each is None else accumulator.jvp(each) for name, each in first.items()})


def second_order(forward: Forward, leaves: Tensors, cotangents: Tensors, tangents: Tensors) -> tuple[Tensors, Tensors]:
    with _tape(leaves) as tape:
        outputs, gradients = reverse(forward, leaves, cotangents, {})
    directions = {name: tangents[name] for name, gradient in gradients.items() if gradient is not None}
    return outputs, _dense(_pull_back(tape, gradients, leaves, directions))


def _tape(leaves: Tensors) -> Any:
    tape = tf.GradientTape(watch_accessed_variables=False)
    with tape:
        tape.watch(list(leaves.values()))
    return tape


def _pull_back(tape: Any, results: Tensors, leaves: Tensors, seeds: Tensors) -> Tensors:
    # Seeds come in the graph's dtype, which a cast's result need not have.
    fitting = [tf.cast(seed, results[name].dtype) for name, seed in seeds.items()]
    gradients = tape.gradient([results[name] for name in seeds], list(leaves.values()), fitting)
    return dict(zip(leaves, gradients))


def _dense(gradients: Tensors) -> Tensors:
    return {
        name: tf.convert_to_tensor(gradient) if isinstance(gradient, tf.IndexedSlices) else gradient
        for name, gradient in gradients.items()
    }
