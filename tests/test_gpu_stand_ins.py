"""What only a GPU does, played by stand-ins on a CPU. They test our logic, and show nothing of real hardware."""

import contextlib
import ctypes
import uuid
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pynvml
import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._backends import machine
from dlconform._backends.discovery import Discovery
from dlconform._backends.target import targets_of
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.oracle import OracleReference
from dlconform._known.support import is_expected, supported_since
from dlconform._model.concrete import ConcreteCase
from dlconform._model.remote import Raised
from dlconform._oracle.registry import SUBJECTS
from dlconform.adapter import DTYPES, Call, Graph, Node, Run, Target
from dlconform.adapters.jax.refusals import REFUSALS as JAX
from dlconform.adapters.pytorch.refusals import REFUSALS as TORCH
from dlconform.adapters.tensorflow.refusals import REFUSALS as TENSORFLOW

fixtures.load()

REFUSALS = {"torch": TORCH, "jax": JAX, "tensorflow": TENSORFLOW}
STICKY = """
poisoned = []

class Faulty(Wrapper):
    def run(self, call):
        if self.target.hardware:
            poisoned.extend(call.inputs if call.inputs["x"].ndim == 0 else ())
            Planted.probe(None, self.target)
        return self.real.run(call)

class Planted(Planted):
    def targets(self):
        return [Target("cpu", "eager"), Target("cuda:0", "eager", hardware="stand-in")]

    def probe(self, target):
        if poisoned:
            raise RuntimeError("device-side assert triggered")
"""


def test_an_error_that_poisons_the_device_costs_one_case(tmp_path):
    options = ("--op", "Cos", "--suite", "device_parity", "--dtype", "float32", "--profile", "standard")
    outcome = run_planted(tmp_path, STICKY, *options, base="numpy")
    failed = outcome.where(outcome="fail")
    assert failed
    assert [each["id"] for each in failed if "scalar" not in each["case"]] == []
    assert len(outcome.where(outcome="pass")) > 5
    assert [each["id"] for each in outcome.results if "retried" in each["notes"]] == []
    assert outcome.report["environment"]["gpus"] == [{"name": "stand-in"}] or machine.gpus()


def on_gpu(backend, mode="eager", version="99"):
    baseline = Target("cpu", "jit" if backend == "jax" else "eager", DTYPES)
    gpu = replace(baseline, device="cuda:0", mode=mode, hardware="stand-in")
    found = Discovery(backend, versions={backend: version}, targets=[baseline, gpu], refusals=list(REFUSALS[backend]))
    return targets_of(found)[1]


def first_case(op, dtype="float32"):
    return next(case for case in cases_of(SUBJECTS[op]) if case.dtype == dtype)


@pytest.mark.parametrize("version", ["2.11.0", "2.13.0"])
@pytest.mark.parametrize(
    ("mode", "op", "expected"),
    [
        ("eager", "Relu", True),
        ("eager", "Trace", False),
        ("tf32", "Trace", False),
        ("eager", "MatMul", True),
        ("channels-last", "MatMul", False),
        ("autocast", "BinaryCrossEntropyLoss", False),
    ],
)
def test_a_gpu_need_not_run_what_the_cpu_is_known_not_to(version, mode, op, expected):
    assert is_expected(on_gpu("torch", mode, version), first_case(op)) is expected


def test_a_gpu_has_no_support_to_lose():
    gpu, case = on_gpu("torch"), first_case("Relu")
    assert (bool(supported_since(gpu.baseline, case)), supported_since(gpu, case)) == (True, "")


def unplaced(asked, *available):
    prefix = "/job:localhost/replica:0/task:0/device:"
    return (
        f"Could not satisfy device specification '{prefix}{asked}'. enable_soft_placement=0. Supported device types "
        f"[CPU]. All available devices [{', '.join(prefix + each for each in available)}]. [Op:Sin]"
    )


NO_KERNEL = (
    "Could not satisfy explicit device specification '/device:GPU:0' because no supported kernel for GPU devices"
)


