"""The table. Most of the catalog's operators are ONNX's own, so their entries come from its schemas."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Sequence

import numpy as np
import onnx

from dlconform.adapter import FLOAT8, Shape, require

from .model import Builder
from .runtime import NEWEST_OPSET, element_type, stored

Entry = Callable[..., Any]
_MICROSOFT = "com.microsoft"

_STANDARD = """
    Abs Acos Acosh Add Asin Asinh Atan Atanh AveragePool Ceil Celu Compress Concat Conv ConvTranspose Cos Cosh
    DepthToSpace Det Div Elu Erf Exp Expm1 Flatten Floor Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
    GridSample HardSigmoid HardSwish Identity InstanceNormalization LRN LeakyRelu Log Log1p LogSoftmax LpNormalization
    LpPool MatMul Max MaxPool Min Mish Mul Neg NegativeLogLikelihoodLoss PRelu Pow Reciprocal Relu ReverseSequence Round
    RotaryEmbedding Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign SpaceToDepth Sqrt Sub Sum Swish
    Tan Tanh ThresholdedRelu Transpose Where
    And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor DequantizeLinear Equal Greater GreaterOrEqual IsInf IsNaN
    Less LessOrEqual MatMulInteger Not Or Xor
""".split()  # noqa: SIM905
_REDUCTIONS = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
# The catalog's attributes that ONNX takes as further inputs, in its order.
_AS_INPUTS = {
    **{f"Reduce{name}": ("axes",) for name in _REDUCTIONS},
    **dict.fromkeys(("CumProd", "CumSum", "LogCumSumExp"), ("axis",)),
    **dict.fromkeys(("Expand", "Reshape"), ("shape",)),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), ("axes",)),
    "Col2Im": ("image_shape", "block_shape"),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Tile": ("repeats",),
    "Trilu": ("k",),
}
# The catalog's attributes that only say what the values are like, or how many outputs there are.
_REMARKS = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND"), ("negative_indices",)),
    "ScatterND": ("negative_indices", "unique_indices"),
    "SoftmaxCrossEntropyLoss": ("num_outputs",),
}


def _integers(values: Any) -> Any:
    return None if values is None else np.array(values, np.int64)


def _floats(values: Any) -> Any:
    return None if values is None else np.array(values, np.float32)


def _scalar(value: float, dtype: str) -> Any:
    return stored(np.array(float(value)), dtype)


def _node(F: Builder, op: str, *inputs: Any, outputs: int = 1, opset: int = 1, **attrs: Any) -> Any:
    """Leaves out the attributes that are unset or at their default, as exporters do."""
    declared = onnx.defs.get_schema(op, NEWEST_OPSET).attributes
    kept: dict[str, Any] = {}
    for name, value in attrs.items():
        default = declared[name].default_value
        usual = onnx.helper.get_attribute_value(default) if default.type else None
        if value not in (None, (), usual.decode() if isinstance(usual, bytes) else usual):
            kept[name] = float(value) if declared[name].type == onnx.defs.OpSchema.AttrType.FLOAT else value
    if "ceil_mode" in kept:  # before that, a window that starts in the padding counts
        opset = max(opset, 22)
    return F.add(op, *inputs, outputs=outputs, opset=opset, **kept)


def _taking_attributes(op: str, entry: Entry, *further: str) -> Entry:
    """Makes the entry name ONNX's attributes of `op`, so that one which only the catalog has is unsupported."""
    own = [each for each in inspect.signature(entry).parameters.values() if each.kind is not each.VAR_KEYWORD]
    names = {*onnx.defs.get_schema(op, NEWEST_OPSET).attributes, *further} - {each.name for each in own}
    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in sorted(names)]
    vars(entry)["__signature__"] = inspect.Signature([*own, *keywords])
    return entry


def _standard(op: str) -> Entry:
    as_inputs, remarks = _AS_INPUTS.get(op, ()), _REMARKS.get(op, ())

    def entry(*inputs: str | None, F: Builder, output_shapes: Sequence[Shape], **attrs: Any) -> Any:
        schema = onnx.defs.get_schema(op, NEWEST_OPSET)
        most = schema.max_input - len(as_inputs)
        require(not any(inputs[most:]), f"ONNX's {op} takes only {most} input(s)")
        _require_inputs(op, inputs[:most])
        constants = [_integers(attrs.pop(name)) for name in as_inputs]
        attrs = {name: value for name, value in attrs.items() if name not in remarks}
        return _node(F, op, *inputs[:most], *constants, outputs=len(output_shapes), **attrs)

    return _taking_attributes(op, entry, *as_inputs, *remarks)


