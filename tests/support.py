"""Shared by the tests that need a real backend, or a whole run."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from dlconform._backends.discovery import discover

DLCONFORM = [sys.executable, "-m", "dlconform"]


def lacking(reason):
    """Skip for want of a backend or a program, except in CI, which installs them all."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


@functools.cache
def _discovered(name):
    return discover([name], {})[0]


def backend(name):
    """What was discovered of a backend that the test needs."""
    found = _discovered(name)
    if found.unavailable:
        lacking(f"{name} is unavailable: {found.unavailable}")
    return found


@dataclass
class Outcome:
    status: int
    output: str
    folder: Path

    @functools.cached_property
    def report(self):
        assert (self.folder / "results.json").exists(), self.output
        return json.loads((self.folder / "results.json").read_text())

    @property
    def results(self):
        return self.report["results"]

    def matching(self, pattern):
        """The results with such an id, of which there must be one."""
        found = [result for result in self.results if fnmatchcase(result["id"], pattern)]
        assert found, self.output
        return found

    def where(self, **fields):
        return [result for result in self.results if all(result.get(key) == fields[key] for key in fields)]


def run(folder, *options, env=None):
    """`dlconform run` in `folder`, with its report in `folder/report`."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [*DLCONFORM, "run", "--report-dir", "report", *map(str, options)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    return Outcome(done.returncode, done.stdout + done.stderr, folder / "report")
