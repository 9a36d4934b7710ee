"""Tells a source's weights from what else it holds: an optimizer's moments, an average, or the replica itself."""

import re

import numpy as np

from dlconform._inprocess.errors import CallRaised
from dlconform._inprocess.program import same
from dlconform._inprocess.sync import draws
from dlconform._inprocess.sync.pair import Pair
from dlconform._inprocess.sync.source import Weight, put_back

# A copy of the weights is about as large as they are, also when it is folded. An expert that no token reaches is not.
_AS_LARGE = 0.75


def in_use(pair: Pair, weights: list[Weight]) -> list[Weight]:
    """Less the models and pytrees that have no effect on the source's outputs, and are as large as those that do."""
    before = pair.expected({})

    def matters(group: list[Weight]) -> bool:
        rng = np.random.default_rng(0)
        try:
            for weight in group:
                weight.write(draws.redrawn(weight.original, rng))
            return not same(before, pair.expected({}))
        except CallRaised:
            return True
        finally:
            put_back(group)

    are_pytrees = all(weight.put for weight in weights)
    for key in (_owner, _first_key) if are_pytrees else (_owner,):
        groups: dict[str, list[Weight]] = {}
        for weight in weights:
            groups.setdefault(key(weight), []).append(weight)
        if len(groups) > 1:
            idle = [name for name, group in groups.items() if not matters(group)]
            used = sum(_size(group) for name, group in groups.items() if name not in idle)
            copies = {name for name in idle if _size(groups[name]) >= _AS_LARGE * used > 0}
            weights = [weight for weight in weights if key(weight) not in copies]
    return weights


def _owner(weight: Weight) -> str:
    return weight.owner


def _first_key(weight: Weight) -> str:
    """A dictionary may hold the parameters under one key, and the rest under others."""
    return weight.owner + "".join(re.findall(r"^.[^.\[]*", weight.names[0].removeprefix(weight.owner)))


def _size(weights: list[Weight]) -> int:
    return sum(weight.original.size for weight in weights)
