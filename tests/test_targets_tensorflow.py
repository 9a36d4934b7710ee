"""Each TensorFlow target's proof passes as it stands, and fails once its switch is made to do nothing."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from support import lacking

from dlconform.adapter import Call, FellBack, Graph, Node, Optimizer
from dlconform.adapters.tensorflow import BACKEND
from dlconform.adapters.tensorflow.refusals import REFUSALS

EXPECTED = {
    "output on another device": "y is on CPU:1, not on CPU:0",
    "soft placement": "soft placement is on",
    "graph run eagerly": "ran in eager mode, not in graph mode",
    "xla not compiled": "ran in graph mode, not in xla mode",
    "onednn left on": "oneDNN is on",
    "mixed not rewritten": "computed in float32, not in float16",
    "tf32 without tensor cores": "computed in float32, not in tf32",
    "variables not mirrored": "w is held by 1 replica(s), not by 2",
    "call on one replica": "the call ran on 1 replica(s), not on 2",
    "fit on one replica": "fit ran on 1 replica(s), not on 2",
}


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    if importlib.util.find_spec("tensorflow") is None:
        lacking("TensorFlow is not installed")
    cache = tmp_path_factory.mktemp("tensorflow")
    environment = {name: value.format(threads=1, cache=cache) for name, value in BACKEND.environment.items()}
    done = subprocess.run([sys.executable, __file__], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("fault", EXPECTED)
def test_fall_back_is_caught(observed, fault):
    assert EXPECTED[fault] in observed["faults"][fault]


def test_honest_targets_pass_their_proofs(observed):
    assert {"eager", "graph", "xla", "mirrored"} <= set(observed["honest"])
    assert set(observed["honest"].values()) == {"ran"}


def test_each_replica_is_read_and_run_from_its_own_memory(observed):
    assert observed["one copy zeroed"] == {"read": [4.0, 0.0], "run": [8.0, 0.0]}


def test_only_a_layer_on_a_gpu_may_take_cudnn(observed):
    """The GPU is a stand-in: Keras is told that it has one, and a graph is traced for it and never run."""
    assert observed["takes cudnn"] == {"CPU:0 eager": False, "CPU:0": False, "GPU:0": True, "GPU:0 xla": False}


def test_a_missing_device_is_no_refusal(observed):
    assert "Could not satisfy" in observed["missing device"]
    assert not any(re.search(refusal.pattern, observed["missing device"]) for refusal in REFUSALS)


def test_tf32_has_a_process_of_its_own(observed):
    assert observed["own process"] == ["tf32"]


def observe_cudnn():
    import tensorflow as tf
    from keras.src.backend.tensorflow import rnn

    from dlconform.adapters.tensorflow.ops import layers, recurrent

    def built_on_the_cpu(*arguments, **options):
        with tf.device("CPU:0"):
            return layers.built(*arguments, **options)

    def layer(device):
        with tf.device(device):
            inputs = [tf.ones(shape) for shape in ((2, 1, 3), (1, 8, 3), (1, 8, 2), (1, 16))]
            return recurrent.lstm(*inputs, *[None] * 4, dtype="float32", direction="forward", layout=0, hidden_size=2)

    def traced(device, **options):
        return tf.function(lambda: layer(device), autograph=False, **options).get_concrete_function

    ways = {"CPU:0 eager": lambda: layer("CPU:0"), "CPU:0": traced("CPU:0"), "GPU:0": traced("GPU:0")}
    ways["GPU:0 xla"] = traced("GPU:0", jit_compile=True)
    taken = {}
    for name, way in ways.items():
        with (
            mock.patch.object(recurrent, "built", built_on_the_cpu),
            mock.patch.object(rnn, "_is_gpu_available", lambda: True),
            mock.patch.object(rnn, "_cudnn_lstm", side_effect=NotImplementedError) as cudnn,
        ):
            way()
        taken[name] = cudnn.called
    return taken


def observe():
    """Runs in the subprocess, which alone imports the framework."""
    import tensorflow as tf

    from dlconform.adapters.tensorflow.adapter import TensorFlowAdapter
    from dlconform.adapters.tensorflow.executor import GraphExecutor
    from dlconform.adapters.tensorflow.replicas import MirroredExecutor
    from dlconform.adapters.tensorflow.targets import gpu_modes

    adapter = TensorFlowAdapter()
    adapter.operators = {"MatMul": lambda x, w: tf.matmul(x, w)}
    targets = {target.mode: target for target in adapter.targets() if target.device == "cpu"}
    graph = Graph((Node("product", "MatMul", ("x", "w"), ("y",)),), ("x",), ("y",), params=("w",))
    ones = np.ones((2, 2), np.float32)
    call = Call({"x": ones}, {"y": ones}, wrt=("w",))

    def build(mode):
        return adapter.open(graph, {"w": ones}, targets[mode])

    def outcome(action, fault=None):
        try:
            with fault or nullcontext():
                action()
        except FellBack as error:
            return str(error)
        return "ran"

    def run(mode, fault=None):
        return outcome(lambda: build(mode).run(call), fault)

    @contextmanager
    def switched_on(switch):
        switch(True)
        try:
            yield
        finally:
            switch(False)

    def elsewhere(x, w):
        with tf.device("CPU:1"):
            return tf.matmul(x, w)

    def run_bare(mode):
        bare = replace(graph, inputs=("x", "w"), params=())
        GraphExecutor(bare, adapter.operators, mode).run(Call({"x": ones, "w": ones}))

    # A GPU's modes on the CPU, since not every CPU has a target of reduced precision.
    of_a_gpu = {
        mode.target.mode: replace(mode, device="CPU:0") for mode in gpu_modes(0, {"compute_capability": (9, 0)})
    }
    function, strategy = tf.function, tf.distribute.MirroredStrategy
    first_replica_only = mock.patch.object(strategy, "run", lambda self, action: action())
    unjitted = mock.patch.object(tf, "function", lambda body, **options: function(body, autograph=False))
    unfitted = build("mirrored")
    single = tf.distribute.OneDeviceStrategy("CPU:0")
    fit_alone = mock.patch.object(
        unfitted.network.model, "fit", lambda *_, **__: single.run(unfitted.network.model.on_loss)
    )
    faults = {
        "output on another device": run("eager", mock.patch.dict(adapter.operators, MatMul=elsewhere)),
        "soft placement": run("eager", switched_on(tf.config.set_soft_device_placement)),
        "graph run eagerly": run("graph", switched_on(tf.config.run_functions_eagerly)),
        "xla not compiled": run("xla", unjitted),
        "tf32 without tensor cores": outcome(lambda: run_bare(of_a_gpu["tf32"])),
        "variables not mirrored": run("mirrored", mock.patch.object(MirroredExecutor, "scope", nullcontext)),
        "call on one replica": run("mirrored", first_replica_only),
        "fit on one replica": outcome(lambda: unfitted.step(call, Optimizer("sgd", 0.1)), fit_alone),
        "onednn left on": run("no-onednn"),  # this process was started with oneDNN on
        "mixed not rewritten": outcome(
            lambda: run_bare(of_a_gpu["mixed"]), mock.patch.object(tf.config.optimizer, "set_experimental_options")
        ),
    }

    with pytest.raises(tf.errors.InvalidArgumentError) as missing, tf.device("GPU:99"):
        tf.sin(ones)
    on_ampere = [mode.target for mode in gpu_modes(0, {"compute_capability": (8, 0)})]
    mirrored = build("mirrored")
    mirrored.variables()["w"].values[1].assign(0 * ones)
    return {
        "faults": faults,
        "takes cudnn": observe_cudnn(),
        "missing device": str(missing.value),
        "own process": [target.mode for target in on_ampere if target.environment],
        "honest": {mode: run(mode) for mode, target in targets.items() if not target.environment},
        "one copy zeroed": {
            "read": [float(copy["w"].sum()) for copy in mirrored.read()],
            "run": [float(result.outputs["y"].sum()) for result in mirrored.run_replicas(call)],
        },
    }


if __name__ == "__main__":
    print(json.dumps(observe()))
