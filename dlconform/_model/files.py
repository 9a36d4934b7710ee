"""Reads the files that users bring, each within a stated limit."""

import json
import os
from pathlib import Path
from typing import Any

from dlconform._model.errors import UsageError

MIB = 2**20
MOST_LEVELS = 32


def read_bytes(path: Path, limit: int) -> bytearray:
    content = bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            while max(size, len(content)) <= limit:
                if not (chunk := file.read(MIB)):
                    return content
                content += chunk
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    raise UsageError(f"{path} is larger than the limit of {limit // MIB:,} MiB")


def read_text(path: Path, limit: int) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark."""
    content = read_bytes(path, limit)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def values_in(document: Any) -> list[Any]:
    """All the values of a parsed document. Raises RecursionError past `MOST_LEVELS`, as a parser would much later."""
    found, level = [], [document]
    for _ in range(MOST_LEVELS):
        found += level
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := [value for values in inner for value in values]):
            return found
    raise RecursionError
