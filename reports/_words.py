"""Numbers and foreign text, made fit to show."""

import re
from collections.abc import Iterable

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: int, whole: int) -> str:
    """Rounded down, so that only all of them is 100%."""
    return f"{part * 1000 // whole / 10:g}%" if whole else "n/a"


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def headline(text: str, width: int = 240) -> str:
    """The first line, cut to `width`."""
    line = text.strip().partition("\n")[0]
    return line if len(line) <= width else line[: width - 3] + "..."


def web_link(address: object) -> str:
    """`address` if it is safe to link to, else nothing."""
    return address if isinstance(address, str) and address.startswith(("https://", "http://")) else ""


def printable(text: str) -> str:
    """With escapes in place of what would steer a terminal or cannot be encoded."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class _Markdown(str):
    """Needs no more escaping."""


def fenced(text: str, language: str) -> str:
    """A block of code, which no line of `text` can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return _Markdown(f"{fence}{language}\n{printable(text).rstrip()}\n{fence}")


def markdown(value: object) -> str:
    """One line of Markdown that shows as `value`."""
    if isinstance(value, _Markdown):
        return value
    return re.sub(r"[\\`*_\[\]<>|&~#!$@]", r"\\\g<0>", " ".join(printable(str(value)).split()))
