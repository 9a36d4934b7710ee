"""Finds the framework that a user's objects belong to, and protects the caller's random state."""

import contextlib
import pkgutil
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dlconform._backends.discovery import load_backend, registered
from dlconform._inprocess.errors import BadType
from dlconform._inprocess.interface import InProcessBackend
from dlconform._model.backend import Backend


def backend_of(objects: Iterable[Any], complaint: str) -> tuple[str, InProcessBackend]:
    """The objects' backend, with its name. If they have none, the error starts with `complaint`."""
    packages = {str(kind.__module__).partition(".")[0] for value in objects for kind in type(value).__mro__}
    backends = _supported()
    owners = [name for name, backend in backends.items() if packages.intersection(backend._packages)]
    if not owners:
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
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        # Probes leave a function's domain on purpose.
        with backend.isolated(), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def reseed(backend: InProcessBackend, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    backend.seed(seed)
