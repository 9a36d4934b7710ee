"""The adapter's only import of ONNX Runtime, and how arrays pass in and out of it."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import numpy as np
import onnx

from dlconform.adapter import Array, Bfloat16

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports each model to Microsoft; read when it is imported
import onnxruntime as ort

__all__ = ["NEWEST_OPSET", "element_type", "ort", "stored", "to_array", "to_value"]

NEWEST_OPSET = min(
    onnx.defs.onnx_opset_version(),
    max(each.since_version for each in ort.capi._pybind_state.get_all_operator_schema() if not each.domain),
)
_FLOATS = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "FLOAT16", "bfloat16": "BFLOAT16"}


def element_type(dtype: str) -> int:
    return int(onnx.TensorProto.DataType.Value(_FLOATS[dtype]))


def stored(array: Array, dtype: str) -> Array:
    """A copy as ONNX keeps it: in `dtype` if it holds floats. ONNX Runtime computes on the array's own memory."""
    floats = onnx.helper.tensor_dtype_to_np_dtype(element_type(dtype))
    return np.array(array, floats if array.dtype.kind == "f" else None, order="C")


def to_value(array: Array, dtype: str) -> Any:
    if dtype == "bfloat16" and array.dtype.kind == "f":
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            stored(array, dtype).view(np.uint16), element_type(dtype)
        )
    return ort.OrtValue.ortvalue_from_numpy(stored(array, dtype))


def to_array(value: Any) -> Array:
    """A copy of an OrtValue on the host."""
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return np.array(value.numpy())
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), np.uint16)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(value.shape()).view(Bfloat16)
