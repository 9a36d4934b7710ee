"""Runs nodes of a user's file, as they stand, in ONNX Runtime or in ONNX's own NumPy implementation."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
from onnx.reference import ReferenceEvaluator

from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._onnx.steps import Step

OLDEST_OPSET = 7
# ONNX Runtime refuses a newer one whatever the file holds.
_IR_VERSION = 10
# It gives any other type as raw bytes, or not at all.
_NUMPYS = {f"tensor({name})" for name in ("float", "double", "float16", "bool")} | {
    f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_MODERN_OPSET = 21

Runtime = Callable[[Any, Mapping[str, Array]], dict[str, Array]]
"""From a model and its inputs to its outputs. It raises anything if it cannot run the model."""


def type_of(array: Array) -> Any:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def excerpt(
    nodes: Iterable[Any], feeds: Mapping[str, Array], outputs: Iterable[str], opsets: Any, functions: Iterable[Any] = ()
) -> Any:
    """A model of these nodes alone."""
    inputs = [onnx.helper.make_value_info(name, type_of(array)) for name, array in feeds.items()]
    graph = onnx.helper.make_graph(
        list(nodes), "excerpt", inputs, list(map(onnx.helper.make_empty_tensor_value_info, outputs))
    )
    return onnx.helper.make_model(graph, opset_imports=opsets, functions=list(functions), ir_version=_IR_VERSION)


def alone(step: Step, feeds: Mapping[str, Array], outputs: Iterable[str]) -> Any:
    """A model of one standard node, at the oldest opset in which it means the same."""
    opset = onnx.helper.make_opsetid("", max(step.schema.since_version, OLDEST_OPSET))
    return excerpt([step.node], feeds, outputs, [opset])


def in_onnxruntime(model: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports each model to Microsoft; read when it is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.enable_cpu_mem_arena, options.log_severity_level = 1, False, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )
    names = [output.name for output in session.get_outputs() if output.type in _NUMPYS]
    if not names:
        raise TypeError("NumPy lacks the type of the result")
    return dict(zip(names, session.run(names, dict(feeds)), strict=True))


def in_reference(model: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """It has only the newer meaning of some operators, so an older node is converted first."""

    def evaluated(version: Any) -> dict[str, Array]:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(version).run(None, dict(feeds))
        return {output.name: np.asarray(result) for output, result in zip(model.graph.output, results, strict=True)}

    spans_axes = any(node.op_type in ("Softmax", "LogSoftmax", "Hardmax") for node in model.graph.node)
    if model.functions or model.opset_import[0].version >= (13 if spans_axes else _MODERN_OPSET):
        return evaluated(model)
    if not spans_axes:
        with contextlib.suppress(Exception):
            return evaluated(model)
    return evaluated(onnx.version_converter.convert_version(model, _MODERN_OPSET))


RUNTIMES: dict[str, Runtime] = {"ONNX Runtime": in_onnxruntime, "onnx.reference": in_reference}


def outputs_in(runtime: Runtime, model: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Every output of the model, or a UsageError with the runtime's own reason."""
    try:
        results = runtime(model, feeds)
        return {output.name: results[output.name] for output in model.graph.output}
    except Exception as error:  # each has errors of its own, and NumPy's
        raise UsageError(" ".join(str(error).split())[-160:] or type(error).__name__) from None


def compute(step: Step, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """A node's outputs, from the first runtime that can run it."""
    divisor = feeds.get(step.node.input[-1]) if step.node.op_type in ("Div", "Mod") else None
    if divisor is not None and divisor.dtype.kind in "iu" and not divisor.all():
        raise UsageError("it divides an integer by zero")
    model, reasons = alone(step, feeds, filter(None, step.node.output)), []
    for name, runtime in RUNTIMES.items():
        try:
            return outputs_in(runtime, model, feeds)
        except UsageError as error:
            reasons.append(f"{name} cannot run it ({error})")
    raise UsageError(", and ".join(reasons))
