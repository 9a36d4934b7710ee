"""Reads a known-defect file as people really save it, or says which line is wrong and why."""

import codecs
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dlconform._known.entry import Condition, KnownDefect
from dlconform._model.dtypes import DTYPES
from dlconform._model.errors import UsageError, match_name, unknown_name
from dlconform._model.result import DIAGNOSES, KINDS, SUITES
from dlconform._oracle.registry import SUBJECTS

FORMAT = 1
_CONDITIONS = tuple(each.name for each in fields(Condition))
_TEXTS = ("id", "backend", "summary", "kind", "versions", "seen", "upstream", "script")
_SPELLINGS = {
    **{name[:-1]: name for name in (*_CONDITIONS, "versions") if name.endswith("s") and name != "diagnosis"},
    "operator": "ops",
    "operators": "ops",
    "diagnoses": "diagnosis",
    "defects": "defect",
}
_HEADER = re.compile(r"\s*\[\[\s*defects?\s*\]\]", re.IGNORECASE)


def read_defects(path: Path, backends: Collection[str], owner: str = "") -> list[KnownDefect]:
    """`owner` is the backend that ships the file. In a user's file each entry names one of `backends`."""
    text = _text(path)
    # Tables that differ in letter case would otherwise be two arrays, and lose their order.
    lines = [_HEADER.sub("[[defect]]", line, count=1) if _HEADER.match(line) else line for line in text.split("\n")]
    try:
        document = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        cause = str(error).replace("at end of document", f"at line {len(text.rstrip().splitlines())}")
        raise UsageError(f"{path} is not valid TOML: {cause}") from None
    starts = [number for number, line in enumerate(lines) if _HEADER.match(line)]
    whole = _Place(path, lines, 0, len(lines))
    for key, value in document.items():
        with whole.at(key):
            if key.casefold() == "format" and value != FORMAT:
                raise UsageError(f"its format is {value!r}, and this dlconform reads format {FORMAT}")
    top = whole.keyed(document, ("defect", "format"), "each entry starts with [[defect]]")
    tables = top.get("defect", [])
    with whole.at("defect"):
        if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise UsageError("each entry starts with [[defect]], in double brackets")
    spans = list(zip(starts, [*starts[1:], len(lines)], strict=False))
    entries: dict[str, KnownDefect] = {}
    for position, table in enumerate(tables):
        place = _Place(path, lines, *spans[position]) if len(spans) == len(tables) else whole
        entry = _entry(table, place, backends, owner)
        with place.at("id"):
            if entries.setdefault(entry.id, entry) is not entry:
                raise UsageError(f"the id {entry.id!r} is used twice")
    return list(entries.values())


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub("\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


class _Place:
    """A span of a file's lines, for error messages."""

    def __init__(self, path: Path, lines: list[str], start: int, stop: int) -> None:
        self.path, self._lines, self._span = path, lines, range(start, stop)

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            names = "|".join(map(re.escape, [key, *(other for other in _SPELLINGS if _SPELLINGS[other] == key)]))
            pattern = re.compile(rf"""^[^#]*?(?<![\w-])({names})["']?\s*[=\]]""", re.IGNORECASE)
            line = next((number for number in self._span if pattern.match(self._lines[number])), self._span.start)
            raise UsageError(f"{self.path}, line {line + 1}: {error}") from None

    def keyed(self, table: dict[str, Any], allowed: Collection[str], hint: str = "") -> dict[str, Any]:
        found: dict[str, Any] = {}
        for spelled, value in table.items():
            key = _SPELLINGS.get(spelled.casefold(), spelled.casefold())
            with self.at(spelled):
                if key not in allowed:
                    raise (
                        UsageError(f"unknown key {spelled!r}: {hint}")
                        if hint
                        else unknown_name("key", spelled, allowed)
                    )
                if key in found:
                    raise UsageError(f"{key} is given twice")
            found[key] = value
        return found


def _entry(table: dict[str, Any], place: _Place, backends: Collection[str], owner: str) -> KnownDefect:
    table = {"backend": owner} | place.keyed(
        table, (*_TEXTS, *_CONDITIONS, "when", "also", "witnesses", "intermittent")
    )
    texts = {}
    for key in _TEXTS:
        with place.at(key):
            texts[key] = _string(key, table.get(key, "")).strip()
    for key in ("id", "backend", "summary", "diagnosis"):
        with place.at(key):
            if not texts.get(key, table.get(key)):
                raise UsageError(f"this entry has no {key}")
    with place.at("id"):
        if re.search(r"\s", texts["id"]):
            raise UsageError(f"the id {texts['id']!r} must be one word")
    with place.at("backend"):
        texts["backend"] = match_name("backend", texts["backend"], backends)
    with place.at("kind"):
        texts["kind"] = texts["kind"] and match_name("kind", texts["kind"], KINDS)
    with place.at("versions"):
        texts["versions"] = _specifier(texts["versions"])
    with place.at("script"):
        texts["script"] = texts["script"] and _text(place.path.parent / texts["script"])
    when, also = _conditions("when", table, place) or (Condition(),), _conditions("also", table, place)
    with place.at("witnesses"):
        witnesses = tuple(_strings("witnesses", table["witnesses"])) if "witnesses" in table else ()
    with place.at("intermittent"):
        if not isinstance(intermittent := table.get("intermittent", False), bool):
            raise UsageError("intermittent must be true or false, without quotes")
    given: dict[str, Any] = {"when": when, "also": also, "witnesses": witnesses, "intermittent": intermittent, **texts}
    return KnownDefect(condition=_condition(table, place), shipped=bool(owner), **given)


def _conditions(key: str, table: dict[str, Any], place: _Place) -> tuple[Condition, ...]:
    tables = table.get(key) or []
    with place.at(key):
        if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
            raise UsageError(f'{key} must be a list of tables, such as [{{ tensors = "d/dx" }}]')
    return tuple(_condition(place.keyed(each, _CONDITIONS), place) for each in tables)


def _condition(table: dict[str, Any], place: _Place) -> Condition:
    vocabularies = {"diagnosis": DIAGNOSES, "dtypes": DTYPES, "suites": SUITES, "ops": tuple(SUBJECTS)}
    values: dict[str, Any] = {}
    for key in [name for name in _CONDITIONS if name in table]:
        value = table[key]
        with place.at(key):
            if key == "attrs":
                if not isinstance(value, dict):
                    raise UsageError("attrs must be a table, such as { ceil_mode = 1 }")
                values[key] = {name.casefold(): wanted for name, wanted in value.items()}
            elif key in ("error", "message"):
                values[key] = _pattern(key, _string(key, value))
            elif key == "scale":
                values[key] = _range(key, value)
            elif key == "inputs":
                if not (isinstance(value, dict) and value):
                    raise UsageError("inputs must be a table of ranges, such as { x = [-0.1, 0.1] }")
                values[key] = {name.casefold(): _range(key, ends) for name, ends in value.items()}
            elif key.startswith("max_"):
                if not _number(key, value) >= 0:
                    raise UsageError(f"{key} must not be negative")
                values[key] = value
            else:
                names = _strings(key, value)
                if key in vocabularies:
                    kind = {"ops": "operator", "diagnosis": key}.get(key, key[:-1])
                    names = [match_name(kind, name, vocabularies[key]) for name in names]
                values[key] = tuple(name.casefold() for name in names)
    return Condition(**values)


def _string(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{key} must be text in quotes, not {value!r}")
    return value


def _strings(key: str, value: Any) -> list[str]:
    if value == []:
        raise UsageError(f"{key} is empty; leave it out to cover all")
    return [_string(key, name).strip() for name in (value if isinstance(value, list) else [value])]


def _range(key: str, value: Any) -> tuple[float, float]:
    if not (isinstance(value, list) and len(value) == 2 and _number(key, value[0]) <= _number(key, value[1])):
        raise UsageError(f"{key} takes the lowest and the highest value, such as [0.49, 0.51]")
    return value[0], value[1]


def _number(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UsageError(f"{key} takes numbers, without quotes, not {value!r}")
    return value


def _pattern(key: str, text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise UsageError(f"{key} is not a regular expression: {error}") from None


def _specifier(text: str) -> str:
    """A bare version stands for its whole series."""
    if text[:1].isdigit():
        text = f"=={text}.*" if re.fullmatch(r"[\d.]*\d", text) else f"=={text}"
    try:
        SpecifierSet(text := "" if text == "*" else text)
    except InvalidSpecifier:
        raise UsageError(f'versions is {text!r}, and should read like "==2.13.*" or ">=2.11,<2.14"') from None
    return text
