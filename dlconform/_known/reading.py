"""Reads a known-defect file as people really save it, or says which line is wrong and why."""

import io
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dlconform._known import vocabulary
from dlconform._known.entry import Condition, KnownDefect
from dlconform._known.patterns import checked_pattern
from dlconform._known.places import CONDITIONS, Place, key_of
from dlconform._known.vocabulary import SuiteNames
from dlconform._model.dtypes import ALL_DTYPES
from dlconform._model.errors import UsageError, match_name, unknown_name
from dlconform._model.files import MIB, MOST_LEVELS, read_text, values_in
from dlconform._model.result import DIAGNOSES, KINDS, SUITES, XFAIL
from dlconform._oracle.registry import SUBJECTS

FORMAT = 1
_MOST_BYTES = 4 * MIB
_TEXTS = ("id", "backend", "summary", "kind", "versions", "seen", "upstream", "script")
_KEYS = (*_TEXTS, *CONDITIONS, "when", "also", "witnesses", "intermittent")
_CHOICES: dict[str, tuple[str, Collection[str]]] = {
    "diagnosis": ("diagnosis", DIAGNOSES),
    "dtypes": ("dtype", ALL_DTYPES),
    "suites": ("suite", SUITES),
    "ops": ("operator", SUBJECTS),
    "compared": ("comparison", ("value", "change")),
}
# tomllib needs time and memory that grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?m)^[ \t\[]*+(?:[\w"'-]++[ \t]*+\.[ \t]*+){{{MOST_LEVELS}}}""")


@dataclass
class _Context:
    """What the entries of one file share."""

    backends: Collection[str]
    owner: str
    suites: SuiteNames
    is_tested: bool
    scripts: dict[str, str] = field(default_factory=dict)


def read_defects(
    path: Path,
    backends: Collection[str],
    owner: str = "",
    suites: SuiteNames | None = None,
    taken: Mapping[str, str] | None = None,
    is_tested: bool = False,
) -> list[KnownDefect]:
    """`owner` is the backend that ships the file. In a user's file each entry names one of `backends`.

    `taken` says where each id of other files stands. Looking up variants takes seconds, which `is_tested` spares.
    """
    context = _Context(backends, owner, suites or SuiteNames(), is_tested)
    others = {XFAIL: "dlconform itself", **(taken or {})}
    entries: dict[str, KnownDefect] = {}
    for table, place in _tables(path):
        entry = _entry(table, place, context)
        with place.at("id"):
            if entry.id in others:
                raise UsageError(f"the id {entry.id!r} is also used in {others[entry.id]}; rename or delete this entry")
            if entries.setdefault(entry.id, entry) is not entry:
                raise UsageError(f"the id {entry.id!r} is used twice")
    return list(entries.values())


def _text(path: Path) -> str:
    return io.StringIO(read_text(path, _MOST_BYTES), newline=None).read()


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        document = tomllib.loads(text)
        if any(type(value) is int and value.bit_length() > 64 for value in values_in(document)):
            raise ValueError
    except tomllib.TOMLDecodeError as error:
        cause = str(error).replace("at end of document", f"at line {len(text.rstrip().splitlines())}")
        raise UsageError(f"{path} is not valid TOML: {cause}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply: the limit is {MOST_LEVELS} levels") from None
    except ValueError:
        raise UsageError(f"{path} holds an integer of more than 64 bits") from None
    return document


def _tables(path: Path) -> list[tuple[dict[str, Any], Place]]:
    """The entries, in the file's order."""
    text = _text(path)
    document, lines = _parse(path, text), text.split("\n")
    whole = Place(path, lines, range(len(lines)))
    for spelled, value in document.items():
        with whole.at(spelled):
            if key_of(spelled) == "format" and value != FORMAT:
                raise UsageError(f"its format is {value!r}, and this dlconform reads format {FORMAT}")
    found: list[tuple[dict[str, Any], Place]] = []
    headers = whole.entries()
    for spelled, tables in ((key, value) for key, value in document.items() if key_of(key) != "format"):
        with whole.at(spelled):
            if key_of(spelled) != "defect":
                raise UsageError(f"unknown key {spelled!r}: each entry starts with [[defect]]")
            if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
                raise UsageError("each entry starts with [[defect]], in double brackets")
        places = headers.get(spelled, [])
        found += zip(tables, places if len(places) == len(tables) else [whole] * len(tables), strict=True)
    return sorted(found, key=lambda item: item[1].span.start)


def _keyed(table: dict[str, Any], allowed: Collection[str], place: Place) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for spelled, value in table.items():
        with place.at(spelled):
            if (key := key_of(spelled)) not in allowed:
                raise unknown_name("key", spelled, allowed)
            if key in found:
                raise UsageError(f"{key} is given twice")
        found[key] = value
    return found


