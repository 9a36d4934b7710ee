"""Results as files, pages and terminal text; merge and diff. Not public API."""

from ._commands import add_commands, publish
from ._coverage import shortfalls
from ._folder import check_folder, write
from ._format import SharedValues, read
from ._journal import Journal
from ._terminal import summary
from ._words import printable

__all__ = [
    "Journal",
    "SharedValues",
    "add_commands",
    "check_folder",
    "printable",
    "publish",
    "read",
    "shortfalls",
    "summary",
    "write",
]
