"""Training over several ranks equals training on one device, through checkpoints, micro-batches and weight pushes."""

from dataclasses import replace

import numpy as np
import pytest

from dlconform.adapter import Capability, Optimizer, Route, Setup
from dlconform.testing import Case, LiveTarget, TargetPlan, cases, each, needs

from ._micro_batches import AccumulatingModel
from ._routes import tiny_net, widest_route
from ._training import ADAM, OPTIMIZERS, SGD, TrainedModel

pytestmark = pytest.mark.weight_sync

_CHECKPOINTS = (Capability.SHARDS, Capability.WEIGHTS, Capability.STEP, Capability.SAVE)
# Its tied weight has even shards over 2 and 3 ranks, which are all that some frameworks store.
_TIED = tiny_net(tied=True, width=6)
# A step is then far below the spacing of bfloat16, so only master weights can take it.
_SMALL_STEPS = replace(SGD, rate=1e-4)


@cases(tiny_net(), on="sharded")
@each("route", lambda plan, case: {route.name: route for route in plan.target.spec.routes})
@needs(Capability.WEIGHTS)
def test_swap(target: LiveTarget, case: Case, route: Route) -> None:
    """Weights written straight after a forward pass are the ones used next, as when an average is swapped in."""
    model = TrainedModel(target, case)
    for weights in (model.draw(), model.weights):
        model.log("run")
        model.executor.run(model.probes[0])  # and no read, which may put the model's state in order
        model.deliver(weights, route)


@cases(tiny_net(), on="sharded")
@each("optimizer", OPTIMIZERS)
@needs(*_CHECKPOINTS)
def test_save_changes_nothing(target: LiveTarget, case: Case, optimizer: Optimizer) -> None:
    """Training goes on as if its state had not been read: before the first step, and between steps."""
    model = TrainedModel(target, case, setup=Setup(optimizer=optimizer))
    model.optimizer = optimizer
    for _ in range(2):
        model.save()
        model.verify()
        model.step()


@cases(tiny_net(), on="sharded")
@needs(*_CHECKPOINTS)
def test_asynchronous_save(target: LiveTarget, case: Case) -> None:
    """It holds the weights and the optimizer's state of its start, though training goes on while it is written."""
    model = TrainedModel(target, case)
    model.optimizer = ADAM
    model.step()
    model.save("start_save")
    model.step()
    model.deliver(model.draw(), widest_route(target.spec))
    model.load()
    model.verify()
    model.step()


@cases(tiny_net(), on="sharded")
@needs(Capability.WEIGHTS, Capability.SAVE)
def test_warm_reload(target: LiveTarget, case: Case) -> None:
    """A model that has just run with other weights computes after a load as a new one does."""
    model = TrainedModel(target, case, gradients=True)
    model.save()
    model.deliver(model.draw(), widest_route(target.spec))
    model.log("run")
    model.executor.run(replace(model.concrete.call, cotangents={}))
    model.load()
    model.verify()
    model.reloaded().verify()


@cases([tiny_net(), _TIED], on="sharded")
@each("deferred", lambda plan, case: {"deferred": True} if case is _TIED else {"as-built": False})
@needs(*_CHECKPOINTS)
def test_other_world_size(target: LiveTarget, case: Case, deferred: bool) -> None:
    """Weights, ties and the optimizer's state load on one rank fewer, and from there on all ranks again."""
    model = TrainedModel(target, case, setup=Setup(deferred=deferred))
    model.optimizer = ADAM
    model.verify()
    for ranks in (target.spec.ranks - 1, target.spec.ranks):
        model.step()
        model.save()
        model = model.reloaded(replace(model.setup, ranks=ranks))
        model.verify()
    model.step()


@cases(_TIED, on="sharded")
@needs(Capability.SHARDS, Capability.WEIGHTS, Capability.STEP)
def test_master_weights(target: LiveTarget, case: Case) -> None:
    """A model that computes in bfloat16 keeps every digit of its weights, through steps, a write and a reload."""
    model = TrainedModel(target, case, setup=Setup(deferred=True, arithmetic="bfloat16"))
    model.optimizer = _SMALL_STEPS
    model.verify()
    model.step()
    model.deliver(model.draw(), widest_route(target.spec))
    if target.has(Capability.SAVE):
        model.save()
        model = model.reloaded(replace(model.setup, ranks=target.spec.ranks - 1))
        model.verify()
    model.step()


def _micro_batches(ranks: int) -> list[int]:
    """Of unequal sizes, two of which the ranks share out unevenly."""
    return [ranks + 1, 2 * ranks + 1, ranks]


def _large_batch(plan: TargetPlan) -> list[Case]:
    rows = sum(_micro_batches(plan.target.spec.ranks))
    return [tiny_net(rows)] if plan.target.has(Capability.MICRO_BATCHES) else []


@cases(_large_batch, on="replicas")
@each("sync_each", {"sync-each": True, "sync-last": False})
@needs(Capability.MICRO_BATCHES)
def test_accumulation(target: LiveTarget, case: Case, sync_each: bool) -> None:
    """Micro-batches of unequal sizes make the step of the one batch, and leave nothing behind for the next."""
    model = AccumulatingModel(target, case)
    for _ in range(2):
        call = model.next_batch()
        model.accumulate(call, _micro_batches(target.spec.ranks), sync_each)
        model.update(call)


@cases(_large_batch, on="replicas")
@needs(Capability.MICRO_BATCHES)
def test_clipped_norm(target: LiveTarget, case: Case) -> None:
    """Every rank clips by the norm of the whole gradient, and not by that of its shard or its rows."""
    model = AccumulatingModel(target, case)
    call = model.next_batch()
    model.accumulate(call, _micro_batches(target.spec.ranks))
    model.update(model.clip(call, 0.25))


def _two_heads(plan: TargetPlan) -> list[Case]:
    return [tiny_net(2 * plan.target.spec.ranks, heads=2)] if plan.target.has(Capability.MICRO_BATCHES) else []


@cases(_two_heads, on="replicas")
@needs(Capability.MICRO_BATCHES)
def test_partly_used(target: LiveTarget, case: Case) -> None:
    """The first rank's rows go through one head and the others' through another, as with a mixture of experts."""
    model = AccumulatingModel(target, case)
    call = model.next_batch()
    (one, first), (other, rest) = call.cotangents.items()
    on_first_rank = np.arange(len(first))[:, None] < 2
    call = replace(call, cotangents={one: first * on_first_rank, other: rest * ~on_first_rank})
    model.accumulate(call, [len(first)])
    model.update(call)
