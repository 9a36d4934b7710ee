"""The time to check a 2x8x16x16 convolution's whole gradient, beside the frameworks' own checkers, in one run.

    python benchmarks/conv_check.py

dlconform's figures include the round trip to the backend's process, and both of the runs that it makes.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from dlconform import fixtures
from dlconform._backends.discovery import discover
from dlconform._backends.pool import BackendPool
from dlconform._backends.target import targets_of
from dlconform._cases.cases import Case
from dlconform._compare.comparison import judge_repeated
from dlconform._compare.oracle import OracleReference
from dlconform._model.samples import sample
from dlconform._oracle.registry import SUBJECTS

SHAPES = ((2, 8, 16, 16), (8, 8, 3, 3), (8,))


def report(name: str, work: Callable[[], Any], repeats: int) -> float:
    """The median time in milliseconds, after one warm-up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    median = statistics.median(times[1:])
    print(f"| {name} | {median:,.1f} ms |", flush=True)
    return median


def time_dlconform() -> tuple[float, float]:
    (backend,) = discover(["torch"], {})
    target, pool = targets_of(backend)[0], BackendPool(180)
    concrete = Case(SUBJECTS["Conv"], sample(*SHAPES, pads=(1, 1, 1, 1)), "float64").concrete(0)
    at_hand = OracleReference(concrete)

    def check(expected: OracleReference) -> None:
        comparison = judge_repeated(expected, pool.execute(target, concrete))
        if comparison.mismatches or comparison.void:
            raise SystemExit(f"the check did not pass: {comparison}")

    try:
        whole = report("dlconform, oracle included", lambda: check(OracleReference(concrete)), 200)
        return whole, report("dlconform, a further target", lambda: check(at_hand), 200)
    finally:
        pool.close()


def time_torch(arrays: list[Any]) -> tuple[float, float]:
    import torch

    inputs = [torch.tensor(array, requires_grad=True) for array in arrays]

    def check(fast: bool) -> None:
        torch.autograd.gradcheck(lambda *x: torch.nn.functional.conv2d(*x, padding=1), inputs, fast_mode=fast)

    full = report("`torch.autograd.gradcheck`", lambda: check(False), 2)
    return full, report("`gradcheck(fast_mode=True)`, one direction", lambda: check(True), 200)


def time_tensorflow(arrays: list[Any]) -> None:
    import tensorflow as tf

    x, w, b = (
        tf.constant(each) for each in (arrays[0].transpose(0, 2, 3, 1), arrays[1].transpose(2, 3, 1, 0), arrays[2])
    )
    report(
        "`tf.test.compute_gradient`",
        lambda: tf.test.compute_gradient(lambda x, w, b: tf.nn.conv2d(x, w, 1, "SAME") + b, [x, w, b]),
        1,
    )


def time_jax(arrays: list[Any]) -> None:
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    conv = jax.jit(lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None])
    report("JAX's `check_grads`, one direction", lambda: check_grads(conv, tuple(arrays), 1, ["rev"]), 20)


def main() -> None:
    fixtures.load()
    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in SHAPES]
    print("| Checker | Time |\n| --- | --- |")
    whole, further = time_dlconform()
    full, fast = time_torch(arrays)
    time_tensorflow(arrays)
    time_jax(arrays)
    print(f"\n{full / whole:,.0f} times as fast as gradcheck; a further target costs {further / fast:.2f} of fast_mode")


if __name__ == "__main__":
    main()
