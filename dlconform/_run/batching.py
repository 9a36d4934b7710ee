"""Joins many cases into one graph, so that a compiling target pays its overhead once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from dlconform._catalog.cases import Case
from dlconform._graph import Graph, Node
from dlconform._interface import Call, Run
from dlconform._judge.oracle import Trial

_MOST_PROGRAMS = 24
_Value = TypeVar("_Value")


def batches(cases: Iterable[Case]) -> dict[Case, list[Case]]:
    """The batch of each case. A batch shares its dtype and the way in which it is called.

    Cases that differ in their values alone are one program, and stay together.
    """
    kinds: dict[Hashable, dict[Hashable, list[Case]]] = {}
    for case in cases:
        options = {"training": case.sample.training, **case.variant.options}
        programs = kinds.setdefault((case.dtype, case.variant.method, tuple(sorted(options.items()))), {})
        programs.setdefault((case.subject, case.sample) if case.variant.keeps_program else case, []).append(case)
    found: dict[Case, list[Case]] = {}
    for members in (list(programs.values()) for programs in kinds.values()):
        for start in range(0, len(members), _MOST_PROGRAMS):
            batch = [case for program in members[start : start + _MOST_PROGRAMS] for case in program]
            found |= dict.fromkeys(batch, batch)
    return found


def programs_of(trials: Mapping[Case, Trial]) -> list[list[Case]]:
    """The cases in groups, each of which one compiled function serves."""
    groups: list[list[Case]] = []
    for case, trial in trials.items():
        group = next((each for each in groups if _same_program(trials[each[0]], trial)), None)
        if group is None:
            groups.append(group := [])
        group.append(case)
    return groups


def in_rounds(programs: Sequence[Sequence[Trial]]) -> list[Trial]:
    """Trials of one joined graph. The nth holds each program's nth trial, or its first if it has no more."""
    count = max(map(len, programs))
    return [join([trials[turn if turn < len(trials) else 0] for trials in programs]) for turn in range(count)]


def _same_program(one: Trial, other: Trial) -> bool:
    """Weights are given when a graph is opened, so a trial that has any shares with none."""
    same_call = (one.call.wrt, one.call.layouts) == (other.call.wrt, other.call.layouts)
    return same_call and not one.params and one.graph == other.graph


def join(trials: Sequence[Trial]) -> Trial:
    """The trials side by side, sharing nothing."""

    def names(pick: Callable[[Trial], Iterable[str]]) -> tuple[str, ...]:
        return tuple(_prefix(position) + name for position, trial in enumerate(trials) for name in pick(trial))

    def mapping(pick: Callable[[Trial], Mapping[str, _Value]]) -> dict[str, _Value]:
        return dict(zip(names(pick), (value for trial in trials for value in pick(trial).values()), strict=True))

    first = trials[0]
    graph = Graph(
        tuple(_renamed(node, _prefix(position)) for position, each in enumerate(trials) for node in each.graph.nodes),
        names(lambda trial: trial.graph.inputs),
        names(lambda trial: trial.graph.outputs),
        names(lambda trial: trial.graph.params),
        names(lambda trial: trial.graph.buffers),
        first.graph.dtype,
        mapping(lambda trial: trial.graph.shapes),
    )
    call: Call = replace(
        first.call,
        inputs=mapping(lambda trial: trial.call.inputs),
        cotangents=mapping(lambda trial: trial.call.cotangents),
        tangents=mapping(lambda trial: trial.call.tangents),
        layouts=mapping(lambda trial: trial.call.layouts),
        wrt=names(lambda trial: trial.call.wrt),
    )
    return Trial(graph, mapping(lambda trial: trial.params), call, first.method)


def part_of(run: Run, position: int) -> Run:
    """What one of the joined trials gave."""
    prefix = _prefix(position)

    def own(tensors: Mapping[str, _Value]) -> dict[str, _Value]:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    return Run(own(run.outputs), own(run.gradients), own(run.inputs))


def _prefix(position: int) -> str:
    return f"c{position}_"


def _renamed(node: Node, prefix: str) -> Node:
    inputs = tuple(name and prefix + name for name in node.inputs)
    return replace(node, name=prefix + node.name, inputs=inputs, outputs=tuple(prefix + name for name in node.outputs))
