"""Searches with the regular expressions of known defects, which must not hang a run by backtracking."""

import re
import signal
import threading
import warnings

from dlconform._model.errors import UsageError

_MOST_SECONDS = 1.0
_PROSE = "RuntimeError: d/dx[0,0,1,3] is 0.3333, should be 0.5 (41 budgets); 12 of 48 elements differ. " * 2
_abandoned: set[str] = set()


def checked_pattern(key: str, pattern: str) -> str:
    """Tries the pattern on a message, and on runs of its own characters, which is where backtracking explodes."""
    try:
        re.compile(pattern, re.IGNORECASE)
        for unit in list(dict.fromkeys(["a", "0", " ", "a ", *pattern]))[:100]:
            _search(pattern, unit * 50 + "\0")
        _search(pattern, _PROSE + "\0")
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{key} is not a regular expression: {error}") from None
    except TimeoutError:
        raise UsageError(f"{key} {_too_slow(pattern)}") from None
    return pattern


def found(pattern: str, text: str) -> bool:
    """A pattern that turns out too slow only now explains nothing from here on."""
    try:
        return pattern not in _abandoned and _search(pattern, text)
    except TimeoutError:
        _abandoned.add(pattern)
        warnings.warn(f"a known defect is ignored, since its pattern {_too_slow(pattern)}", stacklevel=1)
        return False


def _too_slow(pattern: str) -> str:
    return f"{pattern[:200]!r} takes over {_MOST_SECONDS:g} s on one message; avoid a repeat of a repeat, as in (a+)+"


def _search(pattern: str, text: str) -> bool:
    """`re` has no time limit, but it heeds signals. The timer counts CPU time, so a busy machine does not trip it."""
    compiled = re.compile(pattern, re.IGNORECASE)
    if threading.current_thread() is not threading.main_thread():
        return compiled.search(text) is not None
    previous = signal.signal(signal.SIGVTALRM, _expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
    try:
        return compiled.search(text) is not None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _expire(number: int, frame: object) -> None:
    raise TimeoutError
