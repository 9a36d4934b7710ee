"""Records the calls that an operator table makes into its framework, as Python source. NumPy only, Python 3.8.

A table's entry is copied with its globals and closure replaced: each module, function and tensor of the framework is
an `Expression`, on which any operation gives a longer one. Nothing is computed unless the entry asks for a value, so a
call that crashes can be recorded too.
"""

from __future__ import annotations

import builtins
import functools
import math
import types
from collections import Counter
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

_LONGEST_INLINE = 60
_UNKNOWN = object()
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS.update({"matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"})
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Unprintable(Exception):
    """The case needs code that is not the framework's."""


class Term:
    """A piece of source: text, and the terms that it uses."""

    def __init__(self, parts: Sequence[str | Term], kind: str) -> None:
        self.parts, self.kind = parts, kind
        """`kind` is `path` for a name or an attribute, `call`, `index`, or `infix` for what needs brackets."""
        self.name = ""
        self.shape: tuple[int, ...] | None = None
        self.value: Any = _UNKNOWN
        self.asked = False
        """Whether an entry needed its value."""
        self.ordered = False
        """Whether it must stay a statement, in its place among the others."""

    @property
    def operands(self) -> list[Term]:
        return [part for part in self.parts if isinstance(part, Term)]


class Expression:
    """Stands in for an object of the framework. Its own attributes start with `_`, so that they hide none."""

    def __init__(self, tracer: Tracer, term: Term) -> None:
        self._tracer, self._term = tracer, term

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
        else:
            self._tracer.make("call", self._term, f".{name} = ", *self._tracer.spell(value))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("shape", "ndim", "dim") and (self._term.shape is not None or self._tracer.is_computed(self._term)):
            shape = tuple(self._value().shape) if self._term.shape is None else self._term.shape
            return {"shape": shape, "ndim": len(shape), "dim": lambda: len(shape)}[name]
        return self._tracer.make("path", self._term, f".{name}")

    def __call__(self, *arguments: Any, **keywords: Any) -> Expression:
        spell = self._tracer.spell
        listed = [*map(spell, arguments), *([f"{name}=", *spell(value)] for name, value in keywords.items())]
        return self._tracer.make("call", self._term, "(", *_joined(listed), ")")

    def __getitem__(self, key: Any) -> Expression:
        keys = key if type(key) is tuple and len(key) > 1 else [key]
        return self._tracer.make("index", self._term, "[", *_joined(map(self._tracer.spell_index, keys)), "]")

    def __neg__(self) -> Expression:
        return self._tracer.make("infix", "-", self._term)

    def __invert__(self) -> Expression:
        return self._tracer.make("infix", "~", self._term)

    def __iter__(self) -> Iterator[Expression]:
        return iter([self[position] for position in range(len(self))])

    def __len__(self) -> int:
        return len(self._value())

    def __bool__(self) -> bool:
        return bool(self._value())

    def __hash__(self) -> int:
        return id(self)

    def __enter__(self) -> None:
        """A scope is left out of the record. The script is run before it is used, which shows if that mattered."""

    def __exit__(self, *details: object) -> None:
        pass

    def _value(self) -> Any:
        return self._tracer.value_of(self._term)

    def _infix(self, sign: str, left: Any, right: Any) -> Expression:
        before = self._tracer.spell(left)
        before = ["(", *before, ")"] if sign == "**" and isinstance(left, (int, float)) and left < 0 else before
        return self._tracer.make("infix", *before, f" {sign} ", *self._tracer.spell(right))


for _name, _sign in {**_OPERATORS, **_COMPARISONS}.items():
    setattr(Expression, f"__{_name}__", lambda self, other, sign=_sign: self._infix(sign, self, other))
for _name, _sign in _OPERATORS.items():
    setattr(Expression, f"__r{_name}__", lambda self, other, sign=_sign: self._infix(sign, other, self))


