"""A user's own operators, from their file to the report."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import DLCONFORM, backend, run

from dlconform import fixtures
from dlconform._backends.target import targets_of
from dlconform._cases.derivation import cases_of
from dlconform._known.entry import Condition, KnownDefect, Situation
from dlconform._model.errors import UsageError
from dlconform._oracle.registry import SUBJECTS, by_name
from dlconform._pytest.own_operators import add_operators

EXAMPLE = Path(__file__).parent.parent / "examples" / "own-operator"
ON_TORCH = ("--op", "snake", "--target", "torch/cpu/eager")


def copy_with(tmp_path, file, old, new):
    folder = shutil.copytree(EXAMPLE, tmp_path / "my operators", ignore=shutil.ignore_patterns("__pycache__"))
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    return folder / "operators.py"


def test_the_example_passes_with_every_variant_and_in_another_interpreter(tmp_path):
    backend("torch"), backend("mxnet")
    symbolic = ("--target", "mxnet/cpu/hybrid")
    outcome = run(tmp_path, "--operators", EXAMPLE / "operators.py", *ON_TORCH, *symbolic, "-n", "2")
    assert outcome.status == 0, outcome.output
    passed = outcome.where(subject="Snake", outcome="pass")
    assert {result["backend"] for result in passed} == {"torch", "mxnet"}
    assert {"zeros", "frozen:x", "transposed:cotangent", "second-order"} <= {result["variant"] for result in passed}
    assert {result["attrs"]["gain"] for result in passed} == {1.0, 0.5}
    assert outcome.report["environment"]["selection"]["operators"] == ["operators.py"]


def test_a_wrong_backward_is_named_and_can_be_rerun_and_reproduced(tmp_path):
    backend("torch")
    file = copy_with(tmp_path, "snake_torch.py", "gradient * (1 + slope)", "gradient * (1 + slope) * 1.01")
    outcome = run(tmp_path, "--operators", file.relative_to(tmp_path), *ON_TORCH, "--profile", "quick", "--no-retry")
    (failure,) = outcome.results
    assert (outcome.status, failure["diagnosis"]) == (1, "scaled"), outcome.output
    assert "d/dx" in failure["message"]
    elsewhere = tmp_path / "report"
    words = [*DLCONFORM, *shlex.split(failure["rerun"])[1:], "--no-retry"]
    again = subprocess.run(words, cwd=elsewhere, capture_output=True, text=True)
    assert (again.returncode, "scaled" in again.stdout) == (1, True), again.stdout + again.stderr
    (script,) = (elsewhere / "repro").iterdir()
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "the fault is still there" in shown.stderr, shown.stdout + shown.stderr


def test_an_implementation_that_does_not_load_stops_the_run(tmp_path):
    backend("torch")
    file = copy_with(tmp_path, "snake_torch.py", "import torch\n", "import torch, no_such_kernels\n")
    outcome = run(tmp_path, "--operators", file, *ON_TORCH)
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    for words in ("operators.py, line 8: Snake's snake_torch:snake", "no_such_kernels", "snake_torch.py, line 3"):
        assert words in outcome.output
    assert "Traceback" not in outcome.output


def test_reading_the_file_loads_no_framework():
    code = f"""
