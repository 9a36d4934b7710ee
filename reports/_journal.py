"""Keeps each result on disk as it arrives, for a run that is killed before it can write its report."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from dlconform._model.errors import UsageError
from dlconform._model.result import SCHEMA, Report, Result

from ._folder import write_files
from ._format import JOURNAL, to_json

_SECONDS_BETWEEN_SYNCS = 5.0


class Journal:
    """Writing the report removes it. A disk that refuses it does not stop the run: the report says what is wrong."""

    def __init__(self, head: Report, folder: Path) -> None:
        self._file: BinaryIO | None = None
        self._next_sync = 0.0
        with suppress(UsageError, OSError):
            write_files({JOURNAL: to_json({"schema": SCHEMA, **vars(head)})}, folder)
            self._file = (folder / JOURNAL).open("ab", buffering=0)

    def add(self, result: Result) -> None:
        if self._file is None:
            return
        with suppress(OSError):
            self._file.write(f"\n{to_json(result.as_dict())}".encode())
            if time.monotonic() >= self._next_sync:
                os.fsync(self._file.fileno())
                self._next_sync = time.monotonic() + _SECONDS_BETWEEN_SYNCS

    def close(self) -> None:
        if self._file:
            self._file.close()
