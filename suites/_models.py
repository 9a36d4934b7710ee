"""Which models a site gets in each profile."""

import functools
from collections.abc import Iterator

from dlconform._catalog.cases import Case
from dlconform._catalog.registry import SUBJECTS, Subject
from dlconform._catalog.variants import Variant
from dlconform._interface import Cost
from dlconform._parts import part
from dlconform._run.jobs import Site
from dlconform._run.plan import Plan

_STANDARD = {Cost.MEDIUM: ("VGG16", "ResidualBlock", "TransformerBlock"), Cost.HIGH: ("ResidualBlock",)}


def models(plan: Plan, site: Site) -> Iterator[Case]:
    """Every model's cases on a site: in float64 too on a plain target, and in `full` on all but the dearest."""
    affordable = plan.profile == "full" and site.target.cost is not Cost.HIGH
    both = affordable or (plan.profile != "quick" and site.baseline is None)
    for subject in SUBJECTS.values():
        if subject.kind != "model" or not _gets(plan, site, subject):
            continue
        for position, base in enumerate(subject.samples if plan.profile == "full" else subject.samples[:1]):
            if "large" not in base.traits:
                dtypes = ("float32", "float64") if both else ("float32",)
                yield from (plan.case(subject.name, dtype, position) for dtype in dtypes)
            elif site.is_plain and subject.name in (plan.options.ops or [subject.name]):
                yield plan.case(subject.name, "float32", position)


def sites_up_to(plan: Plan, cost: Cost) -> list[Site]:
    """None in `quick` and all in `full`. Otherwise the plain ones, and the others that are no dearer than `cost`."""
    if plan.profile != "standard":
        return plan.sites if plan.profile == "full" else []
    affordable = list(Cost)[: list(Cost).index(cost) + 1]
    return [site for site in plan.sites if site.baseline is None or site.target.cost in affordable]


@functools.cache
def in_variant(name: str, variant: Variant) -> Case:
    return Case(SUBJECTS[name], SUBJECTS[name].samples[0], variant=variant)


def _gets(plan: Plan, site: Site, subject: Subject) -> bool:
    """A model that the user brought, or named with --op, runs everywhere."""
    shipped = subject.function.__module__.startswith(part("fixtures").__name__)
    if plan.profile == "full" or not shipped or subject.name in plan.options.ops:
        return True
    if plan.profile == "quick":
        return site.baseline is None and subject.name == "MLP"
    return site.baseline is None or site.target.cost is Cost.LOW or subject.name in _STANDARD[site.target.cost]
