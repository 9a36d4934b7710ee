"""Loads an adapter in its own process, and says what is missing from a malformed one."""

from __future__ import annotations

import importlib
import inspect
import platform
import re
from types import ModuleType
from typing import Any, Mapping

import numpy as np

from dlconform._backends.implementations import own_operators
from dlconform._backends.preload import preload
from dlconform._backends.printing import framework_names
from dlconform._backends.table import signature_of
from dlconform._model.call import Run
from dlconform._model.dtypes import ALL_DTYPES
from dlconform._model.graph import Graph
from dlconform._model.interface import Adapter, Executor
from dlconform._model.target import Capability, Target

_METHODS = {
    Capability.FORWARD_MODE: ("forward_mode",),
    Capability.SECOND_ORDER: ("second_order",),
    Capability.WEIGHTS: ("write", "read", "layer_params"),
    Capability.REPLICAS: ("run_replicas",),
    Capability.STEP: ("step",),
    Capability.MICRO_BATCHES: ("backward", "clip", "update"),
    Capability.SHARDS: ("rebuild",),
    Capability.COLLECTIVES: ("collective",),
    Capability.MOVE: ("move",),
    Capability.SAVE: ("save", "load"),
}


class MalformedAdapter(Exception):
    pass


def _demand(condition: object, complaint: str) -> None:
    if not condition:
        raise MalformedAdapter(complaint)


def import_adapter(path: str) -> ModuleType:
    preload()  # first, so that the table holds any function that a module replaces
    return importlib.import_module(path.partition(":")[0])


def load_adapter(path: str) -> Adapter:
    module, _, name = path.partition(":")
    kind: Any = getattr(import_adapter(path), name, None)
    _demand(kind is not None, f"{module} has no class {name!r}; Backend.adapter must read 'package.module:Class'")
    _demand(
        inspect.isclass(kind) and issubclass(kind, Adapter), f"{path} is not a subclass of dlconform.adapter.Adapter"
    )
    _demand(not inspect.isabstract(kind), f"{path} lacks the method(s) {', '.join(sorted(kind.__abstractmethods__))}")
    adapter: Adapter = kind()
    _demand(isinstance(getattr(adapter, "operators", None), Mapping), f"{path} lacks `operators`, its table by name")
    if own := own_operators():
        # In place, since an executor may hold the table itself.
        table: Any = adapter.operators
        table.update(own)
    return adapter


def describe(adapter: Adapter, compilers: list[str] | None = None) -> dict[str, Any]:
    """With the targets of those `compilers` that it has. Listing its compilers takes seconds, which None spares."""
    versions, targets = adapter.versions(), adapter.targets()
    _demand(isinstance(versions, dict) and versions, "versions() must give a dict, the framework's version first")
    _demand(isinstance(targets, (list, tuple)) and targets, "targets() must give a list with at least one Target")
    registered = [] if compilers is None else adapter.compilers()
    for compiler in (name for name in compilers or () if name in registered):
        added = {(each.device, each.mode): each for each in adapter.compiled_targets(compiler)}
        targets = [added.pop((each.device, each.mode), each) for each in targets] + list(added.values())
    for target in targets:
        _demand(isinstance(target, Target), f"targets() gave {target!r}, which is not a Target")
        name = f"{target.device}/{target.mode}"
        _demand(
            re.fullmatch(r"[\w:.+-]+/[\w:.+-]+", name), f"the target {name!r} needs one word each for device and mode"
        )
        _demand(
            set(target.dtypes) <= set(ALL_DTYPES),
            f"the dtypes of {name} must be a tuple out of {', '.join(ALL_DTYPES)}",
        )
        _demand(all(isinstance(each, Capability) for each in target.capabilities), f"{name} lists a non-Capability")
        _demand(
            target.routes or Capability.WEIGHTS not in target.capabilities,
            f"{name} has Capability.WEIGHTS but no routes",
        )
    for key in adapter.operators:
        _demand(re.fullmatch(r"[^:]+(:[\w.-]+)?", key), f"the table's key {key!r} needs one word after its colon")
    _demand(len({(each.device, each.mode) for each in targets}) == len(targets), "two targets have the same name")
    return {
        "versions": {str(name): str(version) for name, version in versions.items()},
        "python": platform.python_version(),
        "targets": list(targets),
        "operators": sorted(name for name in adapter.operators if ":" not in name),
        "forms": {name: signature_of(entry) for name, entry in sorted(adapter.operators.items()) if ":" in name},
        "names": framework_names(adapter.printer, adapter.operators),
        "prints": adapter.printer is not None,
        "refusals": list(adapter.refusals),
        "compilers": registered,
    }


def method_of(executor: Executor, name: str) -> Any:
    _demand(isinstance(executor, Executor), f"open() gave {type(executor).__name__}, not a dlconform.adapter.Executor")
    for capability, methods in _METHODS.items():
        inherited = name in methods and getattr(type(executor), name) is getattr(Executor, name)
        _demand(not inherited, f"{type(executor).__name__} lacks {name}(), which Capability.{capability.name} needs")
    return getattr(executor, name)


def well_formed(run: Run, graph: Graph) -> Run:
    _demand(isinstance(run, Run), f"the executor gave {type(run).__name__}, not a dlconform.adapter.Run")
    for field, arrays in vars(run).items():
        _demand(isinstance(arrays, Mapping), f"Run.{field} is a {type(arrays).__name__}, not a dict by name")
        for name, array in arrays.items():
            sound = isinstance(array, (np.ndarray, np.generic)) or (array is None and field == "gradients")
            _demand(sound, f"Run.{field}[{name!r}] is a {type(array).__name__}, not a NumPy array")
    missing = [name for name in graph.outputs if name not in run.outputs]
    _demand(not missing, f"Run.outputs lacks {', '.join(missing)}")
    return run
