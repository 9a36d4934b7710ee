"""Written and trained weights reach every replica, and survive moves, saves and loads."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pytest

from dlconform.adapter import Array, Capability, Optimizer, Reach, Route, Unsupported
from dlconform.testing import (
    Case,
    Cause,
    Key,
    LiveTarget,
    Mismatch,
    Scope,
    Suspect,
    TargetPlan,
    Tolerance,
    case_of,
    cases,
    compare,
    each,
    fail,
    generator,
    needs,
    note,
)

from ._model import Model
from ._refusals import VICTIM, assert_refused, fail_as_taken, is_refused, write_one_row
from ._routes import by_route, every_route, tiny_net, widest_route
from ._sequences import assert_sequence, draw_actions, kinds_of_action
from ._training import ADAM, OPTIMIZERS, SGD, TrainedModel

pytestmark = pytest.mark.weight_sync

_FILL = 0.125
_BYSTANDER = "conv_w"
_SEQUENCE_LENGTH = 20
# A fault of one action ends every sequence that has it, and would hide the faults of the others.
_LEFT_OUT = ("", "move", "", "step", "move", "load")


class Transition(enum.Enum):
    """What happens to a model before it is checked. The value is the capabilities that this needs."""

    AS_BUILT = ()
    MOVE = (Capability.MOVE,)
    RELOAD = (Capability.SAVE,)

    @property
    def needs(self) -> tuple[Capability, ...]:
        return tuple(self.value)

    def apply(self, model: TrainedModel) -> TrainedModel:
        if self is Transition.MOVE:
            model.move()
        elif self is Transition.RELOAD:
            model.save()
            model = model.reloaded()
        model.verify()
        return model


_CHANGES = {"move": Transition.MOVE, "reload": Transition.RELOAD}
_TRANSITIONS = {"as-built": Transition.AS_BUILT, **_CHANGES}


@cases(tiny_net())
@each("routes", lambda plan, case: dict([*every_route(plan, case).items()][: plan.scope.write_checks]))
@needs(Capability.WEIGHTS)
def test_write_after_run(target: LiveTarget, case: Case, scope: Scope, routes: Sequence[Route]) -> None:
    """The first run compiles, and fills whatever caches the weights. Then all are written, a layer's, and one."""
    model = Model(target, case, gradients=not target.spec.arithmetic)
    if target.has(Capability.INFERENCE) and scope.inference:
        model.probes.append(replace(model.concrete.call, training=False, cotangents={}, wrt=()))
    model.verify()
    for route in routes:
        for names in (None, ["fc2_w", "fc2_b"], ["conv_w"]):
            model.deliver(model.draw(names), route)
        if route.reach is Reach.LOCAL:
            model.reunite()
        model.verify()
        model.history.clear()


def _deep_routes(plan: TargetPlan, case: Case) -> dict[str, Sequence[Route]]:
    routes = plan.target.spec.routes
    return by_route(plan, [widest_route(plan.target.spec)] if routes and plan.scope.deep_routes == "widest" else routes)


@cases(case_of("VGG16"), on="deep_routes")
@each("routes", _deep_routes)
@needs(Capability.WEIGHTS)
def test_two_copies(target: LiveTarget, case: Case, routes: Sequence[Route]) -> None:
    """What is written on the host reaches every layer of a device's own copy of a VGG-16.

    With all weights zero, every layer gives 0 and the softmax is uniform. With biases of one, they give 1.
    """
    model = Model(target, case)
    zeros = {name: np.zeros_like(value) for name, value in model.weights.items()}
    ones = {name: value + 1 for name, value in zeros.items() if name.endswith("_b")}
    model.verify()
    for route in routes:
        for what, values in (("zeros", zeros), ("biases of one", ones)):
            some = {name: value for name, value in values.items() if name.startswith(("conv3_2", "fc7"))}
            model.deliver(some, route, f"{what} to conv3_2 and fc7")
            model.deliver(values, route, f"{what} to all layers")
        if route is not routes[-1]:
            model.deliver(model.concrete.params, widest_route(target.spec))
            model.history.clear()


@cases(tiny_net(), on="weights")
@needs(Capability.WEIGHTS)
def test_layer_parameters(target: LiveTarget, case: Case) -> None:
    """Each layer gives its own parameters, as written. One that has none says so, and does not crash."""
    model = Model(target, case)
    model.write(model.draw(), widest_route(target.spec))
    for node in model.graph.nodes:
        own = [model.weights[name] for name in node.inputs if name in model.weights]
        answer = model.executor.call("layer_params", node.name)
        if len(answer) != len(own):
            fail("wrong-shape", f"{node.name} ({node.op}) gives {len(answer)} parameter(s), and has {len(own)}")
        if not _same_values(answer, own):
            was = [model.concrete.params[name] for name in node.inputs if name in model.weights]
            diagnosis = "stale-weights" if _same_values(answer, was) else "wrong-value"
            fail(diagnosis, f"the parameters that {node.name} ({node.op}) gives are not those just written")


