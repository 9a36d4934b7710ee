"""Graphs that write: their meaning in the oracle, and PyTorch's runs and scripts of them."""

from dataclasses import replace

import numpy as np
import pytest
from support import backend

from dlconform import fixtures
from dlconform._backends.batching import join, part_of
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import targets_of
from dlconform._cases.builder import Builder
from dlconform._compare.comparison import judge_repeated
from dlconform._compare.oracle import OracleReference
from dlconform._compare.parts import nodes_of, refitted
from dlconform._model.call import Call
from dlconform._model.concrete import ConcreteCase
from dlconform._model.errors import UsageError
from dlconform._model.inputs import real
from dlconform._model.mismatch import Key
from dlconform._oracle.evaluation import evaluate
from dlconform._repro.writer import listing_of

fixtures.load()
X = np.arange(1.0, 7.0, dtype=np.float32).reshape(2, 3)


def case_of(program, wrt=("x",)):
    net = Builder()
    graph = net.finish(program(net, net.input("x", real(2, 3)))).graph
    call = Call({"x": X}, {name: np.ones(()) for name in graph.outputs if wrt}, wrt)
    return refitted(ConcreteCase(graph, {}, call), graph, {"x": X})


def column(net, x, start):
    return net.Slice(x, starts=[start], ends=[start + 1], axes=[1])


def through_views(net, x):
    before, turned = net.MulScalar(x, value=3.0), net.Transpose(x)
    last = net.Slice(turned, starts=[2], ends=[3])
    net.Square(last, into=last)
    net.Identity(column(net, before, 1), into=column(net, x, 0))
    return [before, turned]


def test_a_write_shows_in_every_view_and_in_no_copy():
    case = case_of(through_views)
    outputs, gradients = evaluate(case)
    before, turned, x = (outputs[name] for name in case.graph.outputs)
    assert before.tolist() == (3 * X).tolist()
    assert x.tolist() == turned.T.tolist() == [[6, 2, 9], [15, 5, 36]]
    of_before, of_turned, of_x = case.call.cotangents.values()
    late = of_turned.T + of_x
    through = np.stack([0 * late[:, 0], late[:, 1] + 3 * late[:, 0], 2 * X[:, 2] * late[:, 2]], axis=1)
    np.testing.assert_allclose(gradients["x"], 3 * of_before + through, rtol=1e-6)


def after_a_reshape(net, x):
    flat = net.Reshape(x, shape=[6])
    return net.Neg(flat, into=flat), x


def overlapping(net, x):
    left, right = (net.Slice(x, starts=[at], ends=[at + 2], axes=[1]) for at in (0, 1))
    return net.Add(left, right, into=left)


def expanded(net, x):
    wide = net.Expand(column(net, x, 0), shape=[2, 3])
    return net.Neg(wide, into=wide)


def expanded_and_reshaped(net, x):
    wide = net.Reshape(net.Expand(net.Neg(column(net, x, 0)), shape=[2, 3]), shape=[2, 1, 3])
    return net.Neg(wide, into=wide)


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        (after_a_reshape, "may be its view or its copy"),
        (overlapping, "overlaps another input"),
        (expanded, "holds an element twice"),
        (expanded_and_reshaped, "holds an element twice"),
        (lambda net, x: net.Neg(x, into=column(net, x, 0)), "has not the shape"),
    ],
)
def test_a_graph_without_one_meaning_is_refused(program, complaint):
    with pytest.raises(UsageError, match=complaint):
        case_of(program)


def test_a_part_of_a_graph_still_shows_its_write():
    part = nodes_of(case_of(through_views), 3, 4)
    assert [each.tolist() for each in evaluate(part)[0].values()] == [[[9, 36]]]


@pytest.fixture(scope="module")
def on_torch():
    runner = CaseRunner(0, 120)
    yield runner, targets_of(backend("torch"))[0]
    runner.pool.close()


def test_pytorch_writes_as_the_oracle_does(on_torch):
    runner, target = on_torch
    case = case_of(through_views)
    runs = [part_of(run, 1) for run in runner.pool.execute(target, join([case, case]))]
    assert not judge_repeated(OracleReference(case), runs).mismatches
    lost = [replace(run, outputs=run.outputs | {"x": X}) for run in runs]
    assert [each.key for each in judge_repeated(OracleReference(case), lost).mismatches] == [Key("outputs", "x")]


def test_a_script_keeps_the_order_of_reads_and_writes(on_torch):
    runner, target = on_torch
    case = case_of(through_views)
    reference = OracleReference(case)
    for key in [*reference.keys("outputs"), *reference.keys("gradients")]:
        body = listing_of(runner, target, case, key, False)["body"]
        check = f"assert np.allclose(actual, {reference.narrowest(key).value.tolist()})"
        assert runner.pool.request(target, "try_script", "\n".join([*body, check]), "") == (False, None), body
