"""The example device and compiler in real PyTorch, with faults planted in some operators and none in others."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import DLCONFORM, backend, run

TESTS = Path(__file__).parent
FAULTY, SOUND = {"Asinh", "Sinh", "LeakyRelu"}, {"Cos", "Sinc"}
TARGETS = {"device": "torch/acme:0/eager", "compiler": "torch/cpu/acme"}


@pytest.fixture(scope="module", params=TARGETS)
def outcome(request, tmp_path_factory):
    backend("torch")
    kind, folder = request.param, tmp_path_factory.mktemp("vendor")
    for file in (TESTS.parent / "examples" / "vendor" / f"acme_{kind}.py", TESTS / "acme_faults.py"):
        shutil.copy(file, folder)
    options = [f"--preload=torch=acme_{kind}", "--preload=torch=acme_faults", "--target", TARGETS[kind], "--no-retry"]
    options += ["--compiler=acme"] if kind == "compiler" else []
    whole = [*FAULTY, *(SOUND if kind == "device" else ())]
    firsts = [*SOUND, "Atan", *["GRU"] * (kind == "device")]
    options += [f"--case=device_parity/{op}(*" for op in whole] + [
        f"--case=device_parity/{op}(*)/float32@*" for op in firsts
    ]
    found = run(folder, *options, "--dtype=float32", "--op", ",".join({*whole, *firsts}))
    found.kind, found.target = kind, TARGETS[kind]
    return found


def new_failures(outcome, **fields):
    return [result for result in outcome.where(outcome="fail", **fields) if not result["known"]]


def test_each_fault_is_found_and_charged_to_the_target(outcome):
    failures = new_failures(outcome)
    assert outcome.status == 1
    assert {(each["subject"], each["target"], each["blamed"]) for each in failures} == {
        (op, outcome.target, "") for op in FAULTY
    }, outcome.output
    layouts = (":inputs", "in-place:transposed", "in-place:strided")
    assert all(each["variant"].endswith(layouts) for each in new_failures(outcome, subject="Sinh"))
    assert {each["mismatches"][0]["tensor"] for each in new_failures(outcome, subject="LeakyRelu")} == {"d/dx"}
    assert f"Yours: {len(failures)} new, 0 known" in outcome.output
    assert all(outcome.where(subject=op, outcome="pass") for op in SOUND)


def test_a_defect_of_pytorch_is_known_and_inherited(outcome):
    known = [result for result in outcome.results if result["known"]]
    assert "Sinc" in {result["subject"] for result in known}
    assert {result["blamed"] for result in known} == {"torch/cpu/eager"}


def test_a_missing_or_borrowed_kernel_is_listed_and_is_no_pass(outcome):
    atan = outcome.where(subject="Atan")
    kernel = "aten::atan" if outcome.kind == "device" else "aten.atan.default"
    assert {(result["outcome"], result["notes"].get("missing kernel")) for result in atan} == {("unsupported", kernel)}
    page = (outcome.folder / "index.html").read_text()
    assert f"{kernel} ({len(atan)} checks)" in outcome.output and f"<code>{kernel}</code>" in page
    assert outcome.kind == "compiler" or "aten::_thnn_fused_gru_cell" in outcome.output


def test_the_script_and_the_rerun_command_bring_the_module(outcome):
    failure = next(each for each in new_failures(outcome, subject="LeakyRelu") if each["standalone"])
    folder = outcome.folder.parent
    (script := outcome.folder / "script.py").write_text(failure["script"])
    shown = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert "AssertionError: d/dx" in shown.stderr, shown.stderr
    assert (
        ("backend='acme'" in failure["script"])
        == ("--compiler acme" in failure["rerun"])
        == (outcome.kind == "compiler")
    )
    if outcome.kind == "device":
        again = run(
            folder / "again", *shlex.split(failure["rerun"])[2:-2], env={**os.environ, "PYTHONPATH": str(folder)}
        )
        assert [(each["id"], each["message"]) for each in again.results] == [(failure["id"], failure["message"])]


def test_a_compiler_that_is_listed_but_not_installed_is_a_usage_error():
    backend("torch")
    done = subprocess.run([*DLCONFORM, "backends", "--backend=torch", "--compiler=tvm"], capture_output=True, text=True)
    assert (done.returncode, "the compiler tvm is not installed" in done.stderr) == (4, True), done.stderr


def test_a_defect_of_pytorchs_tracing_is_not_the_compilers(tmp_path):
    backend("torch")
    shutil.copy(TESTS.parent / "examples" / "vendor" / "acme_compiler.py", tmp_path)
    options = "--preload=torch=acme_compiler", "--compiler=acme", "--target=torch/cpu/acme", "--op=Polygamma"
    found = run(tmp_path, *options, "--case=*/float32/in-place@*")
    assert [(each["known"], each["blamed"]) for each in found.results] == [
        ("torch-polygamma-in-place-compiled", "torch/cpu/aot_eager")
    ]
    assert (found.status, "Yours: 0 new, 0 known. Inherited: 0 new, 1 known" in found.output) == (0, True)


def test_dynamic_shapes_leave_attributes_constant(tmp_path):
    backend("torch")
    options = "--compiler=aot_eager", "--target=torch/cpu/aot_eager-dynamic", "--profile=standard"
    found = run(tmp_path, *options, "--op=WrittenSoftmax,ActivationMaxPool")
    assert [each["outcome"] for each in found.where(variant="")] == ["pass", "pass"], found.output
    assert {each["outcome"] for each in found.results} == {"pass"}, found.output
