"""The tensors and numbers in a nest of live objects, each with its name and a way to replace it."""

import collections
import copy
import functools
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dlconform._inprocess import trees
from dlconform._inprocess.access import StateAccess

Put = Callable[[Any], object]
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_NUMBERS = (int, float, np.number, np.bool_)
_CODE = (types.FunctionType, types.MethodType, functools.partial, types.ModuleType, type, str, *_NUMBERS)
# A state may lead to a trainer, and that to data sets and loggers.
_DEEPEST = 5
_LONGEST = 10_000


class Entry(NamedTuple):
    path: str
    value: Any
    put: Put | None = None
    """Replaces the value in whatever holds it. None if nothing on the way to it is mutable."""
    owner: str = ""
    """The path as far as the last attribute or variable, without the keys and indices that follow."""
    depth: int = 0
    """How many objects lie on the way to it, apart from containers and models."""
    above: frozenset[int] = frozenset()


def contents(
    access: StateAccess,
    roots: Iterable[Entry],
    is_model: Callable[[Any], bool],
    into_models: bool = True,
    rebinding: bool = False,
) -> Iterator[Entry]:
    """A leaf comes once for each path to it. Models come before optimizers, so they name the parameters.

    With `rebinding`, a `put` leaves the containers of a pytree as they are, and puts new ones in their place.
    """
    now, later = list(roots)[::-1], collections.deque[Entry]()
    names: dict[int, str] = {}
    entered: dict[int, Any] = {}
    while now or later:
        waited = not now
        entry = now.pop() if now else later.popleft()
        value = entry.value
        if _is_leaf(access, value):
            names.setdefault(id(value), entry.path)
            yield entry
        elif id(value) in entered or id(value) in entry.above:
            continue
        elif _is_container(value):
            now.extend(_children(access, entry, names, entry.depth, rebinding)[::-1])
        elif not into_models and access.weights(value) is not None:
            entered[id(value)] = value
            yield entry
        elif not waited and not is_model(value):
            later.append(entry)
        elif entry.depth < _DEEPEST:
            entered[id(value)] = value
            depth = entry.depth + (not is_model(value))
            now.extend(_children(access, entry, names, depth, rebinding and _is_record(value, is_model))[::-1])


def held_by(function: Any) -> list[Entry]:
    """What a callable holds on to: itself, its object, its bound arguments, or the variables that it names.

    For a function that only calls others, it is what those hold.
    """
    held = _held_directly(function)
    if all(isinstance(entry.value, _CODE) for entry in held):
        return [each for entry in held if entry.value is not function for each in _held_directly(entry.value)]
    return held


def _held_directly(function: Any) -> list[Entry]:
    if isinstance(function, functools.partial):
        inner = _held_directly(function.func) if isinstance(function.func, types.MethodType | functools.partial) else []
        arguments = [Entry(f"args[{at}]", each, owner=f"args[{at}]") for at, each in enumerate(function.args)]
        return [*inner, *arguments, *_variables(function.keywords, function.keywords)]
    if isinstance(function, types.MethodType):
        return [Entry("", function.__self__)]
    if not isinstance(function, types.FunctionType):
        return [Entry("", function)]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [
        *(
            Entry(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"), name)
            for name, cell in cells
            if cell != types.CellType()
        ),
        *(Entry(f"defaults[{at}]", each) for at, each in enumerate(function.__defaults__ or ())),
        *_variables(function.__globals__, _global_names(function.__code__)),
    ]


def joined(path: str, key: Any) -> str:
    """Keys read as attributes do, so that a record and the dictionary that it was loaded from have the same paths."""
    return f"{path}.{key}".lstrip(".") if isinstance(key, str) else f"{path}[{key}]"


def _variables(scope: dict[str, Any], names: Iterable[str]) -> list[Entry]:
    return [Entry(x, scope[x], functools.partial(scope.__setitem__, x), x) for x in names if x in scope]


def _global_names(code: types.CodeType) -> list[str]:
    nested = (name for each in code.co_consts if isinstance(each, types.CodeType) for name in _global_names(each))
    return list(dict.fromkeys([*code.co_names, *nested]))


def _is_leaf(access: StateAccess, value: Any) -> bool:
    if isinstance(value, list | collections.deque):  # such as a history of losses, or a sampler's order
        return bool(value) and all(isinstance(each, _NUMBERS) for each in value)
    return isinstance(value, (*_NUMBERS, np.ndarray, *GENERATORS)) or access.is_leaf(value)


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | collections.deque)


