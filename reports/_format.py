"""results.json, to and from a Report."""

import json
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from dlconform._model.errors import UsageError
from dlconform._model.result import SCHEMA, Report

from ._schema import Checked
from ._words import headline

FILE_NAME = "results.json"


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


def dumps(report: Report) -> str:
    """The file's text: one result a line, so that grep and diff work on it."""
    head = {"schema": SCHEMA, **vars(report)}
    lines = ",\n".join(to_json(vars(result)) for result in head.pop("results"))
    return f'{to_json(head)[:-1]},"results":[\n{lines}\n]}}\n'


def read(path: Path) -> Report:
    """The report in a results file, or in a folder that holds one."""
    try:
        if path.is_dir():
            path = path / FILE_NAME
        return _to_report(_parse(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except ValueError as error:
        raise UsageError(f"{path} {error}") from None


def _parse(content: bytes) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"it holds {name}, which JSON does not allow")

    if not content.strip():
        raise ValueError("is empty")
    try:
        return json.loads(content, parse_constant=refuse)
    except json.JSONDecodeError as error:
        state = "is truncated or damaged" if error.doc.lstrip().startswith("{") else "is not a dlconform results file"
        raise ValueError(f"{state}: invalid JSON at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("is not a dlconform results file: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"is not a dlconform results file: {error}") from None


def _to_report(data: Any) -> Report:
    if not isinstance(data, dict) or type(data.get("schema")) is not int or data["schema"] < 1:
        raise ValueError("is not a dlconform results file: it has no schema number")
    if data["schema"] > SCHEMA:
        raise ValueError(f"has schema {data['schema']}, newer than this release's {SCHEMA}. Upgrade dlconform.")
    try:
        report = msgspec.convert(data, Report)
        msgspec.convert(data, Checked)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not a valid dlconform results file: {error}") from None
    for row, result in zip(data["results"], report.results, strict=True):
        if "error" not in row and result.diagnosis == "raised":  # 0.1 has the error in the message alone
            result.error = headline(result.message)
    return report
