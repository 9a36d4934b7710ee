"""Keras's recurrent layers."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require

from ...gates import KERAS, gate_rows, is_relu
from .layers import built

_LAYERS = {"RNN": keras.layers.SimpleRNN, "GRU": keras.layers.GRU, "LSTM": keras.layers.LSTM}


def layer_weights(kind: str, w: Any, r: Any, b: Any, side: int, two_biases: bool) -> list[Any]:
    def ordered(part: Any, half: int = 0) -> Any:
        return tf.concat([part[side, rows] for rows in gate_rows(KERAS[kind], r.shape[2], half)], 0)

    kernels = [tf.transpose(ordered(w)), tf.transpose(ordered(r))]
    return kernels if b is None else [*kernels, (tf.stack if two_biases else tf.add_n)([ordered(b), ordered(b, 1)])]


def recurrent_layer(kind: str, direction: str, hidden: int, **options: Any) -> Any:
    layer = _LAYERS[kind](hidden, go_backwards=direction == "reverse", recurrent_initializer="zeros", **options)
    return keras.layers.Bidirectional(layer, dtype=options["dtype"]) if direction == "bidirectional" else layer


def can_use_cudnn() -> bool:
    """Keras takes cuDNN whenever it sees a GPU, even for a layer on the CPU, or under XLA, which cannot compile it."""
    device = tf.DeviceSpec.from_string(tf.constant(0.0).device)
    return bool(device.device_type == "GPU") and not tf.__internal__.get_enclosing_xla_context()


def unroll(kind: str, inputs: Any, direction: str, layout: int, **options: Any) -> Any:
    x, w, r, b, lengths, *initial = inputs
    x = x if layout else tf.transpose(x, (1, 0, 2))
    (batch, steps, _), (sides, _, hidden) = x.shape, r.shape
    options.update(use_bias=b is not None, return_sequences=True, return_state=True, zero_output_for_mask=True)
    if kind != "RNN" and not can_use_cudnn():
        options["use_cudnn"] = False
    layer = built(recurrent_layer, tuple(x.shape), kind, direction, hidden, **options)
    two_biases = options.get("reset_after", False)
    weights = [weight for side in range(sides) for weight in layer_weights(kind, w, r, b, side, two_biases)]
    zeros = [tf.zeros((batch, hidden), x.dtype)] * sides
    by_side = [zeros if state is None else tf.unstack(state, axis=1 if layout else 0) for state in initial]
    states = [state[side] for side in range(sides) for state in by_side]
    mask = None if lengths is None else tf.sequence_mask(lengths, steps)
    others = [variable.value for variable in layer.non_trainable_variables]
    (y, *last), _ = layer.stateless_call(weights, others, x, initial_state=states, mask=mask)
    y = tf.reshape(tf.reverse(y, [1]) if direction == "reverse" else y, (batch, steps, sides, hidden))
    last = [tf.stack(last[position :: len(initial)], layout) for position in range(len(initial))]
    return y if layout else tf.transpose(y, (1, 2, 0, 3)), *last


def rnn(*inputs: Any, dtype: str, direction: str, layout: int, activations: Any, hidden_size: Any) -> Any:
    return unroll("RNN", inputs, direction, layout, dtype=dtype, activation="relu" if is_relu(activations) else "tanh")


def gru(*inputs: Any, dtype: str, direction: str, layout: int, linear_before_reset: int, hidden_size: Any) -> Any:
    return unroll("GRU", inputs, direction, layout, dtype=dtype, reset_after=bool(linear_before_reset))


def lstm(*inputs: Any, dtype: str, direction: str, layout: int, hidden_size: Any) -> Any:
    require(inputs[-1] is None, "Keras's LSTM has no peepholes")
    return unroll("LSTM", inputs[:-1], direction, layout, dtype=dtype)


OPS: Table = {"RNN": rnn, "GRU": gru, "LSTM": lstm}
