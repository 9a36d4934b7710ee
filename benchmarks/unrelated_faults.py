"""Plants 18 unrelated faults in PyTorch's functions, and measures the causes, the scripts and `dlconform accept`.

python benchmarks/unrelated_faults.py DIR [options of dlconform run]
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from planting import run_planted
from support import DLCONFORM

OPS = "Sigmoid,Conv,Elu,Softsign,Cosh,Atan,Erf,Log1p,Mish,CumSum,Softmax,AveragePool,Hypot,Flip,HuberLoss,Lerp,Det,Gelu"
FAULTS = """
import inspect, torch, torch.nn.functional as F
import torch._decomp.decompositions_for_jvp  # compiles some of these functions from their source

def patch(owner, name, change):
    real = getattr(owner, name)

    def planted(*arguments, **keywords):
        y = real(*arguments, **keywords)
        try:
            inspect.signature(change).bind(y, *arguments, **keywords)
        except TypeError:  # another spelling, where this error would be a further fault
            return y
        return change(y, *arguments, **keywords)

    setattr(owner, name, planted)

def backward(y, change):
    if y.requires_grad:
        y = y.view_as(y)
        y.register_hook(lambda g: g if g is None else change(g))
    return y

def is_transposed(g):
    return g.dim() > 1 and g.stride(-2) == 1 < g.stride(-1)

def refuse(y, x, *rest):
    if x.dtype == torch.float64:
        raise RuntimeError("no kernel for double")
    return y

patch(F, "sigmoid", lambda y, x: backward(y, lambda g: g * (1 + is_transposed(g))))
patch(F, "conv2d", lambda y, x, w, b, stride, pad, dilation, groups: y + (min(max(stride), max(dilation)) > 1))
patch(F, "elu", refuse)
patch(F, "softsign", lambda y, x: y.detach())
patch(torch, "cosh", lambda y, x: backward(y, lambda g: g * 1.01))
patch(torch, "atan", lambda y, x: backward(y, lambda g: g + 0.5))
patch(torch, "erf", lambda y, x: y + 0.25 * (x.dtype == torch.bfloat16))
patch(torch, "log1p", lambda y, x: backward(y, torch.abs))
patch(F, "mish", lambda y, x: y.clamp(max=1.0))
patch(torch, "cumsum", lambda y, x, axis: backward(y, lambda g: g.flip(axis)))
patch(F, "softmax", lambda y, x, axis: y + 0.1 * (axis == 0))
patch(F, "avg_pool2d", lambda y, x, kernel, stride, pad, ceil, *rest: backward(y, lambda g: g + ceil))
patch(torch, "hypot", lambda y, a, b: y + 0.1 * a)
patch(torch, "flip", lambda y, x, axes: backward(y, torch.zeros_like))
patch(F, "huber_loss", lambda y, x, target, reduction, delta: y + (reduction == "sum"))
patch(torch, "lerp", lambda y, start, end, weight: backward(y, lambda g: g * g))
patch(torch.linalg, "det", lambda y, a: y + 0.01)
patch(F, "gelu", lambda y, x, approximate: y + 0.01 * x * (approximate == "tanh"))
"""
FURTHER = 'patch(torch, "cosh", lambda y, x: backward(y, lambda g: g * 1.02))'


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    options = ["--target", "planted/cpu/eager", "--op", OPS, *sys.argv[2:]]
    started = time.perf_counter()
    outcome = run_planted(folder / "red", FAULTS, *options, shipped=True)
    print(outcome.output[outcome.output.rfind("= dlconform =") :], f"{time.perf_counter() - started:.0f} s")
    failures = [each for each in outcome.results if each["diagnosis"] and not each["known"]]
    lines = [each["script"].count("\n") for each in failures]
    print(f"{sum(map(bool, lines))} of {len(failures)} failures have a script", end="; ")
    print(f"{sum(each['standalone'] for each in failures)} need only the framework")
    print(f"lines: a median of {statistics.median(lines):g}, and at most {max(lines)}")
    known = folder / "accepted.toml"
    known.write_bytes(subprocess.run([*DLCONFORM, "accept", outcome.folder], capture_output=True, check=True).stdout)
    runs = {"same": (FAULTS, 0), "seed 1": (FAULTS, 1), "seed 2": (FAULTS, 2), "a further fault": (FAULTS + FURTHER, 0)}
    for name, (source, seed) in runs.items():
        again = run_planted(folder / name, source, *options, "--known", known, "--seed", seed, shipped=True)
        print(f"with the accepted entries, {name}: {again.output[again.output.rfind('ED: ') - 4 :].splitlines()[0]}")


if __name__ == "__main__":
    main()
