"""Finds the framework that a user's objects belong to, and protects the caller's random state."""

import contextlib
import gc
import pkgutil
import random
import sys
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dlconform._backends.discovery import load_backend, registered
from dlconform._inprocess import trees
from dlconform._inprocess.errors import BadType
from dlconform._inprocess.interface import InProcessBackend
from dlconform._model.backend import Backend

_DEEPEST = 6


def backend_of(objects: Iterable[Any], complaint: str, look_inside: bool = False) -> tuple[str, InProcessBackend]:
    """The objects' backend, with its name. If they have none, the error starts with `complaint`.

    `look_inside` finds the tensors in containers that only their framework can unpack.
    """
    backends, objects = _supported(), list(objects)
    for _ in range(_DEEPEST if look_inside else 1):
        packages = {str(kind.__module__).partition(".")[0] for value in objects for kind in type(value).__mro__}
        if "keras" in packages:
            packages.add(sys.modules["keras"].backend.backend())
        if owners := [name for name, backend in backends.items() if packages.intersection(backend._packages)]:
            break
        objects = gc.get_referents(*(each for each in objects if not isinstance(each, type | types.ModuleType)))
    else:
        raise BadType(f"{complaint} Frameworks: {', '.join(backends) or 'none, since dlconform is not installed'}.")
    if len(owners) > 1:
        raise BadType(f"one call checks one framework, but these objects belong to {' and '.join(owners)}")
    backend: InProcessBackend = pkgutil.resolve_name(backends[owners[0]]._inprocess)()
    return owners[0], backend


def _supported() -> dict[str, Backend]:
    backends = {}
    for name in registered():
        with contextlib.suppress(Exception):  # `dlconform backends` says why one does not load
            backends[name] = load_backend(name)
    return {name: backend for name, backend in backends.items() if backend._inprocess}


@contextlib.contextmanager
def isolated(backend: InProcessBackend) -> Iterator[None]:
    # Probes leave a function's domain on purpose.
    with _own_random_state_kept(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with backend.isolated(), trees.unpacking(backend.unpack):
            yield


@contextlib.contextmanager
def random_states_kept() -> Iterator[None]:
    """Those of every framework that has been imported."""
    with _own_random_state_kept(), contextlib.ExitStack() as stack:
        for backend in _supported().values():
            if backend._packages[0] in sys.modules:
                stack.enter_context(pkgutil.resolve_name(backend._inprocess).random_state_kept())
        yield


@contextlib.contextmanager
def _own_random_state_kept() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def reseed(backend: InProcessBackend, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    backend.seed(seed)
