"""The marks that make a pytest function a check, and the checks that they stand for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._known.entry import Situation
from dlconform._known.support import is_expected
from dlconform._model.errors import UsageError
from dlconform._model.result import SUITES
from dlconform._model.target import Capability
from dlconform._pytest.selection import TargetPlan

CaseSource = Case | Sequence[Case] | Callable[[TargetPlan], Iterable[Case]]
ValueSource = Mapping[str, Any] | Callable[[TargetPlan, Case], Mapping[str, Any]]


def cases(source: CaseSource, on: str = "") -> pytest.MarkDecorator:
    """Run the check on each of these cases, on each target for which the profile table's row `on` is true.

    `source` may be a function of the target's plan. Without `on`, every selected target gets the check.
    """
    return pytest.mark.cases.with_args(source, on)


def each(argument: str, source: ValueSource) -> pytest.MarkDecorator:
    """Run the check once for each value, by its label in the id. `source` may be a function of the plan and the case.

    A value with an attribute `needs` adds those capabilities to what the check needs.
    """
    return pytest.mark.each.with_args(argument, source)


def needs(*capabilities: Capability) -> pytest.MarkDecorator:
    """Without these capabilities the check is `unsupported`."""
    return pytest.mark.needs.with_args(*capabilities)


@dataclass(frozen=True, eq=False, slots=True)
class Check:
    """One test function on one case and one target. It gives one result."""

    suite: str
    name: str
    plan: TargetPlan
    case: Case
    label: str = ""
    """Tells apart a function's checks on one case and target, such as by route."""
    needs: tuple[Capability, ...] = ()

    @property
    def target(self) -> BackendTarget:
        return self.plan.target

    @property
    def id(self) -> str:
        which = ":".join(filter(None, ["" if self.name == self.suite else self.name, self.label]))
        return "/".join(filter(None, [self.suite, which, self.case.id])) + f"@{self.target.name}"

    @property
    def lacks(self) -> str:
        return self.target.lacks(self.case, self.needs)

    @property
    def should_run(self) -> bool:
        """Whether the target declares what the check needs, and is not known to refuse it."""
        return not self.lacks and is_expected(self.target, self.case)

    def situation(self, target: BackendTarget | None = None) -> Situation:
        return Situation(self.suite, self.name, self.label, (target or self.target).name, self.case)


def checks_of(function: pytest.Function, plans: Iterable[TargetPlan]) -> Iterator[tuple[Check, list[Any]]]:
    """Each check of a function that has the mark `cases`, with the values of its `each` arguments."""
    suites = [mark.name for mark in function.iter_markers() if mark.name in SUITES]
    if len(suites) != 1:
        raise UsageError(f"{function.name} needs one suite's mark, out of {', '.join(SUITES)}")
    source, on = next(function.iter_markers("cases")).args
    required = tuple(capability for mark in function.iter_markers("needs") for capability in mark.args)
    name, options = function.name.removeprefix("test_"), list(each_arguments(function).values())
    for plan in (plan for plan in plans if not on or getattr(plan.scope, on)):
        for case in source(plan) if callable(source) else [source] if isinstance(source, Case) else source:
            choices = [(option(plan, case) if callable(option) else option).items() for option in options]
            for chosen in itertools.product(*choices):
                label, values = ":".join(label for label, _ in chosen), [value for _, value in chosen]
                further = (capability for value in values for capability in getattr(value, "needs", ()))
                check = Check(suites[0], name, plan, case, label, (*required, *further))
                if plan.target.applies(case, check.needs):
                    yield check, values


def each_arguments(function: pytest.Function) -> dict[str, ValueSource]:
    """In the order in which the decorators are written."""
    return dict(mark.args for mark in reversed(list(function.iter_markers("each"))))
