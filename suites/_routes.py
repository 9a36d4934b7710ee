"""The small model that the checks of weights use, and the routes by which they write to it."""

import functools
from collections.abc import Sequence
from typing import Any

from dlconform.adapter import Capability, Reach, Route, Target
from dlconform.catalog import sample
from dlconform.testing import SUBJECTS, Case, TargetPlan


@functools.cache
def tiny_net(batch: int = 4, **attrs: Any) -> Case:
    return Case(SUBJECTS["TinyNet"], sample((batch, 2, 3, 3), **attrs))


def by_route(plan: TargetPlan, routes: Sequence[Route]) -> dict[str, Sequence[Route]]:
    """A check for each route. Where a new executor is slow to build, one check takes them all in turn."""
    if len(routes) == 1 or (routes and plan.scope.route_by_route):
        return {route.name: [route] for route in routes}
    return {"every-route": routes} if routes or not plan.target.has(Capability.WEIGHTS) else {}


def every_route(plan: TargetPlan, case: Case) -> dict[str, Sequence[Route]]:
    return by_route(plan, plan.target.spec.routes)


def widest_route(target: Target) -> Route:
    """The first of the routes that reach the most replicas."""
    return min(target.routes, key=lambda route: list(Reach).index(route.reach))
