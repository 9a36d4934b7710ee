"""Gradients reach a model's inputs: for saliency, through a move and a custom operator, and under the MultiBox loss."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dlconform._catalog import sample
from dlconform._catalog.cases import Case
from dlconform._catalog.registry import SUBJECTS
from dlconform._catalog.variants import INFERENCE, PLAIN, Variant
from dlconform._interface import Capability, Cost
from dlconform._run.bench import Bench
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._models import in_variant, models, sites_up_to

_MOVED = Variant("moved", Capability.MOVE, options={"moved": True})


def vgg_in_inference(plan: Plan) -> Iterator[Job]:
    return (Job(site, in_variant("VGG16", INFERENCE)) for site in sites_up_to(plan, Cost.MEDIUM))


@check("device_parity", vgg_in_inference)
def test_saliency(bench: Bench) -> None:
    """The image's gradient for one class, seeded one-hot at the softmax, with every weight frozen."""
    trial = bench.trial
    ((output, seed),) = trial.call.cotangents.items()
    one_hot = np.eye(seed.shape[1], dtype=seed.dtype)[seed.argmax(axis=1)]
    trial = replace(trial, call=replace(trial.call, cotangents={output: one_hot}, wrt=trial.graph.inputs))
    bench.assert_conforms(bench.open(trial).run(trial.call), bench.expect(trial))


@functools.cache
def _one_pixel(variant: Variant) -> Case:
    return Case(
        SUBJECTS["SeparableConvolution"], sample((1, 1, 51, 51), (1, 51, 1, 1), (1, 51, 1, 1)), variant=variant, tier=1
    )


def leaves_here_and_moved(plan: Plan) -> Iterator[Job]:
    return (Job(site, _one_pixel(variant)) for site in sites_up_to(plan, Cost.MEDIUM) for variant in (PLAIN, _MOVED))


@check("device_parity", leaves_here_and_moved)
def test_lost_leaf(bench: Bench) -> None:
    """A custom operator's backward pass reaches its three inputs, made on the device or moved there.

    The values are easy to follow by hand: the output is 391, and the squared error against 389 sends back 4.
    """
    trial = bench.trial
    image, vertical, horizontal = inputs = [np.zeros_like(value) for value in trial.call.inputs.values()]
    image[0, 0, [25, 23], [25, 24]] = 1, 5
    vertical[0, [25, 23], 0, 0] = 2, 7
    horizontal[0, [25, 24], 0, 0] = 3, 11
    cotangents = {name: np.full_like(seed, 4) for name, seed in trial.call.cotangents.items()}
    call = replace(trial.call, inputs=dict(zip(trial.call.inputs, inputs, strict=True)), cotangents=cotangents)
    bench.assert_conforms(bench.open().run(call), bench.expect(replace(trial, call=call)))


def models_with_moved_inputs(plan: Plan) -> Iterator[Job]:
    for site in sites_up_to(plan, Cost.MEDIUM):
        names = dict.fromkeys(case.subject.name for case in models(plan, site))
        yield from (Job(site, in_variant(name, _MOVED)) for name in (names if plan.profile == "full" else ["MLP"]))


@check("device_parity", models_with_moved_inputs)
def test_moved_inputs(bench: Bench) -> None:
    """Inputs that are marked on another device and then moved get their gradients back, and the weights theirs."""
    runs, verdict = bench.answer()
    bench.accept(verdict, runs)


def multibox_in_both_precisions(plan: Plan) -> Iterator[Job]:
    for site in sites_up_to(plan, Cost.MEDIUM):
        if site.is_plain:
            for name in ("MultiBoxLoss", "SSDHead"):
                yield from (Job(site, plan.case(name, dtype)) for dtype in ("float32", "float64"))


@check("gradients", multibox_in_both_precisions)
def test_multibox(bench: Bench) -> None:
    """Every element of the gradients of the loss alone, and of the head under it."""
    runs, verdict = bench.answer()
    bench.accept(verdict, runs)