def _children(access: StateAccess, parent: Entry, names: Mapping[int, str], depth: int, rebinding: bool) -> list[Entry]:
    value, above = parent.value, parent.above | {id(parent.value)}
    holder, are_attributes = _holder(access, parent)
    if len(holder) > _LONGEST:
        return []
    if rebinding and parent.put and (holder is value or are_attributes):
        holder = _Replaced(dict(holder if isinstance(holder, Mapping) else enumerate(holder)), _with_member, parent)
    children = []
    for at, (key, child) in enumerate(holder.items() if isinstance(holder, Mapping) else enumerate(holder)):
        # The keys of an optimizer's state are the parameters.
        path = joined(parent.path, key) if isinstance(key, str | int) else f"{parent.path}[{names.get(id(key), at)}]"
        fixed = isinstance(holder, _Replaced) and parent.put is None
        put = None if fixed else functools.partial(holder.__setitem__, key)
        if child is not value:
            children.append(Entry(path, child, put, path if are_attributes else parent.owner, depth, above))
    return children


def _holder(access: StateAccess, entry: Entry) -> tuple[Any, bool]:
    """A dictionary or list of what the value holds, writes to which reach it, and whether those are attributes."""
    value = entry.value
    if (parts := access.parts(value)) is not None:
        return parts, False
    if isinstance(value, tuple):
        keys, make = getattr(value, "_fields", range(len(value))), getattr(value, "_make", type(value))
        return _rebuilt(dict(zip(keys, value, strict=True)), make, entry), False
    if _is_container(value):
        return value, False
    package = str(type(value).__module__).partition(".")[0]
    is_pythons = package in sys.stdlib_module_names and not isinstance(value, types.SimpleNamespace)
    if is_pythons or isinstance(value, type | types.ModuleType):
        return {}, False
    if type(attributes := getattr(value, "__dict__", None)) is dict and not isinstance(value, Mapping):
        return attributes, True
    if node := trees.opened(value):
        return _rebuilt({key.strip(".[']"): x for key, x in node.children.items()}, node.rebuild, entry), False
    return {}, False


def _is_record(value: Any, is_model: Callable[[Any], bool]) -> bool:
    """Such as a train state or an Equinox module, of which training makes a new one at each step."""
    options = getattr(value, "__dataclass_params__", None)
    return options is not None and (is_model(value) or options.frozen)


def _with_member(old: Any, key: Any, member: Any) -> Any:
    new = copy.copy(old)
    (new if _is_container(new) else vars(new))[key] = member
    return new


def _rebuilt(members: dict[Any, Any], make: Callable[[list[Any]], Any], entry: Entry) -> "_Replaced":
    holder = _Replaced(members, lambda old, key, member: make(list(holder.values())), entry)
    return holder


class _Replaced(dict[Any, Any]):
    """The members of a container. A write puts a changed copy in its place, or the container itself once more."""

    def __init__(self, members: dict[Any, Any], changed: Callable[[Any, Any, Any], Any], entry: Entry) -> None:
        super().__init__(members)
        self._first, self._changed, self._entry, self._current = members, changed, entry, entry.value

    def __setitem__(self, key: Any, member: Any) -> None:
        assert self._entry.put
        if member is not self[key]:
            super().__setitem__(key, member)
            is_first = all(self[each] is first for each, first in self._first.items())
            self._current = self._entry.value if is_first else self._changed(self._current, key, member)
            self._entry.put(self._current)