@pytest.mark.parametrize(
    ("backend", "op", "dtype", "text", "is_refusal"),
    [
        ("torch", "LSTM", "float32", "cudnn RNN backward can only be called in training mode", True),
        ("torch", "BinaryCrossEntropyLoss", "float32", "and torch.nn.BCELoss are unsafe to autocast.", True),
        ("torch", "SigmoidCrossEntropyLoss", "float32", "and torch.nn.BCELoss are unsafe to autocast.", False),
        ("torch", "Relu", "float32", "CUDA error: no kernel image is available for execution on the device", False),
        ("jax", "Inverse", "bfloat16", "INVALID_ARGUMENT: Unsupported dtype BF16 in getrf", True),
        ("jax", "Inverse", "float16", "TypeError: lu does not accept dtype float16 at position 0.", True),
        ("jax", "Inverse", "float32", "INVALID_ARGUMENT: Unsupported dtype F16 in getrf", False),
        ("jax", "TriangularSolve", "float16", "INVALID_ARGUMENT: Invalid type for triangular solve 10", True),
        ("tensorflow", "Sin", "float32", NO_KERNEL, True),
        ("tensorflow", "Sin", "float32", unplaced("GPU:1", "GPU:0", "GPU:1", "CPU:0"), True),
        ("tensorflow", "Sin", "float32", unplaced("GPU:1", "GPU:0", "GPU:10", "CPU:0"), False),
        ("tensorflow", "Sin", "float32", unplaced("GPU:0", "CPU:0"), False),
    ],
)
def test_a_missing_kernel_is_a_refusal_and_a_missing_device_is_not(backend, op, dtype, text, is_refusal):
    """The texts are from the frameworks' source."""
    assert bool(on_gpu(backend).refusal(first_case(op, dtype), Raised("Error", text, "run"))) is is_refusal


@pytest.fixture
def drivers(monkeypatch):
    """NVML has two cards, and a MIG instance on the second. Takes the devices that CUDA sees."""
    names = {f"{kind}-{uuid.UUID(int=at)}": f"{kind} {at}" for at, kind in enumerate(["GPU", "GPU", "MIG"])}

    def handle(text):
        if text not in names:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return names[text]

    def install(seen):
        cuda = SimpleNamespace(
            cuInit=lambda flags: 0 if seen else 100,
            cuDeviceGetCount=lambda count: setattr(count.contents, "value", len(seen)),
            cuDeviceGet=lambda device, index: setattr(device.contents, "value", seen[index]),
            cuDeviceGetUuid_v2=lambda octets, device: setattr(octets, "raw", uuid.UUID(int=device.value).bytes),
        )
        monkeypatch.setattr(ctypes, "CDLL", lambda name: cuda)

    for name in ("nvmlInit", "nvmlShutdown"):
        monkeypatch.setattr(pynvml, name, contextlib.nullcontext)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", handle)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", str)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda _: SimpleNamespace(total=2, free=1))
    monkeypatch.setattr(machine, "_cuda_uuids", machine._cuda_uuids.__wrapped__)
    return install


@pytest.mark.parametrize(("seen", "names"), [([1, 0], ["GPU 1", "GPU 0"]), ([2], ["MIG 2"]), ([], [])])
def test_the_gpus_are_those_that_cuda_sees_in_its_order(drivers, seen, names):
    drivers(seen)
    assert [gpu.name for gpu in machine.gpus()] == names


def winograd(x, w):
    """F(4x4, 3x3) in float32, on the points 0, 1, -1, 2, -2 and infinity."""

    def powers(count):
        return np.vstack([np.vander([0.0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])

    b, g, a = np.float32(np.linalg.inv(powers(6)).T), np.float32(powers(3)), np.float32(powers(4).T)
    tiles = np.lib.stride_tricks.sliding_window_view(x, (6, 6), (2, 3))[:, :, ::4, ::4]
    y = a @ np.einsum("nchwij,kcij->nkhwij", b @ tiles @ b.T, g @ w @ g.T) @ a.T
    return y.swapaxes(3, 4).reshape(len(x), len(w), x.shape[2] - 2, x.shape[3] - 2)


def test_a_winograd_convolution_passes_in_float32_and_one_in_tf32_fails():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 128, 14, 14), "f"), rng.standard_normal((16, 128, 3, 3), "f")
    node = Node("conv", "Conv", ("x", "w", None), ("y",), SUBJECTS["Conv"].defaults)
    graph = Graph((node,), ("x", "w"), ("y",), shapes={"x": x.shape, "w": w.shape, "y": (2, 16, 12, 12)})
    reference = OracleReference(ConcreteCase(graph, {}, Call({"x": x, "w": w})))
    in_tf32 = SUBJECTS["Conv"].function(*(np.float32(np.float16(each)) for each in (x, w)))  # ten bits, as in TF32
    assert not judge(reference, Run({"y": winograd(x, w)})).mismatches
    assert judge(reference, Run({"y": in_tf32})).mismatches
