"""Memory comes back: past a warm-up, neither new models nor new runs make a backend grow."""

from collections.abc import Callable, Iterator

from dlconform._interface import Capability, Cost, Optimizer
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._gauges import find_leak, read_gauges
from ._jobs import sites, tiny_net

# Two weights are 1 MiB each, and the layers' outputs 1.3 MiB together, so that keeping any of these shows.
_HEAVY = tiny_net(128, width=512)
_MOMENTUM = Optimizer("sgd", 1e-5, momentum=0.9)


def on_heavy_model(plan: Plan) -> Iterator[Job]:
    return (Job(site, _HEAVY) for site in sites(plan))


@check("resources", on_heavy_model)
def test_release(bench: Bench) -> None:
    """A released model's layers give back all their memory."""

    def cycle() -> None:
        executor = bench.open()
        executor.run(bench.trial.call)
        if bench.site.has(Capability.STEP):
            executor.step(bench.trial.call, _MOMENTUM)
        executor.call("close")

    _assert_steady(bench, cycle, "when a model is built, run and released")


def once_a_device(plan: Plan) -> Iterator[Job]:
    return (job for job in on_heavy_model(plan) if plan.profile == "full" or job.site.is_plain)


@check("resources", once_a_device)
def test_reuse(bench: Bench) -> None:
    executor, routes = bench.open(), bench.site.target.routes

    def cycle() -> None:
        executor.run(bench.trial.call)
        for route in routes[:1]:
            executor.write(bench.trial.params, route.name)
        if bench.site.has(Capability.STEP):
            executor.step(bench.trial.call, _MOMENTUM)

    _assert_steady(bench, cycle, "when one model is run, written and trained")


def _assert_steady(bench: Bench, cycle: Callable[[], None], when: str) -> None:
    start = len(bench.transcript)

    def unrecorded_cycle() -> None:
        del bench.transcript[start:]  # it would keep every result
        cycle()

    cycles = 4 if bench.profile == "full" and bench.site.target.cost is not Cost.HIGH else 2
    if leak := find_leak(unrecorded_cycle, lambda: read_gauges(bench), cycles):
        bench.fail("leak", f"{when}, {leak}")
