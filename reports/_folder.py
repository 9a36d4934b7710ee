"""Writing a report's folder without ever damaging the report, or a file of the user's, that is there."""

import dataclasses
import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dlconform._model.errors import UsageError
from dlconform._model.result import Report

from ._format import FILE_NAME, JOURNAL, pieces

INDEX = "index.html"
_LOCK = ".dlconform.lock"
_STAGING = ".dlconform.staging"
# Lists the scripts and bug reports that dlconform wrote, since a user's own may have a name of the same form.
_MANIFEST = ".dlconform.scripts"
_SCRIPT = re.compile(r"repro/[a-z0-9-]+\.(py|jsonl)|bugs/[a-z0-9-]+\.md")
# How dlconform's own files begin. A list of them would not do: artifacts and copies drop hidden files.
_OWN_PAGE = re.compile(r"<!doctype html>.*dlconform</title>", re.DOTALL)
_OWN_DATA = re.compile(r'\s*\{\s*"schema":\s*\d+,\s*"environment":')
_OWN_MARKDOWN = re.compile("## dlconform( diff)?: ")
_REPORT = {FILE_NAME: _OWN_DATA, JOURNAL: _OWN_DATA, INDEX: _OWN_PAGE, "summary.md": _OWN_MARKDOWN}
_DIFF = {"diff.html": _OWN_PAGE, "diff.md": _OWN_MARKDOWN, "diff.txt": _OWN_MARKDOWN}


def write(report: Report, folder: Path) -> Path:
    """Write results.json, index.html, summary.md, the scripts and the bug reports. Returns index.html's path."""
    from ._pages import report_files  # Jinja2 is slow to import, and most processes write no report.

    report = dataclasses.replace(report, results=sorted(report.results, key=lambda r: (r.id, r.hardware)))
    scripts = {result.script_path: result.script for result in report.results if result.script}
    scripts |= {result.program_path: f"{result.program}\n" for result in report.results if result.program}
    markdown, page, bugs = report_files(report)
    scripts |= bugs
    files = {"summary.md": markdown, INDEX: page, FILE_NAME: pieces(report)}
    with _exclusive(folder):
        _check_own(folder, _REPORT)
        # A diff is about the report that it was written beside.
        stale = [JOURNAL, *(name for name in _DIFF if _is_own(folder / name))]
        stale += _written_scripts(folder) - scripts.keys()
        _replace(folder, {**scripts, _MANIFEST: "\n".join(scripts), **files})
        for name in stale:
            with suppress(OSError):
                (folder / name).unlink()
        for name in ("repro", "bugs"):
            with suppress(OSError):
                (folder / name).rmdir()
    return folder / INDEX


def write_files(files: dict[str, str], folder: Path) -> None:
    """Add files to a folder, with the same care as a report."""
    with _exclusive(folder):
        _check_own(folder, files)
        _replace(folder, files)


def check_folder(folder: Path) -> None:
    """Raise now, not after an hour of checks, what writing a report there would raise."""
    with _explained(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink())
        for path in (existing, folder / "repro", folder / "bugs"):
            if os.path.lexists(path) and not path.is_dir():
                raise NotADirectoryError(errno.ENOTDIR, f"{path} is a file, not a folder")
        if not os.access(existing, os.W_OK):
            raise PermissionError(errno.EACCES, f"{existing} is not writable")
        _check_own(folder, _REPORT)


def would_lose(report: Report, folder: Path) -> bool:
    """Whether `report` has no result, and the folder has some. A shard that was dealt nothing is a whole report."""
    if report.results or report.passed:
        return False
    with suppress(OSError), (folder / FILE_NAME).open("rb") as file:
        file.seek(-32, os.SEEK_END)
        if not re.search(rb'"results":\s*\[\s*\]\s*\}\s*$', file.read()):
            return True
    return os.path.exists(folder / JOURNAL)


def _check_own(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if (folder / name).is_dir():
            raise IsADirectoryError(errno.EISDIR, f"{name} is a folder")
        if (folder / name).exists() and not _is_own(folder / name):
            raise FileExistsError(errno.EEXIST, f"dlconform did not write {name}; move it, or choose another folder")


def _is_own(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(4096)
    return not start or bool((_REPORT | _DIFF)[path.name].match(start))


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    with _explained(folder):
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "it is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            yield


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write the report to {folder}: {error.strerror or error}") from None


def _written_scripts(folder: Path) -> set[str]:
    try:
        return set(filter(_SCRIPT.fullmatch, (folder / _MANIFEST).read_text("ascii", "replace").split()))
    except FileNotFoundError:
        return set()


def _replace(folder: Path, files: Mapping[str, Iterable[str]]) -> None:
    """Write everything beside the old files, then rename, which needs no room for data."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # left by a writer that was killed
    try:
        staging.mkdir()
        for number, (name, text) in enumerate(files.items()):
            if (folder / name).is_dir():
                raise IsADirectoryError(errno.EISDIR, f"{name} is a folder")
            with open(staging / str(number), "wb") as file:
                parts = [text] if isinstance(text, str) else text
                file.writelines(part.encode(errors="backslashreplace") for part in parts)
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
