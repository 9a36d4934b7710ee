"""The public names for writing an adapter. See docs/adapters.md."""

from dlconform._backends.heap import nan_in_new_memory
from dlconform._backends.implementations import own_operators
from dlconform._backends.preload import preload
from dlconform._backends.printing import Printer, Script
from dlconform._backends.table import VMAP, Program, Table, bind, bind_node, gather_tables, implying
from dlconform._backends.wire import decode, encode
from dlconform._model.backend import Backend, Recipe
from dlconform._model.call import REFILL, SCALAR, Call, Earlier, Memory, Optimizer, Run, Setup
from dlconform._model.dtypes import (
    ALL_DTYPES,
    DTYPE_TABLE,
    DTYPES,
    EMULATED,
    FLOAT8,
    INTEGRAL,
    Bfloat16,
    dtype_of,
    marked,
)
from dlconform._model.graph import Array, Graph, Node, Shape
from dlconform._model.interface import Adapter, Executor, FellBack, Refusal, Unsupported, require
from dlconform._model.target import Capability, Cost, Reach, Route, Target

__all__ = [
    "ALL_DTYPES",
    "DTYPES",
    "DTYPE_TABLE",
    "EMULATED",
    "FLOAT8",
    "INTEGRAL",
    "REFILL",
    "SCALAR",
    "VMAP",
    "Adapter",
    "Array",
    "Backend",
    "Bfloat16",
    "Call",
    "Capability",
    "Cost",
    "Earlier",
    "Executor",
    "FellBack",
    "Graph",
    "Memory",
    "Node",
    "Optimizer",
    "Printer",
    "Program",
    "Reach",
    "Recipe",
    "Refusal",
    "Route",
    "Run",
    "Script",
    "Setup",
    "Shape",
    "Table",
    "Target",
    "Unsupported",
    "bind",
    "bind_node",
    "decode",
    "dtype_of",
    "encode",
    "gather_tables",
    "implying",
    "marked",
    "nan_in_new_memory",
    "own_operators",
    "preload",
    "require",
]
