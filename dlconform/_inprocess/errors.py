"""A caller's mistakes, as the built-in errors that a caller can catch, and errors of the code under test."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from dlconform._model.errors import UsageError


class BadType(UsageError, TypeError):
    pass


class BadValue(UsageError, ValueError):
    pass


class CodeRaised(Exception):
    """The user's forward or backward pass raised `error`. Any other exception is dlconform's own."""

    def __init__(self, error: Exception) -> None:
        super().__init__(described(error))
        self.error = error


class CallRaised(CodeRaised):
    """From one of several functions of the user's."""

    def __init__(self, name: str, error: Exception) -> None:
        super().__init__(error)
        self.name = name


def called(name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        raise CallRaised(name, error) from error


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    try:
        yield
    except (UsageError, CodeRaised):
        raise
    except Exception as error:
        raise CodeRaised(error) from error


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
