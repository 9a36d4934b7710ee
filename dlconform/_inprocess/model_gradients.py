"""Judges a model's gradients: that each arrives, that it is the slope of the output, and which module is wrong."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dlconform._compare.differences.dense import DenseDifferences
from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.blame import Blame, blame
from dlconform._inprocess.causes import HARMLESS, CauseSearch
from dlconform._inprocess.intent import Globs, surrogate_comparison
from dlconform._inprocess.local import local_faults
from dlconform._inprocess.points import Point, off_special_values
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector
from dlconform._inprocess.weights import CACHED, is_ignored_by_forward, stale_weights
from dlconform._model.mismatch import Mismatch

WORK = 1e10
"""Divided by a model's size, the number of forward passes after which tensors are no longer told apart."""
_FEWEST_PASSES, _MOST_PASSES = 100, 1500
_MOST_FAILURES = 16
_SHARP_ENOUGH = 0.01


@dataclass
class ModelGradients:
    plain: TrustedReference
    collector: ResultCollector
    wanted: Collection[str]
    """The tensors whose gradients training needs. An input that nobody marked may be a mask or a label."""
    surrogate: Globs

    def check(self, names: Sequence[str]) -> None:
        program, collector = self.plain.function, self.collector
        assert isinstance(program, Program) and program.handle
        names = [name for name in names if self._is_finite(name)]
        if not names:
            return
        ordinary = off_special_values(self.plain)
        flowing = [name for name in names if ordinary.gradient(name).any()]
        surrogates = [name for name in flowing if self.surrogate.match(name)]
        judged = [name for name in flowing if name not in surrogates and np.isfinite(ordinary.gradient(name)).all()]
        search = _Search.finished(Point.smooth(ordinary, judged), judged, collector.subject, self.surrogate)
        for module, mismatch in search.modules.items():
            collector.add(f"backward:{module}", mismatch, notes={"module": module})
        comparisons = search.comparisons | {
            name: surrogate_comparison(name, ordinary.gradient(name)) for name in surrogates
        }
        wrong = [name for name, comparison in comparisons.items() if comparison.mismatch]
        dead = [name for name in names if not self.plain.gradient(name).any() and name not in wrong]
        assert isinstance(ordinary.function, Program)
        self._explain_dead(dead, CauseSearch(program, self.plain.run, ordinary.function), search.differences, flowing)
        # The last to be computed comes first, since it is the nearest to the fault.
        for name in (*wrong, *(name for name in names if name not in wrong and name not in dead)):
            if name in wrong and name in program.handle.parameters and is_ignored_by_forward(ordinary.function, name):
                collector.add(f"write:{name}", stale_weights(name), cause=CACHED, suite="weight_sync")
            elif name in comparisons:
                notes = {"module": search.owners[name]} if name in wrong and name in search.owners else {}
                collector.add_gradient(name, comparisons[name], search.differences.is_negligible(name), notes=notes)
            else:
                collector.add_unjudged(name, list(search.modules))

    def _is_finite(self, name: str) -> bool:
        bad = ~np.isfinite(self.plain.gradient(name))
        if bad.any():
            mismatch = Mismatch(
                "non-finite", f"d/d{name} has {bad.sum()} of {bad.size} elements that are NaN or infinite"
            )
            self.collector.add(f"d/d{name}", mismatch, outcome="fail" if name in self.wanted else "void")
        return not bad.any()

    def _explain_dead(
        self, names: Sequence[str], search: CauseSearch, differences: DenseDifferences, flowing: Collection[str]
    ) -> None:
        least = min(self.plain.precision.relative, 1e-5)

        def has_slope(name: str) -> bool:
            return name not in flowing and differences.has_slope(name, least)

        causes = {}
        for name in names:
            search.program.progress.stage(f"why {name} has no gradient")
            causes[name] = search.cause(name, functools.partial(has_slope, name))
        cut = [name for name, cause in causes.items() if cause.name == "detached" and name in self.wanted]
        found = blame(differences, cut, self.collector.subject) if cut else None
        lost_in = next((each for each in found.wrong if each.module), None) if found else None
        for name, cause in causes.items():
            kind, state = ("missing", "None") if self.plain.run.gradients[name] is None else ("zero", "all zeros")
            notes = {"module": lost_in.module} if lost_in and name in cut else {}
            self.collector.add(
                f"d/d{name}",
                Mismatch(f"{kind}-gradient", f"d/d{name} is {state}"),
                cause=replace(cause, why=f"{cause.why} in {lost_in.label}") if lost_in and notes else cause,
                outcome="fail" if name in self.wanted and cause.name not in HARMLESS else "void",
                notes=notes,
            )


