"""Finds the package's fixtures, reports and suites through their entry points."""

import functools
from importlib.metadata import entry_points
from types import ModuleType

from dlconform._errors import UsageError


@functools.cache
def part(name: str) -> ModuleType:
    """`fixtures`, `reports` or `suites`."""
    for entry in entry_points(group="dlconform._parts", name=name):
        module: ModuleType = entry.load()
        return module
    raise UsageError("dlconform is not installed. In a checkout, run: pip install -e .")
