"""Judges one stop: whether saving changed training, and what a load has lost."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from dlconform._inprocess.results import ResultCollector
from dlconform._inprocess.resume.reading import differing, mismatch, parted
from dlconform._inprocess.resume.repeats import DECISIVE, Repeats, Resumption
from dlconform._inprocess.resume.training import History, Training
from dlconform._model.mismatch import Cause, Mismatch

_SAVE_WRITES = Cause("save-writes", "save changes the state", "Save must only read")
_SAVE_DRAWS = Cause("save-draws", "the steps after it get other numbers", "Put the generator's state back after saving")
_SAVE_HIDDEN = Cause("save-hidden", "save changes something that the state does not show", "Save must only read")
_FOLLOWS = Cause(
    "not-copied",
    "what save returned shares memory with the live state",
    "Copy it, as with copy.deepcopy(model.state_dict())",
)
_PARTED = Cause(
    "parted",
    "load has put a new tensor in the place of one of them",
    "Load in place, or tie the weights and make the optimizer afterwards",
)
_LOST = Cause("lost", "save leaves it out, or load does not put it back as it was", "Save and load it")
_REBUILT = Cause("rebuilt", "build makes it anew, with other values", "Save and load it, or seed it within build")
_HIDDEN = Cause(
    "hidden",
    "all that could be read was loaded, so the steps depend on something else",
    "Look for an iterator, a closure, a global variable or a generator that is not saved",
)
_UNREPEATABLE = Cause(
    "not-repeatable",
    "the loaded state was compared, but the steps after it could not be",
    "Seed what build and step draw from, and keep all that steps change in the state",
)
_HISTORY = Cause("history", "training goes on alike without it", "Save and load it, or name it in ignore=")
_IDLE = Cause(
    "idle",
    "these steps neither change nor use it, but later ones may",
    "Save and load it, take more steps, or name it in ignore=",
)
_DIAGNOSES = {
    **dict.fromkeys((_SAVE_WRITES, _SAVE_DRAWS, _SAVE_HIDDEN, _FOLLOWS), "input-modified"),
    _PARTED: "tie-broken",
    _HIDDEN: "wrong-value",
}


@dataclass
class Stop:
    training: Training
    repeats: Repeats
    collector: ResultCollector
    at: int
    """The number of steps before the save."""

    def check(self) -> None:
        original = self.training.saving(self.at)
        if self._save_is_harmless(original):
            self.collector.add(f"save@{self.at}")
            self._check_load(self._resumed(original))

    def _save_is_harmless(self, original: History) -> bool:
        """It may make state early, such as zeros for an optimizer's moments, if training goes on alike."""
        before, after = original.before_save, original.moments[self.at]
        assert before
        changed = differing(before.state, after.state)
        if not (diverged := self.repeats.diverged(original, self.repeats.first)):
            changed = [x for x in changed if x in before.state and before.state[x].kind == "tensor"]
            if not changed or not self.repeats.are_far_apart():
                return True
        for path in changed:
            self._fail("save", mismatch(path, after.state, before.state), _SAVE_WRITES, path)
        drawn = [] if changed else before.other_random(after)
        for name in drawn:
            self._fail(f"save:random:{name}", Mismatch("", f"the random state of {name} has moved on"), _SAVE_DRAWS)
        if not changed and not drawn:
            self._fail("save", diverged[0], _SAVE_HIDDEN)
        return False

    def _check_load(self, runs: Resumption) -> None:
        original = runs.original
        then = original.saved_then
        if not (runs.diverged or runs.lasting):
            self._pass(runs)
        elif followed := [
            x for x in differing(then, original.saved_later) if x not in then or then[x].kind in DECISIVE
        ]:
            for path in followed:
                found = mismatch(path, original.saved_later, then)
                self._fail("snapshot", found, _FOLLOWS, path)
        else:
            runs, named = self._name_random_states(runs)
            if runs.diverged or runs.lasting:
                self._name_losses(runs)
            elif not named:
                self._fail("load", Mismatch("", "the steps give other weights"), _HIDDEN)

    def _pass(self, runs: Resumption) -> None:
        last = runs.original.last
        kinds = {path: last[path].kind for path in differing(last, runs.resumed.last) if path in last}
        if "tensor" in kinds.values() and self.repeats.are_far_apart():
            message = "two runs that never stop end far apart"
            self.collector.add_once("steps", outcome="void", message=message, cause=_UNREPEATABLE)
            return
        for path in runs.unloaded:
            if kinds.get(path) == "history" and path in self.repeats.trained:
                self.collector.add_once(f"load:{path}", outcome="void", message=f"{path} is lost", cause=_HISTORY)
            elif kinds.get(path) == "tensor" and path not in self.repeats.trained:
                self.collector.add_once(f"load:{path}", outcome="void", message=f"{path} is lost", cause=_IDLE)
        self.collector.add(f"load@{self.at}")

    def _name_random_states(self, runs: Resumption) -> tuple[Resumption, bool]:
        """Returns the runs with the process's generators set as they should be, and whether any of those matters."""
        stop = runs.original.moments[self.at]
        drawn = stop.other_random(runs.original.moments[self.training.steps])
        suspects = [name for name in stop.other_random(runs.resumed.moments[self.at]) if name in drawn]
        if not suspects:
            return runs, False
        mended, named = self._resumed(given=suspects), False
        for name in suspects:
            others = [each for each in suspects if each != name]
            if self.repeats.diverged((self._resumed(given=others) if others else runs).resumed, mended.resumed):
                cure = f"Save and load {self.training.random_states[name].cure}"
                found = Mismatch("", f"the random state of {name} is not what it was")
                self._fail(f"load:random:{name}", found, Cause("random-state", "the steps draw from it", cure))
                named = True
        return mended, named

    def _name_losses(self, runs: Resumption) -> None:
        expected, actual = runs.original.moments[self.at].state, runs.resumed.moments[self.at].state
        if split := parted(expected, actual):
            for path in split:
                self._fail("load", Mismatch("", f"{path} is no longer {expected[path].same_as}"), _PARTED, path)
        elif lost := self._likeliest(runs) if runs.diverged else runs.lasting:
            for path in lost:
                is_rebuilt = path in expected and path not in self.repeats.trained
                self._fail("load", mismatch(path, actual, expected), _REBUILT if is_rebuilt else _LOST, path)
        else:
            self._fail("load", runs.diverged[0].when("in the end"), _HIDDEN)

    def _likeliest(self, runs: Resumption) -> list[str]:
        """Of all that the load got wrong, what may have made training diverge."""
        items, trained = runs.original.moments[self.at].state, self.repeats.trained
        kinds = {path: items[path].kind for path in runs.unloaded if path in items}
        constants = [x for x in runs.persisting if x not in trained and kinds.get(x) in DECISIVE]
        constants = [x for x in constants if kinds[x] != "number" or x not in self.repeats.noise]
        if found := runs.lasting + constants:
            return found
        gradients = [path for path, kind in kinds.items() if kind == "gradient"]
        if gradients and self.repeats.diverged(self.training.without_gradients(self.at), self.repeats.first):
            return gradients
        others = [path for path in runs.persisting if path not in gradients]
        return others or [path for path, kind in kinds.items() if kind in DECISIVE and path in trained]

    def _resumed(self, original: History | None = None, given: Collection[str] = ()) -> Resumption:
        """Each load gets a save of its own: an optimizer goes on in the tensors that it was loaded from."""
        original = original or self.training.saving(self.at)
        return Resumption(self.repeats, self.at, original, self.training.resumed(original, self.at, given))

    def _fail(self, variant: str, found: Mismatch | None, cause: Cause, path: str = "") -> None:
        assert found
        act = {"save": "saving", "snapshot": "saving and training on", "load": "loading"}[variant.partition(":")[0]]
        found = replace(found, diagnosis=_DIAGNOSES.get(cause, "stale-weights"), causes=())
        notes = {"tensor": path} if path else {}
        variant = f"{variant}:{self.training.names[path]}" if path else variant
        self.collector.add_once(variant, found.when(f"after {act} at step {self.at}"), cause=cause, notes=notes)
