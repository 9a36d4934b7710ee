"""A malformed adapter is told what it lacks, whether that shows when it loads or only when it runs."""

import os
from importlib.metadata import EntryPoint

import pytest
from support import run

from dlconform._backends import discovery

SOUND = """
from dlconform.adapter import Adapter, Backend, Capability, Executor, Run, Target, bind

BACKEND = Backend(adapter="toy:Toy")
TABLE = {"Neg": lambda x: -x}

class Runner(Executor):
    def __init__(self, graph, mode):
        self.program, self.mode = bind(graph, TABLE), mode

    def run(self, call):
        outputs = self.program(call.inputs)
        gradients = {name: -seed for name in call.wrt for seed in call.cotangents.values()}
        return {
            "tuple": (outputs, gradients),
            "renamed": Run({"y": value for value in outputs.values()}, gradients),
            "lists": Run({name: value.tolist() for name, value in outputs.items()}, gradients),
            "positional": Run(list(outputs.values()), gradients),
        }.get(self.mode, Run(outputs, gradients))

class Toy(Adapter):
    operators = TABLE

    def versions(self):
        return {"toy": "1.0"}

    def targets(self):
        return [Target("cpu", "plain")]

    def open(self, graph, params, target):
        return None if target.mode == "nothing" else Runner(graph, target.mode)
"""
ONE_TARGET = '[Target("cpu", "plain")]'


def edited(old, new):
    assert old in SOUND
    return SOUND.replace(old, new)


@pytest.fixture
def discover(tmp_path, monkeypatch):
    def discover_source(source):
        module = f"toy_{abs(hash(tmp_path))}"  # this process imports it too, and would remember another's
        (tmp_path / f"{module}.py").write_text(source.replace('"toy:', f'"{module}:'))
        monkeypatch.syspath_prepend(tmp_path)
        entry = EntryPoint("toy", f"{module}:BACKEND", "dlconform.backends")
        monkeypatch.setattr(discovery, "registered", lambda: {"toy": entry})
        return discovery.discover(["toy"], {})[0]

    return discover_source


def test_sound_adapter_is_available(discover):
    found = discover(SOUND)

    assert (found.unavailable, found.version, found.operators) == ("", "1.0", ["Neg"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("BACKEND =", "OTHER =", "no attribute 'BACKEND'"),
        ('Backend(adapter="toy:Toy")', '"toy:Toy"', "is not a dlconform.adapter.Backend"),
        (':Toy"', ':Absent"', "has no class 'Absent'"),
        ("class Toy(Adapter)", "class Toy", "is not a subclass of dlconform.adapter.Adapter"),
        ("def targets(", "def devices(", "lacks the method(s) targets"),
        ("operators = TABLE", "table = TABLE", "lacks `operators`"),
        ('{"toy": "1.0"}', '"1.0"', "versions() must give a dict"),
        (ONE_TARGET, "[]", "at least one Target"),
        (ONE_TARGET, '["cpu"]', "'cpu', which is not a Target"),
        (ONE_TARGET, f"{ONE_TARGET} * 2", "two targets have the same name"),
        ('"plain")', '"two words")', "one word each for device and mode"),
        ('"plain")', '"plain", dtypes=("half",))', "the dtypes of cpu/plain"),
        ('"plain")', '"plain", capabilities=("SAVE",))', "lists a non-Capability"),
        ('"plain")', '"plain", capabilities=(Capability.WEIGHTS,))', "has Capability.WEIGHTS but no routes"),
    ],
)
def test_adapter_that_cannot_load_is_told_why(discover, old, new, complaint):
    found = discover(edited(old, new))

    assert complaint in found.unavailable
    assert found.cure.startswith("mend")


def test_executor_that_breaks_the_interface_is_told_how(tmp_path):
    complaints = {
        "nothing": "open() gave NoneType, not a dlconform.adapter.Executor",
        "tuple": "gave tuple, not a dlconform.adapter.Run",
        "renamed": "Run.outputs lacks neg_out",
        "lists": "Run.outputs['neg_out'] is a list, not a NumPy array",
        "positional": "Run.outputs is a list, not a dict",
        "claims": "Runner lacks forward_mode(), which Capability.FORWARD_MODE needs",
    }
    targets = f"""[
        Target("cpu", mode, capabilities=(Capability.OPERATORS, *[Capability.FORWARD_MODE] * (mode == "claims")))
        for mode in {["plain", *complaints]}
    ]"""
    (tmp_path / "toy.py").write_text(edited(ONE_TARGET, targets))
    (metadata := tmp_path / "toy-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: toy\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[dlconform.backends]\ntoy = toy:BACKEND\n")

    options = (
        "--backend=toy",
        "--op=Neg",
        "--dtype=float32",
        "--profile=full",
        "--no-retry",
        "--case=*Neg(x=2x3x2x2)*",
    )
    outcome = run(tmp_path, *options, env={**os.environ, "PYTHONPATH": str(tmp_path)})

    assert outcome.status == 1
    assert outcome.where(target="toy/cpu/plain", outcome="pass")
    assert not outcome.where(target="toy/cpu/plain", outcome="fail")
    for mode, complaint in complaints.items():
        failures = outcome.where(target=f"toy/cpu/{mode}", outcome="fail")
        assert failures, outcome.output
        assert all(complaint in failure["message"] for failure in failures), failures[0]["message"]
