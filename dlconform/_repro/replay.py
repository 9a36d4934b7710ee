"""Replays the calls that a failure's script has stored, and says whether the fault is still there."""

import base64
import io
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dlconform._backends import wire
from dlconform._backends.discovery import discover_one, registered
from dlconform._backends.live import LiveTarget
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import targets_of
from dlconform._model.backend import Implementation
from dlconform._model.dtypes import dtype_of, widen
from dlconform._model.errors import UsageError, match_name
from dlconform._model.interface import FellBack
from dlconform._model.paths import typed_path
from dlconform._model.remote import Died, Raised

_TIMEOUT = 180.0


def replay(
    target: str,
    case: str,
    *,
    python: str = "",
    operators: Mapping[str, tuple[str, str]] | None = None,
    preload: Sequence[str] = (),
    compiler: str = "",
) -> bool:
    """Print what the stored calls give on `target` now, and return whether it is still wrong.

    Args:
        target: A target's name, such as `torch/cpu/eager`.
        case: The calls and the fault, as a failure's script holds them.
        python: The interpreter that has the backend, if not the usual one.
        operators: The user's own operators, each with its "module:function" and the folder that holds the module.
        preload: The modules to import first, as by --preload.
        compiler: The target's compiler, as by --compiler.
    """
    stored = wire.decode(io.BytesIO(zlib.decompress(base64.b64decode(case))).read)
    name, fault = match_name("backend", target.partition("/")[0], registered()), stored["fault"]
    own = {op: Implementation(path, str(typed_path(folder or "."))) for op, (path, folder) in (operators or {}).items()}
    backend = discover_one(name, python and str(typed_path(python)), own, preload, [compiler] if compiler else None)
    if backend.unavailable:
        raise UsageError(f"{name} is unavailable: {backend.unavailable}")
    targets = {each.name: each for each in targets_of(backend)}
    runner = CaseRunner(0, _TIMEOUT)
    try:
        answer = LiveTarget(runner, targets[match_name("target", target, targets)]).replay(stored["calls"])
    except (Raised, Died, FellBack) as error:
        print(error)
        return True
    finally:
        runner.pool.close()
    return _is_wrong(answer if fault["index"] is None else answer[fault["index"]], fault)


def _is_wrong(answer: Any, fault: dict[str, Any]) -> bool:
    if "error" in fault:
        print("It ran to its end.")
        return False
    if "answer" in fault:
        print("The last call gives", answer)
        return wire.encode(answer) == wire.encode(fault["answer"])
    (field, name), label = fault["key"], fault["tensor"]
    actual = (answer if field == "weights" else getattr(answer, field)).get(name)
    if actual is None:
        print(label, "is None")
        return True
    if "dtype" in fault:
        print(label, "is", dtype_of(actual), "and should be", fault["dtype"])
        return bool(dtype_of(actual) != fault["dtype"])
    if "shape" in fault:
        print(label, "has shape", actual.shape, "and should have", fault["shape"])
        return bool(actual.shape != fault["shape"])
    values, (low, high) = widen(actual), fault["allowed"]
    value = values.ravel()[list(fault["tied"])].sum() if fault["tied"] else values[fault["element"]].item()
    which = "The sum of the tied elements" if fault["tied"] else f"Element {list(fault['element'])}"
    digits = "d" if isinstance(value, int) and isinstance(low, int) else ".9g"
    print(
        f"{label} is\n{actual}\n{which} is {value:{digits}}, and should be between {low:{digits}} and {high:{digits}}"
    )
    return not (low <= value <= high or (np.isnan(low) and np.isnan(float(value))))
