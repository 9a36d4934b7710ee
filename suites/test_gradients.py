"""The forward value and every element of every gradient, on each backend's plain target, against the oracle."""

from collections.abc import Iterator

from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._models import models


def on_plain_targets(plan: Plan) -> Iterator[Job]:
    for site in plan.sites:
        if site.baseline is None:
            yield from (Job(site, case) for case in (*plan.catalog(site), *models(plan, site)))


@check("gradients", on_plain_targets)
def test_gradients(bench: Bench) -> None:
    runs, verdict = bench.answer()
    bench.accept(verdict, runs, remark="The forward output is right." if verdict.outputs_are_right else "")
