"""The losses, attention, recurrent layers and the custom operator, on values that are known by other means."""

import itertools

import numpy as np
import pytest
from autograd import grad
from support import backend

from dlconform._backends.pool import BackendPool
from dlconform._backends.target import BackendTarget
from dlconform._cases.builder import Builder
from dlconform._compare.tolerance import Tolerance
from dlconform._model.inputs import real
from dlconform.adapter import Call
from dlconform.fixtures.ops.attention import attention
from dlconform.fixtures.ops.cross_entropy import softmax_cross_entropy_loss
from dlconform.fixtures.ops.ctc import ctc_loss
from dlconform.fixtures.ops.custom import separable_convolution
from dlconform.fixtures.ops.recurrent import lstm


def lost_leaf_example():
    image, vertical, horizontal = np.zeros((1, 1, 51, 51)), np.zeros((1, 51, 1, 1)), np.zeros((1, 51, 1, 1))
    image[0, 0, 25, 25], image[0, 0, 23, 24] = 1, 5
    vertical[0, 25], vertical[0, 23], horizontal[0, 25], horizontal[0, 24] = 2, 7, 3, 11
    return {"image": image, "vertical": vertical, "horizontal": horizontal}


def assert_lost_leaf_gradients(image, vertical, horizontal):
    def nonzero(array):
        return {tuple(index): array[tuple(index)] for index in np.argwhere(array).tolist()}

    assert nonzero(image[0, 0]) == {(23, 24): 308, (23, 25): 84, (25, 24): 88, (25, 25): 24}
    assert nonzero(vertical.ravel()) == {(23,): 220, (25,): 12}
    assert nonzero(horizontal.ravel()) == {(24,): 140, (25,): 8}


def test_separable_convolution_gives_391():
    inputs = tuple(lost_leaf_example().values())
    assert separable_convolution(*inputs).item() == 391
    assert_lost_leaf_gradients(*grad(lambda at: ((separable_convolution(*at) - 389) ** 2).sum())(inputs))


@pytest.mark.parametrize("name", ["torch", "tensorflow", "jax", "mxnet"])
def test_each_custom_operator_gives_391_and_reaches_all_three_inputs(name):
    found, inputs, net = backend(name), lost_leaf_example(), Builder()
    output = net.SeparableConvolution(*(net.input(key, real(*value.shape)) for key, value in inputs.items()))
    call = Call(inputs, {output: np.full((1, 1, 1, 1), 4.0)}, tuple(inputs))
    target, pool = found.targets[0], BackendPool(300)
    try:
        process = pool.process(BackendTarget(found, target))
        run, _ = process.request("execute", net.finish(output).graph, {}, target, "run", call, timeout=300)
    finally:
        pool.close()
    assert run.outputs[output].item() == 391
    assert_lost_leaf_gradients(*(run.gradients[key] for key in inputs))


@pytest.mark.parametrize("labels", [(), (1,), (1, 1), (2, 1), (1, 2, 1), (1, 1, 1)])
def test_ctc_sums_every_path_that_spells_the_labels(labels):
    x = np.random.default_rng(0).standard_normal((5, 1, 3))
    chances = np.exp(x[:4, 0]) / np.exp(x[:4, 0]).sum(axis=1, keepdims=True)
    total = sum(
        chances[range(4), path].prod()
        for path in itertools.product(range(3), repeat=4)
        if tuple(label for label, _ in itertools.groupby(path) if label) == labels
    )
    padded = np.array([(*labels, 2, 2, 2)[:3]])
    assert np.exp(-ctc_loss(x, padded, np.array([4]), np.array([len(labels)]), reduction="sum")) == pytest.approx(total)


def test_the_mean_cross_entropy_divides_by_the_weights_of_the_labels_kept():
    x, labels, weights = np.log([[0.5, 0.5], [0.75, 0.25], [0.1, 0.9]]), np.array([0, 1, -1]), np.array([1.0, 3.0])
    assert softmax_cross_entropy_loss(x, labels, weights, ignore_index=-1) == pytest.approx(7 / 4 * np.log(2))


def test_causal_attention_with_equal_scores_is_a_running_mean():
    q, v = np.ones((1, 1, 3, 1)), np.array([2.0, 4.0, 9.0]).reshape(1, 1, 3, 1)
    assert attention(q, q, v, is_causal=1).ravel() == pytest.approx([2, 3, 5])


def test_a_short_sequence_ends_at_its_own_length_in_both_directions():
    x, w, r = (np.random.default_rng(0).standard_normal(shape) for shape in ((4, 1, 2), (2, 12, 2), (2, 12, 3)))
    y, *last = lstm(x, w, r, None, np.array([2]), direction="bidirectional")
    short_y, *short_last = lstm(x[:2], w, r, direction="bidirectional")
    np.testing.assert_allclose(y, np.concatenate([short_y, np.zeros_like(short_y)]))
    np.testing.assert_allclose(last, short_last)


def test_an_infinite_mask_that_is_intact_is_admitted():
    bounds = Tolerance.exactly(np.array([0.0, -np.inf]))
    assert bounds.admits(np.array([0.0, -np.inf]))
    assert not bounds.admits(np.array([0.0, np.inf]))
