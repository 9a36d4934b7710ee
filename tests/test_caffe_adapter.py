"""Caffe's executor, held to values worked out by hand: y = w2 * w1 * x, in two InnerProduct layers."""

from dataclasses import replace

import numpy as np
import pytest
from support import backend, run

from dlconform._backends.pool import BackendPool
from dlconform._backends.target import BackendTarget
from dlconform.adapter import Call, Graph, Node, Optimizer, Unsupported


def matrix(value):
    return np.full((1, 1), value, np.float32)


GRAPH = Graph(
    (
        Node("first", "MatMul", ("x", "w1"), ("h",)),
        Node("same", "Identity", ("h",), ("g",)),
        Node("second", "MatMul", ("g", "w2"), ("y",)),
    ),
    inputs=("x",),
    outputs=("y",),
    params=("w1", "w2"),
    shapes=dict.fromkeys(("x", "w1", "h", "g", "w2", "y"), (1, 1)),
)
CALL = Call({"x": matrix(1)}, {"y": matrix(1)}, ("x", "w1", "w2"))
MOMENTUM = Optimizer("sgd", 0.125, momentum=0.5)


@pytest.fixture(scope="module")
def open_net():
    """Opens an executor, and gives a function that calls its methods."""
    caffe, pool, handles = backend("caffe"), BackendPool(120), iter(range(1000))

    def open_executor(mode="net", graph=GRAPH):
        target = next(each for each in caffe.targets if (each.device, each.mode) == ("cpu", mode))
        process, handle = pool.process(BackendTarget(caffe, target)), next(handles)
        process.request("open", handle, graph, {"w1": matrix(2), "w2": matrix(5)}, target, timeout=120)
        return lambda method, *arguments: process.request("invoke", handle, method, *arguments, timeout=120)

    yield open_executor
    pool.close()


def numbers(arrays):
    return {name: array.item() for name, array in arrays.items()}


@pytest.mark.parametrize("route", ["blob.data", "copy_from", "share_with"])
def test_write_reaches_both_phases_and_spares_other_weights(open_net, route):
    net, calls = open_net(), (CALL, replace(CALL, training=False))
    assert [net("run", call).outputs["y"].item() for call in calls] == [10, 10]

    net("write", {"w1": matrix(3)}, route)

    assert [numbers(net("run", call).gradients) for call in calls] == [{"x": 15, "w1": 5, "w2": 3}] * 2
    assert [numbers(replica) for replica in net("read")] == [{"w1": 3, "w2": 5}]


def test_test_net_follows_the_train_net_only_after_sync(open_net):
    solver = open_net("solver")
    solver("write", {"w2": matrix(7)}, "blob.data")
    assert [each.outputs["y"].item() for each in solver("run_replicas", CALL)] == [14, 10]

    solver("sync")

    assert [each.outputs["y"].item() for each in solver("run_replicas", CALL)] == [14, 14]


@pytest.mark.parametrize("mode", ["net", "solver"])
def test_momentum_survives_save_and_load(open_net, mode, tmp_path):
    trained, restored = open_net(mode), open_net(mode)
    trained("step", CALL, MOMENTUM)
    assert numbers(trained("read")[0]) == {"w1": 2 - 5 / 8, "w2": 5 - 2 / 8}

    trained("save", str(tmp_path))
    restored("load", str(tmp_path))
    restored("step", CALL, MOMENTUM)

    right = {"w1": 1.375 - (4.75 + 5 / 2) / 8, "w2": 4.75 - (1.375 + 2 / 2) / 8}
    assert [numbers(replica) for replica in restored("read")] == [right] * (2 if mode == "solver" else 1)


@pytest.mark.parametrize("names", [("fc", "fc"), ('a" } layer { name: "b', "größe\\\n")])
def test_labels_stay_text_and_may_clash(open_net, names):
    net = open_net(graph=replace(GRAPH, labels=dict(zip(("first", "second"), names, strict=True))))

    assert net("run", CALL).outputs["y"].item() == 10
    assert [[each.item() for each in net("layer_params", node.name)] for node in GRAPH.nodes] == [[2], [], [5]]


def test_only_weights_accumulate(open_net):
    net, twice = open_net(), replace(CALL, accumulate=True, passes=2, prefill=1.0)

    assert numbers(net("run", replace(twice, wrt=("w1", "w2"))).gradients) == {"w1": 11, "w2": 5}
    with pytest.raises(Unsupported, match="overwrites those of their bottoms"):
        net("run", twice)


def test_catalog_finds_the_lost_gradient_of_two_views(tmp_path):
    assert len(backend("caffe").operators) >= 50

    options = ("--backend=caffe", "--op=ViewsInARow,SeparableConvolution", "--suite=gradients", "--dtype=float32")
    outcome = run(tmp_path, *options)

    assert outcome.status == 0, outcome.output
    assert outcome.where(known="caffe-reshape-flatten-zero-gradient", diagnosis="zero-gradient")
    assert outcome.where(ops=["SeparableConvolution"], outcome="pass")
