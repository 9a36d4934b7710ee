"""The programs that a target gets, and what is done with one that fails before it is reported."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from dlconform._backends.batching import fewer_members, join
from dlconform._backends.discovery import load_backend
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget
from dlconform._compare.parts import forward_only, nodes_of
from dlconform._compare.shrinking import PROGRAM_PASSES, SIZE_PASSES
from dlconform._model.concrete import ConcreteCase
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.mismatch import Mismatch, mismatch_of
from dlconform._model.remote import FRAMEWORK_ERRORS, Died, GivenUp, Raised
from dlconform._model.target import Capability, Cost
from dlconform._programs.naming import tidied
from dlconform._programs.program import Program, program_of
from dlconform._programs.storing import read_programs
from dlconform._repro.shrinker import Shown, shrunk
from dlconform.fixtures.programs.generator import Recipe, generate

if TYPE_CHECKING:
    from dlconform._pytest.selection import TargetPlan

# How many probes go to a failure's batch and operators, and by the target's cost how many to its sizes.
_MEMBER_PROBES, _OPERATOR_PROBES, _AFTER_A_CRASH = 12, 60, 10
_SIZE_PROBES = {Cost.LOW: 80, Cost.MEDIUM: 30, Cost.HIGH: 10}
_ABILITIES = {
    "inference": [Capability.INFERENCE],
    "layouts": [Capability.LAYOUTS],
    "writes": [Capability.WRITES, Capability.LAYOUTS],  # most go through views
    "vmap": [Capability.VMAP],
    "calls": [Capability.CALLS],
}


def planned_programs(plan: "TargetPlan") -> Iterator[Program]:
    """Those that --replay or --case names; else the profile's fixed ones, and the shrunk ones of known defects."""
    options, target = plan.selection.options, plan.target
    if options.search:
        return
    for path in options.replayed:
        yield from (program for program, _ in _stored(path, is_shrunk=False))
    if options.replayed:
        return
    recipes = dict.fromkeys(filter(None, map(Recipe.named_in, options.cases)))
    yield from filter(None, (generated(recipe, target) for recipe in recipes))
    if options.ops and "programs" not in options.suites:  # most programs have a few common operators
        return
    fixed = _stored(Path(str(files("dlconform.fixtures.programs") / "fixed.jsonl")), is_shrunk=False)
    count = None if options.cases else plan.scope.programs
    yield from (program for program, _ in fixed[:count] if not target.lacks(program))
    defects = load_backend(target.backend.name).known_defects
    if defects and plan.scope.programs and (path := defects.with_name("programs.jsonl")).exists():
        shipped = _stored(path, is_shrunk=True)
        yield from (program for program, where in shipped if where.rpartition("/")[2] == target.spec.mode)


@functools.cache
def _stored(path: Path, is_shrunk: bool) -> list[tuple[Program, str]]:
    """Each with the target that it failed on."""
    return [(program_of(each.name, case, is_shrunk), each.target) for each, case in read_programs(path)]


def generated(recipe: Recipe, target: BackendTarget) -> Program | None:
    can = [word for word, needs in _ABILITIES.items() if target.has(*needs)]
    can += ["gradients"] * target.spec.gradients
    case = generate(recipe, frozenset((*target.backend.operators, *target.backend.forms)), can)
    return case and program_of(recipe.name, case)


def is_legal(runner: CaseRunner, target: BackendTarget, program: Program) -> bool:
    """Whether the framework takes the program's calls, as its baseline tells. The oracle takes more than any does."""
    baseline = target.baseline or target
    if target.lacks(program) or not target.applies(program):
        return False
    try:
        runner.run(baseline, program)
    except Unsupported:
        return False
    except Raised as error:
        return not (baseline.refusal(program, error) or _refuses_a_call(runner, baseline, program.case))
    except (Died, FellBack):
        pass
    return True


def _refuses_a_call(runner: CaseRunner, baseline: BackendTarget, case: ConcreteCase) -> bool:
    """Whether the error comes from an earlier call's arguments, or from one operator's forward pass."""

    def runs(part: ConcreteCase) -> bool:
        try:
            return bool(runner.pool.execute(baseline, part))
        except FRAMEWORK_ERRORS:
            return False

    once = replace(case, call=replace(case.call, before=()))
    if case.call.before and runs(once):
        return True
    return not all(runs(forward_only(nodes_of(once, at, at + 1))) for at in range(len(case.graph.nodes)))


def fault_of(runner: CaseRunner, target: BackendTarget, program: Program) -> Mismatch | None:
    """The first mismatch of the program, alone or in its batch."""
    try:
        _, comparison = runner.run(target, program)
    except (Unsupported, GivenUp):
        return None
    except (Raised, Died, FellBack) as error:
        return None if isinstance(error, Raised) and target.refusal(program, error) else mismatch_of(error)
    return comparison.mismatches[0] if comparison.mismatches else None


def simplest(runner: CaseRunner, target: BackendTarget, program: Program, deadline: float = math.inf) -> Program:
    """The program shrunk by operators, then shapes, then values. It is the same object if it does not fail."""
    mismatch = None if program.is_shrunk else fault_of(runner, target, program)
    if mismatch is None:
        return program
    case, batch = runner.cache.concrete(program, target.spec), runner.batch_of(target, program)
    if batch:
        if not (together := _fewest_together(runner, target, program, deadline)):
            return program
        case, mismatch = together
    if mismatch.key and mismatch.key.name in (outputs := case.graph.outputs):  # that output is then tried first
        outputs = tuple(sorted(outputs, key=mismatch.key.name.__ne__))
        case = replace(case, graph=replace(case.graph, outputs=outputs))
    shown, crashed = (case, mismatch), mismatch.diagnosis == "crash"
    stages = [(PROGRAM_PASSES, _OPERATOR_PROBES), (SIZE_PASSES, _SIZE_PROBES[target.spec.cost])]
    for passes, probes in [(PROGRAM_PASSES, _AFTER_A_CRASH)] if crashed else stages:
        leaves = program_of(program.name, shown[0]).blueprint.leaves
        domains = {name: spec.domain for name, spec in leaves.items()}
        if mismatch.diagnosis != "timeout":
            shown = shrunk(runner, target, shown, domains, probes, passes, deadline)
    smaller = program_of(program.name, tidied(shown[0]), is_shrunk=True)
    smaller = replace(smaller, batch=tuple(member.id for member in batch))
    return smaller if fault_of(runner, target, smaller) else program  # a fault that comes and goes must not be lost


def _fewest_together(runner: CaseRunner, target: BackendTarget, program: Program, deadline: float) -> Shown | None:
    """As few of its batch as still fail in one graph. Those that fail alone would lead to their own faults."""
    members = [each for each in runner.batch_of(target, program) if isinstance(each, Program)]
    sound = (each for each in members if not fault_of(runner, target, each) or runner.batch_of(target, each))
    joined = program_of(program.name, join([runner.cache.concrete(each, target.spec) for each in sound]))
    if not (mismatch := fault_of(runner, target, joined)):
        return None
    return shrunk(runner, target, (joined.case, mismatch), {}, _MEMBER_PROBES, [fewer_members], deadline)