class _Search:
    """Finds the wrong tensors by testing groups. A tensor that it leaves unjudged is behind a fault that it found."""

    def __init__(self, point: Point, subject: str, surrogate: Globs) -> None:
        self.differences, self._point, self._subject, self._surrogate = point.differences, point, subject, surrogate
        self.comparisons: dict[str, GradientComparison] = {}
        self.modules: dict[str, Mismatch] = {}
        self.owners: dict[str, str] = {}
        """The wrong module that a tensor belongs to."""
        program = point.own.function
        assert isinstance(program, Program) and program.handle
        self._progress, parameters = program.progress, set(program.handle.parameters)
        # An input's element is used many times, as by each filter of each convolution.
        size = sum(value.size * (1 if name in parameters else 200) for name, value in program.values.items())
        self._passes = min(max(WORK / size, _FEWEST_PASSES), _MOST_PASSES) if WORK else 0
        self._failures = 0

    @classmethod
    def finished(cls, point: Point, names: Sequence[str], subject: str, surrogate: Globs) -> "_Search":
        search = cls(point, subject, surrogate)
        suspects = search._screen(names)
        if suspects and point.is_widened and point.differences.swallows_small_steps(suspects):
            return cls.finished(Point(point.own, widen=False), names, subject, surrogate)
        if suspects:
            search._progress.stage("looking for the module that is wrong")
            search._charge(suspects, blame(point.differences, suspects, subject))
        elif point.differences.sharp:
            search._look_closer([name for name in names if not point.differences.is_faint(name)])
        if not (point.differences.sharp or search.modules or search._failures):
            search._look_inside(names)
        for name in names:
            if name in search.comparisons and not search.comparisons[name].mismatch:
                search.comparisons[name] = point.as_trained(name, search.comparisons.pop(name))
        return search

    def _screen(self, names: Sequence[str]) -> list[str]:
        """Records the groups that are right, and returns the other tensors."""
        suspects: list[str] = []
        for group in self._groups(names):
            self._progress.stage(f"d/d{group[0]}" if len(group) == 1 else f"{len(group)} gradients at once")
            enough = not self.differences.sharp and len(suspects) >= _MOST_FAILURES
            if enough or not self._holds(group):
                suspects += group
        return suspects

    def _groups(self, names: Sequence[str]) -> Iterator[list[str]]:
        differences = self.differences
        negligible = [name for name in names if differences.is_faint(name) and differences.is_negligible(name)]
        rest = [name for name in names if name not in negligible]
        # Outside float64, a shared direction blurs each tensor's share, so it is for those that the work leaves over.
        while rest and not differences.sharp and (differences.evaluations < self._passes or len(rest) == len(names)):
            yield [rest.pop(0)]
        strong = [name for name in rest if not differences.is_faint(name)]
        faint = [name for name in rest if name not in strong]
        yield from filter(None, [strong, *([[name] for name in faint] if differences.sharp else [faint]), negligible])

    def _holds(self, names: Sequence[str]) -> bool:
        found = self.differences.compare(names)
        if found is None:
            return False
        undecided = found.is_undecided and not all(map(self.differences.is_negligible, names))
        if undecided and len(names) > 1 and self.differences.evaluations < self._passes:
            return False
        self.comparisons.update(dict.fromkeys(names, found))
        return True

    def _look_closer(self, names: Sequence[str]) -> None:
        """A fault on a weak path, such as that of attention's queries at the start, barely shows in any parameter."""
        if names and (miss := self.differences.slight_miss(names)) is not None:
            found = blame(self.differences, names, self._subject, miss)
            for each in found.wrong if found else ():
                if each.module and not self._surrogate.match(each.module, within=True):
                    self.modules[each.module] = each.mismatch()

    def _look_inside(self, names: Sequence[str]) -> None:
        """Without float64, a whole model's kinks or a scalar loss blur differences. One module alone is seldom so."""
        judged = [found for name, found in self.comparisons.items() if not self.differences.is_negligible(name)]
        if max((found.resolution for found in judged), default=0.0) > _SHARP_ENOUGH:
            for fault in local_faults(self.differences, names, self._surrogate, max(self._passes, _FEWEST_PASSES)):
                self.modules[fault.module] = fault.mismatch
                self.owners.update(dict.fromkeys(fault.parameters, fault.module))
                self.comparisons.update({name: GradientComparison(each) for name, each in fault.parameters.items()})

    def _charge(self, suspects: list[str], found: Blame | None) -> None:
        wrong = found.wrong if found else []
        declared = [each for each in wrong if self._surrogate.match(each.module, within=True)]
        wrong = [each for each in wrong if not any(each is other for other in declared)]
        if found and declared and not wrong:
            for name in suspects:
                resolution = found.resolutions.get(name, np.inf)
                self.comparisons[name] = GradientComparison(None, resolution, resolution, "module by module")
            return
        if not (found and wrong and all(each.module for each in wrong)):
            self._bisect(suspects)
            return
        for each in wrong:
            self.modules[each.module] = each.mismatch()
            self.owners.update(dict.fromkeys(each.parameters, each.module))
        self._failures += 1
        self._bisect(list(self.owners))
        others = [name for name in suspects if name not in self.owners and not self.differences.is_faint(name)]
        after = [name for name in others if name in found.after]
        if not (others and self._holds(others)) and after:
            self._holds(after)

    def _bisect(self, names: Sequence[str]) -> None:
        left = self._passes - self.differences.evaluations
        found_one = any(comparison.mismatch for comparison in self.comparisons.values())
        if not names or self._failures > _MOST_FAILURES or (found_one and left < 0) or self._holds(names):
            return
        if len(names) > 1:
            self._bisect(names[len(names) // 2 :])
            self._bisect(names[: len(names) // 2])
        elif self.differences.compare(names) is None:
            self._progress.stage(f"diagnosing d/d{names[0]}")
            narrow = self._failures < 3 and left > 4 * _FEWEST_PASSES
            self.comparisons[names[0]] = GradientComparison(self.differences.explain(names[0], narrow))
            self._failures += 1
