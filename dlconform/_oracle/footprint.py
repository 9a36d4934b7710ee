"""Measures the work in an operator's reference, by counts that are the same on every machine."""

import contextlib
from dataclasses import dataclass
from typing import Any

import autograd.tracer
import numpy as np

from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Node
from dlconform._oracle.registry import SUBJECTS


@dataclass
class Footprint:
    steps: int = 0
    """How many NumPy functions were called on the inputs' values."""
    largest: int = 0
    """The elements of the largest array that one of them took or gave."""


def footprint(node: Node, leaves: Tensors, training: bool) -> Footprint:
    found, subject = Footprint(), SUBJECTS[node.op]

    class Step(autograd.tracer.Node):  # type: ignore[misc, unused-ignore]
        def __init__(self, value: Any, function: Any, arguments: Any, *rest: Any) -> None:
            found.steps += 1
            found.largest = max(found.largest, *(getattr(each, "size", 0) for each in (value, *arguments)))

        def initialize_root(self) -> None:
            pass

    attrs = {**node.attrs, "training": training} if subject.takes_training else node.attrs
    # A reference without a derivative need not be traceable.
    with autograd.tracer.trace_stack.new_trace() as level, np.errstate(all="ignore"), contextlib.suppress(Exception):
        boxes = {name: autograd.tracer.new_box(x, level, Step.new_root()) for name, x in leaves.items() if is_float(x)}
        subject.function(*(name and (leaves | boxes)[name] for name in node.inputs), **attrs)
    return found
