"""Gathers a run's known defects, from the user's files and the backends' own, before any backend starts."""

import contextlib
import functools
import importlib
import itertools
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import dlconform.suites as suites
from dlconform._backends.discovery import Discovery, load_backend, registered
from dlconform._cases.variants import Variant
from dlconform._known.entry import Condition, KnownDefect
from dlconform._known.reading import read_defects
from dlconform._known.vocabulary import SuiteNames
from dlconform._model.errors import unknown_name


def read_known(paths: Iterable[Path], backends: Iterable[str]) -> list[KnownDefect]:
    """The user's entries come first, so that theirs names a failure that a shipped one explains too."""
    shipped: list[KnownDefect] = []
    taken: dict[str, str] = {}
    for name in backends:
        if (path := _shipped_file(name)) and path.exists():
            is_ours = path.is_relative_to(str(files("dlconform.adapters")))
            shipped += (entries := read_defects(path, [name], name, suite_names(), is_tested=is_ours))
            taken |= dict.fromkeys((each.id for each in entries), f"the list that {name} ships")
    own = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        own += (entries := read_defects(path, registered(), suites=suite_names(), taken=taken))
        taken |= dict.fromkeys((each.id for each in entries), str(path))
    return own + shipped


def stray_targets(defects: Iterable[KnownDefect], backend: Discovery, has_gpu: bool) -> Iterator[str]:
    """Warnings about the user's entries. They are no errors, since one file may serve unlike machines."""
    names = [backend.target_name(target) for target in backend.targets]
    for defect in (each for each in defects if names and each.backend == backend.name and not each.shipped):
        for pattern in (text for each in (defect.condition, *defect.when) for text in each.targets):
            if (has_gpu or "cuda" not in pattern) and not any(map(Condition(targets=(pattern,)).has_target, names)):
                yield f"the known defect {defect.id} names an {unknown_name('target', pattern, names)}"


def _shipped_file(backend: str) -> Path | None:
    with contextlib.suppress(Exception):  # discovery says why the entry point does not load
        return load_backend(backend).known_defects
    return None


@functools.cache
def suite_names() -> SuiteNames:
    modules = (each.name for each in pkgutil.iter_modules(suites.__path__) if each.name.startswith("test_"))
    members = [item for name in modules for item in vars(importlib.import_module(f"{suites.__name__}.{name}")).items()]
    checks: dict[str, list[str] | None] = {}
    for name, function in members:
        if name.startswith("test_"):
            sources = [mark.args[1] for mark in reversed(getattr(function, "pytestmark", ())) if mark.name == "each"]
            fixed = all(isinstance(source, Mapping) for source in sources)
            labels = [":".join(each) for each in itertools.product(*sources) if each] if fixed else None
            checks[name.removeprefix("test_")] = labels
    return SuiteNames(checks, [value.name for _, value in members if isinstance(value, Variant) and value.name])
