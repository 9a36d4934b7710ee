"""The few backend processes that one pytest worker keeps alive."""

import contextlib
import time
from typing import Any

from dlconform._backends import fingerprint
from dlconform._backends.discovery import START_TIMEOUT, Discovery, load_backend, start
from dlconform._backends.environments import home
from dlconform._backends.heap import trim
from dlconform._backends.kernels import KernelCache
from dlconform._backends.process import BackendProcess, StartedProcess
from dlconform._backends.target import BackendTarget
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.remote import Died, GivenUp, Raised
from dlconform._model.target import Target

_MOST_LIVE = 3
_MOST_FAILED_STARTS = 3
# Frameworks keep every kernel that they have compiled, and a restart is the way to drop them.
_MOST_GROWTH = 900 * 2**20
"""Of all the live processes together."""
_SECONDS_BETWEEN_WEIGHINGS = 2.0

_Key = tuple[str, tuple[tuple[str, str], ...]]


class BackendPool:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        """The limit on one call into a framework, in seconds."""
        self._live: dict[_Key, BackendProcess] = {}
        self._templates: dict[_Key, StartedProcess] = {}
        """Each has imported its framework and run nothing, so that a fork of it is a fresh process."""
        self._first_bytes: dict[_Key, int] = {}
        self._most_growth = _MOST_GROWTH
        self._given_up: dict[_Key, str] = {}
        self._caches: dict[str, KernelCache | None] = {}
        self._weighed = time.monotonic()

    def process(self, target: BackendTarget) -> BackendProcess:
        """The process that serves `target`, started if need be."""
        key = _key(target)
        process = self._live.pop(key, None)
        if process is None or not process.alive:
            if process is not None:
                process.stop()
            # Checks come backend by backend, so another backend's processes are done with.
            for other in self._live | self._templates:
                if other[0] != target.backend.name or (other != key and len(self._live) >= _MOST_LIVE):
                    self._drop(other)
            process = self._start(key, target.backend, target.spec)
            # An accelerator's libraries alone take gigabytes, and are loaded at first use.
            self._most_growth = _MOST_GROWTH * (8 if any(each.hardware for each in target.backend.targets) else 1)
            self._first_bytes[key] = process.resident_bytes()
        self._live[key] = process
        return process

    def request(self, target: BackendTarget, name: str, *arguments: Any, patience: float = 1.0) -> Any:
        process = self.process(target)
        try:
            return process.request(name, *arguments, timeout=self.timeout * patience)
        finally:
            process.served += 1

    def execute(self, target: BackendTarget, *cases: ConcreteCase, patience: float = 1.0) -> list[Run]:
        """Two runs of each case, on one new executor. The cases share their graph and weights."""
        first, calls = cases[0], [case.call for case in cases]
        arguments = first.graph, first.params, target.spec, first.method, *calls
        runs: list[Run] = self.request(target, "execute", *arguments, patience=patience)
        return runs

    def discard(self, target: BackendTarget) -> None:
        if process := self._live.pop(_key(target), None):
            process.stop()

    def between_checks(self) -> None:
        if time.monotonic() < self._weighed + _SECONDS_BETWEEN_WEIGHINGS:
            return
        self._weighed = time.monotonic()
        trim()  # or this process keeps all that the oracle's largest case took
        growth = {key: process.resident_bytes() - self._first_bytes[key] for key, process in self._live.items()}
        if sum(growth.values()) > self._most_growth:
            self._live.pop(max(growth, key=growth.__getitem__)).stop()

    def close(self) -> None:
        for key in self._live | self._templates:
            self._drop(key)
        while self._caches:
            if cache := self._caches.popitem()[1]:
                cache.close()

    def _drop(self, key: _Key) -> None:
        for process in filter(None, (self._live.pop(key, None), self._templates.pop(key, None))):
            process.stop()

    def _start(self, key: _Key, backend: Discovery, target: Target) -> BackendProcess:
        for attempt in range(0 if key in self._given_up else _MOST_FAILED_STARTS):
            try:
                return self._launch(key, backend, {**target.environment, **backend.variables})
            except (Raised, Died) as error:
                self._drop(key)
                times = f"{attempt + 1} times" if attempt else "once"
                failure = f"{backend.name} failed to start {times}, and was given up on: {error}"
                if isinstance(error, Died) and error.outcome == "timeout":
                    break
        raise GivenUp(
            "crash", self._given_up[key] if key in self._given_up else self._given_up.setdefault(key, failure)
        )

    def _launch(self, key: _Key, backend: Discovery, variables: dict[str, str]) -> BackendProcess:
        entry, cache = load_backend(backend.name), self._cache(backend)
        if key not in self._templates or not self._templates[key].alive:
            self._drop(key)
            folder = self._folder(cache, variables)
            self._templates[key] = started = start(entry, backend.interpreter, variables, folder)
            if not started.request("prepare", entry.adapter, timeout=START_TIMEOUT):
                self._live[key] = self._templates.pop(key)
        if key in self._templates:
            self._live[key] = self._templates[key].fork()
        process = self._live[key]
        process.request("load", entry.adapter, timeout=START_TIMEOUT)
        if cache:
            process.failed_calls = cache.failed_calls
            process.request("log_loads", str(cache.load_log), timeout=START_TIMEOUT)
        return process

    @staticmethod
    def _folder(cache: KernelCache | None, variables: dict[str, str]) -> str:
        """Where processes with these variables keep their kernels."""
        if cache:
            with contextlib.suppress(OSError):
                own = cache.files / fingerprint.digest(sorted(variables.items()))
                own.mkdir(parents=True, exist_ok=True)
                return str(own)
        return "{scratch}"

    def _cache(self, backend: Discovery) -> KernelCache | None:
        """None if the backend keeps no kernels, or if they must go when its process does."""
        if not backend.build:
            return None
        name = f"{backend.name}-{fingerprint.digest(backend.build, backend.versions, fingerprint.of_surroundings())}"
        if name not in self._caches:
            try:
                self._caches[name] = KernelCache(home() / "kernels" / name)
            except OSError:
                self._caches[name] = None
        return self._caches[name]


def _key(target: BackendTarget) -> _Key:
    return target.backend.name, tuple(sorted(target.spec.environment.items()))
