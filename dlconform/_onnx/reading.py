"""Reads an ONNX file as plain data, and refuses one that cannot be checked before any of it is computed."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from dlconform._model.errors import UsageError
from dlconform._onnx.runtimes import OLDEST_OPSET
from dlconform._onnx.steps import MOST_BYTES, Step, is_standard, opset_of, steps_of
from dlconform._onnx.survey import lacking, printable


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"--model {path}: {printable(str(error))}") from None
    except OSError as error:
        raise UsageError(f"--model {path}: {error.strerror}") from None
    except MemoryError:
        raise UsageError(f"--model {path}: there is not enough memory to read it") from None


def read(path: Path) -> Any:
    """A valid ModelProto with its weights in place, all of whose operators the importer knows."""
    if not path.is_file():
        raise UsageError("it is not a file" if path.exists() else "there is no such file")
    _refuse_past_limit(path.stat().st_size)
    model = _parse(path.read_bytes())
    with _invalid():
        steps_of(model)  # too many nodes are refused before each is searched for weights
        _load_external_data(model, path)
        steps = steps_of(model)
    newest = onnx.defs.onnx_opset_version()
    for opset in sorted({step.opset for step in steps if is_standard(step.node)}):
        if not OLDEST_OPSET <= opset <= newest:
            cure = "upgrade onnx" if opset > newest else "convert it with onnx.version_converter"
            raise UsageError(f"it has opset {opset}, and {OLDEST_OPSET} to {newest} can be read: {cure}")
    if missing := lacking(model, steps):
        listed = ", ".join(f"{op} ({count} node{'s' * (count > 1)})" for op, count in sorted(missing.items()))
        raise UsageError(f"the catalog lacks {len(missing)} of its operators: {listed}. --operators adds your own")
    if model.graph.sparse_initializer:
        raise UsageError("it has sparse weights, and only dense ones can be checked")
    with _invalid():
        _check(model, steps)
    return model


def _check(model: Any, steps: list[Step]) -> None:
    """ONNX's checker, on the graph with its functions expanded. It knows one opset at a time."""
    if not model.functions:
        onnx.checker.check_model(model)
        return
    graph, opset = model.graph, opset_of(model) or OLDEST_OPSET
    nodes = [step.node for step in steps]
    flat = onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    for step, node in zip(steps, flat.node, strict=True):
        if is_standard(node) and step.opset != opset:
            context = onnx.checker.C.CheckerContext()
            context.ir_version, context.opset_imports = model.ir_version, {"": step.opset}
            onnx.checker.check_node(node, context)
            node.domain = "checked"
    versions = {node.domain: 1 for node in flat.node} | {"": opset}
    opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in versions.items()]
    onnx.checker.check_model(onnx.helper.make_model(flat, opset_imports=opsets, ir_version=model.ir_version))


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
    nodes = [node for owner in (model.graph, *model.functions) for node in owner.node]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    attributes += [default for function in model.functions for default in function.attribute_proto]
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
    # In a Hugging Face cache, each file of a snapshot is a link into a folder `blobs` further up.
    is_link_inside = Path(os.path.normpath(folder / location)).is_relative_to(folder)
    allowed = [folder, *(parent / "blobs" for parent in folder.parents if is_link_inside)]
    if not any(map(file.is_relative_to, allowed)):
        raise UsageError(f"{where}, which is outside the model's folder")
    if not file.is_file():
        raise UsageError(f"{where}, which is missing")
    offset, size = int(facts.get("offset", 0)), file.stat().st_size
    length = int(facts.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise UsageError(f"{where}, which is cut short")
    return file, offset, length
