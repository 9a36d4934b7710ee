"""A write shows in every replica's forward output, as far as its route promises."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dlconform._graph import Array
from dlconform._interface import Capability, Cost, Reach, Route
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._jobs import by_route, sites, tiny_net, widest_route
from ._twin import Twin

_FILL = 0.125


def on_every_target(plan: Plan) -> Iterator[Job]:
    for site in plan.sites:
        jobs = list(by_route(plan, site, tiny_net()))
        yield from jobs[:1] if plan.profile == "quick" else jobs


@check("weight_sync", on_every_target, Capability.WEIGHTS)
def test_write_after_run(bench: Bench, routes: Sequence[Route]) -> None:
    """The first run compiles, and fills whatever caches the weights. Then all are written, a layer's, and one."""
    twin = Twin(bench, gradients=not bench.site.target.arithmetic)
    if bench.site.has(Capability.INFERENCE) and (bench.site.target.cost is not Cost.HIGH or bench.profile == "full"):
        twin.probes.append(replace(twin.trial.call, training=False, cotangents={}, wrt=()))
    twin.verify()
    for route in routes:
        for names in (None, ["fc2_w", "fc2_b"], ["conv_w"]):
            twin.deliver(twin.draw(names), route)
        if route.reach is Reach.LOCAL:
            twin.reunite()
        twin.verify()
        twin.history.clear()


def on_deep_network(plan: Plan) -> Iterator[Job]:
    """In `standard`, where there can be a second copy, and on plain targets by one route."""
    case = plan.case("VGG16")
    for site in sites(plan, dear=True):
        has_copies = site.target.hardware or site.has(Capability.REPLICAS)
        if plan.profile == "full" or (has_copies and site.target.cost is Cost.LOW):
            yield from by_route(plan, site, case)
        elif has_copies or site.baseline is None:
            yield from by_route(plan, site, case, [widest_route(site)] if site.target.routes else [])


@check("weight_sync", on_deep_network, Capability.WEIGHTS)
def test_two_copies(bench: Bench, routes: Sequence[Route]) -> None:
    """What is written on the host reaches every layer of a device's own copy of a VGG-16.

    With all weights zero, every layer gives 0 and the softmax is uniform. With biases of one, they give 1.
    """
    twin = Twin(bench)
    zeros = {name: np.zeros_like(value) for name, value in twin.weights.items()}
    ones = {name: value + 1 for name, value in zeros.items() if name.endswith("_b")}
    twin.verify()
    for route in routes:
        for what, values in (("zeros", zeros), ("biases of one", ones)):
            some = {name: value for name, value in values.items() if name.startswith(("conv3_2", "fc7"))}
            twin.deliver(some, route, f"{what} to conv3_2 and fc7")
            twin.deliver(values, route, f"{what} to all layers")
        if route is not routes[-1]:
            twin.deliver(twin.trial.params, widest_route(bench.site))
            twin.history.clear()


def on_each_site(plan: Plan) -> Iterator[Job]:
    return (Job(site, tiny_net()) for site in sites(plan))


@check("weight_sync", on_each_site, Capability.WEIGHTS)
def test_layer_parameters(bench: Bench) -> None:
    """Each layer gives its own parameters, as written. One that has none says so, and does not crash."""
    twin = Twin(bench)
    twin.write(twin.draw(), widest_route(bench.site))
    for node in twin.graph.nodes:
        own = [twin.weights[name] for name in node.inputs if name in twin.weights]
        answer = twin.executor.call("layer_params", node.name)
        if len(answer) != len(own):
            bench.fail("wrong-shape", f"{node.name} ({node.op}) gives {len(answer)} parameter(s), and has {len(own)}")
        if not _same_values(answer, own):
            was = [twin.trial.params[name] for name in node.inputs if name in twin.weights]
            diagnosis = "stale-weights" if _same_values(answer, was) else "wrong-value"
            bench.fail(diagnosis, f"the parameters that {node.name} ({node.op}) gives are not those just written")


@check("weight_sync", on_each_site, Capability.WEIGHTS)
def test_copies_or_views(bench: Bench) -> None:
    """A read may be either, but wholly so: what it shows, and what the model computes with, never part."""
    twin, names = Twin(bench), ["fc1_w", "fc1_b"]
    twin.verify()
    old = twin.executor.keep("fc1")
    twin.deliver(twin.draw(names), widest_route(bench.site))
    kept = bench.request("kept")
    follows = _same_values(kept, [twin.weights[name] for name in names])
    if not (follows or _same_values(kept, old)):
        bench.fail("wrong-value", "after a write, arrays that were read before it hold neither the old nor new values")

    twin.executor.keep("fc1")
    twin.history.append("fill the arrays that a read gave")
    writable = all((array == _FILL).all() for array in bench.request("kept", _FILL))
    first, *others = twin.executor.read()
    filled = {name: first[name] for name in names if (first[name] == _FILL).all()}
    twin.record(filled, Reach.LOCAL)
    twin.held[1:] = [None] * len(others)
    twin.verify()
    kind = "views" if filled else "read-only" if not writable else "copies"
    bench.notes["reads"] = f"{kind}, which {'show' if follows else 'do not show'} a later write"


def _same_values(one: Sequence[Array], other: Sequence[Array]) -> bool:
    """In any order and layout, which are the framework's to choose."""
    left, right = (sorted(np.sort(array, axis=None).tolist() for array in arrays) for arrays in (one, other))
    return left == right
