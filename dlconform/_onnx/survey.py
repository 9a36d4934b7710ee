"""What can be told of a model without computing anything."""

from collections import Counter
from typing import Any

import onnx

from dlconform._onnx.steps import Step, is_standard, needed
from dlconform._oracle.registry import SUBJECTS, Subject, own_key

# These say nothing that changes with the values of sound inputs. Exporters guard a softmax with IsNaN.
DESCRIBING = frozenset({"Shape", "Size", "IsNaN", "IsInf"})
SYNONYMS = {"Scatter": "ScatterElements", "Upsample": "Resize"}
# The catalog has these, and the importer still takes them only of constants. Their results jump, so that one rounding
# in a sound kernel would change all later layers.
DISCRETE = frozenset(
    """
    And ArgMax ArgMin BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast DequantizeLinear Equal Greater
    GreaterOrEqual IsInf IsNaN Less LessOrEqual MatMulInteger Not OneHot Or QuantizeLinear Xor
    """.split()  # noqa: SIM905
)
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_NO_TENSORS = ("Sequence", "Optional", "String", "ImageDecoder", "RegexFullMatch", "TfIdfVectorizer")


def is_cast(node: Any) -> bool:
    return is_standard(node) and node.op_type in ("Cast", "CastLike")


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


def subject_of(node: Any) -> Subject | None:
    """The catalog's operator for a node. In another domain the name may mean anything, unless the user defined it."""
    name = SYNONYMS.get(node.op_type, node.op_type)
    subject = SUBJECTS.get(own_key(name)) or SUBJECTS.get(name)
    if subject is None or subject.kind != "operator":
        return None
    is_imported = is_standard(node) and onnx.defs.has(node.op_type) and node.op_type not in DISCRETE
    return subject if subject.implementations or is_imported else None


def lacking(model: Any, steps: list[Step]) -> Counter[str]:
    """How often each operator occurs that is neither in the catalog nor can be folded into a constant."""
    varying = {value.name for value in inputs_of(model) if is_floating(value.type.tensor_type.elem_type)}
    wanted, missing = set(needed(steps, model.graph.output)), Counter[str]()
    for step in steps:
        node = step.node
        if not isinstance(node.op_type, str) or not isinstance(node.domain, str):
            continue  # not UTF-8, as the checker will say
        operands = node.input[:1] if node.op_type == "CastLike" else node.input
        varies = node.op_type not in DESCRIBING and not varying.isdisjoint(operands)
        if varies:
            varying.update(filter(None, node.output))
        known = subject_of(node) or is_cast(node) or (_can_fold(node) and not varies)
        if _has_subgraph(node) or (step in wanted and not known):
            missing[node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}"] += 1
    return missing


def _has_subgraph(node: Any) -> bool:
    return any(each.HasField("g") or each.graphs for each in node.attribute)


def _can_fold(node: Any) -> bool:
    op = node.op_type
    return is_standard(node) and onnx.defs.has(op) and not any(word in op for word in (*_RANDOM, *_NO_TENSORS))
