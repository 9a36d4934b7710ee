"""Recurrent layers, by the calls in `nn.RNN.forward`, `nn.GRU.forward` and `nn.LSTM.forward`."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from dlconform.adapter import Table, require

from ...gates import CUDNN, gate_rows, is_relu


def unroll(kernel: Any, kind: str, inputs: Any, direction: str, layout: int, training: bool) -> Any:
    require(direction != "reverse", "PyTorch runs backwards only as half of a bidirectional layer")
    x, w, r, b, lengths, *initial = inputs
    sides, _, hidden = r.shape
    parts = [(w, 0), (r, 0)] if b is None else [(w, 0), (r, 0), (b, 0), (b, 1)]
    weights = [
        torch.cat([part[side, rows] for rows in gate_rows(CUDNN[kind], hidden, half)])
        for side in range(sides)
        for part, half in parts
    ]
    zeros = x.new_zeros(sides, x.shape[1 - layout], hidden)
    states = [zeros if state is None else state.transpose(0, 1) if layout else state for state in initial]
    options = (weights, b is not None, 1, 0.0, training, sides == 2)
    if lengths is None:
        y, *last = kernel(x, states if kind == "LSTM" else states[0], *options, bool(layout))
    else:
        packed = pack_padded_sequence(x, lengths.cpu(), bool(layout), enforce_sorted=False)
        states = [state.index_select(1, packed.sorted_indices) for state in states]
        y, *last = kernel(packed.data, packed.batch_sizes, states if kind == "LSTM" else states[0], *options)
        y, _ = pad_packed_sequence(packed._replace(data=y), bool(layout), total_length=x.shape[layout])
        last = [state.index_select(1, packed.unsorted_indices) for state in last]
    if y.dtype == torch.float16 and torch.is_autocast_enabled(x.device.type):
        asked = torch.get_autocast_dtype(x.device.type)
        require(asked == torch.float16, "cuDNN's recurrent layers autocast to float16, whatever is asked for")
    y = y.unflatten(2, (sides, hidden))
    return (y, *(state.transpose(0, 1) for state in last)) if layout else (y.transpose(1, 2), *last)


def rnn(*inputs: Any, direction: str, layout: int, activations: Any, hidden_size: Any, training: bool) -> Any:
    kernel = torch.rnn_relu if is_relu(activations) else torch.rnn_tanh
    return unroll(kernel, "RNN", inputs, direction, layout, training)


def gru(*inputs: Any, direction: str, layout: int, linear_before_reset: int, hidden_size: Any, training: bool) -> Any:
    require(bool(linear_before_reset), "PyTorch's GRU applies the reset gate after the product")
    return unroll(torch.gru, "GRU", inputs, direction, layout, training)


def lstm(*inputs: Any, direction: str, layout: int, hidden_size: Any, training: bool) -> Any:
    require(inputs[-1] is None, "PyTorch's LSTM has no peepholes")
    return unroll(torch.lstm, "LSTM", inputs[:-1], direction, layout, training)


OPS: Table = {"RNN": rnn, "GRU": gru, "LSTM": lstm}
