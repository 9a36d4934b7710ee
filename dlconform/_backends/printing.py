"""Prints a case as a script that needs only its framework, and tries such a script. NumPy only, Python 3.8."""

from __future__ import annotations

import builtins
import contextlib
import functools
import keyword
import re
import types
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from dlconform._backends.preload import preload_source
from dlconform._backends.table import VMAP, Table, bind_node, followers
from dlconform._backends.tracing import Tracer, Unprintable, is_sequence, keep_in_place, number_source, with_shape
from dlconform._model.call import SCALAR, Call
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float
from dlconform._model.graph import Array, Graph, Node
from dlconform._model.patterns import LONGEST_LIST, wave, wave_source
from dlconform._model.target import Target

_IMPORTS = {
    "os": "import os",
    "ctypes": "import ctypes",
    "sys": "import sys",
    "tempfile": "import tempfile",
    "np": "import numpy as np",
}
# Names that the printers use for themselves.
_RESERVED = {"f", "compute", "actual", "value", "first", "tape", "outer", "net", "executor", "arrays", "derivatives"}
_MOST_LISTED = 4096


class Printer(ABC):
    """How a framework's users would write a case. docs/scripts.md has an example."""

    imports: Mapping[str, str]
    """Each name that a script may use, with the statement that imports it."""
    namespaces: tuple[str, ...] = ()
    """Modules, spelled with those names, in which the table's functions have their public names."""
    modes: Mapping[str, str] = {}
    """What the framework calls each mode, such as `torch.compile`. The report's search knows these."""

    @abstractmethod
    def tensor(self, values: str, dtype: str) -> str:
        """Source that makes a tensor, from the source of a list or an array."""

    @abstractmethod
    def dtype(self, name: str) -> str:
        """Source for what a tensor's `dtype` equals."""

    @abstractmethod
    def write(self, script: Script) -> str:
        """Add the lines that run the case, and return source for the tensor `script.wanted`."""


