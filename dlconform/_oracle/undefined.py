"""Finds the results that the frameworks' documentation leaves open, such as an integer that overflows."""

import functools
from collections.abc import Callable

import numpy as np

from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import DTYPE_TABLE, DTYPES, INTEGERS, dtype_of, is_float
from dlconform._model.graph import Array, Graph, Node
from dlconform._oracle.evaluation import forward, results_of
from dlconform._oracle.registry import SUBJECTS


def undefined_elements(graph: Graph, values: Tensors, *, training: bool = True) -> Tensors:
    """A mask for each value that has such elements. `values` holds all of the graph's, as `forward` gives them.

    Whatever is computed from such a value is undefined as a whole.
    """
    found: Tensors = {}
    for node in graph.nodes:
        inherited = not found.keys().isdisjoint(node.inputs)
        for name in node.outputs:
            mask = inherited or _of_output(node, name, values, training)
            if np.any(mask):
                found[name] = np.broadcast_to(mask, values[name].shape)
    return found


def _of_output(node: Node, name: str, values: Tensors, training: bool) -> Array | bool:
    subject, result = SUBJECTS[node.op], values[name]
    if subject.undefined:
        arguments = (None if each is None else values[each] for each in node.inputs)
        with np.errstate(all="ignore"):
            masks = results_of(node, functools.partial(subject.undefined, **node.attrs), *arguments)
        return np.asarray(masks[node.outputs.index(name)])
    if dtype_of(result) not in INTEGERS or DTYPES[0] not in subject.dtypes:
        return False
    inputs = {each: values[each] for each in node.inputs if each}
    operands = [each for at, each in enumerate(node.inputs) if each and at not in subject.index_inputs]
    if any(is_float(inputs[each]) for each in operands):
        return False

    def in_floats(change: Callable[[Array], Array]) -> Array:
        """Only roughly right, but it does not wrap around."""
        floats = inputs | {each: change(inputs[each].astype(np.float64)) for each in operands}
        return forward(Graph((node,), tuple(inputs), node.outputs), floats, training=training)[name]

    kind = DTYPE_TABLE[dtype_of(result)]
    fits = np.abs(in_floats(np.positive) - result.astype(np.float64)) < 0.75 * (kind.largest - kind.least)
    if subject.any_width and not subject.exact:  # it accumulates, and a partial sum may overflow in some order
        fits &= np.abs(in_floats(np.abs)) <= kind.largest
    return np.asarray(~fits)
