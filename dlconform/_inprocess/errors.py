"""A caller's mistakes, as the built-in errors that a caller can catch, and errors of the code under test."""

import contextlib
from collections.abc import Iterator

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
