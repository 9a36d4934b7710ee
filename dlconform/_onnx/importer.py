"""Walks an ONNX graph with example inputs. What is constant is folded, and the rest becomes the catalog's nodes."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from dlconform._cases.builder import Blueprint
from dlconform._cases.cases import generator
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._model.inputs import Input
from dlconform._onnx.draft import Draft, Source, Value
from dlconform._onnx.examples import MOST_ELEMENTS
from dlconform._onnx.rewrites import Use, translate
from dlconform._onnx.survey import DESCRIBING, inputs_of, is_standard, needed_nodes, opset_of, subject_of
from dlconform._oracle.registry import Subject

_LARGEST_SETTING = 1024
# Past this, a stored tensor is an attention mask and no weight.
_LARGEST_WEIGHT = 1e4


@dataclass(frozen=True)
class Imported:
    plan: Blueprint
    training: bool
    titles: dict[str, str]
    """The user's name for each identifier."""
    first_nan: str
    """The first node that gave NaN on the example."""


def convert(model: Any, feed: Mapping[str, Input | Array]) -> Imported:
    """The model's graph, for inputs from these domains or with these values."""
    with np.errstate(all="ignore"):
        return _Walk(model, feed).finish()


class _Walk:
    def __init__(self, model: Any, feed: Mapping[str, Input | Array]) -> None:
        self._model, self._opset, self._nodes = model, opset_of(model), needed_nodes(model)
        self._used = {name for node in self._nodes for name in node.input} | {out.name for out in model.graph.output}
        self._draft = Draft(training=not any(map(_uses_running_statistics, self._nodes)))
        self._values = {tensor.name: _stored(tensor) for tensor in model.graph.initializer}
        self._values |= {value.name: _fed(value, feed[value.name]) for value in inputs_of(model)}
        self._elements = 0

    def finish(self) -> Imported:
        draft = self._draft
        for node in self._nodes:
            title = str(node.name or node.output[0] or node.op_type)
            try:
                self._visit(node, title)
            except Exception as error:  # whatever a malformed node makes NumPy or onnx raise
                cause = error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
                shapes = ", ".join(str(self._values[name].example.shape) for name in node.input if name)
                raise UsageError(f"at the node {title} ({node.op_type} of {shapes}): {str(cause)[:300]}") from None
        outputs: list[Value] = []
        for output in self._model.graph.output:
            value = self._values[output.name]
            if value.source is not Source.CONSTANT:
                if value in outputs or not draft.is_computed(value):
                    (value,) = draft.add("Identity", output.name, [value])
                draft.titles[value.name] = str(output.name)
                outputs.append(value)
        if not any(value.is_float for value in outputs):
            raise UsageError("no floating-point output depends on an input or a weight, so there is nothing to check")
        return Imported(draft.finish(outputs), draft.training, draft.titles, draft.first_nan)

    def _visit(self, node: Any, title: str) -> None:
        inputs = [self._values[name] if name else None for name in node.input]
        casts = is_standard(node) and node.op_type in ("Cast", "CastLike")
        source = max((value.source for value in inputs[: 1 if casts else None] if value), default=Source.CONSTANT)
        subject = subject_of(node)
        schema = None
        if is_standard(node) and onnx.defs.has(node.op_type):
            schema = onnx.defs.get_schema(node.op_type, self._opset)
            self._refuse_if_huge(node, schema)
        if subject and (source is not Source.CONSTANT or not schema):
            results = translate(self._use(node, title, subject, schema, inputs))
        else:
            results = self._fold(node)
            if casts and inputs[0] and source is not Source.CONSTANT and inputs[0].is_float and results[0].is_float:
                results = inputs[:1]  # type: ignore[assignment]  # a case has one dtype throughout
            elif source is Source.INPUTS and node.op_type not in DESCRIBING:
                raise UsageError("the catalog cannot turn computed floats into integers, or integers into floats")
        for position, name in enumerate(node.output):
            if name and position < len(results):
                self._values[name] = results[position]
            elif name and name in self._used:
                raise UsageError(
                    f"the catalog's operator has no output {schema.outputs[position].name if schema else name}"
                )

    def _use(self, node: Any, title: str, subject: Subject, schema: Any, inputs: list[Value | None]) -> Use:
        attrs = {each.name: _setting(onnx.helper.get_attribute_value(each)) for each in node.attribute}
        formal = [each.name for each in schema.inputs] if schema else []
        operands = []
        for position, value in enumerate(inputs):
            name = formal[position].lower() if position < len(formal) else ""
            if name not in subject.defaults:
                operands.append(value)
            elif value and value.source is Source.INPUTS:
                raise UsageError(f"its {name} depends on the values of an input, and must be constant")
            elif value and (value.example.size or name == "shape"):
                single = name in ("k", "axis") or not value.example.ndim
                attrs[name] = _setting(value.example.item() if single else value.example.tolist())
        for name, setting in attrs.items():
            default = subject.defaults.get(name)
            if isinstance(default, float) and np.float32(default) == np.float32(setting):
                attrs[name] = default
        while operands and operands[-1] is None:
            operands.pop()
        used = [bool(name) and name in self._used for name in node.output]
        return Use(self._draft, subject.name, title, operands, attrs, self._opset, used)

    def _fold(self, node: Any) -> list[Value]:
        """ONNX's own NumPy implementation does the arithmetic on shapes and masks."""
        names = [name for name in node.output if name]
        feeds = {name: self._values[name].example for name in node.input if name}
        untyped = [[onnx.helper.make_empty_tensor_value_info(name) for name in group] for group in (feeds, names)]
        graph = onnx.helper.make_graph([node], "fold", *untyped)
        results = dict(zip(names, ReferenceEvaluator(graph, opsets={"": self._opset}).run(None, feeds), strict=True))
        return [Value(np.asarray(results.get(name, 0)), Source.CONSTANT, str(name)) for name in node.output]

    def _refuse_if_huge(self, node: Any, schema: Any) -> None:
        """A few bytes can ask for terabytes, so the size is inferred before the value is computed."""
        arrays = {name: self._values[name].example for name in node.input if name}
        types = {
            name: onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        }
        small = {name: onnx.numpy_helper.from_array(x) for name, x in arrays.items() if x.size <= _LARGEST_SETTING}
        # Where inference fails, computing the node gives the plainer error.
        with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            imports = list(self._model.opset_import)
            for kind in onnx.shape_inference.infer_node_outputs(schema, node, types, small, None, imports).values():
                self._elements += abs(math.prod(size.dim_value for size in kind.tensor_type.shape.dim))
        if self._elements > MOST_ELEMENTS:
            raise UsageError(f"the values so far have {self._elements:,} elements, and the limit is {MOST_ELEMENTS:,}")


