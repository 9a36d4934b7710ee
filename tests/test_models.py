"""The catalog's networks keep their signals alive, and are judged as tightly as their depth allows."""

from dataclasses import replace

import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._compare.comparison import judge
from dlconform._compare.jitter import rms
from dlconform._compare.layers import exposed, judge_network
from dlconform._compare.localize import first_bad_layer
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._oracle.evaluation import evaluate, forward
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
MODELS = ["MLP", "VGG16", "ResidualBlock", "TransformerBlock", "LSTMTagger", "SSDHead", "FrameInterpolator"]


def trial_of(name, seed=0, arithmetic="") -> ConcreteCase:
    return Case(SUBJECTS[name], SUBJECTS[name].samples[0]).concrete(seed, arithmetic)


def as_run(evaluation):
    return Run(*({name: value.astype("float32") for name, value in part.items()} for part in evaluation))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_every_output_and_gradient_is_alive(name, seed):
    concrete = trial_of(name, seed)
    outputs, gradients = evaluate(concrete)
    assert set(gradients) >= set(concrete.graph.params)
    assert all(1e-3 < rms(value) < 1e2 for value in (*outputs.values(), *gradients.values()))


@pytest.mark.parametrize("name", ["MLP", "VGG16", "ResidualBlock"])
def test_half_a_batch_fits_the_same_graph(name):
    concrete = trial_of(name)
    x = concrete.call.inputs["x"]
    (output,) = concrete.graph.outputs
    assert len(forward(concrete.graph, {**concrete.params, "x": x[: len(x) // 2]})[output]) == len(x) // 2


def test_both_vgg_samples_have_sixteen_layers_with_weights():
    for base in SUBJECTS["VGG16"].samples:
        ops = [node.op for node in Case(SUBJECTS["VGG16"], base).blueprint.graph.nodes]
        assert (ops.count("Conv"), ops.count("Gemm"), ops[-1]) == (13, 3, "Softmax")


def test_the_first_bad_layer_is_the_one_with_other_weights():
    concrete = trial_of("VGG16")
    stale = {**concrete.params, "conv3_2_b": concrete.params["conv3_2_b"] + np.float32(0.01)}
    run = as_run(evaluate(ConcreteCase(exposed(concrete.graph), stale, Call(concrete.call.inputs))))
    found = first_bad_layer(concrete, run)
    assert "conv3_2 (Conv)" in str(found)
    assert [node.name for node, error in found.errors if error > 1] == ["conv3_2"]


@pytest.mark.parametrize(("factor", "diagnoses"), [(1, set()), (0, {"zero-gradient"}), (2, {"scaled"})])
def test_a_deep_network_in_bfloat16_is_judged_on_its_own_path(factor, diagnoses):
    """The noise of a rounding on every layer sends many units to the other side of their kink."""
    concrete = trial_of("VGG16", arithmetic="bfloat16")

    def noisy(other):
        rng = np.random.default_rng(0)
        return as_run(evaluate(other, disturb=lambda op, y, _: y + rng.uniform(-1, 1, y.shape) * 2.0**-10))

    run = noisy(concrete)
    run = replace(run, gradients={**run.gradients, "x": factor * run.gradients["x"]})
    ordinary = OracleReference(concrete, "bfloat16")
    verdict = judge_network(
        concrete, "bfloat16", lambda followed: judge(followed or ordinary, run), lambda other: [noisy(other)]
    )
    assert ({mismatch.diagnosis for mismatch in verdict.mismatches}, verdict.void) == (diagnoses, [])


@pytest.mark.parametrize("name", ["VGG16", "SSDHead"])
def test_recomputing_large_layers_changes_no_gradient(name, monkeypatch):
    concrete = trial_of(name)
    _, kept = evaluate(concrete)
    monkeypatch.setattr("dlconform._oracle.evaluation._LARGE", 0)
    _, recomputed = evaluate(concrete)
    for leaf, gradient in kept.items():
        np.testing.assert_allclose(recomputed[leaf], gradient, atol=1e-12)
