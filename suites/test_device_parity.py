"""Each other target against its backend's plain one and against the oracle, which says which side is wrong."""

from collections.abc import Iterator

from dlconform._judge.verdict import Verdict
from dlconform._run.bench import Bench, Nonconformance
from dlconform._run.jobs import Job, Site, check
from dlconform._run.plan import Plan
from dlconform._run.workshop import FRAMEWORK_ERRORS

from ._models import models


def on_other_targets(plan: Plan) -> Iterator[Job]:
    for site in plan.sites:
        if site.baseline:
            yield from (Job(site, case) for case in (*plan.catalog(site), *models(plan, site)))


@check("device_parity", on_other_targets)
def test_device_parity(bench: Bench) -> None:
    plain = bench.site.baseline or bench.site
    try:
        plain_runs, plain_verdict = bench.answer(plain)
    except FRAMEWORK_ERRORS:
        # The gradients suite reports that. The oracle can still judge this target.
        runs, verdict = bench.answer()
        bench.accept(verdict, runs, remark=f"{plain.name} cannot run this case.")
        return
    runs, verdict = bench.answer()
    bench.accept(verdict, runs, remark=_how_the_plain_target_fares(verdict, plain, plain_verdict))
    if plain_verdict.findings and not bench.site.target.arithmetic:
        remark = f"That is on {plain.name}; {bench.site.name} is right."
        raise Nonconformance(plain_verdict.findings, plain_runs, remark, blamed=plain)


def _how_the_plain_target_fares(verdict: Verdict, plain: Site, plain_verdict: Verdict) -> str:
    if plain_verdict.findings:
        return f"{plain.name} is wrong too."
    if verdict.outputs_are_right:
        return f"The forward output is right, and so is this gradient on {plain.name}."
    return f"{plain.name} is right."
