"""A write of the wrong shape, or to an unknown name, is refused and leaves the weights as they were."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dlconform._graph import Array
from dlconform._interface import Capability, Cost, Route, Unsupported
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding, Suspect
from dlconform._judge.oracle import Tensors
from dlconform._judge.verdict import compare
from dlconform._remote.process import Raised
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._jobs import by_route, on_every_route, sites, tiny_net
from ._twin import Twin

_VICTIM, _BYSTANDER = "fc1_w", "conv_w"


def on_routes_that_match_names(plan: Plan) -> Iterator[Job]:
    for site in sites(plan):
        yield from by_route(plan, site, tiny_net(), [route for route in site.target.routes if route.by_name])


def on_bulk_routes(plan: Plan) -> Iterator[Job]:
    for site in sites(plan):
        for route in site.target.routes if plan.profile == "full" or site.target.cost is Cost.LOW else ():
            faults = ["wrong-shape"] * route.bulk + ["unknown-name"] * (route.bulk and route.by_name)
            yield from (Job(site, tiny_net(), f"{route.name}:{fault}", (route, fault)) for fault in faults)


@check("weight_sync", on_every_route, Capability.WEIGHTS)
def test_wrong_shape(bench: Bench, routes: Sequence[Route]) -> None:
    """Only a shape that broadcasts may be taken, and must then be broadcast."""
    twin, excuses = Twin(bench), []
    twin.verify()
    for route in routes:
        value = twin.draw([_VICTIM])[_VICTIM]
        try:
            for wrong in (np.concatenate([value, value[:1]]), value[:-1], value.T.copy(), value.ravel()):
                _assert_refused(twin, {_VICTIM: wrong}, route, f"{_VICTIM} of shape {wrong.shape}")
            _write_one_row(twin, value, route)
        except Unsupported as excuse:
            excuses.append(excuse)
    if len(excuses) == len(routes):
        raise excuses[0]


@check("weight_sync", on_routes_that_match_names, Capability.WEIGHTS)
def test_unknown_name(bench: Bench, routes: Sequence[Route]) -> None:
    twin = Twin(bench)
    twin.verify()
    for route in routes:
        value = twin.draw([_VICTIM])[_VICTIM]
        for name in (f"{_VICTIM}x", _VICTIM[:-1], "fc1"):
            _assert_refused(twin, {name: value}, route, f"the unknown {name}")


@check("weight_sync", on_bulk_routes, Capability.WEIGHTS)
def test_refused_whole(bench: Bench, route: Route, fault: str) -> None:
    """Where one call takes a right weight and a wrong one, it takes neither."""
    twin = Twin(bench)
    right, value = twin.draw([_BYSTANDER]), twin.weights[_VICTIM]
    wrong = {_VICTIM: value[:-1]} if fault == "wrong-shape" else {"unknown": value}
    if not _is_refused(twin, {**right, **wrong}, route, f"{_BYSTANDER} and one weight of {fault.replace('-', ' ')}"):
        _fail_as_taken(twin, wrong)
    first = twin.executor.read()[0]
    half_done = Suspect("wrong-value", Bounds.exactly(right[_BYSTANDER]), "the refused write was carried out in part")
    if finding := compare(_BYSTANDER, first[_BYSTANDER], Bounds.exactly(twin.weights[_BYSTANDER]), [half_done]):
        twin.fail([replace(finding, key=("weights", _BYSTANDER))], first, 0)
    twin.verify()


def _is_refused(twin: Twin, values: Tensors, route: Route, what: str) -> bool:
    twin.history = [f"write {what} by {route.name}"]
    try:
        twin.executor.write(values, route.name)
    except Raised:
        twin.history.append("it is refused")
        return True
    return False


def _assert_refused(twin: Twin, values: Tensors, route: Route, what: str) -> None:
    if not _is_refused(twin, values, route, what):
        _fail_as_taken(twin, values)
    twin.verify()


def _fail_as_taken(twin: Twin, values: Tensors) -> None:
    if _VICTIM in values:
        twin.fail([Finding("wrong-shape", f"no error is raised, and its shape is {twin.weights[_VICTIM].shape}")])
    twin.fail([Finding("stale-weights", "no error is raised, and no weight has that name")])


def _write_one_row(twin: Twin, value: Array, route: Route) -> None:
    if not _is_refused(twin, {_VICTIM: value[:1]}, route, f"one row as {_VICTIM}"):
        twin.record({_VICTIM: np.broadcast_to(value[:1], value.shape)}, route.reach)
        twin.bench.notes[f"one row by {route.name}"] = "is broadcast"
    twin.verify()
