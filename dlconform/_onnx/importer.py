"""Walks an ONNX graph with example inputs. What is constant is folded, and the rest becomes the catalog's nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from dlconform._cases.builder import Blueprint
from dlconform._cases.cases import generator
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._model.inputs import Input
from dlconform._onnx import integers, sizes
from dlconform._onnx.draft import Draft, Source, Value
from dlconform._onnx.rewrites import Use, translate
from dlconform._onnx.runtimes import compute, type_of
from dlconform._onnx.steps import Step, needed, steps_of
from dlconform._onnx.stored import array_of, stored
from dlconform._onnx.survey import DESCRIBING, inputs_of, is_cast, is_floating, subject_of
from dlconform._oracle.registry import Subject

# A Constant of one element is a plain number, unless one of these takes it: then it is a bias, a slope or a scale.
_LAYERS = ("Add", "Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "BatchNormalization", "InstanceNormalization")


@dataclass(frozen=True)
class Imported:
    plan: Blueprint
    training: bool
    titles: dict[str, str]
    """The user's name for each identifier."""
    first_nan: str
    """The first node that gave NaN on the example."""
    values: dict[str, Value]
    """By the file's names, with examples in the file's types."""
    steps: list[Step]
    folded: set[Step]
    """The steps that the catalog had no part in."""


def convert(model: Any, feed: Mapping[str, Input | Array]) -> Imported:
    """The model's graph, for inputs from these domains or with these values."""
    with np.errstate(all="ignore"):
        return _Walk(model, feed).finish()


