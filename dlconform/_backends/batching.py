"""Joins many cases into one graph, so that a compiling target pays its overhead once."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from dlconform._backends.cache import CaseCache
from dlconform._backends.pool import BackendPool
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._compare.parts import rewired
from dlconform._compare.shrinking import Candidates, Domains
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import INTEGRAL
from dlconform._model.graph import Graph, Node
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, GivenUp, Raised

_MOST_PROGRAMS = 24
_MOST_ELEMENTS = 2**20
"""Of a batch's inputs, so that long axes do not add up to gigabytes."""
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Batched:
    """What a case gave in a batch."""

    members: tuple[Case, ...]
    runs: list[Run] = field(default_factory=list)
    error: Raised | Died | FellBack | None = None
    """How the batch failed, if no part of it fails and this case is the likeliest cause."""


class Batcher:
    """Runs a case's whole batch when the case is first asked for, and keeps the others' runs until they are."""

    def __init__(self, pool: BackendPool, cache: CaseCache, planned: Iterable[tuple[BackendTarget, Case]]) -> None:
        self._pool, self._cache = pool, cache
        self._ahead: dict[tuple[BackendTarget, Case], Batched] = {}
        self.plan(planned)

    def plan(self, planned: Iterable[tuple[BackendTarget, Case]]) -> None:
        """Make batches of the cases that will be asked for next."""
        cases: dict[BackendTarget, dict[Case, None]] = {}
        for target, case in planned:
            if target.spec.batched and not case.runs_alone and not target.lacks(case):
                cases.setdefault(target, {})[case] = None
        self._batches = {target: batches(own) for target, own in cases.items()}

    def take(self, target: BackendTarget, case: Case, may_join: Callable[[Case], bool]) -> Batched | None:
        """None if the case has no batch, or must run alone."""
        if batch := self._batches.get(target, {}).get(case):
            for member in batch:
                self._batches[target].pop(member, None)
            concretes = {each: self._cache.concrete(each, target.spec) for each in batch if may_join(each)}
            if len(concretes) > 1:
                self._run(target, programs_of(concretes))
        return self._ahead.pop((target, case), None)

    def repeat(self, target: BackendTarget, case: Case, members: Sequence[Case]) -> None:
        """Make the case run with these others when it is next asked for."""
        self._batches.setdefault(target, {})[case] = list(members)

    def _run(self, target: BackendTarget, programs: list[list[Case]]) -> bool:
        """Whether the programs ran together. If they do not, each half is tried."""
        members = tuple(case for program in programs for case in program)
        answer = self._execute(target, programs)
        if isinstance(answer, list):
            for position, program in enumerate(programs):
                for turn, case in enumerate(program):
                    runs = [part_of(run, position) for run in answer[2 * turn : 2 * turn + 2]]
                    self._ahead[target, case] = Batched(members, runs)
            return True
        # A batch takes longer than its parts, so a time-out proves nothing. Each case then runs alone.
        if len(members) == 1 or (
            isinstance(answer, Died) and (answer.outcome == "timeout" or isinstance(answer, GivenUp))
        ):
            return False
        middle = len(programs) // 2
        parts = [programs[:middle], programs[middle:]] if middle else [[[case]] for case in members]
        parts_ran = [self._run(target, part) for part in parts]
        declined = isinstance(answer, Raised) and target.refusal(members[0], answer)
        if all(parts_ran) and not (declined or isinstance(answer, Unsupported)):
            for case in self._culprits(target, programs):
                self._ahead[target, case] = Batched(members, error=answer)
        return False

    def _culprits(self, target: BackendTarget, programs: list[list[Case]]) -> list[Case]:
        """The cases that also fail beside a copy of themselves; if none does, the first."""
        firsts = [program[0] for program in programs]
        return [case for case in firsts if not isinstance(self._execute(target, [[case], [case]]), list)] or firsts[:1]

    def _execute(
        self, target: BackendTarget, programs: list[list[Case]]
    ) -> list[Run] | Unsupported | Raised | Died | FellBack:
        rounds = in_rounds([[self._cache.concrete(case, target.spec) for case in program] for program in programs])
        try:
            return self._pool.execute(target, *rounds, patience=3)
        except FRAMEWORK_ERRORS as error:
            return error


def batches(cases: Iterable[Case]) -> dict[Case, list[Case]]:
    """The batch of each case. A batch shares the way in which it is called, and a float dtype or none.

    Cases that differ in their values alone are one program, and stay together.
    """
    kinds: dict[Hashable, dict[Hashable, list[Case]]] = {}
    for case in cases:
        options = {"training": case.sample.training, **case.variant.options}
        programs = kinds.setdefault(
            (
                case.float_dtype,
                case.dtype in INTEGRAL,
                case.variant.method,
                case.variant.backward,
                *sorted(options.items()),
            ),
            {},
        )
        program = (case.subject, case.sample, case.dtype, case.spelling) if case.variant.keeps_program else case
        programs.setdefault(program, []).append(case)
    return {case: batch for programs in kinds.values() for batch in _filled(programs.values()) for case in batch}


