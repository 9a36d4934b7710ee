"""Each JAX target's proof passes on an honest run, and fails when the run falls back."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from unittest import mock

import numpy as np
from support import lacking

from dlconform.adapter import Call, FellBack, Graph, Node

VERDICTS = {
    "cpu/jit": "ran",
    "cpu/eager": "ran",
    "cpu:1/jit": "ran",
    "cpu/replicated": "ran",
    "cpu/sharded": "ran",
    "weights not sharded": "cpu:0 does not hold its shard of w",
    "too few devices": "JAX has 3 of 4 devices",
    "jit disabled": "jax.jit ran the function op by op",
    "computed elsewhere": "a result is on",
    "tf32 on a CPU": "matrix products are not rounded to TF32",
    "weights on one device": "w is not replicated over both devices",
}


def test_proofs_tell_honest_runs_from_fall_backs():
    if not find_spec("jax"):
        lacking("JAX is not installed")
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    child = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    verdicts = json.loads(child.stdout)
    assert {name: verdicts[name][: len(start)] for name, start in VERDICTS.items()} == VERDICTS


def collect_verdicts():
    import jax

    from dlconform.adapters.jax.adapter import JaxAdapter

    adapter = JaxAdapter()
    targets = {f"{target.device}/{target.mode}": target for target in adapter.targets()}
    graph = Graph((Node("scale", "Mul", ("x", "w"), ("y",)),), ("x",), ("y",), params=("w",))
    values = np.array([2, 3, 4], np.float32)

    def verdict(target, multiply=jax.numpy.multiply, fault=lambda executor: contextlib.nullcontext()):
        adapter.operators = {"Mul": multiply}
        try:
            executor = adapter.open(graph, {"w": values}, target)
            with fault(executor):
                run = executor.run(Call({"x": values}, {"y": values}, ("w",)))
        except FellBack as error:
            return str(error)
        np.testing.assert_array_equal(run.gradients["w"], [4, 9, 16])
        return "ran"

    def on_first_device(executor):
        return mock.patch.object(executor, "_weights", jax.device_put(executor._weights, jax.devices()[0]))

    return {
        **{name: verdict(target) for name, target in targets.items() if not target.on_request},
        "weights not sharded": verdict(targets["cpu/sharded"], fault=on_first_device),
        "too few devices": verdict(targets["cpu/sharded-4"]),
        "jit disabled": verdict(targets["cpu/jit"], fault=lambda executor: jax.disable_jit()),
        "computed elsewhere": verdict(targets["cpu/eager"], lambda x, w: jax.device_put(x * w, jax.devices()[1])),
        "tf32 on a CPU": verdict(replace(targets["cpu/jit"], mode="tf32", arithmetic="tf32")),
        "weights on one device": verdict(targets["cpu/replicated"], fault=on_first_device),
    }


if __name__ == "__main__":
    print(json.dumps(collect_verdicts()))
