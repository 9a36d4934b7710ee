"""What rounding a value between two operators may do that jitter does not: make a tie, or land on a pole.

In bfloat16 the cosine of 0.03 is 1, where the slope of acos is infinite.
"""

from typing import Any

import numpy as np
from autograd.tracer import getval

from dlconform._compare.jitter import Precision, size_of_terms
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import is_float, round_to, widen
from dlconform._oracle.evaluation import evaluate, pinned
from dlconform._oracle.registry import Subject


def rounded_between_nodes(concrete: ConcreteCase, precision: Precision) -> tuple[Tensors, Tensors]:
    """An evaluation with each computed value rounded: to 0, 1 or -1 if that is within its budget, else to the dtype."""

    def rounded(subject: Subject, value: Any, inputs: list[Any]) -> Any:
        exact = np.asarray(getval(value))
        if not is_float(exact):
            return value
        pole = np.clip(np.round(exact), -1, 1)
        is_near = np.abs(exact - pole) <= precision.relative * size_of_terms(exact)
        return pinned(value, np.where(is_near, pole, widen(round_to(exact, concrete.graph.dtype))))

    return evaluate(concrete, disturb=rounded)
