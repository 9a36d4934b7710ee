"""results.json, to and from a Report."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from dlconform._model.errors import UsageError
from dlconform._model.files import MIB, MOST_LEVELS, read_text, values_in
from dlconform._model.result import SCHEMA, Report, Result

from ._schema import Head, Row
from ._words import headline

FILE_NAME = "results.json"
JOURNAL = "dlconform-unfinished.jsonl"
"""A report without results on its first line, then one result a line. A run appends to it until it has a report."""
MOST_BYTES = 2048 * MIB
_SHARED_TEXTS = [field.name for field in dataclasses.fields(Result) if field.type is str and field.name != "id"]


def to_json(value: Any) -> str:
    """Strict JSON in ASCII. A number that is not finite becomes the string "nan", "inf" or "-inf"."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        lenient = json.dumps(value, default=_plain)
        return _ENCODER.encode(json.loads(lenient, parse_constant=lambda name: str(float(name))))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_plain)


def pieces(report: Report) -> Iterator[str]:
    """The file's text: one result a line, so that grep and diff work on it."""
    head = {"schema": SCHEMA, **vars(report)}
    results = head.pop("results")
    yield f'{to_json(head)[:-1]},"results":['
    for number, result in enumerate(results):
        yield (",\n" if number else "\n") + to_json(result.as_dict())
    yield "\n]}\n"


def read(path: Path) -> Report:
    return Reader().read(path)


class SharedValues:
    """Makes results share their equal values, which more than halves their memory. None may be changed afterwards."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._nests: dict[str, Any] = {}

    def shared(self, result: Result) -> Result:
        """Raises RecursionError if a value is nested too deeply."""
        for name in _SHARED_TEXTS:
            text = getattr(result, name)
            setattr(result, name, self._texts.setdefault(text, text))
        for name in ("ops", "attrs", "notes", "mismatches", "evidence", "traits"):
            nest = getattr(result, name)
            if nest and name in ("mismatches", "evidence"):
                values_in(nest)
            elif (key := repr(nest)) in self._nests:
                setattr(result, name, self._nests[key])
            else:
                values_in(self._nests.setdefault(key, nest))
        return result


class Reader:
    """The results that one reader gives share their equal values."""

    def __init__(self) -> None:
        self._values = SharedValues()

    def read(self, path: Path) -> Report:
        """The report in a results file or a journal, or in a folder. There, a journal is the later of the two."""
        with _blaming(path):
            if path.is_dir():
                path = path / (JOURNAL if (path / JOURNAL).exists() else FILE_NAME)
        with _blaming(path):
            text = read_text(path, MOST_BYTES)
            return self._journal(text) if path.name == JOURNAL else self._report(self._parse(text))

    def _journal(self, text: str) -> Report:
        head, *lines = text.split("\n")
        report = self._report(self._parse(head))
        with suppress(ValueError):  # a run that dies may tear its last line
            report.results.extend(self._checked(self._parse(line), number) for number, line in enumerate(lines))
        # A search adds a failure before it is shrunk, and again afterwards.
        report.results = list({result.id: result for result in report.results}.values())
        _check_references(report)
        met = report.defects_met
        report.known_defects = {name: entry for name, entry in report.known_defects.items() if name in met}
        return report

    def _parse(self, text: str) -> Any:
        def refuse(name: str) -> NoReturn:
            raise ValueError(f"it holds {name}, which JSON does not allow")

        if not text or text.isspace():
            raise ValueError("is empty")
        try:
            return json.loads(text, parse_constant=refuse, object_pairs_hook=self._object)
        except json.JSONDecodeError as error:
            state = "is truncated or damaged" if "{" in text[:10] else "is not a dlconform results file"
            raise ValueError(f"{state}: invalid JSON at line {error.lineno}, column {error.colno}") from None
        except ValueError as error:
            raise ValueError(f"is not a dlconform results file: {str(error).partition(';')[0]}") from None

    def _object(self, pairs: list[tuple[str, Any]]) -> Any:
        """A valid result is converted at once, so that a large file is never held as dicts."""
        found = dict(pairs)
        if len(found) < len(pairs):
            raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        if "outcome" in found:
            with suppress(msgspec.ValidationError):
                return self._result(found)
        return found

    def _result(self, row: Any) -> Result:
        result = msgspec.convert(row, Result)
        msgspec.convert(row, Row)
        if "error" not in row and result.diagnosis == "raised":  # 0.1 has the error in the message alone
            result.error = headline(result.message)
        return self._values.shared(result)

    def _report(self, data: Any) -> Report:
        if not isinstance(data, dict) or type(data.get("schema")) is not int or data["schema"] < 1:
            raise ValueError("is not a dlconform results file: it has no schema number")
        if data["schema"] > SCHEMA:
            raise ValueError(f"has schema {data['schema']}, newer than this release's {SCHEMA}. Upgrade dlconform.")
        try:
            rows = msgspec.convert(data, Head).results
            head: dict[str, Any] = data | {"results": []}
            report = msgspec.convert(head, Report)
            values_in(head)
            report.results = [self._checked(row, number) for number, row in enumerate(rows)]
            _check_references(report)
        except (msgspec.ValidationError, ValueError) as error:
            raise ValueError(f"is not a valid dlconform results file: {error}") from None
        return report

    def _checked(self, row: Any, number: int) -> Result:
        try:
            return row if isinstance(row, Result) else self._result(row)
        except msgspec.ValidationError as error:
            cause, _, place = str(error).partition(" - at `$")
            raise ValueError(f"{cause} - at `$.results[{number}]{place or '`'}") from None


def _check_references(report: Report) -> None:
    seen: set[tuple[str, str]] = set()
    for result in report.results:
        if (result.id, result.hardware) in seen:
            raise ValueError(f"the id {result.id!r} is there twice")
        seen.add((result.id, result.hardware))
        if result.known is not None and not (result.known.strip() and result.known in report.known_defects):
            raise ValueError(f"{result.id!r} is known as {result.known!r}, which known_defects does not list")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise UsageError(f"cannot read {path}: there is not enough memory") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply: the limit is {MOST_LEVELS} levels") from None
    except ValueError as error:
        raise UsageError(f"{path} {error}") from None