def _filled(programs: Iterable[list[Case]]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    count = elements = 0
    for program in programs:
        if batch and (count == _MOST_PROGRAMS or elements + program[0].elements > _MOST_ELEMENTS):
            yield batch
            batch, count, elements = [], 0, 0
        batch, count, elements = batch + program, count + 1, elements + program[0].elements
    yield batch


def programs_of(concretes: Mapping[Case, ConcreteCase]) -> list[list[Case]]:
    """The cases in groups, each of which one compiled function serves."""
    groups: list[list[Case]] = []
    for case, concrete in concretes.items():
        group = next((each for each in groups if _same_program(concretes[each[0]], concrete)), None)
        if group is None:
            groups.append(group := [])
        group.append(case)
    return groups


def in_rounds(programs: Sequence[Sequence[ConcreteCase]]) -> list[ConcreteCase]:
    """Cases of one joined graph. The nth holds each program's nth case, or its first if it has no more."""
    count = max(map(len, programs))
    return [join([concretes[turn if turn < len(concretes) else 0] for concretes in programs]) for turn in range(count)]


def _same_program(one: ConcreteCase, other: ConcreteCase) -> bool:
    """Weights are given when a graph is opened, so a case that has any shares with none."""
    same_call = all(getattr(one.call, name) == getattr(other.call, name) for name in ("wrt", "layouts", "shards"))
    same_call &= [x.dtype for x in one.call.inputs.values()] == [x.dtype for x in other.call.inputs.values()]
    return same_call and not one.params and one.graph == other.graph


def join(concretes: Sequence[ConcreteCase]) -> ConcreteCase:
    """The cases side by side, sharing nothing."""

    def names(pick: Callable[[ConcreteCase], Iterable[str]]) -> tuple[str, ...]:
        return tuple(_prefix(position) + name for position, concrete in enumerate(concretes) for name in pick(concrete))

    def mapping(pick: Callable[[ConcreteCase], Mapping[str, _Value]]) -> dict[str, _Value]:
        return dict(
            zip(names(pick), (value for concrete in concretes for value in pick(concrete).values()), strict=True)
        )

    first = concretes[0]
    graph = Graph(
        tuple(
            _renamed(node, _prefix(position)) for position, each in enumerate(concretes) for node in each.graph.nodes
        ),
        names(lambda concrete: concrete.graph.inputs),
        names(lambda concrete: concrete.graph.outputs),
        names(lambda concrete: concrete.graph.params),
        names(lambda concrete: concrete.graph.buffers),
        first.graph.dtype,
        mapping(lambda concrete: concrete.graph.shapes),
    )
    call: Call = replace(
        first.call,
        inputs=mapping(lambda concrete: concrete.call.inputs),
        cotangents=mapping(lambda concrete: concrete.call.cotangents),
        tangents=mapping(lambda concrete: concrete.call.tangents),
        shards=mapping(lambda concrete: concrete.call.shards),
        layouts=mapping(lambda concrete: concrete.call.layouts),
        wrt=names(lambda concrete: concrete.call.wrt),
    )
    return ConcreteCase(graph, mapping(lambda concrete: concrete.params), call, first.method)


def part_of(run: Run, position: int) -> Run:
    """What one of the joined cases gave."""
    prefix = _prefix(position)

    def own(tensors: Mapping[str, _Value]) -> dict[str, _Value]:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    return Run(own(run.outputs), own(run.gradients), own(run.inputs))


def fewer_members(joined: ConcreteCase, domains: Domains) -> Candidates:
    """A shrinking pass that drops half of the joined cases, then a quarter, and so on down to one."""
    graph = joined.graph
    members = list(dict.fromkeys(name.partition("_")[0] for name in graph.outputs))
    step = len(members)
    while step := step // 2:
        for dropped in (members[start : start + step] for start in range(0, len(members), step)):
            outputs = [name for name in graph.outputs if name.partition("_")[0] not in dropped]
            yield functools.partial(rewired, joined, graph.nodes, outputs)


def _prefix(position: int) -> str:
    return f"c{position}_"


def _renamed(node: Node, prefix: str) -> Node:
    inputs = tuple(name and prefix + name for name in node.inputs)
    outputs, into = tuple(prefix + name for name in node.outputs), node.into and prefix + node.into
    return replace(node, name=prefix + node.name, inputs=inputs, outputs=outputs, into=into)
