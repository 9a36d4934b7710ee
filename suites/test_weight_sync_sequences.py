"""Seeded random sequences of write, step, move, sync, save and load. One that fails is shrunk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dlconform._catalog.cases import generator
from dlconform._interface import Capability, Cost, Optimizer, Reach
from dlconform._judge.diagnosis import Finding
from dlconform._remote.process import Raised
from dlconform._run.bench import Bench, Nonconformance
from dlconform._run.jobs import Job, Site, check
from dlconform._run.plan import Plan

from ._jobs import sites, tiny_net
from ._life import ADAM, SGD, Life
from ._sequences import Action, draw_actions, perform, shrink

_LENGTH = 20
_COUNTS = {
    "standard": {Cost.LOW: 4, Cost.MEDIUM: 1, Cost.HIGH: 0},
    "full": {Cost.LOW: 12, Cost.MEDIUM: 4, Cost.HIGH: 2},
}
# A fault of one action ends every sequence that has it, and would hide the faults of the others.
_LEFT_OUT = ("", "move", "", "step", "move", "load")


def numbered(plan: Plan) -> Iterator[Job]:
    for site in sites(plan):
        count = _COUNTS[plan.profile][site.target.cost]
        for number in range(count if site.is_plain or site.has(Capability.REPLICAS) else -(-count // 2)):
            yield Job(site, tiny_net(tied=number % 5 in (1, 2)), str(number + 1), (number,))


@check("weight_sync", numbered, Capability.WEIGHTS)
def test_random_sequence(bench: Bench, number: int) -> None:
    kinds = [kind for kind in _kinds(bench.site) if kind != _LEFT_OUT[number % len(_LEFT_OUT)]]
    actions = draw_actions(generator(f"sequence {number}", bench.seed), kinds, _LENGTH)
    optimizer = (ADAM, SGD)[number // 2 % 2]
    found = _first_failure(bench, actions, optimizer)
    if found is None:
        return
    transcript = list(bench.transcript)
    # A run after each action shows a fault where it arises, and not as what a later step makes of it.
    watched = [replace(action, watched=True) for action in found[1]]
    first, performed = _first_failure(bench, watched, optimizer) or found

    def fails_alike(candidate: list[Action]) -> bool:
        failure = _failure_of(bench, candidate, optimizer)
        return failure is not None and failure.findings[0].diagnosis == first.findings[0].diagnosis

    fewest = shrink(performed, fails_alike)
    unwatched = [replace(action, watched=False) for action in fewest]
    failure = _failure_of(bench, unwatched if fails_alike(unwatched) else fewest, optimizer)
    if failure is None:
        bench.transcript[:] = transcript
        found[0].remark = "It does not fail every time, and so was not shrunk."
        raise found[0]
    failure.remark = f"Shrunk from {len(actions)} random actions to {len(fewest)}, with {optimizer.kind}."
    raise failure


def _kinds(site: Site) -> list[str]:
    needs = {"step": Capability.STEP, "move": Capability.MOVE, "save": Capability.SAVE, "load": Capability.SAVE}
    syncs = site.has(Capability.REPLICAS) and any(route.reach is Reach.AFTER_SYNC for route in site.target.routes)
    return ["write", *(kind for kind, need in needs.items() if site.has(need)), *(["sync"] if syncs else [])]


def _first_failure(
    bench: Bench, actions: list[Action], optimizer: Optimizer
) -> tuple[Nonconformance, list[Action]] | None:
    """With the actions that led to it."""
    remaining = iter(actions)
    failure = _failure_of(bench, remaining, optimizer)
    return None if failure is None else (failure, actions[: len(actions) - len(list(remaining))])


def _failure_of(bench: Bench, actions: Iterable[Action], optimizer: Optimizer) -> Nonconformance | None:
    """On a new model. The transcript is left with this attempt alone."""
    bench.transcript.clear()
    life = Life(bench)
    life.optimizer = optimizer
    try:
        for action in actions:
            perform(life, action)
        life.verify()
    except Nonconformance as failure:
        return failure
    except Raised as error:
        return Nonconformance([Finding("raised", f"{life.when}, {error.stage} raises {error}"[:2000])], error)
    finally:
        bench.close()
    return None
