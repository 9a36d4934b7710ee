"""Adds an imported network to the catalog, as a model like any other."""

from collections.abc import Mapping
from typing import Any

from dlconform._cases.builder import Builder
from dlconform._model.errors import UsageError
from dlconform._model.samples import in_inference, sample
from dlconform._onnx import examples
from dlconform._onnx.confirm import confirm
from dlconform._onnx.importer import Imported, convert
from dlconform._onnx.survey import printable
from dlconform._oracle.registry import SUBJECTS, Subject


def register(name: str, model: Any, dims: Mapping[str, int]) -> None:
    sizes = {key: dims.get(key, default) for key, default in examples.dynamic_dimensions(model).items()}
    try:
        imported = _first_without_nan(model, sizes)
    except UsageError as error:
        chosen = " ".join(f"--dim {key}={size}" for key, size in sizes.items())
        raise UsageError(f"{error}. Its dynamic dimensions were {chosen}" if sizes else str(error)) from None
    confirm(model, imported)
    graph, leaves = imported.plan.graph, imported.plan.leaves

    def build(net: Builder) -> tuple[str, ...]:
        for declare, names in ((net.input, graph.inputs), (net.param, graph.params), (net.buffer, graph.buffers)):
            for leaf in names:
                declare(leaf, leaves[leaf])
        for node in graph.nodes:
            net.add(node.op, *node.inputs, name=node.name, **node.attrs)
        return graph.outputs

    titles = {identifier: printable(title) for identifier, title in imported.titles.items()}
    base = sample() if imported.training else in_inference(sample())
    SUBJECTS[name] = Subject(name, "model", build, (base,), titles=titles)


def _first_without_nan(model: Any, sizes: Mapping[str, int]) -> Imported:
    """Where the oracle has NaN, anything would pass."""
    for feed in examples.candidates(model, sizes):
        imported = convert(model, feed)
        if not imported.first_nan:
            return imported
    raise UsageError(f"the node {imported.first_nan} gives NaN, both for normal inputs and for inputs between 0 and 1")
