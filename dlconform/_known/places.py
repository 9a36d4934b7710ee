"""Finds the line of a mistake in a known-defect file, which tomllib does not keep."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from dlconform._known.entry import Condition
from dlconform._model.errors import UsageError

CONDITIONS = tuple(each.name for each in fields(Condition))
_SPELLINGS = {
    **{name[:-1]: name for name in (*CONDITIONS, "versions") if name.endswith("s") and name != "diagnosis"},
    "operator": "ops",
    "operators": "ops",
    "diagnoses": "diagnosis",
    "defects": "defect",
}
_HEADER = re.compile(r"""\s*\[\[?\s*["']?(defects?)["']?\s*(\]\]|\.)""", re.IGNORECASE)


def key_of(spelled: str) -> str:
    """A key may be in any letter case, and singular or plural."""
    return _SPELLINGS.get(spelled.casefold(), spelled.casefold())


@dataclass(frozen=True)
class Place:
    """A span of a file's lines."""

    path: Path
    lines: list[str]
    span: range

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Adds the file, and the line of this key, to an error."""
        try:
            yield
        except UsageError as error:
            names = "|".join(map(re.escape, [key, *(other for other in _SPELLINGS if _SPELLINGS[other] == key)]))
            pattern = re.compile(rf"""^[^#]*?(?<![\w-])({names})["']?\s*[=\].]""", re.IGNORECASE)
            line = next((number for number in self.span if pattern.match(self.lines[number])), self.span.start)
            raise UsageError(f"{self.path}, line {line + 1}: {str(error)[:1000]}") from None

    def entries(self) -> dict[str, list["Place"]]:
        """The span of each entry, by the spelling of its header. To TOML, each spelling is another array."""
        starts: list[tuple[int, str]] = []
        for number in self.span:
            if (header := _HEADER.match(self.lines[number])) and header[2] == "]]":
                starts.append((number, header[1]))
            elif header and starts and header[1] != starts[-1][1]:
                cause = f"spell {header[1]} as in [[{starts[-1][1]}]] above, or TOML gives this table to another entry"
                raise UsageError(f"{self.path}, line {number + 1}: {cause}")
        found: dict[str, list[Place]] = {}
        for (start, spelled), (stop, _) in zip(starts, [*starts[1:], (self.span.stop, "")], strict=False):
            found.setdefault(spelled, []).append(replace(self, span=range(start, stop)))
        return found