def _entry(table: dict[str, Any], place: Place, context: _Context) -> KnownDefect:
    table = {"backend": context.owner} | _keyed(table, _KEYS, place)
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
        texts["backend"] = match_name("backend", texts["backend"], context.backends)
    with place.at("kind"):
        texts["kind"] = texts["kind"] and match_name("kind", texts["kind"], KINDS)
    with place.at("versions"):
        texts["versions"] = _specifier(texts["versions"])
    with place.at("script"):
        texts["script"] = texts["script"] and _script(texts["script"], place.path.parent, context)
    condition = _condition(table, place)
    when, also = _conditions("when", table, place), _conditions("also", table, place)
    for each in (condition, *when, *also):
        _check_names(each, each.ops or condition.ops, texts["backend"], place, context)
    with place.at("witnesses"):
        witnesses = tuple(_strings("witnesses", table["witnesses"])) if "witnesses" in table else ()
    with place.at("intermittent"):
        if not isinstance(intermittent := table.get("intermittent", False), bool):
            raise UsageError("intermittent must be true or false, without quotes")
    given: dict[str, Any] = {"also": also, "witnesses": witnesses, "intermittent": intermittent, **texts}
    return KnownDefect(condition=condition, when=when or (Condition(),), shipped=bool(context.owner), **given)


def _script(name: str, folder: Path, context: _Context) -> str:
    """A script is copied into reports, which get published."""
    # Some installers make each file of a package a link.
    settle = os.path.abspath if context.owner else os.path.realpath
    if "\0" in name or not Path(path := settle(folder / name)).is_relative_to(settle(folder)):
        raise UsageError(f"the script {name!r} lies outside the folder of this file; move it there")
    if not os.path.isfile(path):
        raise UsageError(f"cannot read {folder / name}: there is no such file")
    if path not in context.scripts:
        context.scripts[path] = _text(folder / name)
    return context.scripts[path]


def _conditions(key: str, table: dict[str, Any], place: Place) -> tuple[Condition, ...]:
    if key not in table:
        return ()
    tables = table[key]
    with place.at(key):
        if not (isinstance(tables, list) and tables and all(isinstance(each, dict) and each for each in tables)):
            raise UsageError(f'{key} must be a list of conditions, such as [{{ tensors = "d/dx" }}], or be left out')
    return tuple(_condition(_keyed(each, CONDITIONS, place), place) for each in tables)


def _condition(table: dict[str, Any], place: Place) -> Condition:
    values: dict[str, Any] = {}
    for key in [name for name in CONDITIONS if name in table]:
        with place.at(key):
            values[key] = _value(key, table[key])
    return Condition(**values)


def _value(key: str, value: Any) -> Any:
    if value in ("", [], {}):
        raise UsageError(f"{key} is empty; leave it out to cover all")
    if key == "attrs":
        if not isinstance(value, dict) or any(type(each) is dict for each in values_in(value)[1:]):
            raise UsageError("attrs must be a table of values, such as { ceil_mode = 1 }")
        return {name.casefold(): wanted for name, wanted in value.items()}
    if key in ("error", "message"):
        return checked_pattern(key, _string(key, value))
    if key == "scale":
        return _range(key, value)
    if key == "inputs":
        if not isinstance(value, dict):
            raise UsageError("inputs must be a table of ranges, such as { x = [-0.1, 0.1] }")
        return {name.casefold(): _range(key, ends) for name, ends in value.items()}
    if key.startswith("max_"):
        if not _number(key, value) >= 0:
            raise UsageError(f"{key} must not be negative")
        if key == "max_share" and value > 1:
            raise UsageError("max_share is a share from 0 to 1, not a percentage")
        return value
    kind, choices = _CHOICES.get(key, ("", ()))
    return tuple((match_name(kind, name, choices) if kind else name).casefold() for name in _strings(key, value))


def _check_names(condition: Condition, ops: Collection[str], backend: str, place: Place, context: _Context) -> None:
    with place.at("variants"):
        for pattern in () if context.is_tested else condition.variants:
            vocabulary.require_variant(pattern, ops, context.suites)
    with place.at("checks"):
        for pattern in condition.checks:
            vocabulary.require_check(pattern, context.suites)
    with place.at("traits"):
        for pattern in condition.traits:
            vocabulary.require_trait(pattern, ops)
    with place.at("signals"):
        for pattern in condition.signals:
            vocabulary.require_signal(pattern)
    with place.at("attrs"):
        for name in condition.attrs:
            vocabulary.require_attribute(name, ops)
    with place.at("targets"):
        for pattern in condition.targets:
            if (named := pattern.partition("/")[0]) != backend.casefold() and named in context.backends:
                raise UsageError(f"{pattern!r} names targets of {named}, and this entry is about {backend}")


def _string(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{key} must be text in quotes, not {value!r}")
    return value


def _strings(key: str, value: Any) -> list[str]:
    names = [_string(key, name).strip() for name in (value if isinstance(value, list) else [value])]
    if not (names and all(names)):
        raise UsageError(f"{key} is empty, or holds an empty name")
    return names


def _range(key: str, value: Any) -> tuple[float, float]:
    if not (isinstance(value, list) and len(value) == 2 and _number(key, value[0]) <= _number(key, value[1])):
        raise UsageError(f"{key} takes the lowest and the highest value, such as [0.49, 0.51]")
    return value[0], value[1]


def _number(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UsageError(f"{key} takes numbers, without quotes, not {value!r}")
    return value


def _specifier(text: str) -> str:
    """A bare version stands for its whole series."""
    if len(text) > 200:
        raise UsageError("versions is longer than the limit of 200 characters")
    if text[:1].isdigit():
        text = f"=={text}.*" if re.fullmatch(r"[\d.]*\d", text) else f"=={text}"
    try:
        SpecifierSet(text := "" if text == "*" else text)
    except InvalidSpecifier:
        raise UsageError(f'versions is {text!r}, and should read like "==2.13.*" or ">=2.11,<2.14"') from None
    return text
