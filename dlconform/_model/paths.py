"""Paths as users type them, and as reports show them: without the home folder or the user's name."""

import functools
import getpass
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from dlconform._model.errors import UsageError

_Value = TypeVar("_Value")
# Unlike $USER, it passes through a shell as it is.
_USER = "%USER%"
# A path starts a word, or follows a compiler's flag, a URL's scheme, a colour code or an escape such as \n.
_BEFORE = r"(?<![\w.~/)\]*%+-])|-[A-Z]|-isystem|file://|\[[\d;]{0,20}[A-Za-z]|\\[nt]|\\x[0-9a-f]{2}"
_PATH = re.compile(rf"({_BEFORE})((?:~|\.\.?)?/[^\s'\"]*)")


def typed_path(text: str) -> Path:
    """With `~` and `%USER%` expanded, which a shell leaves alone after `--option=`."""
    if not text.strip():
        raise UsageError("a path is empty")
    try:
        return Path(text.replace(_USER, _user())).expanduser()
    except RuntimeError:
        raise UsageError(f"{text}: there is no home folder {text.partition('/')[0]}") from None


def anonymous(value: _Value) -> _Value:
    """Text, or a nest of it, with `~` for the home folder and `%USER%` for the user's name in any other path."""
    nest: Any = value
    if isinstance(value, str) and "/" in value:
        home, name = _patterns(os.path.expanduser("~"), _user())
        nest = _PATH.sub(lambda path: path[1] + name.sub(_USER, path[2]), home.sub(r"\1~", value))
    elif isinstance(value, dict):
        nest = {key: anonymous(item) for key, item in value.items()}
    elif isinstance(value, list):
        nest = [anonymous(item) for item in value]
    return nest  # type: ignore[no-any-return]


@functools.cache
def _patterns(home: str, user: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    homes = sorted({home.rstrip("/"), os.path.realpath(home).rstrip("/")} - {""}, key=len, reverse=True)
    folder, name = "|".join(map(re.escape, homes)) or "(?!)", re.escape(user) or "(?!)"
    return re.compile(rf"({_BEFORE})(?:{folder})(?![\w-]|\.\w)"), re.compile(rf"(?<![^\W_]){name}(?![^\W_])")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
