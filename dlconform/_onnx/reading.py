"""Reads an ONNX file as plain data, and refuses one that cannot be checked before any of it is computed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from dlconform._model.errors import UsageError
from dlconform._onnx.survey import lacking, opset_of, printable

# The oracle holds about a dozen float64 copies of the weights.
MOST_BYTES = 256 * 2**20
OLDEST_OPSET = 7


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"--model {path}: {printable(str(error))}") from None
    except OSError as error:
        raise UsageError(f"--model {path}: {error.strerror}") from None


def read(path: Path) -> Any:
    """A valid ModelProto with its weights in place, all of whose operators the importer knows."""
    if not path.is_file():
        raise UsageError("it is not a file" if path.exists() else "there is no such file")
    _refuse_past_limit(path.stat().st_size)
    model = _parse(path.read_bytes())
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset_of(model) <= newest:
        cure = "upgrade onnx" if opset_of(model) > newest else "convert it with onnx.version_converter"
        raise UsageError(f"it has opset {opset_of(model)}, and {OLDEST_OPSET} to {newest} can be read: {cure}")
    with _invalid():
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    if missing := lacking(model):
        listed = ", ".join(f"{op} ({count} node{'s' * (count > 1)})" for op, count in sorted(missing.items()))
        raise UsageError(f"the catalog lacks {len(missing)} of its operators: {listed}. --operators adds your own")
    if model.graph.sparse_initializer:
        raise UsageError("it has sparse weights, and only dense ones can be checked")
    with _invalid():
        _load_external_data(model, path)
        onnx.checker.check_model(model)
    return model


def _parse(content: bytes) -> Any:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        model.Clear()
    if model.graph.node and model.opset_import:
        return model
    if content.startswith((b"PK\x03\x04", b"\x80")):
        raise UsageError("it is a zip archive or a pickle, which is never loaded. Export the network to ONNX")
    if content.startswith(b"version https://git-lfs"):
        raise UsageError("it is a Git LFS pointer, not the model: run git lfs pull")
    raise UsageError("it is not an ONNX model, or it is corrupt or cut short")


@contextmanager
def _invalid() -> Iterator[None]:
    try:
        yield
    except (onnx.checker.ValidationError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"it is not a valid ONNX model: {' '.join(str(error).split())[:400]}") from None


def _refuse_past_limit(size: int) -> None:
    if size > MOST_BYTES:
        raise UsageError(f"it takes {math.ceil(size / 2**20):,} MiB, and the limit is {MOST_BYTES // 2**20} MiB")


def _load_external_data(model: Any, path: Path) -> None:
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    tensors = [*model.graph.initializer, *(each.t for each in attributes if each.HasField("t"))]
    external = [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]
    extents = [_extent(tensor, path.parent.resolve()) for tensor in external]
    _refuse_past_limit(path.stat().st_size + sum(length for _, _, length in extents))
    for tensor, (file, offset, length) in zip(external, extents, strict=True):
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _extent(tensor: Any, folder: Path) -> tuple[Path, int, int]:
    """The file, the offset and the length of a tensor that is stored beside the model."""
    facts = {entry.key: entry.value for entry in tensor.external_data}
    location = facts.get("location", "")
    file, where = (folder / location).resolve(), f"the weight {tensor.name} is stored in {location!r}"
    if not file.is_relative_to(folder):
        raise UsageError(f"{where}, which is outside the model's folder")
    if not file.is_file():
        raise UsageError(f"{where}, which is missing")
    offset, size = int(facts.get("offset", 0)), file.stat().st_size
    length = int(facts.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise UsageError(f"{where}, which is cut short")
    return file, offset, length