import pathlib, sys
from dlconform._pytest.own_operators import add_operators
add_operators(pathlib.Path({str(EXAMPLE / "operators.py")!r}))
print(sorted({{"torch", "mxnet", "tensorflow", "jax"}} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.fixture
def catalog(monkeypatch):
    fixtures.load()
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(SUBJECTS)
    yield
    for name in set(SUBJECTS) - before:
        del SUBJECTS[name]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("gain=1.0):", "gain=1.0)", "line 17: SyntaxError"),
        ("autograd.numpy", "autogard.numpy", "line 3: ModuleNotFoundError"),
        ("@operator(", "@operator('relu', samples=[sample((2,))])\n@operator(", "line 8: the catalog already has relu"),
        ("    implementations=", "    dtypes=['int4'], implementations=", "line 8: the dtypes of Snake must be"),
        (
            "    implementations=",
            "    dtypes=['int8'], implementations=",
            "line 8: .*/int8: it turns integers into floats",
        ),
        ('"Snake"', '"My snake"', "line 8: an operator's name is one word"),
        ("gain=0.5", "gian=0.5", "line 8: in the sample .* has no attribute gian"),
        ("sample(real(1, 5, 67), positive(5, 1))", "real(1, 5, 67)", "line 8: the samples of Snake must be a list"),
        ("positive(5, 1)", "positive(4, 1)", "line 18: the reference of Snake fails|line 18: .*x=1x5x67.* broadcast"),
        ("np.sin(frequency * x)", "__import__('math').sin(x.sum())", "line 18: .* autograd.numpy"),
        ("np.sin(", "np.cbrt(np.i0(x)) * np.sin(", "line 18|line 8: the reference fails"),
        ("return x +", "x +", "line 8: the reference .* returns NoneType"),
        ('"torch":', '"pytorch":', "line 8: unknown backend 'pytorch'. Did you mean torch"),
        ('"snake_torch:snake"', "abs", "line 8: implementations must read"),
        ("    implementations=", "    # ", "line 8: Snake would run nowhere"),
        ("@operator(", "dict.fromkeys([0], lambda *a, **k: 0)[0](", "adds no operator"),
        ("import autograd.numpy as np", "raise SystemExit(0)", "line 3: SystemExit"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, catalog, old, new, complaint):
    with pytest.raises(UsageError, match=complaint):
        add_operators(copy_with(tmp_path, "operators.py", old, new))


NAMESAKES = """
from dlconform.catalog import INTEGERS, operator, sample

@operator("Cast", samples=[sample((2, 3), gain=2.0)], implementations={"torch": "kernels:scaled"})
def scaled(x, *, gain):
    return gain * x

@operator("expm1", samples=[sample((2, 3))], implementations={"torch": "kernels:slightly_off"})
def same(x):
    return x * 1.0

@operator("Tanh", samples=[sample((67,))], dtypes=INTEGERS, implementations={"torch": "kernels:in_float64"})
def itself(x):
    return x
"""
KERNELS = """
scaled = lambda x, gain: gain * x
slightly_off = lambda x: x * 1.01
in_float64 = lambda x: x.double().to(x.dtype)
"""


def test_an_operator_keeps_working_when_the_catalog_has_its_name(tmp_path):
    backend("torch")
    (tmp_path / "operators.py").write_text(NAMESAKES)
    (tmp_path / "kernels.py").write_text(KERNELS)
    where = ("--target", "torch/cpu/eager", "--no-retry")
    names = ("--op", "Cast,expm1,Tanh,LinearActivation", "--dtype", "float32,int64,int32")
    outcome = run(tmp_path, "--operators", tmp_path / "operators.py", *names, *where)

    def outcomes(**filters):
        return {result["outcome"] for result in outcome.where(**filters)} - {"unsupported"}

    assert all(result["case"].split("/")[0].endswith(",gain=2.0)") for result in outcome.where(subject="Cast"))
    assert outcomes(subject="Cast") == {"pass"}
    assert "fail" in outcomes(subject="expm1")
    chains = [result for result in outcome.where(subject="LinearActivation") if "Tanh" in result["ops"]]
    assert chains and {result["outcome"] for result in chains} == {"pass"}, "they use the catalog's Tanh"
    assert outcomes(subject="Tanh", dtype="int32") == {"pass"}
    assert outcomes(subject="Tanh", dtype="int64") == {"fail"}


def test_two_operators_of_ones_own_cannot_share_a_name(tmp_path, catalog):
    add_operators(copy_with(tmp_path / "one", "operators.py", '"Snake"', '"Erf"'))
    with pytest.raises(UsageError, match="already has erf"):
        add_operators(copy_with(tmp_path / "other", "operators.py", '"Snake"', '"erf"'))


def test_shipped_tables_and_known_defects_do_not_take_ones_own_operator_for_the_catalogs(tmp_path, catalog):
    target = targets_of(backend("onnxruntime"))[0]
    add_operators(copy_with(tmp_path, "operators.py", '"Snake"', '"Erf"'))
    entry = KnownDefect("erf", "torch", "", Condition(ops=("erf",)), shipped=True)
    theirs, ours = (
        Situation("gradients", "gradients", "", "torch/cpu/eager", cases_of(subject)[0])
        for subject in (SUBJECTS["Erf"], by_name()["Erf"])
    )
    assert (target.lacks(theirs.case), target.lacks(ours.case)) == ("", "the framework has no own.Erf")
    assert entry.covers(theirs) and not entry.covers(ours) and replace(entry, shipped=False).covers(ours)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"nothing\.py: there is no such file"):
        add_operators(tmp_path / "nothing.py")
