"""Carries out a recipe with venv, pip and conda."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dlconform._model.backend import Recipe

_CONDA_TOOLS = ("micromamba", "mamba", "conda")
_CHANNEL = ("--override-channels", "--channel", "conda-forge")
_ANY_CONDA = "micromamba, mamba or conda"


class StepFailed(Exception):
    """Why an environment cannot be built, and what to do about it."""


def say(name: str, message: str) -> None:
    print(f"[{name}] {message}", file=sys.stderr, flush=True)


def build(name: str, recipe: Recipe, prefix: Path) -> Path:
    """Make the recipe's environment at `prefix`, and return its Python once the framework imports in it."""
    python = prefix / "bin" / "python"
    needs_conda = bool(recipe.conda or recipe.conda_unsolved)
    if not needs_conda and (base := find_python(recipe.pythons)):
        say(name, f"making an environment with {base}")
        _run(base, "-I", "-m", "venv", prefix)
    elif conda := _find_conda():
        _build_with_conda(name, recipe, prefix, conda)
    elif needs_conda:
        raise StepFailed(f"it comes from conda-forge. Put {_ANY_CONDA} on the PATH and run `dlconform install {name}`.")
    else:
        best = recipe.pythons[0]
        raise StepFailed(
            f"it needs Python {' or '.join(recipe.pythons)} with the venv module, and none was found. Install one "
            f"(`uv python install {best}`, `pyenv install {best}` or your system's python{best}-venv), or put "
            f"{_ANY_CONDA} on the PATH to have one fetched. Then run `dlconform install {name}`."
        )
    if recipe.pip:
        say(name, f"installing {' '.join(recipe.pip)}")
        _run(python, "-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", *recipe.pip)
    say(name, f"checking that {recipe.module} imports")
    _output(python, "-I", "-c", f"import {recipe.module}")
    return python


def find_python(versions: tuple[str, ...]) -> Path | None:
    """An interpreter of the best available version that can make a virtual environment with pip."""
    for version in versions:
        for python in _pythons_named(version):
            # Ask each one: pyenv's shims exist for versions that are not active, and Debian ships ensurepip apart.
            try:
                if _output(python, "-I", "-c", "import ensurepip, sys; print(sys.version)").startswith(f"{version}."):
                    return python
            except StepFailed:
                continue
    return None


def _pythons_named(version: str) -> Iterator[Path]:
    if sys.version.startswith(f"{version}."):
        yield Path(sys.executable)
    for folder in os.get_exec_path():
        if found := shutil.which(f"python{version}", path=folder):
            yield Path(found)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"))


def _find_conda() -> str | None:
    return next(filter(None, map(shutil.which, _CONDA_TOOLS)), None)


def _build_with_conda(name: str, recipe: Recipe, prefix: Path, conda: str) -> None:
    # Looked up first, so that a missing build is known before the long download.
    addresses = [_address(conda, spec) for spec in recipe.conda_unsolved]
    packages = (f"python={recipe.pythons[0]}", *recipe.conda, *(["pip"] if recipe.pip else []))
    say(name, f"fetching {' '.join(packages)} from conda-forge with {conda}")
    _run(conda, "create", "--yes", "--prefix", prefix, *_CHANNEL, *packages)
    if addresses:
        say(name, f"adding {' '.join(recipe.conda_unsolved)}")
        _run(conda, "install", "--yes", "--prefix", prefix, *_CHANNEL, *addresses)  # an address bypasses the solver


def _address(conda: str, spec: str) -> str:
    """Where the user's own conda configuration gets a build from."""
    records: list[dict[str, Any]] = []
    try:
        # The three tools nest their package records differently; the hook sees every object.
        json.loads(_output(conda, "search", "--json", *_CHANNEL, spec), object_hook=records.append)
    except json.JSONDecodeError as error:
        raise StepFailed(f"`{conda} search --json {spec}` gave no JSON: {error}") from None
    for record in records:
        if "url" in record:
            return str(record["url"])
    raise StepFailed(f"{conda} finds no {spec} on conda-forge for this platform.")


def _run(*command: str | Path) -> None:
    """Run a tool, which shows its own progress."""
    _execute(command, stdout=sys.__stderr__)


def _output(*command: str | Path) -> str:
    return _execute(command, capture_output=True)


def _execute(command: tuple[str | Path, ...], **streams: Any) -> str:
    shown = shlex.join(map(str, command))
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, text=True, errors="replace", check=False, **streams)
    except OSError as error:
        raise StepFailed(f"`{shown}` did not start: {error.strerror}") from None
    if done.returncode:
        end = "\n".join((done.stderr or done.stdout or "").splitlines()[-10:])
        raise StepFailed(f"`{shown}` ended with status {done.returncode}. {end or 'Any output of it is above.'}")
    return str(done.stdout or "")
