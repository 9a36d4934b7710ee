"""Digests of what can shape a compiled kernel. A framework's own cache key leaves much of it out."""

import contextlib
import functools
import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator

from dlconform._backends.loaded import stamp
from dlconform._backends.machine import cpu_model, driver_version

# Any variable may steer a compiler, except those that describe the shell, the terminal or the job.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|(COLOR)?TERM|COLUMNS|LINES|LS_COLORS|DISPLAY|WINDOWID|STY|HOSTNAME|TMPDIR|INVOCATION_ID|JOURNAL_STREAM"
    r"|MAKEFLAGS|MAKELEVEL|MAKEOVERRIDES|MFLAGS|ARGS|DLCONFORM_HOME|ORT_DISABLE_TELEMETRY|TMUX.*|.*_TOKEN"
    r"|(MAKE|TERM|ITERM|SSH|XDG|DBUS|GNOME|VSCODE|PYTEST|GITHUB|RUNNER|ACTIONS|CI|BUILDKITE|SLURM)_.*"
)
_PROBE_SECONDS = 30


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def of_build(files: Iterable[str], packages: Iterable[str]) -> str:
    """Changes with a file that the framework has loaded, and with any other of its packages, such as a header."""
    return digest(_stamps([*files, *(path for folder in packages for path in _files_under(folder))]))


def of_surroundings() -> str:
    """Changes with the machine, the environment variables and the programs that a framework could call."""
    return _of_surroundings(tuple(sorted(item for item in os.environ.items() if not _INCIDENTAL.fullmatch(item[0]))))


@functools.cache
def _of_surroundings(variables: tuple[tuple[str, str], ...]) -> str:
    named = [word for _, value in variables for word in (value, *re.split(r"[\s:]", value)) if os.path.isabs(word)]
    for folder in filter(os.path.isabs, os.get_exec_path()):
        with contextlib.suppress(OSError):
            named += [os.path.join(folder, name) for name in os.listdir(folder)]
    programs = [path for path in named if os.path.isfile(path) and os.access(path, os.X_OK)]
    return digest(cpu_model(), driver_version(), variables, _stamps(programs), _compiler())


def _compiler() -> object:
    """What the C++ compiler says of a compilation, with its passes and headers. This sees through a wrapper."""
    try:
        command = [
            *shlex.split(os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")),
            "-v",
            "-M",
            "-x",
            "c++",
            "-",
        ]
        done = subprocess.run(
            command, input=b"#include <cmath>\n", capture_output=True, cwd="/", timeout=_PROBE_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    said = os.fsdecode(done.stdout + done.stderr)
    return said, _stamps(word for word in re.split(r"[\s\"'=]+", said) if os.path.isabs(word) and os.path.isfile(word))


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (f"{parent}/{name}" for name in names)


def _stamps(paths: Iterable[str]) -> list[tuple[str, list[int]]]:
    return [(path, found) for path in sorted(set(paths)) if (found := stamp(path))]
