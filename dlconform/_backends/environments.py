"""Where environments live, and how one becomes the current one.

An environment cannot be moved, so each attempt builds in a new folder, and a one-line file names the folder once it
is complete. What a killed attempt left behind, or is still writing, is never named.
"""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs

from dlconform._backends.recipes import StepFailed, build, say
from dlconform._model.backend import Backend, Recipe
from dlconform._model.errors import UsageError
from dlconform._model.paths import typed_path

_CURRENT = "current"
_ATTEMPT = "env-"


def home() -> Path:
    """The folder for environments and caches. It may not exist yet."""
    if chosen := os.environ.get("DLCONFORM_HOME"):
        return typed_path(chosen).absolute()
    return platformdirs.user_cache_path("dlconform").absolute()


def interpreter_for(name: str, backend: Backend) -> Path | None:
    """The Python of a complete environment built from the backend's present recipe, if there is one."""
    if backend.recipe is None:
        return None
    folder = _folder(name, backend.recipe)
    try:
        python = folder / (folder / _CURRENT).read_text()
        return python if python.is_file() else None
    except (OSError, ValueError):
        return None


def install(name: str, backend: Backend) -> Path:
    """Build the backend's environment unless it is there, and return its Python."""
    recipe = backend.recipe
    own_build = f"To test a build of your own, pass --python {name}=PATH."
    cure = f"To get the framework: {backend.cure.rstrip('.')}. {own_build}" if backend.cure else own_build
    if recipe is None:
        raise UsageError(f"{name} has no environment for dlconform to build. {cure}")
    if python := interpreter_for(name, backend):
        return python
    if recipe.cuda and not shutil.which("nvidia-smi"):
        raise UsageError(f"{name}'s own environment is for NVIDIA GPUs, and nvidia-smi is not on the PATH. {cure}")
    if recipe.platforms and _platform() not in recipe.platforms:
        raise UsageError(f"{name} has packages for {', '.join(recipe.platforms)}, not for {_platform()}. {own_build}")

    from filelock import FileLock, Timeout  # slow to import, and most callers only look an environment up

    folder = _folder(name, recipe)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            say(name, "waiting for another install to finish")
            held = lock.acquire()
        with held:
            return interpreter_for(name, backend) or _build_and_publish(name, recipe, folder)
    except StepFailed as error:
        raise UsageError(f"cannot install {name}: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot install {name} in {folder}: {error}. DLCONFORM_HOME sets another folder.") from None


def _build_and_publish(name: str, recipe: Recipe, folder: Path) -> Path:
    for abandoned in folder.glob(f"{_ATTEMPT}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    prefix = Path(tempfile.mkdtemp(prefix=_ATTEMPT, dir=folder))
    prefix.rmdir()  # only the name is wanted: conda refuses a folder that exists
    try:
        python = build(name, recipe, prefix)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
    draft = prefix / _CURRENT
    draft.write_text(str(python.relative_to(folder)))
    draft.replace(folder / _CURRENT)
    return python


def _folder(name: str, recipe: Recipe) -> Path:
    # With the platform in the name, unlike machines can share a home folder.
    contents = (recipe.pythons, recipe.pip, recipe.conda, recipe.conda_unsolved, _platform())
    digest = hashlib.sha256(repr(contents).encode()).hexdigest()[:10]
    return home() / "environments" / f"{name}-{digest}"


def _platform() -> str:
    return f"{sys.platform}-{platform.machine()}"
