"""Whether the shards that are merged make up whole runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._coverage import Environment, shortfalls
from ._words import count, some

Series = tuple[str, int]
"""What the shards of one run have in common, and their number."""


@dataclass
class Audit:
    missing: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def source_of(run: Environment) -> str:
    return str(run.get("source", "a run"))


def audit(groups: Sequence[Sequence[Environment]], merged: Sequence[bool]) -> Audit:
    """`groups` holds the runs of each report, and `merged` says which of the reports are earlier merges."""
    _mark_superseded(groups, merged)
    series: dict[Series, dict[int, list[Environment]]] = defaultdict(lambda: defaultdict(list))
    for run in (run for group in groups for run in group):
        series[_series(run)][_index(run)].append(run)
    found = Audit()
    for (label, total), given in series.items():
        shards = {
            index: live for index, runs in given.items() if (live := [r for r in runs if not r.get("superseded")])
        }
        runs = [run for copies in shards.values() for run in copies]
        if absent := [index for index in range(1, total + 1) if index not in shards]:
            subject = "shard {} is" if len(absent) == 1 else "shards {} are"
            stale = ", and an earlier merge does not stand in" if given.keys() - shards.keys() else ""
            names = some((f"{index}/{total}" for index in absent), 12)
            found.missing.append(f"{subject.format(names)} missing ({label}){stale}")
        elif total > 1 and not any(run.get("partial") for run in runs):
            gaps = _gaps(list(shards.values()))
            found.missing += [f"{text} ({label})" for text in gaps]
            found.errors += [] if gaps else shortfalls(runs)
        for index, copies in given.items():
            if len(copies) > 1:
                what = f"shard {index}/{total}" if total > 1 else "the same run"
                times = "twice" if len(copies) == 2 else f"{len(copies)} times"
                names = ", ".join(map(source_of, copies))
                found.repeated.append(f"{what} is given {times} ({label}): {names}. Each check counts once.")
    return found


def _mark_superseded(groups: Sequence[Sequence[Environment]], merged: Sequence[bool]) -> None:
    """A merge of which one shard is given anew is of an earlier night, so none of its shards of that run counts."""

    def rank(run: Environment, is_merged: bool) -> tuple[bool, str]:
        return not is_merged, run.get("started") or ""

    live = [[run for run in group if not run.get("superseded")] for group in groups]
    owns: list[dict[tuple[Series, int], tuple[bool, str]]] = []
    best: dict[tuple[Series, int], tuple[bool, str]] = {}
    for runs, is_merged in zip(live, merged, strict=True):
        owns.append(dict(sorted(((_series(run), _index(run)), rank(run, is_merged)) for run in runs)))
        best |= {shard: max(value, best.get(shard, value)) for shard, value in owns[-1].items()}
    for runs, is_merged, own in zip(live, merged, owns, strict=True):
        outdated = {shard[0] for shard, value in own.items() if is_merged and value < best[shard]}
        for run in runs:
            run.update({"superseded": True} if _series(run) in outdated else {})


def _gaps(shards: Sequence[Sequence[Environment]]) -> list[str]:
    """What a run lacks though all its shards are there. Each shard is given as its copies."""
    runs = [run for copies in shards for run in copies]
    found = {name for run in runs for name, facts in run.get("backends", {}).items() if not facts.get("unavailable")}
    gaps = [
        f"{name} was unavailable in {source_of(copies[0])}"
        for copies in shards
        for name in sorted(found)
        if all(run.get("backends", {}).get(name, {}).get("unavailable") for run in copies)
    ]
    if not all("coverage" in run for run in runs):
        return gaps
    plans: dict[str, set[tuple[int, int]]] = defaultdict(set)
    held: Counter[str] = Counter()
    for copies in shards:
        most: Counter[str] = Counter()
        for run in copies:
            most |= Counter(run.get("held", {})) + Counter(run["coverage"]["deselected"])
            for target, (size, checksum) in run["coverage"]["planned"].items():
                plans[target].add((size, checksum))
        held += most
    if short := {target: lost for target, plan in plans.items() if (lost := max(plan)[0] - held[target]) > 0}:
        gaps.append(f"the shards lack {count(sum(short.values()), 'check')} of the whole run, on {some(short)}")
    elif unlike := [target for target, plan in plans.items() if len(plan) > 1]:
        gaps.append(f"the shards were dealt from different sets of checks, on {some(unlike)}")
    return gaps


def _index(run: Environment) -> int:
    return int((run.get("shard") or (1, 1))[0])


def _series(run: Environment) -> Series:
    """Hosted runners differ in their CPUs, so the CPU is left out."""
    parts = [f"{key} {run[key]}" for key in ("profile", "seed") if run.get(key) is not None]
    for option, given in sorted(run.get("selection", {}).items()):
        if given and option.lstrip("-") not in ("shard", "require"):
            values = given if isinstance(given, list | tuple) else [given]
            names = {name.strip().casefold() for value in values for name in str(value).split(",")}
            parts.append(f"--{option.lstrip('-')} {','.join(sorted(names))}")
    label = ", ".join([*parts, *(sorted({gpu["name"] for gpu in run.get("gpus", ())}) or ["no GPU"])])
    return label, (run.get("shard") or (1, 1))[1]
