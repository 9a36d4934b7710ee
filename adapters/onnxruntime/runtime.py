"""The adapter's only import of ONNX Runtime, and how arrays pass in and out of it."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import numpy as np
import onnx

from dlconform.adapter import ALL_DTYPES, EMULATED, Array, marked

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports each model to Microsoft; read when it is imported
import onnxruntime as ort

__all__ = ["NEWEST_OPSET", "element_type", "ort", "stored", "to_array", "to_value"]

NEWEST_OPSET = min(
    onnx.defs.onnx_opset_version(),
    max(each.since_version for each in ort.capi._pybind_state.get_all_operator_schema() if not each.domain),
)
_NAMES = {**{name: name.replace("_", "").upper() for name in ALL_DTYPES}, "float32": "FLOAT", "float64": "DOUBLE"}


def element_type(dtype: str) -> int:
    return int(onnx.TensorProto.DataType.Value(_NAMES[dtype]))


def stored(array: Array, dtype: str) -> Array:
    """A copy as ONNX keeps it: in `dtype` if it holds floats. ONNX Runtime computes on the array's own memory."""
    floats = onnx.helper.tensor_dtype_to_np_dtype(element_type(dtype))
    return np.array(array, floats if array.dtype.kind == "f" else None, order="C")


def to_value(array: Array, dtype: str) -> Any:
    values = stored(array, dtype)
    if dtype in EMULATED and array.dtype.kind == "f":
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(values.view(f"u{values.itemsize}"), element_type(dtype))
    return ort.OrtValue.ortvalue_from_numpy(values)


def to_array(value: Any) -> Array:
    """A copy of an OrtValue on the host."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    if dtype.name not in EMULATED:
        return np.array(value.numpy())
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return marked(np.frombuffer(data, dtype).reshape(value.shape()))
