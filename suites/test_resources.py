"""Memory comes back: past a warm-up, neither new models nor new runs make a backend grow."""

from collections.abc import Callable

import pytest

from dlconform.adapter import Capability, Optimizer
from dlconform.testing import ConcreteCase, LiveTarget, Nonconformance, Scope, cases

from ._gauges import find_leak, read_gauges
from ._routes import tiny_net

pytestmark = pytest.mark.resources

# Two weights are 1 MiB each, and the layers' outputs 1.3 MiB together, so that keeping any of these shows.
_HEAVY = tiny_net(128, width=512)
_MOMENTUM = Optimizer("sgd", 1e-5, momentum=0.9)


@cases(lambda plan: [_HEAVY] if plan.scope.leak_cycles else [], on="weights")
def test_release(target: LiveTarget, concrete: ConcreteCase, scope: Scope) -> None:
    """A released model's layers give back all their memory."""

    def cycle() -> None:
        executor = target.open(concrete)
        executor.run(concrete.call)
        if target.has(Capability.STEP):
            executor.step(concrete.call, _MOMENTUM)
        executor.call("close")

    _assert_steady(target, cycle, scope.leak_cycles, "when a model is built, run and released")


@cases(lambda plan: [_HEAVY] if plan.scope.reuse else [], on="weights")
def test_reuse(target: LiveTarget, concrete: ConcreteCase, scope: Scope) -> None:
    executor, routes = target.open(concrete), target.spec.routes

    def cycle() -> None:
        executor.run(concrete.call)
        for route in routes[:1]:
            executor.write(concrete.params, route.name)
        if target.has(Capability.STEP):
            executor.step(concrete.call, _MOMENTUM)

    _assert_steady(target, cycle, scope.leak_cycles, "when one model is run, written and trained")


def _assert_steady(target: LiveTarget, cycle: Callable[[], None], cycles: int, when: str) -> None:
    start = len(target.transcript)

    def unrecorded_cycle() -> None:
        del target.transcript[start:]  # it would keep every result
        cycle()

    if leak := find_leak(unrecorded_cycle, lambda: read_gauges(target), cycles):
        raise Nonconformance([leak.mismatch.when(when)])
