"""Loads a user's own operators into a backend's table. Runs in the backend's process: NumPy only, Python 3.8."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import os
import sys
import traceback
from typing import Any, Callable

from dlconform._backends.table import Table
from dlconform._model.backend import Implementation

VARIABLE = "DLCONFORM_IMPLEMENTATIONS"
"""Holds the implementations by operator, as JSON. A framework's own child processes inherit it."""
_CONTEXT = ("training", "F")


class BrokenImplementation(Exception):
    pass


def own_operators() -> Table:
    return table_of(json.loads(os.environ.get(VARIABLE) or "{}"))


def table_of(listed: dict[str, Any]) -> Table:
    return {op: _as_entry(_load(op, Implementation(*fields))) for op, fields in listed.items()}


def _load(op: str, implementation: Implementation) -> Callable[..., Any]:
    path, folder, origin = implementation
    name, _, attribute = path.partition(":")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = importlib.import_module(name)
        beside, loaded = os.path.join(folder, *name.split(".")) + ".py", getattr(module, "__file__", None)
        if os.path.exists(beside) and not (loaded and os.path.samefile(beside, loaded)):
            raise ImportError(f"the module name {name} is taken by {loaded or 'Python'}; rename {beside}")
        function: Any = functools.reduce(getattr, attribute.split("."), module)
        if not callable(function):
            raise TypeError(f"it is a {type(function).__name__}, not a function")
    except (Exception, SystemExit) as error:
        cause = import_failure(error)
        raise BrokenImplementation(f"{origin}: {op}'s {path} does not load under {sys.executable}: {cause}") from None
    return function  # type: ignore[no-any-return]


def import_failure(error: BaseException) -> str:
    """The error, with the line of the user's module that led to it."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
    where = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def _as_entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry that passes on every input and attribute, so that none is taken for unsupported and left unchecked."""
    try:
        context = [name for name in inspect.signature(function).parameters if name in _CONTEXT]
    except (TypeError, ValueError):  # a function of a compiled extension
        context = []

    def entry(*inputs: Any, **keywords: Any) -> Any:
        return function(*inputs, **keywords)

    inputs, keywords = inspect.signature(entry).parameters.values()
    named = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in context]
    vars(entry).update(__signature__=inspect.Signature([inputs, *named, keywords]), __wrapped__=function)
    return entry