@cases(tiny_net(), on="weights")
@needs(Capability.WEIGHTS)
def test_copies_or_views(target: LiveTarget, case: Case) -> None:
    """A read may give copies or views. Either way, it shows what the model computes with."""
    model, names = Model(target, case), ["fc1_w", "fc1_b"]
    model.verify()
    old = model.executor.keep("fc1")
    model.deliver(model.draw(names), widest_route(target.spec))
    kept = target.request("kept")
    follows = _same_values(kept, [model.weights[name] for name in names])
    if not (follows or _same_values(kept, old)):
        fail("wrong-value", "after a write, arrays that were read before it hold neither the old nor new values")

    model.executor.keep("fc1")
    model.log("fill", "fill the arrays that a read gave")
    writable = all((array == _FILL).all() for array in target.request("kept", _FILL))
    first, *others = model.executor.read()
    filled = {name: first[name] for name in names if (first[name] == _FILL).all()}
    model.record(filled, Reach.LOCAL)
    model.held[1:] = [None] * len(others)
    model.verify()
    kind = "views" if filled else "read-only" if not writable else "copies"
    note("reads", f"{kind}, which {'show' if follows else 'do not show'} a later write")


def _same_values(one: Sequence[Array], other: Sequence[Array]) -> bool:
    """In any order and layout, which are the framework's to choose."""
    left, right = (sorted(np.sort(array, axis=None).tolist() for array in arrays) for arrays in (one, other))
    return left == right


def _bulk_faults(plan: TargetPlan, case: Case) -> Iterator[tuple[str, tuple[Route, str]]]:
    for route in plan.target.spec.routes if plan.scope.route_by_route else ():
        for fault in ["wrong-shape"] * route.bulk + ["unknown-name"] * (route.bulk and route.by_name):
            yield f"{route.name}:{fault}", (route, fault)


@cases(tiny_net(), on="weights")
@each("routes", every_route)
@needs(Capability.WEIGHTS)
def test_wrong_shape(target: LiveTarget, case: Case, routes: Sequence[Route]) -> None:
    """A write of the wrong shape is refused and changes nothing. One that broadcasts may be taken as broadcast."""
    model, excuses = Model(target, case), []
    model.verify()
    for route in routes:
        value = model.draw([VICTIM])[VICTIM]
        try:
            for wrong in (np.concatenate([value, value[:1]]), value[:-1], value.T.copy(), value.ravel()):
                assert_refused(model, {VICTIM: wrong}, route, f"{VICTIM} of shape {wrong.shape}")
            write_one_row(model, value, route)
        except Unsupported as excuse:
            excuses.append(excuse)
    if len(excuses) == len(routes):
        raise excuses[0]


@cases(tiny_net(), on="weights")
@each("routes", lambda plan, case: by_route(plan, [route for route in plan.target.spec.routes if route.by_name]))
@needs(Capability.WEIGHTS)
def test_unknown_name(target: LiveTarget, case: Case, routes: Sequence[Route]) -> None:
    model = Model(target, case)
    model.verify()
    for route in routes:
        value = model.draw([VICTIM])[VICTIM]
        for name in (f"{VICTIM}x", VICTIM[:-1], "fc1"):
            assert_refused(model, {name: value}, route, f"the unknown {name}")


@cases(tiny_net(), on="weights")
@each("write", lambda plan, case: dict(_bulk_faults(plan, case)))
@needs(Capability.WEIGHTS)
def test_refused_whole(target: LiveTarget, case: Case, write: tuple[Route, str]) -> None:
    """Where one call takes a right weight and a wrong one, it takes neither."""
    model, (route, fault) = Model(target, case), write
    right, value = model.draw([_BYSTANDER]), model.weights[VICTIM]
    wrong = {VICTIM: value[:-1]} if fault == "wrong-shape" else {"unknown": value}
    if not is_refused(model, {**right, **wrong}, route, f"{_BYSTANDER} and one weight of {fault.replace('-', ' ')}"):
        fail_as_taken(model, wrong)
    first = model.executor.read()[0]
    half_done = Suspect(
        "wrong-value",
        Tolerance.exactly(right[_BYSTANDER]),
        Cause("half-done", "the refused write was carried out in part"),
    )
    if mismatch := compare(_BYSTANDER, first[_BYSTANDER], Tolerance.exactly(model.weights[_BYSTANDER]), [half_done]):
        model.fail([replace(mismatch, key=Key("weights", _BYSTANDER))], first, 0)
    model.verify()


