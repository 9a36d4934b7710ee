"""Turns a user's ONNX file into a model of the catalog. Only the modules below import `onnx`."""

import importlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dlconform._model.errors import UsageError, unknown_name


def add_models(paths: Sequence[Path], dims: Mapping[str, int]) -> tuple[str, ...]:
    """Register each network under its file's name, and return the names. `dims` sizes the dynamic dimensions."""
    if not paths:
        if dims:
            raise UsageError("--dim sizes the inputs of a --model, and none is given")
        return ()
    try:
        importlib.import_module("onnx")
    except ImportError as error:
        raise UsageError(f"--model needs the onnx package ({error}): pip install onnx onnxruntime") from None
    from dlconform._onnx import examples, reading, subject

    names = tuple(re.sub(r"[^\w.+-]", "_", path.name.removesuffix(".onnx")) + ".onnx" for path in paths)
    if len({name.casefold() for name in names}) < len(names):
        raise UsageError("two files given to --model have the same name, and their results would have the same ids")
    models = []
    for path in paths:
        with reading.blaming(path):
            models.append(reading.read(path))
    dynamic = {name for model in models for name in examples.dynamic_dimensions(model)}
    for name in dims.keys() - dynamic:
        if not dynamic:
            raise UsageError(f"--dim {name}: the model has no dynamic dimension")
        raise unknown_name("dynamic dimension", name, dynamic)
    for name, path, model in zip(names, paths, models, strict=True):
        with reading.blaming(path):
            subject.register(name, model, dims)
    return names
