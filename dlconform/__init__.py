"""A conformance suite that finds silent faults in deep learning frameworks."""

# Backends' processes import this package with NumPy alone, so its names load on first use.
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dlconform._inprocess.model import check_model
    from dlconform._inprocess.op import check_op
    from dlconform._inprocess.results import ConformanceError
    from dlconform._inprocess.resume.check import check_resume
    from dlconform._inprocess.sync.check import check_sync
    from dlconform._repro.replay import replay

__all__ = ["ConformanceError", "check_model", "check_op", "check_resume", "check_sync", "replay"]

_HOMES = {
    "ConformanceError": "dlconform._inprocess.results",
    "check_model": "dlconform._inprocess.model",
    "check_op": "dlconform._inprocess.op",
    "check_resume": "dlconform._inprocess.resume.check",
    "check_sync": "dlconform._inprocess.sync.check",
    "replay": "dlconform._repro.replay",
}

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