@dataclass
class Script:
    """One case on its way to being printed. All its leaves are inputs."""

    _printer: Printer
    table: Table
    graph: Graph
    call: Call
    method: str
    target: Target
    wanted: tuple[str, str]
    """The wrong tensor: a field of Run, and its name there."""
    missing: bool
    """Whether that tensor is None."""
    _may_give_several: tuple[str, ...]
    """The operators whose entry may return a sequence, even for one output."""
    masks: Mapping[str, Array]
    """For each dropout's result, the elements that were kept in the run that the right value is for."""

    def __post_init__(self) -> None:
        self.setup = [f"os.environ[{name!r}] = {value!r}" for name, value in self.target.environment.items()]
        self.setup += preload_source()
        """Lines for a new process only, such as those that register a device. The adapter's own has run the like."""
        self.lines: list[str] = []
        self.cleanup: list[str] = []
        """Lines that undo the script's switches, once the adapter's process has tried it."""
        graph, call = self.graph, self.call
        if call.poisoned and not self.target.hardware:
            self.lines += ["ctypes.CDLL(None).mallopt(-6, 0x100)  # glibc fills new memory with NaN", "", ""]
            self.cleanup.append("ctypes.CDLL(None).mallopt(-6, 0)")
        self._taken, self._listed = {*_RESERVED, SCALAR, *dir(builtins), *_IMPORTS, *self._printer.imports}, 0
        self.inputs = {name: self.fresh_name(name) for name in graph.inputs}
        self.outputs = {name: self.fresh_name("out") for name in call.cotangents or graph.outputs}
        """The variables of what `f` returns: the outputs that have a cotangent, or all if none has."""
        self.cotangents = {name: self.fresh_name(f"grad_{self.outputs[name]}") for name in call.cotangents}
        self.tangents = {name: self.fresh_name(f"{self.inputs[name]}_tangent") for name in call.tangents}

    def fresh_name(self, stem: str) -> str:
        stem = stem if stem.isidentifier() and stem.isascii() and not keyword.iskeyword(stem) else "tensor"
        names = (f"{stem}{number or ''}" for number in range(len(self._taken) + 1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def arrays(self) -> list[tuple[str, str, Array]]:
        """Each input, cotangent and tangent: its variable, its name in `Call.layouts`, and its values."""
        call = self.call
        return [
            *((self.inputs[name], name, call.inputs[name]) for name in self.inputs),
            *((self.cotangents[name], name, array) for name, array in call.cotangents.items()),
            *((self.tangents[name], "", array) for name, array in call.tangents.items()),
        ]

    def values(self, array: Array) -> str:
        """Source for a list or a NumPy array that rounds to these values."""
        dtype = self.graph.dtype
        if array.size == 0 or (array.size > 2 and (array == array.flat[0]).all()):
            return f"np.full({array.shape}, {number_source(_shortest(array, dtype)[0] if array.size else 0)})"
        if (
            array.size > LONGEST_LIST
            and is_float(array)
            and np.allclose(array, wave(array.shape), UNIT_ROUNDOFF[dtype], 0)
        ):
            return wave_source(array.shape)
        self._listed += array.size
        if self._listed > _MOST_LISTED:
            raise Unprintable("the tensors are too large to list")
        return number_source(np.array(_shortest(array, dtype), object).reshape(array.shape).tolist())

    def tensor(self, array: Array) -> str:
        return self._printer.tensor(self.values(array), self._dtype_of(array))

    def define_f(self, **context: str) -> None:
        """Add the function `f` from the inputs to `outputs`. `context` has source for further keywords of entries."""
        self._define("f", self.graph, self.call.inputs, self.inputs, list(self.outputs), context)

    def _define(
        self,
        function: str,
        graph: Graph,
        arrays: Mapping[str, Array],
        variables: Mapping[str, str],
        outputs: Sequence[str],
        context: Mapping[str, str],
    ) -> None:
        package = type(self._printer).__module__.rpartition(".")[0] or type(self._printer).__module__
        package = "dlconform.adapters" if package.startswith("dlconform.adapters.") else package
        scope = scope_of(self._printer)
        tracer = Tracer(scope, self._printer.namespaces, package)
        values = {}
        for name, array in arrays.items():
            scope[f"_{variables[name]}"] = array
            source = self._printer.tensor(f"_{variables[name]}", self._dtype_of(array))
            values[name] = tracer.argument(variables[name], array.shape, source)
        scalar = tracer.argument(SCALAR, (), repr(self.call.scalar))
        keywords = {name: tracer.make("path", source) for name, source in context.items()}
        for node in graph.nodes:
            if node.in_axes:
                axes = {name: axis for name, axis in zip(node.inputs, node.in_axes) if name}
                sliced = tracer.make("path", self._define_slice(node, context))
                result = tracer.follow(self.table[VMAP])(sliced, tuple(axes.values()))(*map(values.get, axes))
            else:
                entry, inputs = bind_node(graph, node, self.table, training=self.call.training, **keywords)
                attrs = followers(node.follows, scalar)
                result = tracer.follow(entry)(*[None if name is None else values[name] for name in inputs], **attrs)
            may_be_several = node.op in self._may_give_several and not node.in_axes
            several = len(node.outputs) > 1 or (may_be_several and is_sequence(result))
            for position, name in enumerate(node.outputs):
                values[name] = with_shape(result[position] if several else result, graph.shapes.get(name))
                if graph.writes:
                    keep_in_place(values[name])
        body = tracer.body([values[name] for name in outputs], self.fresh_name)
        parameters = [*variables.values(), *[SCALAR] * (self.call.scalar is not None and graph is self.graph)]
        self.lines += [f"def {function}({', '.join(parameters)}):", *(f"    {line}" for line in body), "", ""]

    def _define_slice(self, node: Node, context: Mapping[str, str]) -> str:
        """Add the function that a node maps over its inputs, and return its name."""
        graph = self.graph.slice_of(node)
        arrays = {name: np.resize(self.call.inputs.get(name, 1.0), graph.shapes[name]) for name in graph.inputs}
        variables = {name: self.inputs.get(name) or self.fresh_name("t") for name in arrays}
        function = self.fresh_name("per_slice")
        self._define(function, graph, arrays, variables, node.outputs, context)
        return function

    def _dtype_of(self, array: Array) -> str:
        return self.graph.dtype if is_float(array) else str(array.dtype.name)


def listing(printer: Printer, table: Table, right_dtype: str, *case: Any) -> dict[str, Any]:
    """The parts of a script, up to the line that binds `actual`. `case` holds the other arguments of Script."""
    script = Script(printer, table, *case)
    script.lines.append(f"actual = {printer.write(script)}")
    dtype = printer.dtype(right_dtype)
    text = "\n".join([*script.setup, *script.lines, dtype])
    imports = {**_IMPORTS, **printer.imports}
    used = [statement for name, statement in imports.items() if re.search(rf"(?<![\w.]){name}[.(]", text)]
    # A framework reads its variables as it loads.
    early = script.setup[: len(script.target.environment)]
    head = [used[0], "", *early, "", *used[1:]] if early else used
    head += ["", *script.setup[len(early) :]] if script.setup[len(early) :] else []
    return {"head": head, "body": script.lines, "cleanup": script.cleanup, "dtype": dtype}


def try_script(printer: Printer, body: str, cleanup: str) -> tuple[bool, float | None]:
    """Whether the script's last statement failed as an assertion, and the `value` that it was about."""
    scope = scope_of(printer)
    start, _, last = body.rstrip().rpartition("\n")
    try:
        exec(compile(start, "script.py", "exec", dont_inherit=True), scope)
        with contextlib.suppress(AssertionError):
            exec(compile(last, "script.py", "exec", dont_inherit=True, optimize=0), scope)
            return False, scope.get("value")
        return True, scope.get("value")
    finally:
        exec(cleanup, scope)


def scope_of(printer: Printer) -> dict[str, Any]:
    scope: dict[str, Any] = {"__name__": "script"}
    exec("\n".join({**_IMPORTS, **printer.imports}.values()), scope)
    return scope


def framework_names(printer: Printer | None, table: Table) -> dict[str, str]:
    """What the framework calls each operator and each mode, as words for the report's search."""
    if printer is None:
        return {}
    scope = scope_of(printer)
    modules = [eval(source, scope) for source in printer.namespaces]
    names = {op: " ".join(_referred_to(entry, modules)) for op, entry in table.items() if ":" not in op}
    return {**{op: words for op, words in names.items() if words}, **printer.modes}


def _referred_to(entry: Callable[..., Any], modules: list[Any]) -> list[str]:
    """The functions of `modules` that an entry's code, or a function beside it that it calls, refers to."""
    pending: list[Any] = [entry]
    seen, names = set(), set()
    while pending:
        each = pending.pop()
        if isinstance(each, functools.partial):
            pending += [each.func, *each.args]
        elif callable(each) and id(each) not in seen:
            seen.add(id(each))
            if not (isinstance(each, types.FunctionType) and "OPS" in each.__globals__):
                names.add(getattr(each, "__name__", ""))
                continue
            names.update(name for name in each.__code__.co_names if name not in vars(builtins))
            pending += [each.__globals__.get(name) for name in each.__code__.co_names]
            pending += [cell.cell_contents for cell in each.__closure__ or ()]
    return sorted(name for name in names if any(callable(vars(module).get(name)) for module in modules))


def _shortest(array: Array, dtype: str) -> list[Any]:
    """The flat values, floats with no more digits than tell them apart in `dtype`."""
    if not is_float(array):
        return list(array.ravel().tolist())
    return [float(f"{float(each):.4g}" if dtype == "bfloat16" else str(each)) for each in array.ravel()]
