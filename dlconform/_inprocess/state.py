"""Snapshots of a user's Python objects, such as a model's attributes or a KV cache, to put them back later."""

import collections
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from dlconform._inprocess.interface import Action, InProcessBackend

_CONTAINERS = (dict, list, set, collections.deque)
_ATOMS = frozenset({bool, int, float, str, type(None)})
_FRAMEWORKS = frozenset({"torch", "triton", "jax", "jaxlib", "tensorflow", "keras", "mxnet", "numpy"})
# A model may point at its trainer, and that at data sets and loggers, which a forward pass leaves alone.
_DEEPEST = 3
_LONGEST = 10_000


class Snapshot:
    """The contents of every container, object and tensor that the roots lead to."""

    def __init__(self, backend: InProcessBackend, roots: Iterable[Any], is_skipped: Callable[[Any], bool]) -> None:
        self._contents: dict[int, tuple[Any, Any]] = {}
        self._actions: dict[int, Action] = {}
        seen, pending = set[int](), collections.deque((root, 0) for root in roots)
        while pending:
            value, depth = pending.popleft()
            if type(value) in _ATOMS or id(value) in seen or is_skipped(value):
                continue
            seen.add(id(value))
            if action := backend.keep(value) or _keep_array(value):
                self._actions[id(value)] = action
            elif isinstance(value, (*_CONTAINERS, tuple)):
                contents = dict(value) if isinstance(value, dict) else list(value)
                if not isinstance(value, tuple):
                    self._contents[id(value)] = value, contents
                members = contents.values() if isinstance(contents, dict) else contents
                pending.extend((each, depth) for each in members if len(contents) < _LONGEST)
            elif backend.is_model(value) and hasattr(value, "__dict__"):
                pending.append((vars(value), 0))
            elif depth < _DEEPEST and _is_plain_object(value):
                pending.append((vars(value), depth + 1))

    def restore(self) -> None:
        for container, contents in self._changed():
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(contents)
        for action in self._actions.values():
            action()

    def take_state_from(self, first: "Snapshot") -> None:
        """What has changed since this snapshot is state, not a cache. It is restored to what `first` holds."""
        for container, contents in list(self._changed()):
            if id(container) not in first._contents:
                continue
            original = first._contents[id(container)][1]
            if isinstance(container, dict):
                state = [key for key in original if container.get(key) is not contents.get(key)]
                original = contents | {key: original[key] for key in state}
            self._contents[id(container)] = container, original
        self._actions.update(first._actions)
        self._contents = first._contents | self._contents

    def _changed(self) -> Iterator[tuple[Any, Any]]:
        for container, contents in self._contents.values():
            if len(container) != len(contents) or (contents and not _same_members(container, contents)):
                yield container, contents


def captured(function: Any) -> list[Any]:
    """What a callable holds on to: itself, its object, its bound arguments, and the variables that it names."""
    if isinstance(function, functools.partial):
        return [*captured(function.func), *function.args, *function.keywords.values()]
    if isinstance(function, types.MethodType):
        return [function.__self__]
    if not isinstance(function, types.FunctionType):
        return [function]
    cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
    names = [name for name in function.__code__.co_names if name in function.__globals__]
    return [*(cell.cell_contents for cell in cells), *(function.__globals__[name] for name in names)]


def _same_members(container: Any, contents: Any) -> bool:
    same = all(map(operator.is_, container, contents))
    return same and (not isinstance(container, dict) or all(map(operator.is_, container.values(), contents.values())))


def _keep_array(value: Any) -> Action | None:
    if not (isinstance(value, np.ndarray) and value.flags.writeable) or isinstance(value, np.memmap):
        return None
    return functools.partial(np.copyto, value, value.copy())


def _is_plain_object(value: Any) -> bool:
    """A user's or a library's record. The insides of Python's and the frameworks' own objects are not ours to reset."""
    package = str(type(value).__module__).partition(".")[0]
    foreign = package in sys.stdlib_module_names or package in _FRAMEWORKS or isinstance(value, type | types.ModuleType)
    return isinstance(value, types.SimpleNamespace) or (not foreign and type(getattr(value, "__dict__", 0)) is dict)
