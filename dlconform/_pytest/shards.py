"""Deals checks out to shards. The deal depends on the catalog alone, so that unlike machines agree on it."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping

from dlconform._cases.cases import Case
from dlconform._model.samples import Sample
from dlconform._model.target import Cost

# What all the targets of one cost spend on a case, in rough proportion.
_WEIGHTS = {Cost.LOW: 1, Cost.MEDIUM: 2, Cost.HIGH: 10}


class Shards:
    """A sample's cases stay together, since they share compilations. The heaviest goes to the lightest shard."""

    def __init__(self, cases: Iterable[Case], count: int, top_tiers: Mapping[Cost, int]) -> None:
        weights: Counter[tuple[str, Sample]] = Counter()
        for case in cases:
            weight = 1 + sum(_WEIGHTS[cost] for cost, top in top_tiers.items() if case.tier <= top)
            weights[case.subject.name, case.sample] += weight
        loads = [(0, shard) for shard in range(1, count + 1)]
        self._count = count
        self._homes: dict[tuple[str, Sample], int] = {}
        for key, weight in weights.most_common():
            load, self._homes[key] = loads[0]
            heapq.heapreplace(loads, (load + weight, self._homes[key]))

    def of(self, name: str, case: Case) -> int:
        """The shard, from 1, of the check with this id. Checks on models are many and alike: a hash spreads them."""
        home = self._homes.get((case.subject.name, case.sample))
        return home or int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) % self._count + 1