class Tracer:
    def __init__(self, scope: dict[str, Any], namespaces: Sequence[str], package: str) -> None:
        """`scope` holds what a script imports, and `namespaces` are expressions in it where the framework's functions
        have their public names. Functions of `package`, the adapter's, are followed into."""
        self._scope, self._package = scope, package
        self._namespaces = {source: eval(source, scope) for source in namespaces}
        self._framework = {module.__name__.partition(".")[0] for module in self._namespaces.values()}
        self._terms: list[Term] = []

    def make(self, kind: str, *parts: str | Term) -> Expression:
        self._terms.append(Term(parts, kind))
        return Expression(self, self._terms[-1])

    def argument(self, name: str, shape: tuple[int, ...], source: str) -> Expression:
        """A tensor that the recorded function takes. `source` makes it, should its value be needed."""
        term = Term([source], "call")
        term.name, term.shape = name, shape
        return Expression(self, term)

    def follow(self, entry: Callable[..., Any]) -> Any:
        """A table's entry that records its calls."""
        function = entry
        while isinstance(function, functools.partial):
            function = function.func
        if not (self._is_adapters(function) or self._is_frameworks(function)):
            raise Unprintable("an operator is neither the adapter's nor the framework's")
        return self._replaced(entry)

    def is_computed(self, term: Term) -> bool:
        """Whether it may be a tensor, unlike a path such as `tf`, of which `tf.shape` is a function."""
        return term.kind != "path" or any(map(self.is_computed, term.operands))

    def value_of(self, term: Term) -> Any:
        """Computes it, after the calls that may have been made for their effect."""
        term.asked = True
        for each in self._effects():
            self._evaluate(each)
        return self._evaluate(term)

    def _effects(self, *further: Term) -> list[Term]:
        used = {id(each) for term in (*self._terms, *further) for each in term.operands}
        results = {each for term in further for each in term.operands}
        # What an optimizer writes to is the result, or is read by it: `param.grad`, `variable.read_value()`.
        written = {each for result in results for each in _receivers(result) if each.kind == "call" and not each.name}

        def has_effect(call: Term) -> bool:
            """A method of what the entry has made, such as a layer, or a call that gets hold of what is returned."""
            of_made = any(owner.kind == "call" and owner.shape is None for owner in call.operands[0].operands[:1])
            return of_made or _reaches(call, written)

        return [each for each in self._terms if each.kind == "call" and id(each) not in used and has_effect(each)]

    def _evaluate(self, term: Term) -> Any:
        if term.value is _UNKNOWN:
            values = {f"_{id(each)}": self._evaluate(each) for each in term.operands}
            source = "".join(part if isinstance(part, str) else f"_{id(part)}" for part in term.parts)
            term.value = eval(source, self._scope, values)
        return term.value

    def spell(self, value: Any) -> list[str | Term]:
        if isinstance(value, Expression):
            return [value._term]
        if isinstance(value, (list, tuple)):
            opening, closing = "[]" if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
            return [opening, *_joined(map(self.spell, value)), closing]
        if isinstance(value, dict):
            return ["{", *_joined([*self.spell(key), ": ", *self.spell(item)] for key, item in value.items()), "}"]
        if isinstance(value, np.ndarray):
            return [f"np.array({number_source(value.tolist())}, {value.dtype.name!r})"]
        if isinstance(value, np.generic):
            return self.spell(value.item())
        if value is None or isinstance(value, (str, int, float, range, slice)):
            return [number_source(value)]
        if value in (bool, int, float):
            return [value.__name__]
        raise Unprintable(f"a {type(value).__name__} is passed to the framework")

    def spell_index(self, key: Any) -> list[str | Term]:
        if not isinstance(key, slice):
            return ["..."] if key is Ellipsis else self.spell(key)
        ends = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        return _joined(([] if end is None else self.spell(end) for end in ends), ":")

    def body(self, results: Sequence[Expression], fresh_name: Callable[[str], str]) -> list[str]:
        """The lines of a function that returns `results`. What is short and used once stays inline."""
        returned = Term(["return ", *_joined([result._term] for result in results)], "call")
        # A call whose result is dropped is made for its effect, such as a layer's `build`.
        roots = [*(each for each in self._effects(returned) if not (each.asked or each.ordered)), returned]
        roots += [each for each in self._terms if each.ordered]
        uses = Counter(map(id, roots))
        for term in reversed([*self._terms, returned]):
            uses.update(map(id, term.operands) if uses[id(term)] else ())
        texts: dict[int, str] = {}

        def text_of(term: Term) -> str:
            pieces = []
            for position, part in enumerate(term.parts):
                if isinstance(part, str) or part.name:
                    pieces.append(part if isinstance(part, str) else part.name)
                else:
                    binds_tighter = part.kind == "infix" and (term.kind == "infix" or position == 0)
                    pieces.append(f"({texts[id(part)]})" if binds_tighter else texts[id(part)])
            return "".join(pieces)

        lines = []
        for term in (*(each for each in self._terms if uses[id(each)]), returned):
            text = texts[id(term)] = text_of(term)
            is_last = returned.operands == [term]
            shared = uses[id(term)] > 1
            if term in roots and not shared:
                lines.append(text)
            elif term.ordered or (term.kind != "path" and (shared or (len(text) > _LONGEST_INLINE and not is_last))):
                term.name = fresh_name("t")
                lines.append(f"{term.name} = {text}")
        return lines

    def _replaced(self, value: Any) -> Any:
        if isinstance(value, Expression):
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self._replaced, value))
        if type(value) is dict:
            return {key: self._replaced(item) for key, item in value.items()}
        if isinstance(value, functools.partial):
            arguments, keywords = self._replaced(value.args), self._replaced(value.keywords)
            return functools.partial(self._replaced(value.func), *arguments, **keywords)
        if hasattr(type(value), "cache_info"):  # a cache would keep this record's expressions
            return self._replaced(value.__wrapped__)
        if self._is_adapters(value):
            cells = tuple(types.CellType(self._replaced(cell.cell_contents)) for cell in value.__closure__ or ())
            scope = _Globals(value.__globals__, self._replaced)
            copy = types.FunctionType(value.__code__, scope, value.__name__, value.__defaults__, cells or None)
            copy.__kwdefaults__ = value.__kwdefaults__
            return lambda *arguments, **keywords: self._if_module(copy(*arguments, **keywords))
        return self.make("path", self._public_name(value)) if self._is_frameworks(value) else value

    def _if_module(self, result: Any) -> Any:
        """An entry may import a module on first use."""
        return self._replaced(result) if isinstance(result, types.ModuleType) else result

    def _is_adapters(self, value: Any) -> bool:
        return isinstance(value, types.FunctionType) and f"{value.__module__}.".startswith(f"{self._package}.")

    def _is_frameworks(self, value: Any) -> bool:
        if isinstance(value, types.ModuleType):
            return value.__name__.partition(".")[0] in self._framework
        home = str(getattr(value, "__module__", "")).partition(".")[0]
        return callable(value) and (home in self._framework or bool(self._names_of(value)))

    def _names_of(self, value: Any) -> list[str]:
        found = [source for source, module in self._namespaces.items() if module is value]
        for source, module in self._namespaces.items():
            found += [f"{source}.{name}" for name, each in vars(module).items() if each is value and name[0] != "_"]
        return found

    def _public_name(self, value: Any) -> str:
        names = self._names_of(value)
        if not names:
            raise Unprintable(f"{value!r} has no public name")
        own = f".{getattr(value, '__name__', '')}"
        return min(names, key=lambda name: (name not in self._namespaces, not name.endswith(own), name.count(".")))


