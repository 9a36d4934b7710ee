"""Tensors nested in containers, dataclasses and a framework's pytrees, by paths such as `x[0]['key'].field`."""

import contextlib
import contextvars
import copy
import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import optree

_NAMESPACE = "dlconform"
_LEAF = optree.treespec_leaf()
_BUILT_IN = (tuple, list, dict, OrderedDict, defaultdict)


class Node(NamedTuple):
    """One level of a container."""

    children: dict[str, Any]
    """By the step that leads to each, such as `[0]` or `.field`."""
    rebuild: Callable[[list[Any]], Any]


Unpack = Callable[[Any], Node | None]
_unpack: contextvars.ContextVar[Unpack] = contextvars.ContextVar("unpack", default=lambda value: None)


@contextlib.contextmanager
def unpacking(unpack: Unpack) -> Iterator[None]:
    """Adds a framework's own containers, whose rules come before the general ones."""
    token = _unpack.set(unpack)
    try:
        yield
    finally:
        _unpack.reset(token)


def leaves(tree: Any, name: str, wanted: Callable[[Any], bool]) -> dict[str, Any]:
    return {path: leaf for path, leaf in _flatten(tree, name)[0].items() if wanted(leaf)}


def mapped(tree: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """`tree` with `change(path, leaf)` for each leaf. A container in which nothing changes is the same object."""
    old, spec = _flatten(tree, name)
    new = {path: change(path, leaf) for path, leaf in old.items()}
    changed = {id(leaf) for path, leaf in old.items() if new[path] is not leaf}
    if changed and not spec.is_leaf():
        old, spec = _flatten(tree, name, lambda node: not leaves(node, "", lambda leaf: id(leaf) in changed))
    return spec.unflatten(new.get(path, node) for path, node in old.items()) if changed else tree


def _flatten(tree: Any, name: str, stop: Callable[[Any], bool] = lambda node: False) -> tuple[dict[str, Any], Any]:
    def is_leaf(node: Any) -> bool:
        return not _is_container(node) or stop(node)

    if is_leaf(tree):  # the usual case, in each of thousands of calls
        return {name: tree}, _LEAF
    with optree.dict_insertion_ordered(True, namespace=_NAMESPACE):
        paths, found, spec = optree.tree_flatten_with_accessor(tree, is_leaf, none_is_leaf=True, namespace=_NAMESPACE)
    return {name + "".join(map(_step, path)): leaf for path, leaf in zip(paths, found, strict=True)}, spec


def _step(step: Any) -> str:
    return f"[{step.entry!r}]" if _is_built_in(step.type) else str(step.entry)


def _is_container(value: Any) -> bool:
    kind: type = type(value)
    if _is_built_in(kind):
        return True
    if opened(value) is None:
        return False
    _register(kind)
    return True


@functools.cache
def _is_built_in(kind: type) -> bool:
    return kind in _BUILT_IN or optree.is_namedtuple_class(kind) or optree.is_structseq_class(kind)


@functools.cache
def _register(kind: type) -> None:
    """By itself, optree knows no dataclass and no subclass of a container."""

    def flatten(value: Any) -> Any:
        node = opened(value)
        assert node
        return list(node.children.values()), node.rebuild, list(node.children)

    def unflatten(rebuild: Any, children: Any) -> Any:
        return rebuild(list(children))

    optree.register_pytree_node(kind, flatten, unflatten, namespace=_NAMESPACE)


def opened(value: Any) -> Node | None:
    """None for a leaf."""
    if node := _unpack.get()(value):
        return node
    if isinstance(value, Mapping):
        return Node({f"[{key!r}]": each for key, each in value.items()}, functools.partial(_with_items, value))
    if isinstance(value, tuple | list):
        return Node({f"[{at}]": each for at, each in enumerate(value)}, type(value))
    if dataclasses.is_dataclass(type(value)):
        fields = {f".{each.name}": getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return Node(fields, functools.partial(_with_fields, value))
    return None


def _with_items(old: Any, values: Any) -> Any:
    new = copy.copy(old) if isinstance(old, dict) else {}
    for key, value in zip(old, values, strict=True):
        new[key] = value
    return new


def _with_fields(old: Any, values: Any) -> Any:
    new = copy.copy(old)
    for field, value in zip(dataclasses.fields(old), values, strict=True):
        object.__setattr__(new, field.name, value)
    return new
