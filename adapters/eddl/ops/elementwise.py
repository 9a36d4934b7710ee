"""Activations and arithmetic."""

from __future__ import annotations

from typing import Any, Sequence

from pyeddl import eddl

from dlconform.adapter import Table, require

from ..axes import inner_axis
from ..weights import Layer


def alike(*layers: Layer) -> list[Layer]:
    require(all(layer.output.shape == layers[0].output.shape for layer in layers), "EDDL's layers do not broadcast")
    return list(layers)


def softmax(x: Layer, *, axis: int, shapes: Sequence[Any]) -> Layer:
    require(shapes[0][axis] <= 2**17, "EDDL's softmax sums a Jacobian, which takes hours along a longer axis")
    return eddl.Softmax(x, inner_axis(axis, len(shapes[0])) + 1)  # this layer alone counts the batch


OPS: Table = {
    "Relu": lambda x: eddl.ReLu(x),
    "Relu6": lambda x: eddl.Clamp(x, 0.0, 6.0),
    "LeakyRelu": lambda x, *, alpha: eddl.LeakyReLu(x, alpha),
    "ThresholdedRelu": lambda x, *, alpha: eddl.ThresholdedReLu(x, alpha),
    "Elu": lambda x, *, alpha: eddl.Elu(x, alpha),
    "Selu": lambda x, *, alpha, gamma: eddl.Activation(x, "selu", [alpha, gamma]),
    "Sigmoid": lambda x: eddl.Sigmoid(x),
    "HardSigmoid": lambda x: eddl.HardSigmoid(x),
    "HardTanh": lambda x, *, min_val, max_val: eddl.Clamp(x, min_val, max_val),
    "Softplus": lambda x: eddl.Softplus(x),
    "Softsign": lambda x: eddl.Softsign(x),
    "Tanh": lambda x: eddl.Tanh(x),
    "Softmax": softmax,
    "Dropout": lambda x, *, ratio: eddl.Dropout(x, ratio, iw=False),
    "Identity": lambda x: eddl.Bypass(x),
    "Abs": lambda x: eddl.Abs(x),
    "Sqrt": lambda x: eddl.Sqrt(x),
    "Exp": lambda x: eddl.Exp(x),
    "Log": lambda x: eddl.Log(x),
    "Log2": lambda x: eddl.Log2(x),
    "Log10": lambda x: eddl.Log10(x),
    "Neg": lambda x: eddl.Linear(x, -1.0),
    "Reciprocal": lambda x: eddl.Div(1.0, x),
    "Square": lambda x: eddl.Pow(x, 2.0),
    "AddScalar": lambda x, *, value: eddl.Add(x, float(value)),
    "MulScalar": lambda x, *, value: eddl.Mult(x, float(value)),
    "DivScalar": lambda x, *, value: eddl.Div(x, float(value)),
    "PowScalar": lambda x, *, exponent: eddl.Pow(x, exponent),
    "Add": lambda a, b: eddl.Add(alike(a, b)),
    "Sub": lambda a, b: eddl.Sub(*alike(a, b)),
    "Mul": lambda a, b: eddl.Mult(*alike(a, b)),
    "Div": lambda a, b: eddl.Div(*alike(a, b)),
    "Sum": lambda *inputs: eddl.Add(alike(*inputs)),
    "Max": lambda *inputs: eddl.Maximum(alike(*inputs)),
    "Min": lambda *inputs: eddl.Minimum(alike(*inputs)),
    "Where": lambda condition, x, y: eddl.Where(*alike(x, y, condition)),
}