class _Globals(dict):  # type: ignore[type-arg]
    """A module's globals, each replaced when it is first read."""

    def __init__(self, real: Mapping[str, Any], replaced: Callable[[Any], Any]) -> None:
        super().__init__(__builtins__=builtins, __name__=real["__name__"])
        self._real, self._replaced = real, replaced

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._replaced(self._real[name]))


def _receivers(term: Term) -> list[Term]:
    """The term, then the object that it is an attribute or a method's result of, and so on."""
    return [term, *(_receivers(term.parts[0]) if isinstance(term.parts[0], Term) else ())]


def _reaches(term: Term, others: set[Term]) -> bool:
    pending, seen = list(term.operands), set()
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            pending += each.operands
    return not seen.isdisjoint(others)


def is_sequence(result: Any) -> bool:
    return isinstance(result._value() if isinstance(result, Expression) else result, (tuple, list))


def with_shape(result: Any, shape: tuple[int, ...] | None) -> Expression:
    """A node's output. Its shape is known, so a later entry that asks for it computes nothing."""
    if not isinstance(result, Expression):
        raise Unprintable("an operator's result does not come from the framework")
    result._term.shape = shape
    return result


def keep_in_place(result: Expression) -> None:
    """Where tensors are written to, a call may be neither dropped nor moved to where its result is used."""
    result._term.ordered = True


def number_source(value: Any) -> str:
    """A number or nested lists of numbers, as source."""
    if isinstance(value, list):
        return f"[{', '.join(map(number_source, value))}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _joined(groups: Iterable[Sequence[str | Term]], separator: str = ", ") -> list[str | Term]:
    return [part for group in groups for part in (separator, *group)][1:]
