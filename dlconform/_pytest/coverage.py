"""Records what a run was to hold and what it checked, so that its report or a merge can tell if it fell short."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from dlconform._model.result import CHECKED, Result
from dlconform._model.target import names_target
from dlconform._pytest.checks import Check
from dlconform._pytest.options import Options, names_check

_MATCHES: dict[str, Callable[[str, Result], bool]] = {
    "backend": lambda name, result: name == result.backend,
    "target": lambda name, result: names_target(name, result.target),
    "op": lambda name, result: name == result.subject or name in result.ops,
    "dtype": lambda name, result: name == result.dtype,
    "suite": lambda name, result: name == result.suite,
    "case": lambda name, result: names_check(name, result.id),
    "require": lambda name, result: names_target(name, result.target),
}


@dataclass
class Census:
    """What collection found, in plain values, which xdist can send."""

    planned: dict[str, list[int]] = field(default_factory=dict)
    """By target: the number of its checks in all shards, and a checksum of their ids."""
    deselected: dict[str, int] = field(default_factory=dict)
    """By target: the checks of this shard that pytest's own options took out."""

    def add(self, check: Check) -> None:
        count, checksum = self.planned.get(check.target.name, (0, 0))
        checksum += zlib.crc32(check.id.encode(errors="surrogatepass"))
        self.planned[check.target.name] = [count + 1, checksum % 2**31]

    def deselect(self, checks: Iterable[Check]) -> None:
        self.deselected = dict(Counter(self.deselected) + Counter(check.target.name for check in checks))


def coverage_of(
    options: Options, census: Census, results: Sequence[Result], due: Sequence[Result], waived: Sequence[Result]
) -> dict[str, Any]:
    """The `coverage` of a run's environment.

    `due` holds the results of the checks that should have run, and `waived` of those that the user's marks skipped.
    """

    def is_met(option: str, name: str) -> bool:
        return any(_MATCHES[option](name, each) for each in chain(checked, () if option == "require" else waived))

    checked = [result for result in results if result.outcome in CHECKED]
    ran = sorted({result.target for result in due if result.outcome != "unsupported"})
    idle = {result.target: result for result in sorted(due, key=lambda result: result.id, reverse=True)}
    return {
        "planned": census.planned,
        # Unlike -k, --lf picks other checks in each shard, so what it leaves out is missing.
        "deselected": {} if options.resumed else census.deselected,
        "checked": len(checked),
        "ran": ran,
        "idle": {name: f"{r.message} ({r.id})" for name, r in sorted(idle.items()) if name not in ran},
        "unmet": [[option, name] for option, name in _asked(options) if not is_met(option, name)],
    }


def best_case(coverage: dict[str, Any]) -> dict[str, Any]:
    """A shard's record, if the other shards check all that they can. What is amiss even then need not wait."""
    planned = coverage["planned"]
    unmet = [
        [option, name]
        for option, name in coverage["unmet"]
        if option in ("backend", "target", "require") and not any(names_target(name, each) for each in planned)
    ]
    return coverage | {"checked": len(planned), "idle": {}, "unmet": unmet} if planned else coverage


def _asked(options: Options) -> list[tuple[str, str]]:
    # Beside --case, as in a rerun command, --model only makes the networks known.
    ops = tuple(op for op in options.ops if not (options.cases and op in options.models))
    names = {"backend": options.backends, "target": options.targets, "op": ops, "dtype": options.dtypes}
    names |= {"suite": options.suites, "case": options.cases}
    # --lf asks for the last failures, whichever of the names they belong to.
    names = ({} if options.resumed else names) | {"require": options.required}
    return [(option, name) for option, given in names.items() for name in given]