def _require_inputs(op: str, inputs: Sequence[str | None]) -> None:
    for name, formal in zip(inputs, onnx.defs.get_schema(op, NEWEST_OPSET).inputs):
        require(
            name or formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional,
            f"ONNX's {op} needs {formal.name}",
        )


def _normalization(op: str) -> Entry:
    def entry(*inputs: str | None, F: Builder, dtype: str, stash_type: int, **attrs: Any) -> Any:
        _require_inputs(op, inputs)
        # The default asks for statistics in float32, whatever the input's type.
        return _node(F, op, *inputs, stash_type=element_type(dtype) if dtype == "float64" else stash_type, **attrs)

    return _taking_attributes(op, entry)


def _batch_normalization(*inputs: str, F: Builder, training: bool, epsilon: float, momentum: float) -> Any:
    _require_inputs("BatchNormalization", inputs)
    if not training:
        return F.BatchNormalization(*inputs, epsilon=epsilon)
    y, *statistics = F.BatchNormalization(*inputs, epsilon=epsilon, momentum=momentum, training_mode=1, outputs=3)
    F.updates.update(zip(inputs[3:], statistics))
    return y


def _recurrent(op: str) -> Entry:
    def entry(
        *inputs: str | None, F: Builder, shapes: Sequence[Shape], output_shapes: Sequence[Shape], **attrs: Any
    ) -> Any:
        lengths = inputs[4] and F.Cast(inputs[4], to=onnx.TensorProto.INT32)
        attrs["hidden_size"] = shapes[2][2]
        return _node(F, op, *inputs[:4], lengths, *inputs[5:], outputs=len(output_shapes), **attrs)

    return _taking_attributes(op, entry)


def _attention(*inputs: str | None, F: Builder, num_outputs: int, **attrs: Any) -> Any:
    require((attrs["scale"] or 0) >= 0, "ONNX's Attention takes the square root of its scale")
    attrs.update({name: attrs[name] or None for name in ("q_num_heads", "kv_num_heads")})
    return _node(F, "Attention", *inputs, outputs=num_outputs, **attrs)


def _dropout(x: str, *, F: Builder, ratio: float, training: bool) -> Any:
    require(not (training and ratio), "dropout is random in training")
    return F.Dropout(x, _floats(ratio), np.array(training))


def _mod(a: str, b: str, *, F: Builder, fmod: int) -> Any:
    return _node(F, "Mod", a, b, fmod=fmod, opset=1 if fmod else 28)  # before that, fmod=0 is for integers


def _pad(x: str, constant_value: str | None = None, *, F: Builder, pads: Any, axes: Any, mode: str) -> Any:
    require(mode != "symmetric", "ONNX's Pad has no mode symmetric")
    return F.Pad(x, _integers(pads), constant_value, _integers(axes), mode=mode)


def _resize(x: str, *, F: Builder, roi: Any, scales: Any, sizes: Any, **attrs: Any) -> Any:
    return _node(F, "Resize", x, _floats(roi), _floats(scales), _integers(sizes), **attrs)


def _scatter_elements(
    *inputs: str, F: Builder, axis: int, reduction: str, negative_indices: int, unique_indices: int
) -> Any:
    require(reduction != "mean", "ONNX's ScatterElements has no reduction mean")
    return F.ScatterElements(*inputs, axis=axis, reduction=reduction)


def _einsum(*operands: str, F: Builder, shapes: Sequence[Shape], equation: str) -> Any:
    terms = zip(equation.replace(" ", "").partition("->")[0].split(","), shapes)
    ranks = {len(shape) - len(term) for term, shape in terms if "..." in term}
    require(len(ranks) < 2, "in ONNX's Einsum, every ellipsis stands for the same number of axes")
    return F.Einsum(*operands, equation=equation)


def _split(x: str, *, F: Builder, axis: int, split: Any, num_outputs: int) -> Any:
    count = num_outputs or len(split)
    return _node(F, "Split", x, _integers(split), axis=axis, num_outputs=None if split else count, outputs=count)


def _top_k(x: str, *, F: Builder, k: int, axis: int, largest: int, sorted: int, indices: int) -> Any:
    return F.TopK(x, _integers([k]), axis=axis, largest=largest, sorted=sorted, outputs=2)


def _sort(x: str, *, F: Builder, shapes: Sequence[Shape], axis: int, descending: int) -> Any:
    return F.TopK(x, _integers([shapes[0][axis]]), axis=axis, largest=descending, outputs=2)


