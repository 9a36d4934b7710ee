"""Which sites and routes the checks of stored weights get in each profile."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from dlconform._catalog import sample
from dlconform._catalog.cases import Case
from dlconform._catalog.registry import SUBJECTS
from dlconform._interface import Capability, Cost, Reach, Route
from dlconform._run.jobs import Job, Site
from dlconform._run.plan import Plan


@functools.cache
def tiny_net(batch: int = 4, **attrs: Any) -> Case:
    return Case(SUBJECTS["TinyNet"], sample((batch, 2, 3, 3), **attrs))


def sites(plan: Plan, *, dear: bool = False) -> list[Site]:
    """Those that keep weights in a way of their own, or in `full` all. Those of high cost only if `dear`, or in `full`.

    Modes in a coarser arithmetic are left to the write check: their budgets are too wide to follow training.
    """
    exact = [site for site in plan.sites if not site.target.arithmetic]
    if plan.profile != "standard":
        return exact if plan.profile == "full" else []
    return [site for site in exact if _keeps_weights_its_own_way(site) and (dear or site.target.cost is not Cost.HIGH)]


def replicated(plan: Plan) -> list[Site]:
    return [site for site in sites(plan, dear=True) if site.has(Capability.REPLICAS)]


def by_route(plan: Plan, site: Site, case: Case, routes: Sequence[Route] | None = None) -> Iterator[Job]:
    """A job for each route. Where a new executor is dear, one job takes them all in turn."""
    routes = site.target.routes if routes is None else routes
    if len(routes) == 1 or (routes and (site.target.cost is Cost.LOW or plan.profile == "full")):
        yield from (Job(site, case, route.name, ([route],)) for route in routes)
    elif routes or not site.has(Capability.WEIGHTS):
        yield Job(site, case, "every-route", (routes,))


def on_every_route(plan: Plan) -> Iterator[Job]:
    return (job for site in sites(plan) for job in by_route(plan, site, tiny_net()))


def widest_route(site: Site) -> Route:
    """The first of those that reach furthest."""
    return min(site.target.routes, key=lambda route: list(Reach).index(route.reach))


def _keeps_weights_its_own_way(site: Site) -> bool:
    """False for what only swaps the kernels of the plain target, which a mode that cannot move or replicate does."""
    plain = site.baseline
    if plain is None or site.target.hardware or site.has(Capability.REPLICAS):
        return True
    # A second CPU device is where the plain target's moves go.
    if site.target.environment or site.repeats_kernels:
        return False
    return site.has(Capability.MOVE) or site.target.routes != plain.target.routes
