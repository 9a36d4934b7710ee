"""A case with its values drawn."""

import enum
from dataclasses import dataclass, field, replace
from typing import Any

from dlconform._model.call import Call
from dlconform._model.dtypes import round_to, widen
from dlconform._model.graph import Array, Graph

Tensors = dict[str, Array]
OUTLIER = 4096.0
"""The least size of the values in a batch's other rows."""


class Extreme(enum.Enum):
    """Values that no ordinary tolerance suits."""

    VALUES = "NaN, infinities, or the whole range of a format"
    ROWS = "NaN or outliers in all but one row of a batch"


@dataclass(frozen=True, eq=False)
class ConcreteCase:
    """All that the oracle and an executor need to compute the same thing."""

    graph: Graph
    params: Tensors
    call: Call
    method: str = "run"
    """The executor's method: run, forward_mode or second_order."""
    meets_kinks: bool = False
    """Whether the values were chosen to lie on kinks."""
    pins: Tensors = field(default_factory=dict)
    """Node outputs that replace the oracle's own in its forward pass, so that it takes the same side of each kink."""
    is_generated: bool = False
    """Whether it is a program, whose terms may cancel where no sample's do, and whose outputs may share nothing."""
    extreme: Extreme | None = None

    @property
    def leaves(self) -> Tensors:
        return {name: widen(value) for name, value in {**self.params, **self.call.inputs}.items()}

    def stored_as(self, dtype: str) -> "ConcreteCase":
        def rounded(tensors: Tensors) -> Tensors:
            return {name: round_to(value, dtype) for name, value in tensors.items()}

        arrays: dict[str, Any] = {
            name: rounded(getattr(self.call, name)) for name in ("inputs", "cotangents", "tangents")
        }
        graph = replace(self.graph, dtype=dtype)
        return replace(self, graph=graph, params=rounded(self.params), call=replace(self.call, **arrays))
