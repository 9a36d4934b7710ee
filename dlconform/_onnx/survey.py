"""What can be told of a model without computing anything."""

from collections import Counter
from typing import Any

import onnx

from dlconform._oracle.registry import SUBJECTS, Subject

# These say nothing that changes with the values of sound inputs. Exporters guard a softmax with IsNaN.
DESCRIBING = frozenset({"Shape", "Size", "IsNaN", "IsInf"})
SYNONYMS = {"Scatter": "ScatterElements", "Upsample": "Resize"}
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_NO_TENSORS = ("Sequence", "Optional", "String", "ImageDecoder", "RegexFullMatch", "TfIdfVectorizer")


def opset_of(model: Any) -> int:
    return max((int(each.version) for each in model.opset_import if is_standard(each)), default=0)


def is_standard(node: Any) -> bool:
    return node.domain in ("", "ai.onnx")


def is_floating(element_type: int) -> bool:
    kinds = onnx.TensorProto
    return element_type in (kinds.FLOAT, kinds.DOUBLE, kinds.FLOAT16, kinds.BFLOAT16)


def printable(text: str) -> str:
    """A name from the file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def inputs_of(model: Any) -> list[Any]:
    """Old exporters list the weights among the inputs too."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in stored]


def needed_nodes(model: Any) -> list[Any]:
    """The nodes that an output depends on, in order."""
    wanted, found = {output.name for output in model.graph.output}, []
    for node in reversed(model.graph.node):
        if wanted.intersection(filter(None, node.output)):
            found.append(node)
            wanted.update(node.input)
    return found[::-1]


def subject_of(node: Any) -> Subject | None:
    """The catalog's operator for a node. In another domain the name may mean anything, unless the user defined it."""
    subject = SUBJECTS.get(SYNONYMS.get(node.op_type, node.op_type))
    if subject is None or subject.kind != "operator":
        return None
    return subject if subject.implementations or (is_standard(node) and onnx.defs.has(node.op_type)) else None


def lacking(model: Any) -> Counter[str]:
    """How often each operator occurs that is neither in the catalog nor can be folded into a constant."""
    varying = {value.name for value in inputs_of(model) if is_floating(value.type.tensor_type.elem_type)}
    needed, missing = {id(node): node for node in needed_nodes(model)}, Counter[str]()
    for node in model.graph.node:
        if not isinstance(node.op_type, str) or not isinstance(node.domain, str):
            continue  # not UTF-8, as the checker will say
        operands = node.input[:1] if node.op_type == "CastLike" else node.input
        varies = node.op_type not in DESCRIBING and not varying.isdisjoint(operands)
        if varies:
            varying.update(filter(None, node.output))
        known = subject_of(node) or _keeps_floats(node) or (_can_fold(node) and not varies)
        if _has_subgraph(node) or (id(node) in needed and not known):
            missing[node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}"] += 1
    return missing


def _keeps_floats(node: Any) -> bool:
    casts = is_standard(node) and node.op_type in ("Cast", "CastLike")
    return casts and all(is_floating(each.i) for each in node.attribute if each.name == "to")


def _has_subgraph(node: Any) -> bool:
    return any(each.HasField("g") or each.graphs for each in node.attribute)


def _can_fold(node: Any) -> bool:
    op = node.op_type
    return is_standard(node) and onnx.defs.has(op) and not any(word in op for word in (*_RANDOM, *_NO_TENSORS))
