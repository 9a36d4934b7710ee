"""Weights, ties, buffers and optimizer state stay in step through training, a move, and save and load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dlconform._catalog.cases import Case
from dlconform._interface import Capability, Optimizer, Reach, Route
from dlconform._judge.diagnosis import Finding
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, Site, check
from dlconform._run.plan import Plan

from ._jobs import on_every_route, replicated, sites, tiny_net
from ._life import ADAM, SGD, Life

_EVENTS = {"as-built": (), "move": (Capability.MOVE,), "reload": (Capability.SAVE,)}


def _undergo(life: Life, event: str) -> Life:
    if event == "move":
        life.move()
    elif event == "reload":
        life.save()
        life = life.reloaded()
    life.verify()
    return life


def _after_each_event(site: Site, case: Case) -> Iterator[Job]:
    return (Job(site, case, event, (event,), needs) for event, needs in _EVENTS.items())


def _routes_to_all(site: Site) -> list[Route]:
    alone = not site.has(Capability.REPLICAS)
    return [route for route in site.target.routes if alone or route.reach is not Reach.LOCAL]


def on_replicas(plan: Plan) -> Iterator[Job]:
    return (Job(site, tiny_net(), each.kind, (each,)) for site in replicated(plan) for each in (SGD, ADAM))


@check("weight_sync", on_replicas, Capability.WEIGHTS, Capability.STEP)
def test_replicated_steps(bench: Bench, optimizer: Optimizer) -> None:
    """Replicas that share out a batch make the step that one device would, and all end up with its result."""
    life = Life(bench)
    life.optimizer = optimizer
    life.verify()
    for _ in range(3):
        life.step()
        life.verify()


@check("weight_sync", on_every_route, Capability.WEIGHTS, Capability.STEP)
def test_write_between_steps(bench: Bench, routes: Sequence[Route]) -> None:
    """An optimizer goes on from the written weights, and not from a copy of its own."""
    life = Life(bench)
    life.step()
    for route in routes:
        life.deliver(life.draw(["fc1_w", "fc3_b"]), route)
        life.step()
        life.verify()
        life.reunite()


def with_optimizer_state(plan: Plan) -> Iterator[Job]:
    for site in sites(plan):
        for event in ("move", "reload"):
            for each in (SGD, ADAM):
                yield Job(site, tiny_net(), f"{event}:{each.kind}", (event, each), _EVENTS[event])


@check("weight_sync", with_optimizer_state, Capability.WEIGHTS, Capability.STEP)
def test_optimizer_state(bench: Bench, event: str, optimizer: Optimizer) -> None:
    """Training goes on as if nothing had happened; also after the move back, or a load into the same model."""
    life = Life(bench)
    life.optimizer = optimizer
    life.step()
    life.step()
    life = _undergo(life, event)
    life.step()
    (life.move if event == "move" else life.load)()
    life.step()
    life.verify()


def with_ties(plan: Plan) -> Iterator[Job]:
    for site in sites(plan):
        yield from _after_each_event(site, tiny_net(tied=True))
        if site.baseline is None and plan.profile == "full":
            yield from _after_each_event(site, plan.case("TransformerBlock"))


@check("weight_sync", with_ties, Capability.WEIGHTS)
def test_tied_weights(bench: Bench, event: str) -> None:
    """One write reaches every layer that shares the weight, and one step adds up their gradients."""
    life = Life(bench)
    life.verify()
    life = _undergo(life, event)
    for route in _routes_to_all(bench.site):
        life.deliver(life.draw(life.tied), route)
    if bench.site.has(Capability.STEP):
        life.step()
        life.verify()


def with_buffers(plan: Plan) -> Iterator[Job]:
    return (job for site in sites(plan) for job in _after_each_event(site, plan.case("ResidualBlock")))


@check("weight_sync", with_buffers, Capability.WEIGHTS, Capability.INFERENCE)
def test_buffers(bench: Bench, event: str) -> None:
    """Running statistics travel with the weights, and can be written like them."""
    life = Life(bench)
    life.verify()
    life = _undergo(life, event)
    for route in _routes_to_all(bench.site)[: None if event == "as-built" else 1]:
        life.deliver(life.draw(life.graph.buffers), route)


def with_replicated_buffers(plan: Plan) -> Iterator[Job]:
    return (Job(site, plan.case("ResidualBlock")) for site in replicated(plan))


@check("weight_sync", with_replicated_buffers, Capability.WEIGHTS, Capability.STEP, Capability.INFERENCE)
def test_replicated_statistics(bench: Bench) -> None:
    """Replicas see different shares of a batch. After training, they still all predict as a read says."""
    life = Life(bench)
    for _ in range(2):
        life.history.append("sgd step")
        life.executor.step(replace(life.trial.call, wrt=life.graph.params), SGD)
    first, *others = life.executor.read()
    if idle := [name for name in life.graph.buffers if np.array_equal(first[name], life.weights[name])]:
        life.fail([Finding("stale-weights", f"{name} was not updated", name) for name in idle], first, 0)
    life.record(first)
    life.verify()
    apart = any(not np.array_equal(first[name], other[name]) for other in others for name in life.graph.buffers)
    bench.notes["replicas' statistics"] = "made equal by the next forward pass" if apart else "equal after each step"
