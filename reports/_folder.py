"""Writing a report's folder without ever damaging the report that is there."""

import dataclasses
import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dlconform._model.errors import UsageError
from dlconform._model.result import Report

from ._format import FILE_NAME, dumps

INDEX = "index.html"
_LOCK = ".dlconform.lock"
_STAGING = ".dlconform.staging"
# Lists the scripts that dlconform wrote, since a user's own may have a name of the same form.
_MANIFEST = ".dlconform.scripts"
_SCRIPT = re.compile(r"repro/[a-z0-9-]+\.py")


def write(report: Report, folder: Path) -> Path:
    """Write results.json, index.html, summary.md and the failures' scripts. Returns the path of index.html."""
    from ._pages import report_markdown, report_page  # Jinja2 is slow to import, and most processes write no report.

    report = dataclasses.replace(report, results=sorted(report.results, key=lambda r: (r.id, r.hardware)))
    scripts = {result.script_path: result.script for result in report.results if result.script}
    files = {"summary.md": report_markdown(report), INDEX: report_page(report), FILE_NAME: dumps(report)}
    with _exclusive(folder):
        stale = _written_scripts(folder) - scripts.keys()
        _replace(folder, {**scripts, _MANIFEST: "\n".join(scripts), **files})
        for name in stale:
            with suppress(OSError):
                (folder / name).unlink()
        with suppress(OSError):
            (folder / "repro").rmdir()
    return folder / INDEX


def write_files(files: dict[str, str], folder: Path) -> None:
    """Add files to a folder, with the same care as a report."""
    with _exclusive(folder):
        _replace(folder, files)


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    try:
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "it is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            yield
    except OSError as error:
        raise UsageError(f"cannot write the report to {folder}: {error.strerror or error}") from None


def _written_scripts(folder: Path) -> set[str]:
    try:
        return set(filter(_SCRIPT.fullmatch, (folder / _MANIFEST).read_text("ascii", "replace").split()))
    except FileNotFoundError:
        return set()


def _replace(folder: Path, files: dict[str, str]) -> None:
    """Write everything beside the old files, then rename, which needs no room for data."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # left by a writer that was killed
    try:
        staging.mkdir()
        for number, (name, text) in enumerate(files.items()):
            if (folder / name).is_dir():
                raise IsADirectoryError(errno.EISDIR, f"{name} is a folder")
            with open(staging / str(number), "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                if not _SCRIPT.fullmatch(name):  # thousands of syncs are slow, and results.json holds every script
                    file.flush()
                    os.fsync(file.fileno())
        for parent in {(folder / name).parent for name in files}:
            if parent.is_file():
                raise NotADirectoryError(errno.ENOTDIR, f"{parent.name} is a file, not a folder")
            parent.mkdir(exist_ok=True)
        # New names first: only they can still fail for want of room, in the folder's own listing.
        for number, name in sorted(enumerate(files), key=lambda item: (folder / item[1]).exists()):
            os.replace(staging / str(number), folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
