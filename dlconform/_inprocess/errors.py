"""A caller's mistakes, as the built-in errors that a caller can catch."""

from dlconform._model.errors import UsageError


class BadType(UsageError, TypeError):
    pass


class BadValue(UsageError, ValueError):
    pass
