"""Random sequences of what can happen to a model's weights, and shrinking one that fails."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from dlconform.adapter import Capability, Optimizer, Reach
from dlconform.testing import Case, LiveTarget, Mismatch, Nonconformance, Raised

from ._training import TrainedModel

_Item = TypeVar("_Item")
_SHARE = {"write": 3, "step": 3, "move": 2, "sync": 1, "save": 2, "load": 2}


@dataclass(frozen=True)
class Action:
    kind: str
    seed: int
    """Settles all of its choices, so that it does the same whichever others are left out."""
    watched: bool
    """Whether the model runs afterwards. A run can fill a cache, and it can also hide a fault by syncing."""


def draw_actions(rng: Generator, kinds: Sequence[str], count: int) -> list[Action]:
    """Each kind comes up about as often as its share, in any order."""
    deck = [kind for kind in kinds for _ in range(_SHARE[kind])]
    dealt = rng.permutation(deck * -(-count // len(deck)))[:count]
    return [Action(str(kind), int(rng.integers(2**31)), bool(rng.random() < 0.6)) for kind in dealt]


def perform(model: TrainedModel, action: Action) -> None:
    model.rng = np.random.default_rng(action.seed)
    if action.kind in ("step", "save"):
        model.reunite()  # nothing says what either makes of replicas that differ
    if action.kind == "write":
        _write(model, model.rng)
    elif action.kind != "load" or _can_load(model):
        getattr(model, action.kind)()
    if action.watched:
        model.verify()
        model.log("run")


def shrink(items: Sequence[_Item], fails: Callable[[list[_Item]], bool]) -> list[_Item]:
    """A failing subsequence from which no single item can be dropped. Long stretches are tried first."""
    kept, size = list(items), max(len(items) // 2, 1)
    while True:
        start, before = 0, len(kept)
        while start < len(kept):
            shorter = kept[:start] + kept[start + size :]
            kept, start = (shorter, start) if fails(shorter) else (kept, start + size)
        if size == 1 and len(kept) == before:
            return kept
        size = max(size // 2, 1)


def _write(model: TrainedModel, rng: Generator) -> None:
    """Each reach is as likely as another, however many routes have it."""
    routes = model.target.spec.routes
    groups = [group for reach in Reach if (group := [route for route in routes if route.reach is reach])]
    group, names = groups[rng.integers(len(groups))], list(model.weights)
    chosen = [names[at] for at in sorted(rng.permutation(len(names))[: rng.choice([1, 2, len(names)])])]
    model.write(model.draw(chosen), group[rng.integers(len(group))])


def _can_load(model: TrainedModel) -> bool:
    """Frameworks differ on what a checkpoint from before the first step does to an optimizer."""
    return bool(model.checkpoint and (model.checkpoint.gradients or not model.gradients))


def assert_sequence(target: LiveTarget, case: Case, actions: list[Action], optimizer: Optimizer) -> None:
    """Perform the actions on a new model. If that fails, fail with the fewest actions that fail alike."""

    def failure_of(sequence: Iterable[Action]) -> Nonconformance | None:
        target.transcript.clear()
        model = TrainedModel(target, case)
        model.optimizer = optimizer
        try:
            for action in sequence:
                perform(model, action)
            model.verify()
        except Nonconformance as failure:
            return failure
        except Raised as error:
            return Nonconformance(
                [Mismatch("raised", f"{error.stage} raises", error=error, history=tuple(model.history))]
            )
        finally:
            target.close()
        return None

    def first_failure(sequence: list[Action]) -> tuple[Nonconformance, list[Action]] | None:
        remaining = iter(sequence)
        failure = failure_of(remaining)
        return None if failure is None else (failure, sequence[: len(sequence) - len(list(remaining))])

    if (found := first_failure(actions)) is None:
        return
    transcript = list(target.transcript)
    # A run after each action shows a fault where it arises, and not as what a later step makes of it.
    watched = [replace(action, watched=True) for action in found[1]]
    first, performed = first_failure(watched) or found

    def fails_alike(candidate: list[Action]) -> bool:
        failure = failure_of(candidate)
        return failure is not None and failure.mismatches[0].diagnosis == first.mismatches[0].diagnosis

    fewest = shrink(performed, fails_alike)
    unwatched = [replace(action, watched=False) for action in fewest]
    failure = failure_of(unwatched if fails_alike(unwatched) else fewest)
    if failure is None:
        target.transcript[:] = transcript
        found[0].remark = "It does not fail every time, and so was not shrunk."
        raise found[0]
    failure.remark = f"Shrunk from {len(actions)} random actions to {len(fewest)}, with {optimizer.kind}."
    raise failure


def kinds_of_action(target: LiveTarget) -> list[str]:
    needs = {"step": Capability.STEP, "move": Capability.MOVE, "save": Capability.SAVE, "load": Capability.SAVE}
    syncs = target.has(Capability.REPLICAS) and any(route.reach is Reach.AFTER_SYNC for route in target.spec.routes)
    return ["write", *(kind for kind, need in needs.items() if target.has(need)), *(["sync"] if syncs else [])]
