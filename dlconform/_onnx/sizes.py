"""A few bytes can ask for terabytes, so each node's size is inferred before its value is computed."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import onnx

from dlconform._model.errors import UsageError
from dlconform._model.graph import Shape
from dlconform._onnx.steps import Step

MOST_ELEMENTS = 2**27
MOST_WORKSPACE = 2**28
"""The elements that the oracle may hold inside one node."""
LARGEST_SETTING = 1024
INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, IndexError)


class TooLarge(UsageError):
    pass


class Tally:
    """Counts the elements of the nodes' outputs, and refuses too many."""

    def __init__(self) -> None:
        self._elements = 0

    def infer(self, step: Step, types: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        """The types of a standard node's outputs, from those of its inputs. Raises one of INFERENCE_ERRORS."""
        opsets = [onnx.helper.make_opsetid("", step.opset)]
        found: dict[str, Any] = onnx.shape_inference.infer_node_outputs(
            step.schema, step.node, dict(types), dict(settings), None, opsets
        )
        self.add(sum(abs(math.prod(shape_of(kind))) for kind in found.values() if kind.tensor_type.HasField("shape")))
        shapes = {name: shape_of(kind) for name, kind in {**types, **found}.items()}
        if (workspace := _workspace(step.node, shapes)) > MOST_WORKSPACE:
            raise TooLarge(f"computing it takes {workspace:,} elements at once, and the limit is {MOST_WORKSPACE:,}")
        return found

    def add(self, elements: int) -> None:
        self._elements += elements
        if self._elements > MOST_ELEMENTS:
            raise TooLarge(f"the values so far have {self._elements:,} elements, and the limit is {MOST_ELEMENTS:,}")


def shape_of(kind: Any) -> Shape:
    """With 0 for a size that is not known."""
    return tuple(size.dim_value for size in kind.tensor_type.shape.dim)


def refuse_if_plainly_huge(steps: Iterable[Step], stored: Iterable[Any], inputs: Mapping[str, Any]) -> None:
    """Before anything is computed. It misses the sizes that depend on computed values."""
    tally, types, settings = Tally(), dict(inputs), {}

    def note(name: str, tensor: Any) -> None:
        types[name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if math.prod(tensor.dims) <= LARGEST_SETTING:
            settings[name] = tensor

    for tensor in stored:
        note(tensor.name, tensor)
    for step in steps:
        node, names = step.node, [name for name in step.node.input if name]
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            note(node.output[0], node.attribute[0].t)
        elif step.schema and all(name in types for name in names):
            try:
                with contextlib.suppress(*INFERENCE_ERRORS):
                    given = {name: settings[name] for name in names if name in settings}
                    types |= tally.infer(step, {name: types[name] for name in names}, given)
            except TooLarge as error:
                raise UsageError(f"at the node {step.title} ({node.op_type}): {error}") from None


def _workspace(node: Any, shapes: Mapping[str, Shape]) -> int:
    """The oracle lays out every window, every attention score, and a matrix for each resized axis."""
    x, other, y = (shapes.get(name, ()) for name in (*[*node.input, "", ""][:2], node.output[0]))
    if node.op_type == "Conv":
        return math.prod(x[:2]) * math.prod(y[2:]) * math.prod(other[2:])
    if node.op_type == "ConvTranspose":
        return math.prod(y[:2]) * math.prod(x[2:]) * math.prod(other[2:])
    if node.op_type == "Attention":
        heads = next((each.i for each in node.attribute if each.name == "q_num_heads" and len(x) == 3), 1)
        return int(math.prod(x[:-1]) * heads * math.prod(other[-2:-1]))
    if node.op_type in ("Resize", "Upsample"):
        return max((old * max(old, new) for old, new in zip(x, y, strict=False) if new not in (0, old)), default=0)
    return math.prod(y) * math.prod(next((each.ints for each in node.attribute if each.name == "kernel_shape"), [0]))
