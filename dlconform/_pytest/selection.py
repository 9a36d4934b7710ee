"""Which cases run on which targets, given the options and what was discovered."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from dlconform._backends.discovery import Discovery, registered
from dlconform._backends.target import BackendTarget, targets_of
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._cases.sharding import sharded_cases
from dlconform._cases.spellings import spelled_cases
from dlconform._cases.variants import PLAIN, Variant
from dlconform._model.errors import unknown_name
from dlconform._model.target import names_target
from dlconform._oracle.registry import SUBJECTS, Subject, by_name
from dlconform._pytest.options import Options, names_check
from dlconform._pytest.profiles import PROFILES, SPEEDS, Kind, Scope, kind_of, scope_of, widened
from dlconform._pytest.shards import Shards

if TYPE_CHECKING:
    from dlconform._pytest.checks import Check


def backends_to_discover(options: Options) -> list[str]:
    """Those that the filters leave. Loading a framework takes seconds."""
    names = list(options.backends or registered())
    prefixes = {pattern.partition("/")[0].casefold() for pattern in options.targets}
    narrowed = prefixes and prefixes <= {name.casefold() for name in names}
    return [name for name in names if name.casefold() in prefixes] if narrowed else names


def _selects_target(pattern: str, target: BackendTarget) -> bool:
    """A pattern that stands for all of a device's modes leaves out those that run on request."""
    plain = f"{target.backend.name}/{target.spec.device}/{target.backend.targets[0].mode}"
    return names_target(pattern, target.name) and not (target.spec.on_request and names_target(pattern, plain))


@functools.cache
def case_of(name: str, dtype: str = "float32", variant: Variant = PLAIN, sample: int = 0) -> Case:
    """A case by its subject's name. Checks that get the same object share the oracle's work."""
    return Case(SUBJECTS[name], SUBJECTS[name].samples[sample], dtype, variant)


@dataclass(frozen=True, eq=False)
class TargetPlan:
    """What this run gives to one target."""

    selection: "Selection"
    target: BackendTarget
    scope: Scope

    @property
    def is_widened(self) -> bool:
        """Whether being named has given it more than the profile does."""
        return self.scope != scope_of(self.selection.options.profile, kind_of(self.target))

    @property
    def ancestors(self) -> list["TargetPlan"]:
        """Where the framework's own faults would show too: the baseline, this mode beside it, and its front end."""
        baseline, spec = self.target.baseline, self.target.spec
        if not (baseline and self.target.inherits):
            return []
        cpu = {plan.target.spec.mode: plan for plan in self.selection.discovered if plan.target.is_beside(baseline)}
        own = [cpu[mode] for mode in dict.fromkeys((baseline.spec.mode, spec.compiler or spec.mode)) if mode in cpu]
        front_end = [cpu[spec.front_end]] if spec.front_end in cpu else []
        return [plan for plan in own if not plan.target.inherits] + front_end

    def catalog(self) -> list[Case]:
        """The cases of operators and chains."""
        scope = self.scope
        cases = [case for case in self.selection.cases if scope.long_axes or "long-axis" not in case.sample.traits]
        compiled = {(case.subject, case.sample, case.dtype) for case in cases if case.tier <= scope.tier}

        def is_free(case: Case) -> bool:
            """Whether it only gives other values to a program that is compiled anyway."""
            same_program = case.variant.keeps_program and (case.subject, case.sample, case.dtype) in compiled
            return case.tier <= scope.value_tier and same_program

        common = [case for case in cases if case.tier <= scope.tier or is_free(case)]
        return common + self.selection.spelled(self.target.backend, self.scope.spelling_tier)

    def sharded(self) -> list[Case]:
        """The cases of operators with sharded inputs."""
        subjects = dict.fromkeys(case.subject for case in self.selection.cases)
        return [case for subject in subjects for case in sharded_cases(subject) if case.tier <= self.scope.tier]

    def models(self) -> Iterator[Case]:
        """The cases of models. One that the user brought, or named with --op, runs on every target."""
        scope, named = self.scope, self.selection.options.ops
        for name, subject in by_name().items():
            shipped = subject.function.__module__.startswith("dlconform.fixtures")
            wanted = not shipped or name in named or any(fnmatchcase(name, each) for each in scope.models)
            for position, base in enumerate(
                subject.samples[: scope.model_samples] if subject.kind == "model" and wanted else ()
            ):
                if "large" not in base.traits:
                    yield from (case_of(name, dtype, PLAIN, position) for dtype in scope.model_dtypes)
                elif self.target.is_primary and name in (named or [name]):
                    yield case_of(name, "float32", PLAIN, position)


