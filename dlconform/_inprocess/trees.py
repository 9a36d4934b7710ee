"""Tensors nested in tuples, lists, mappings and dataclasses, by paths such as `x[0]['key'].field`."""

import copy
import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import optree

_NAMESPACE = "dlconform"
_LEAF = optree.treespec_leaf()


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
        kind: type = type(node)
        return not _is_container(kind) or stop(node)

    if is_leaf(tree):  # the usual case, in each of thousands of calls
        return {name: tree}, _LEAF
    with optree.dict_insertion_ordered(True, namespace=_NAMESPACE):
        paths, found, spec = optree.tree_flatten_with_accessor(tree, is_leaf, none_is_leaf=True, namespace=_NAMESPACE)
    return {name + "".join(map(_step, path)): leaf for path, leaf in zip(paths, found, strict=True)}, spec


def _step(step: Any) -> str:
    return f".{step.entry}" if isinstance(step, optree.GetAttrEntry) else f"[{step.entry!r}]"


@functools.cache
def _is_container(kind: type) -> bool:
    """Also registers the type with optree, which by itself knows no dataclass and no subclass of a container."""
    register: Any = functools.partial(optree.register_pytree_node, kind, namespace=_NAMESPACE)
    if (
        kind in (tuple, list, dict, OrderedDict, defaultdict)
        or optree.is_namedtuple_class(kind)
        or optree.is_structseq_class(kind)
    ):
        return True
    if issubclass(kind, Mapping):
        register(lambda old: (list(old.values()), old, list(old)), _with_items)
    elif issubclass(kind, tuple | list):
        register(lambda old: (list(old), None), lambda _, new: kind(list(new)))
    elif dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind)]
        register(
            lambda old: ([getattr(old, name) for name in names], old, names),
            _with_fields,
            path_entry_type=optree.GetAttrEntry,
        )
    return issubclass(kind, Mapping | tuple | list) or dataclasses.is_dataclass(kind)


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
