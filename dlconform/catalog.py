"""The public names for writing operators, chains and models, in fixtures/ or for `--operators`. See docs/catalog.md."""

from dlconform._cases.builder import Builder
from dlconform._model.call import Earlier
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import (
    ALL_DTYPES,
    DTYPE_TABLE,
    DTYPES,
    FLOAT8,
    FLOATS,
    INTEGERS,
    INTEGRAL,
    NUMBERS,
    NUMBERS_AND_BOOL,
    SIGNED,
)
from dlconform._model.graph import Array, Graph, Node, Shape
from dlconform._model.inputs import (
    Domain,
    Input,
    between,
    constant,
    drawn,
    given,
    indices,
    mask,
    nonzero,
    pattern,
    positive,
    real,
)
from dlconform._model.samples import Sample, fixed_size, in_inference, only_in, sample, varied, with_traits
from dlconform._oracle.registry import Slack, Subject, chain, model, operator
from dlconform._programs.draft import Draft, Rejected

__all__ = [
    "ALL_DTYPES",
    "DTYPES",
    "DTYPE_TABLE",
    "FLOAT8",
    "FLOATS",
    "INTEGERS",
    "INTEGRAL",
    "NUMBERS",
    "NUMBERS_AND_BOOL",
    "SIGNED",
    "Array",
    "Builder",
    "ConcreteCase",
    "Domain",
    "Draft",
    "Earlier",
    "Graph",
    "Input",
    "Node",
    "Rejected",
    "Sample",
    "Shape",
    "Slack",
    "Subject",
    "between",
    "chain",
    "constant",
    "drawn",
    "fixed_size",
    "given",
    "in_inference",
    "indices",
    "mask",
    "model",
    "nonzero",
    "only_in",
    "operator",
    "pattern",
    "positive",
    "real",
    "sample",
    "varied",
    "with_traits",
]
