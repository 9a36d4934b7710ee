"""The dtype that each value of a graph has in a framework."""

from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import DTYPES, FLOATS, UNIT_ROUNDOFF, dtype_of, is_float
from dlconform._model.graph import Graph
from dlconform._oracle.registry import SUBJECTS

_WIDE = ("int64", "int32", "uint64", "uint32")


def named_dtypes(graph: Graph) -> list[str]:
    """The dtypes that its nodes convert to."""
    return [node.attrs["to"] for node in graph.nodes if SUBJECTS[node.op].converts]


def coarsest_float(graph: Graph, arithmetic: str = "") -> str:
    """The format with the fewest digits that any of the graph's floats passes through."""
    formats = [arithmetic or graph.dtype, *(name for name in named_dtypes(graph) if name in FLOATS)]
    return max(formats, key=UNIT_ROUNDOFF.__getitem__)


def float_dtype(graph: Graph, name: str) -> str:
    """Of a floating-point value: the graph's, unless a cast on the way to it has chosen another."""
    cast: dict[str | None, str] = {}
    for node in graph.nodes:
        inherited = next((cast[each] for each in node.inputs if each in cast), None)
        if (dtype := node.attrs["to"] if SUBJECTS[node.op].converts else inherited) in FLOATS:
            cast |= dict.fromkeys(node.outputs, str(dtype))
    return cast.get(name, graph.dtype)


def integer_dtypes(graph: Graph, name: str, values: Tensors) -> tuple[str, ...]:
    """Those that an integer or Boolean output may have, the usual one first. Empty where frameworks may differ.

    `values` holds the oracle's outputs, and the graph's leaves.
    """
    dtype = dtype_of(values[name])
    node = next((node for node in graph.nodes if name in node.outputs), None)
    if node is None:
        return (dtype,)
    subject = SUBJECTS[node.op]
    if subject.implementations and subject.dtypes == DTYPES:  # a user's operator has promised nothing of integers
        return ()
    if subject.converts or dtype == "bool":
        return (dtype,)
    if graph.nodes[1:]:  # an earlier node may have chosen the width
        return ()
    operands = [dtype_of(values[each]) for each in node.inputs if each and not is_float(values[each])]
    return (dtype, *_WIDE, *(each for each in operands if each != "bool")) if subject.any_width else (dtype,)
