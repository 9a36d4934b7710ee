"""Imports the modules that --preload names. Runs in the backend's process: NumPy only, Python 3.8."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys

from dlconform._backends.implementations import import_failure

VARIABLE = "DLCONFORM_PRELOAD"
"""Holds the user's folder and the modules, as JSON. A framework's own child processes inherit it."""


class BrokenPreload(Exception):
    pass


def _listed() -> tuple[str, list[str]]:
    folder, modules = json.loads(os.environ.get(VARIABLE) or '["", []]')
    return folder, modules


def preload() -> None:
    """Import the user's modules. One that is not installed is looked for in the folder where the run started."""
    folder, modules = _listed()
    for name in modules:
        try:
            if importlib.util.find_spec(name.partition(".")[0]) is None:
                sys.path.append(folder)
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise BrokenPreload(f"{name} does not load under {sys.executable}: {import_failure(error)}") from None


def preload_source() -> list[str]:
    """The same as lines of a script, which is run in that folder."""
    folder, modules = _listed()
    return ["sys.path.append(os.getcwd())"] * (bool(modules) and folder in sys.path) + [f"import {m}" for m in modules]
