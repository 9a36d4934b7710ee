"""Finds the backends, and asks each what it can do on this machine."""

import functools
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dlconform._backends import preload
from dlconform._backends.environments import interpreter_for
from dlconform._backends.implementations import VARIABLE, BrokenImplementation
from dlconform._backends.loading import MalformedAdapter
from dlconform._backends.process import StartedProcess
from dlconform._model.backend import Backend, Implementation
from dlconform._model.errors import UsageError, unknown_name
from dlconform._model.interface import Refusal, Unsupported
from dlconform._model.remote import Died, Raised
from dlconform._model.signature import Signature
from dlconform._model.target import Target
from dlconform._oracle.registry import SUBJECTS

START_TIMEOUT = 300.0
# Enough to reach the threaded kernels. A number that followed -n would make sums, and so results, depend on it.
_THREADS = 2
# An idle thread must sleep: one that spins takes a core from another worker.
_NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "4"}


@dataclass(frozen=True)
class Discovery:
    """One backend on this machine."""

    name: str
    unavailable: str = ""
    cure: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    python: str = ""
    targets: list[Target] = field(default_factory=list)
    operators: list[str] = field(default_factory=list)
    forms: dict[str, Signature] = field(default_factory=dict)
    """The table's further entries for those operators, such as `Add:in-place` and `Add:keras`."""
    names: dict[str, str] = field(default_factory=dict)
    """What the framework calls each operator and mode."""
    prints: bool = False
    """Whether the adapter can print a case as a script."""
    refusals: list[Refusal] = field(default_factory=list)
    compilers: list[str] = field(default_factory=list)
    """What --compiler could name. Empty unless they were asked for."""
    modules: list[str] = field(default_factory=list)
    """What --preload names."""
    build: str = ""
    """The fingerprint of its files; empty if it keeps no kernels."""
    interpreter: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """Environment variables that each of its processes needs."""

    @property
    def version(self) -> str:
        return next(iter(self.versions.values()), "")

    def spellings_of(self, op: str) -> dict[str, Signature]:
        """By name. The entries that write their result are not among them."""
        own = {key.partition(":")[2]: each for key, each in self.forms.items() if key.startswith(f"{op}:")}
        return {name: each for name, each in own.items() if name not in ("in-place", "out")}

    def target_name(self, target: Target) -> str:
        return f"{self.name}/{target.device}/{target.mode}"


@functools.cache
def registered() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group="dlconform.backends"), key=lambda e: e.name)}


def load_backend(name: str) -> Backend:
    entry = registered()[name]
    backend = entry.load()
    if not isinstance(backend, Backend):
        raise TypeError(f"{entry.value} is not a dlconform.adapter.Backend")
    return backend


def implementations_for(name: str) -> dict[str, Implementation]:
    """The user's own operators that this backend implements."""
    return {op: subject.implementations[name] for op, subject in SUBJECTS.items() if name in subject.implementations}


def start(backend: Backend, python: str, overrides: Mapping[str, str], cache: str) -> StartedProcess:
    """A process with nothing loaded yet. `overrides` are a target's variables, which win over the user's."""
    # Nothing vouches for the kernels in a cache of the user's own, so it is never used.
    defaults = {
        name: value
        for name, value in (_NO_SPINNING | backend.environment).items()
        if name not in os.environ or "{cache}" in value
    }
    filled = {
        name: value.replace("{threads}", str(_THREADS)).replace("{cache}", cache) for name, value in defaults.items()
    }
    return StartedProcess(python, backend.adapter, {**filled, **overrides})


def discover(
    names: Iterable[str],
    pythons: Mapping[str, str],
    preloads: Mapping[str, Sequence[str]] | None = None,
    compilers: Sequence[str] | None = None,
) -> list[Discovery]:
    """`preloads` holds each backend's modules. With `compilers`, even none, the registered ones are listed too."""

    def one(name: str) -> Discovery:
        modules = (preloads or {}).get(name, ())
        return discover_one(name, pythons.get(name, ""), implementations_for(name), modules, compilers)

    pool = ThreadPoolExecutor()
    try:
        backends = list(pool.map(one, names))
    finally:
        pool.shutdown(wait=False)  # so that Ctrl-C need not wait for a framework to load
    choices = [name for backend in backends for name in backend.compilers]
    for name in (name for name in compilers or () if name not in choices):
        if not choices:
            causes = "".join(f". {each.name}: {each.unavailable}" for each in backends if each.unavailable)
            raise UsageError(f"--compiler {name}: no backend that is selected and available takes a compiler{causes}")
        raise UsageError(f"{unknown_name('compiler', name, choices)} If a module registers it, name that in --preload.")
    return backends


def discover_one(
    name: str,
    chosen: str,
    own: Mapping[str, Implementation],
    modules: Sequence[str] = (),
    compilers: Sequence[str] | None = None,
) -> Discovery:
    """`chosen` is the interpreter that the user asked for, if any. `own` holds the user's own operators."""
    try:
        backend = load_backend(name)
    except Exception as error:
        cause = f"its entry point does not load: {type(error).__name__}: {error}"
        return Discovery(name, cause, "mend or uninstall the package that registers it")
    python = chosen or str(interpreter_for(name, backend) or sys.executable)
    variables = {VARIABLE: json.dumps(own)}
    variables |= {preload.VARIABLE: json.dumps([os.getcwd(), list(modules)])} if modules else {}
    try:
        process = start(backend, python, variables, "{scratch}")
        try:
            process.request("load", backend.adapter, timeout=START_TIMEOUT)
            facts: dict[str, Any] = process.request("describe", compilers, timeout=START_TIMEOUT)
            if any("{cache}" in value for value in backend.environment.values()):
                # check_op imports this module too, and has no use for NVIDIA's library.
                from dlconform._backends import fingerprint

                facts["build"] = fingerprint.of_build(*process.request("loaded", timeout=START_TIMEOUT))
        finally:
            process.stop()
    except Unsupported as error:
        raise UsageError(f"{name}: {error}") from None
    except (Raised, Died) as error:
        if isinstance(error, Raised) and error.type == preload.BrokenPreload.__name__:
            raise UsageError(f"--preload {name}={error.text}") from None
        if isinstance(error, Raised) and error.type == BrokenImplementation.__name__:
            raise UsageError(error.text) from None
        if modules:  # the other backends would pass, and the user's device would go unchecked
            raise UsageError(f"{name} does not start with --preload {name}={','.join(modules)}: {error}") from None
        if isinstance(error, Died) and own:
            raise UsageError(f"{name} does not start with your operators: {error}") from None
        if isinstance(error, Raised) and error.type == MalformedAdapter.__name__:
            return Discovery(name, str(error), "mend the adapter, as the guide to writing one describes")
        cure = f"install {name} and NumPy for {python}, or leave out --python" if chosen else backend.cure
        return Discovery(name, f"{str(error)[:2000]} (under {python})", cure)
    return Discovery(name, interpreter=python, variables=variables, modules=list(modules), **facts)
