"""Optax, which has JAX's losses and optimizers, and which may be missing."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from dlconform.adapter import require


def optax() -> Any:
    require(importlib.util.find_spec("optax") is not None, "this is in optax, which is not installed")
    return importlib.import_module("optax")