class _Walk:
    def __init__(self, model: Any, feed: Mapping[str, Input | Array]) -> None:
        graph = self._graph = model.graph
        self._steps, self._tally, self._folded = needed(steps_of(model), graph.output), sizes.Tally(), set[Step]()
        nodes = [step.node for step in self._steps]
        self._used = {name for node in nodes for name in node.input} | {output.name for output in graph.output}
        self._in_layers = {name for node in nodes if node.op_type in _LAYERS for name in node.input}
        self._draft = Draft(training=not any(map(_uses_running_statistics, self._steps)))
        types = {
            each.name: onnx.helper.make_tensor_type_proto(each.type.tensor_type.elem_type, feed[each.name].shape)
            for each in inputs_of(model)
        }
        sizes.refuse_if_plainly_huge(self._steps, graph.initializer, types)
        self._values = {each.name: stored(array_of(each, each.name), str(each.name)) for each in graph.initializer}
        self._values |= {value.name: _fed(value, feed[value.name]) for value in inputs_of(model)}

    def finish(self) -> Imported:
        draft = self._draft
        for step in self._steps:
            self._visit(step)
        outputs: list[Value] = []
        for output in self._graph.output:
            value = self._values[output.name]
            if value.source is Source.INPUTS or (value.source is Source.WEIGHTS and draft.is_computed(value)):
                if any(each.name == value.name for each in outputs) or not draft.is_computed(value):
                    (value,) = draft.add("Identity", output.name, [value])
                draft.titles[value.name] = str(output.name)
                outputs.append(value)
        if not any(value.is_float for value in outputs):
            raise UsageError("no floating-point output depends on an input or a weight, so there is nothing to check")
        plan = draft.finish(outputs)
        return Imported(plan, draft.training, draft.titles, draft.first_nan, self._values, self._steps, self._folded)

    def _visit(self, step: Step) -> None:
        node, malformed, types = step.node, "", {}
        try:
            try:
                types = self._infer(step)
            except sizes.INFERENCE_ERRORS as error:  # it is stricter than the runtimes
                malformed = str(error)
            results = self._results(step, types)
            for position, name in enumerate(node.output):
                if name and position < len(results):
                    self._values[name] = self._typed(results[position], types.get(name))
                elif name and name in self._used:
                    formal = step.schema.outputs[position].name if step.schema else name
                    raise UsageError(f"the catalog's operator has no output {formal}")
        except Exception as error:  # whatever a malformed node makes NumPy or onnx raise
            cause = "there is not enough memory" if isinstance(error, MemoryError) else malformed
            cause = cause or (str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}")
            shapes = ", ".join(str(self._values[name].example.shape) for name in node.input if name)
            where = f"{step.title} ({node.op_type}{shapes and ' of '}{shapes})"
            raise UsageError(f"at the node {where}: {' '.join(cause.split())[:400]}") from None

    def _infer(self, step: Step) -> dict[str, Any]:
        if not step.schema:
            return {}
        arrays = self._feeds(step)
        small = {name: onnx.numpy_helper.from_array(x) for name, x in arrays.items() if x.size <= sizes.LARGEST_SETTING}
        return self._tally.infer(step, {name: type_of(array) for name, array in arrays.items()}, small)

    def _results(self, step: Step, types: Mapping[str, Any]) -> list[Value]:
        node, subject = step.node, subject_of(step.node)
        inputs = [self._values[name] if name else None for name in node.input]
        operands = inputs[:1] if is_cast(node) else [each for _, each, setting in _roles(step, inputs) if not setting]
        source = max((value.source for value in operands if value), default=Source.CONSTANT)
        x = inputs[0] if inputs else None
        if x and is_cast(node) and x.is_float and source is not Source.CONSTANT:
            kind = types[node.output[0]].tensor_type.elem_type
            if is_floating(kind):  # a case has one dtype throughout
                return [self._draft.retyped(x, onnx.helper.tensor_dtype_to_np_dtype(kind))]
        if x and step.schema and node.op_type in integers.LOOKED_UP and source is Source.INPUTS and not x.is_float:
            return [integers.look_up(self._draft, step, inputs)]
        if subject and (source is not Source.CONSTANT or not step.schema or self._varies(step)):
            results = translate(self._use(step, subject, integers.in_one_type(self._draft, step, inputs)))
            for result in results:
                if not result.is_float and result is not x:
                    result.bounds = integers.bounds_after(step, operands)
            return results
        if source is Source.INPUTS and node.op_type not in DESCRIBING:
            raise UsageError("the catalog cannot turn computed floats into integers")
        return self._fold(step, source)

    def _typed(self, value: Value, kind: Any) -> Value:
        """With its example in the type that the file gives it. Indices that depend on weights alone are constants."""
        element = kind.tensor_type.elem_type if kind else 0
        if element and value.is_float and not is_floating(element):
            raise UsageError("the catalog has it for floats, and here it is to give integers")
        if element and (dtype := onnx.helper.tensor_dtype_to_np_dtype(element)) != value.example.dtype:
            value = self._draft.retyped(value, dtype)
        if value.source is Source.WEIGHTS and not value.is_float:
            return Value(value.example, Source.CONSTANT, value.title)
        return value

    def _use(self, step: Step, subject: Subject, inputs: list[Value | None]) -> Use:
        attrs = {each.name: _setting(onnx.helper.get_attribute_value(each)) for each in step.node.attribute}
        operands = []
        for name, value, is_setting in _roles(step, inputs):
            if not is_setting:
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
        used = [bool(name) and name in self._used for name in step.node.output]
        return Use(self._draft, subject.key, step.title, operands, attrs, step.opset, used)

    def _fold(self, step: Step, source: Source) -> list[Value]:
        """A runtime does the arithmetic on shapes and masks, and on weights where the catalog cannot."""
        node, op = step.node, step.node.op_type
        self._folded.add(step)
        if op == "Constant" and len(node.attribute) == 1 and node.attribute[0].HasField("t"):
            results = {node.output[0]: array_of(node.attribute[0].t, step.title)}
        else:
            results = compute(step, self._feeds(step))
        values = []
        for name in node.output:
            array = np.asarray(results.get(name, 0))
            is_stored = op == "Constant" and (array.size > 1 or name in self._in_layers)
            may_train = is_stored or op == "DequantizeLinear" or source is Source.WEIGHTS
            values.append(stored(array, str(name)) if may_train else Value(array, Source.CONSTANT, str(name)))
        return values

    def _feeds(self, step: Step) -> dict[str, Array]:
        return {name: self._values[name].example for name in step.node.input if name}

    def _varies(self, step: Step) -> bool:
        return any(self._values[name].source is Source.INPUTS for name in step.node.input if name)


def _roles(step: Step, inputs: list[Value | None]) -> list[tuple[str, Value | None, bool]]:
    """Each input's name in ONNX, its value, and whether the catalog takes it as an attribute."""
    subject, schema = subject_of(step.node), step.schema
    formal = [each.name.lower() for each in schema.inputs] if schema else []
    names = [*formal, *[""] * len(inputs)]
    return [(name, x, bool(subject and name in subject.defaults)) for name, x in zip(names, inputs, strict=False)]


def _uses_running_statistics(step: Step) -> bool:
    return step.node.op_type == "BatchNormalization" and not step.setting("training_mode", len(step.node.output) > 1)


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