@cases(tiny_net(), on="replicas")
@each("optimizer", OPTIMIZERS)
@needs(Capability.WEIGHTS, Capability.STEP)
def test_replicated_steps(target: LiveTarget, case: Case, optimizer: Optimizer) -> None:
    """Replicas that share out a batch make the step that one device would, and all end up with its result."""
    model = TrainedModel(target, case)
    model.optimizer = optimizer
    model.verify()
    for _ in range(3):
        model.step()
        model.verify()


@cases(tiny_net(), on="weights")
@each("routes", every_route)
@needs(Capability.WEIGHTS, Capability.STEP)
def test_write_between_steps(target: LiveTarget, case: Case, routes: Sequence[Route]) -> None:
    """An optimizer goes on from the written weights, and not from a copy of its own."""
    model = TrainedModel(target, case)
    model.step()
    for route in routes:
        model.deliver(model.draw(["fc1_w", "fc3_b"]), route)
        model.step()
        model.verify()
        model.reunite()


@cases(tiny_net(), on="weights")
@each("event", _CHANGES)
@each("optimizer", OPTIMIZERS)
@needs(Capability.WEIGHTS, Capability.STEP)
def test_optimizer_state(target: LiveTarget, case: Case, event: Transition, optimizer: Optimizer) -> None:
    """Training goes on as if nothing had happened; also after the move back, or a load into the same model."""
    model = TrainedModel(target, case)
    model.optimizer = optimizer
    model.step()
    model.step()
    model = event.apply(model)
    model.step()
    (model.move if event is Transition.MOVE else model.load)()
    model.step()
    model.verify()


def _routes_to_all(target: LiveTarget) -> list[Route]:
    alone = not target.has(Capability.REPLICAS)
    return [route for route in target.spec.routes if alone or route.reach is not Reach.LOCAL]


@cases(lambda plan: [tiny_net(tied=True), *map(case_of, plan.scope.tied_models)], on="weights")
@each("event", _TRANSITIONS)
@needs(Capability.WEIGHTS)
def test_tied_weights(target: LiveTarget, case: Case, event: Transition) -> None:
    """One write reaches every layer that shares the weight, and one step adds up their gradients."""
    model = TrainedModel(target, case)
    model.verify()
    model = event.apply(model)
    for route in _routes_to_all(target):
        model.deliver(model.draw(model.tied), route)
    if target.has(Capability.STEP):
        model.step()
        model.verify()


@cases(case_of("ResidualBlock"), on="weights")
@each("event", _TRANSITIONS)
@needs(Capability.WEIGHTS, Capability.INFERENCE)
def test_buffers(target: LiveTarget, case: Case, event: Transition) -> None:
    """Running statistics travel with the weights, and can be written like them."""
    model = TrainedModel(target, case)
    model.verify()
    model = event.apply(model)
    for route in _routes_to_all(target)[: None if event is Transition.AS_BUILT else 1]:
        model.deliver(model.draw(model.graph.buffers), route)


# Sharding leaves each rank its own statistics.
@cases(lambda plan: [] if plan.scope.sharded else [case_of("ResidualBlock")], on="replicas")
@needs(Capability.WEIGHTS, Capability.STEP, Capability.INFERENCE)
def test_replicated_statistics(target: LiveTarget, case: Case) -> None:
    """Replicas see different shares of a batch. After training, they still all predict as a read says."""
    model = TrainedModel(target, case)
    for _ in range(2):
        model.log("step:sgd", "sgd step")
        model.executor.step(replace(model.concrete.call, wrt=model.graph.params), SGD)
    first, *others = model.executor.read()
    if idle := [name for name in model.graph.buffers if np.array_equal(first[name], model.weights[name])]:
        model.fail([Mismatch("stale-weights", f"{name} was not updated", name) for name in idle], first, 0)
    model.record(first)
    model.verify()
    apart = any(not np.array_equal(first[name], other[name]) for other in others for name in model.graph.buffers)
    note("replicas' statistics", "made equal by the next forward pass" if apart else "equal after each step")


def _numbered(plan: TargetPlan, case: Case) -> dict[str, int]:
    """Two sequences in five use the model with tied weights."""
    return {str(n + 1): n for n in range(plan.scope.sequences) if case is tiny_net(tied=n % 5 in (1, 2))}


@cases([tiny_net(tied=False), tiny_net(tied=True)], on="weights")
@each("number", _numbered)
@needs(Capability.WEIGHTS)
def test_random_sequence(target: LiveTarget, case: Case, number: int) -> None:
    """A seeded sequence of writes, steps, moves, syncs, saves and loads. One that fails is shrunk."""
    kinds = [kind for kind in kinds_of_action(target) if kind != _LEFT_OUT[number % len(_LEFT_OUT)]]
    actions = draw_actions(generator(f"sequence {number}", target.seed), kinds, _SEQUENCE_LENGTH)
    assert_sequence(target, case, actions, (ADAM, SGD)[number // 2 % 2])
