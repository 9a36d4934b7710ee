"""Runs a user's training loop: straight through, with a save on the way, and from what was saved."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dlconform._inprocess.access import RandomState, StateAccess
from dlconform._inprocess.backends import reseed
from dlconform._inprocess.contents import Entry, contents
from dlconform._inprocess.errors import BadValue, called
from dlconform._inprocess.intent import Globs
from dlconform._inprocess.interface import InProcessBackend
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.resume.reading import Reading, fingerprint, read

_OWN_STATES = {
    "random": RandomState(random.getstate, random.setstate, "random.getstate()"),
    "numpy": RandomState(np.random.get_state, np.random.set_state, "np.random.get_state()"),
}


@dataclass(frozen=True)
class Moment:
    state: Reading
    random: dict[str, Any]
    """The states of the process's generators."""

    def other_random(self, other: "Moment") -> list[str]:
        return [x for x, state in self.random.items() if (fingerprint(state) != fingerprint(other.random[x])).any()]


@dataclass
class History:
    """One run. Its moments go by the number of steps taken."""

    moments: dict[int, Moment] = field(default_factory=dict)
    before_save: Moment | None = None
    saved: Any = None
    saved_then: Reading = field(default_factory=dict)
    """What `saved` held when it was made."""
    saved_later: Reading = field(default_factory=dict)
    """And after the remaining steps."""

    @property
    def last(self) -> Reading:
        return self.moments[max(self.moments)].state


@dataclass
class Training:
    backend: InProcessBackend
    build: Callable[[], Any]
    step: Callable[[Any, int], Any]
    save: Callable[[Any], Any]
    load: Callable[[Any, Any], Any]
    steps: int
    stops: Collection[int]
    """The numbers of steps after which it is saved."""
    ignored: Globs
    progress: Progress

    def __post_init__(self) -> None:
        self.access: StateAccess = self.backend.state_access()
        self.random_states = _OWN_STATES | self.access.random_states()
        self.first_random = {name: each.get() for name, each in self.random_states.items()}
        self.names: dict[str, str] = {}
        """For all paths that were met, ignored ones too, what the first run called them."""

    def straight(self) -> History:
        history = History()
        self._train(self._built(0), 0, self.steps, history)
        return history

    def saving(self, stop: int) -> History:
        history = History()
        state = self._train(self._built(0), 0, stop, history)
        history.before_save = history.moments[stop]
        history.saved = called("save", self.save, state)
        history.saved_then = self._read(history.saved, "saved")
        self._train(state, stop, self.steps, history)
        history.saved_later = self._read(history.saved, "saved")
        return history

    def without_gradients(self, stop: int) -> History:
        """The gradients that have been accumulated by then are set to zero."""
        history = History()
        state = self._train(self._built(0), 0, stop, history)
        for entry in contents(self.access, [Entry("", state)], self.backend.is_model):
            if (gradient := self.access.gradient(entry.value)) is not None:
                self.access.assign(gradient, np.zeros(tuple(gradient.shape), np.float32))
        self._train(state, stop, self.steps, history)
        return history

    def resumed(self, original: History, stop: int, given: Collection[str] = ()) -> History:
        """As in a new process, whose generators are elsewhere. Those that are `given` are set as they were."""
        history, state = History(), self._built(1)
        state = self._next(state, called("load", self.load, state, original.saved))
        for name in given:
            self.random_states[name].set(original.moments[stop].random[name])
        self._train(state, stop, self.steps, history)
        return history

    def refuse_shared(self, built: Any) -> None:
        """The runs would train a model that build only hands out, and that belongs to the user. Data may be shared."""

        def weights(state: Any) -> dict[int, str]:
            found = contents(self.access, [Entry("state", state)], self.backend.is_model, into_models=False)
            held = [each for entry in found for each in (self.access.weights(entry.value) or {}).items()]
            return {id(leaf): name for name, leaf in held if self.access.is_trainable(leaf)}

        again = self._built(0)
        first, second = weights(built), weights(again)
        if shared := [name for key, name in first.items() if key in second]:
            raise BadValue(f"build must make a new state on each call, but {shared[0]} is the same object each time")

    def reset_random(self) -> None:
        for name, state in self.first_random.items():
            self.random_states[name].set(state)

    def _built(self, seed: int) -> Any:
        self.reset_random()
        reseed(self.backend, seed)
        return called("build", self.build)

    def _train(self, state: Any, start: int, end: int, history: History) -> Any:
        wanted = {0, self.steps, *self.stops, *(stop + 1 for stop in self.stops)}
        for done in range(start, end + 1):
            if done in wanted:
                states = {name: each.get() for name, each in self.random_states.items()}
                history.moments[done] = Moment(self._read(state), states)
            if done < end:
                self.progress.tick()
                state = self._next(state, called(f"step {done}", self.step, state, done))
        return state

    def _next(self, state: Any, returned: Any) -> Any:
        """Code that works in place may return something else, such as a loss or the keys that did not match."""
        if returned is None or returned is state:
            return state
        old, new = (read(self.backend, self.access, each, "state") for each in (state, returned))
        common = [x for x in old if x in new and old[x].values.shape == new[x].values.shape]
        # A step may have donated the old state's arrays, which leaves nothing to read.
        is_state = bool(common) or (type(returned) is type(state) and all(x.kind != "tensor" for x in old.values()))
        return returned if is_state else state

    def _read(self, state: Any, root: str = "") -> Reading:
        reading = read(self.backend, self.access, state, root)
        self.names = {path: item.name for path, item in reading.items()} | self.names
        return {
            path: replace(item, name=self.names[path])
            for path, item in reading.items()
            if not any(map(self._is_ignored, {path, item.same_as or path, self.names[path]}))
        }

    def _is_ignored(self, path: str) -> bool:
        return any(map(self.ignored.match, [path, *prefixes(path)])) if self.ignored else False


def prefixes(path: str) -> list[str]:
    """The paths of all that holds this one."""
    return [path[:at] for at, character in enumerate(path) if character in ".["]