class Selection:
    def __init__(self, options: Options, backends: Sequence[Discovery], witnesses: Collection[str] = ()) -> None:
        """`witnesses` are the ids of the checks that show known defects."""
        self.options, self.backends, self._witnesses = options, backends, witnesses
        self._spelled: dict[tuple[str, int], list[Case]] = {}
        targets = [target for backend in backends for target in targets_of(backend)]
        self.discovered = [TargetPlan(self, target, self._scope(target)) for target in targets]
        self.plans = self._choose_targets()

    def includes(self, check: "Check") -> bool:
        """Whether the filters leave this check, in whichever shard."""
        options = self.options
        if check.suite not in (options.suites or [check.suite]) or not self._allows(check.case):
            return False
        return not options.cases or any(names_check(each, check.id) for each in options.cases)

    def is_dealt(self, check: "Check") -> bool:
        return not self.options.shard or self._shards.of(check.id, check.case) == self.options.shard[0]

    @functools.cached_property
    def named(self) -> frozenset[str]:
        """The ids that run even where the profile's tiers leave them out."""
        if self.options.cases:
            return frozenset(self.options.cases)
        found: set[str] = set()
        for plan in (plan for plan in self.plans if plan.scope.witnesses):
            suffix = f"@{plan.target.name}"
            if witnesses := [each for each in self._witnesses if each.endswith(suffix)]:
                own = {case.id + suffix for case in plan.catalog()}
                found |= {each for each in witnesses if each.partition("/")[2] not in own}
        return frozenset(found)

    @functools.cached_property
    def wider_plans(self) -> list[TargetPlan]:
        """The plans in which to look for a named id that this profile lacks."""
        options = self.options
        subjects = (name for name in by_name() if any(f"/{name}(" in each for each in self.named))
        if not (ops := tuple(subjects)):
            return []
        profiles = dict.fromkeys([options.profile, *PROFILES]) if options.cases else PROFILES[-1:]
        wider = (replace(options, profile=each, thorough=each == Options.profile, ops=ops) for each in profiles)
        plans = [plan for each in wider for plan in Selection(each, self.backends).plans]
        targets = {each.rpartition("@")[2] for each in self.named}
        return [plan for plan in plans if options.cases or plan.target.name in targets]

    def rank(self, check: "Check") -> tuple[str, int, str, bool]:
        """Backend by backend, so that few processes live at once; then by case, whose oracle the targets share."""
        position = self._positions.get(check.case, len(self._positions))
        return check.target.backend.name, position, check.case.id, check.target.baseline is not None

    @functools.cached_property
    def cases(self) -> list[Case]:
        """Every case of the selected operators and chains that any target may get."""

        def wanted(subject: Subject) -> bool:
            return subject.kind != "model" and any(self._selects(Case(subject, base)) for base in subject.samples)

        top = scope_of(self.options.profile, Kind.PRIMARY | Kind.FAST).tier
        return [case for subject in by_name().values() if wanted(subject) for case in cases_of(subject, top)]

    def spelled(self, backend: Discovery, top_tier: int) -> list[Case]:
        """The selected operators' cases in the backend's further spellings, which its targets share."""
        if top_tier >= 0 and (backend.name, top_tier) not in self._spelled:
            self._spelled[backend.name, top_tier] = [
                case
                for subject in dict.fromkeys(each.subject for each in self.cases)
                for name, signature in ({} if subject.implementations else backend.spellings_of(subject.name)).items()
                for case in spelled_cases(subject, name, signature, top_tier)
            ]
        return self._spelled.get((backend.name, top_tier), [])

    def _scope(self, target: BackendTarget) -> Scope:
        """Without --profile, naming an operator, or a vendor's target, asks for it to be checked well at any cost."""
        options, baseline = self.options, target.baseline or target
        scope = scope_of(options.profile, kind_of(target))
        if options.thorough and any(op not in options.models for op in options.ops):
            scope = widened(scope, scope_of(options.profile, Kind.PRIMARY | Kind.FAST), models=False)
        named = any(
            names_target(each, target.name) and not names_target(each, baseline.name) for each in options.targets
        )
        if options.thorough and target.spec.vendor and named:
            scope = widened(scope, scope_of(options.profile, kind_of(baseline)), models=True)
        return scope

    def _choose_targets(self) -> list[TargetPlan]:
        plans, options = self.discovered, self.options

        def named(pattern: str) -> list[TargetPlan]:
            return [plan for plan in plans if _selects_target(pattern, plan.target)]

        unavailable = [backend.name for backend in self.backends if backend.unavailable]
        for pattern in options.targets:
            if plans and not named(pattern) and pattern.partition("/")[0].casefold() not in unavailable:
                raise unknown_name("target", pattern, [plan.target.name for plan in plans])
        if options.targets:
            return [plan for plan in plans if any(plan in named(pattern) for pattern in options.targets)]
        chosen = [plan for plan in plans if plan.scope.selected and not plan.target.spec.on_request]
        chosen = [plan for plan in chosen if plan.scope.searched or not options.search]
        for pattern in options.required:
            chosen += [] if set(named(pattern)) & set(chosen) else named(pattern)[:1]
        return chosen

    def _allows(self, case: Case) -> bool:
        return self._selects(case) and case.dtype in (self.options.dtypes or [case.dtype])

    def _selects(self, case: Case) -> bool:
        return not self._keys or not self._keys.isdisjoint((case.subject.key, *case.blueprint.graph.ops))

    @functools.cached_property
    def _keys(self) -> frozenset[str]:
        """Of the subjects that --op names."""
        named = by_name()
        return frozenset(named[name].key for name in self.options.ops)

    @functools.cached_property
    def _positions(self) -> dict[Case, int]:
        return {case: position for position, case in enumerate(self.cases)}

    @functools.cached_property
    def _shards(self) -> Shards:
        tiers = {cost: scope_of(self.options.profile, speed).tier for cost, speed in SPEEDS.items()}
        return Shards(self.cases, self.options.shard[1] if self.options.shard else 1, tiers)