def _flip(x: str, *, F: Builder, axes: Sequence[int]) -> Any:
    last, past_first = [-1] * len(axes), [np.iinfo(np.int64).min] * len(axes)
    return F.Slice(x, _integers(last), _integers(past_first), _integers(axes), _integers(last))


def _clip(*inputs: str | None, F: Builder, shapes: Sequence[Shape], crossed: int) -> Any:
    require(set(shapes[1:]) <= {None, (), (1,)}, "ONNX's Clip takes only scalar bounds")
    return F.Clip(*inputs)


def _clipped(x: str, *, F: Builder, dtype: str, min_val: float, max_val: float) -> Any:
    return F.Clip(x, _scalar(min_val, dtype), _scalar(max_val, dtype))


def _with_scalar(op: str) -> Entry:
    def entry(x: str, *, F: Builder, dtype: str, value: float) -> Any:
        number = _scalar(value, dtype)
        return F.add(op, x, F.CastLike(number, x) if isinstance(value, int) else number)  # x may hold integers

    return entry


def _index_of(op: str) -> Entry:
    def entry(x: str, *, F: Builder, axis: int | None, keepdims: int, select_last_index: int) -> Any:
        require(axis is not None, f"ONNX's {op} works along one axis")
        return _node(F, op, x, axis=axis, keepdims=keepdims, select_last_index=select_last_index)

    return entry


def _cast(x: str, *, F: Builder, to: str, saturate: int) -> Any:
    return _node(F, "Cast", x, to=element_type(to), saturate=saturate if to in FLOAT8 else None)


def _one_hot(indices: str, *, F: Builder, shapes: Sequence[Shape], depth: int, axis: int, to: str) -> Any:
    require(shapes[0], "ONNX's OneHot takes no scalar")
    values = np.array([0, 1], onnx.helper.tensor_dtype_to_np_dtype(element_type(to)))
    return F.OneHot(indices, _integers(depth), values, axis=axis)


def _quantize(*inputs: str | None, F: Builder, axis: int, to: str) -> Any:
    return _node(F, "QuantizeLinear", *inputs, axis=axis, output_dtype=None if inputs[2] else element_type(to))


def _in_runtime(*ops: str) -> list[str]:
    return [op for op in ops if onnx.defs.has(op, NEWEST_OPSET)]


OPS: dict[str, Entry] = {
    **{op: _standard(op) for op in _in_runtime(*_STANDARD, *_AS_INPUTS, *_REMARKS)},
    **{op: _normalization(op) for op in _in_runtime("GroupNormalization", "LayerNormalization", "RMSNormalization")},
    **{op: _recurrent(op) for op in ("GRU", "LSTM", "RNN")},
    **{op: _taking_attributes(op, _attention) for op in _in_runtime("Attention")},
    "BatchNormalization": _batch_normalization,
    **{op: _index_of(op) for op in ("ArgMax", "ArgMin")},
    "Cast": _cast,
    "Clip": _clip,
    "Dropout": _dropout,
    "Einsum": _einsum,
    "Mod": _mod,
    "OneHot": _one_hot,
    "Pad": _pad,
    "QuantizeLinear": _quantize,
    "Resize": _taking_attributes("Resize", _resize),
    "ScatterElements": _scatter_elements,
    "Split": _split,
    "TopK": _top_k,
    # One node each, as exporters write them.
    **{f"{op}Scalar": _with_scalar(op) for op in ("Add", "Div", "Mul")},
    "ArgSort": lambda x, *, F, shapes, axis, descending: _sort(x, F=F, shapes=shapes, axis=axis, descending=descending)[
        1
    ],
    "Embedding": lambda indices, weight, *, F: F.Gather(weight, indices),
    "Flip": _flip,
    "HardTanh": _clipped,
    "Inverse": lambda a, *, F: F.Inverse(a, domain=_MICROSOFT),
    "PowScalar": lambda x, *, F, dtype, exponent: F.Pow(x, _scalar(exponent, dtype)),
    "ReduceAll": _standard("ReduceMin"),
    "ReduceAny": _standard("ReduceMax"),
    "Relu6": lambda x, *, F, dtype: _clipped(x, F=F, dtype=dtype, min_val=0, max_val=6),
    "Rsqrt": lambda x, *, F: F.Reciprocal(F.Sqrt(x)),
    "Sort": _sort,
    "Square": lambda x, *, F, dtype: F.Pow(x, _scalar(2, dtype)),
    "TruncateDivide": lambda a, b, *, F: F.Div(a, b),
}