def _uses_running_statistics(node: Any) -> bool:
    trains = next((each.i for each in node.attribute if each.name == "training_mode"), len(node.output) > 1)
    return node.op_type == "BatchNormalization" and not trains


def _stored(tensor: Any) -> Value:
    """The file does not say what is trained. Exporters store plain numbers and masks as they store weights."""
    try:
        value = Value(onnx.numpy_helper.to_array(tensor), Source.CONSTANT, str(tensor.name))
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"the weight {tensor.name} is corrupt: {error}") from None
    array = value.example
    if value.is_float and array.ndim and array.size and np.abs(array).max() < _LARGEST_WEIGHT:
        value.source = Source.WEIGHTS
    return value


def _fed(info: Any, given: Input | Array) -> Value:
    if not isinstance(given, Input):
        value = Value(given, Source.CONSTANT, str(info.name))
        value.source = Source.INPUTS if value.is_float else Source.CONSTANT
        return value
    dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    example = np.asarray(given.domain.draw(generator(str(info.name)), given.shape)).astype(dtype)
    return Value(example, Source.INPUTS, str(info.name), spec=given)


def _setting(value: Any) -> Any:
    """As a person would write it: 1e-05, not the float32 nearest to it."""
    if isinstance(value, list):
        return tuple(map(_setting, value))
    if isinstance(value, float):
        return float(str(np.float32(value))) if np.float32(value) == value else value
    if not isinstance(value, bytes | int):
        raise UsageError(f"an attribute holds a {type(value).__name__}, and only numbers and text are understood")
    return value.decode() if isinstance(value, bytes) else value
