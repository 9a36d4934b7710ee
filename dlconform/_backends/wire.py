"""Messages between processes: a JSON header, then the arrays' bytes. No pickles, so NumPy versions may differ."""

from __future__ import annotations

import enum
import json
import math
import struct
from typing import Any, Callable

import numpy as np

from dlconform._model.call import Call, Earlier, Memory, Optimizer, Run, Setup
from dlconform._model.dtypes import EMULATED, dtype_of, marked
from dlconform._model.graph import Graph, Node
from dlconform._model.interface import Refusal
from dlconform._model.signature import Signature
from dlconform._model.target import Capability, Cost, Reach, Route, Target

_LENGTHS = struct.Struct("<QQ")
_RECORDS = (
    Graph,
    Node,
    Call,
    Capability,
    Cost,
    Earlier,
    Memory,
    Optimizer,
    Reach,
    Refusal,
    Route,
    Run,
    Setup,
    Signature,
    Target,
)
_TYPES = {kind.__name__: kind for kind in _RECORDS}
_SCALARS = frozenset({str, int, float, bool, type(None)})


def encode(message: Any) -> bytes:
    buffers: list[bytes] = []
    header = json.dumps(_flatten(message, buffers)).encode()
    return b"".join([_LENGTHS.pack(len(header), sum(map(len, buffers))), header, *buffers])


def decode(read: Callable[[int], bytes | bytearray]) -> Any:
    """One message, from a function that gives exactly as many bytes as it is asked for."""
    header_size, payload_size = _LENGTHS.unpack(read(_LENGTHS.size))
    data = read(header_size + payload_size)
    position = header_size

    def rebuild(tagged: dict[str, Any]) -> Any:
        nonlocal position
        ((tag, content),) = tagged.items()
        if tag == "array":
            dtype, shape, emulated = content
            array = np.frombuffer(data, dtype, math.prod(shape), position).reshape(shape).copy()
            position += array.nbytes
            return marked(array, emulated) if emulated else array
        if tag in ("tuple", "dict"):
            return tuple(content) if tag == "tuple" else dict(zip(*content))
        kind: Any = _TYPES[tag]
        return kind[content] if issubclass(kind, enum.Enum) else kind(*content)

    return json.loads(data[:header_size], object_hook=rebuild)


def _flatten(value: Any, buffers: list[bytes]) -> Any:
    if isinstance(value, (list, tuple)):
        items = [item if type(item) in _SCALARS else _flatten(item, buffers) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": [list(value), _flatten(list(value.values()), buffers)]}
    if isinstance(value, (np.ndarray, np.generic)):
        array = marked(np.asanyarray(value))
        if array.dtype.kind not in "fiub":
            raise TypeError(f"an adapter gave an array of {array.dtype}, not of numbers")
        buffers.append(array.tobytes())
        return {"array": [array.dtype.str, array.shape, dtype_of(array) in EMULATED and dtype_of(array)]}
    if value is None or isinstance(value, (str, int, float)):
        return value
    name = type(value).__name__
    if name not in _TYPES:
        raise TypeError(f"an adapter gave a {type(value).__module__}.{name}, where NumPy arrays and plain data belong")
    if isinstance(value, enum.Enum):
        return {name: value.name}
    return {name: _flatten([getattr(value, field) for field in value.__dataclass_fields__], buffers)}
