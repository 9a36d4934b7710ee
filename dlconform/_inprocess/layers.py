"""A model's layers' outputs, in the order in which they are computed."""

from typing import Any

from dlconform._inprocess import trees
from dlconform._inprocess.program import Program
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float


def layer_outputs(program: Program, changes: Tensors | None = None) -> Tensors:
    """The outputs by layer. A layer that runs twice appears twice. One inside a compiled graph does not appear."""
    assert program.handle
    outputs: Tensors = {}

    def record(layer: str, result: Any) -> None:
        for tensor in trees.leaves(result, layer, program.backend.is_tensor).values():
            try:
                values = program.backend.read(tensor)
            except Exception:  # symbolic
                continue
            if is_float(values):
                repeats = sum(name.startswith(layer) for name in outputs)
                outputs[f"{layer} #{repeats + 1}" if repeats else layer] = values

    with program.handle.traced(record):
        program.forward(changes)
    return outputs
