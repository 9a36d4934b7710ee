"""Selecting what to run, and what a wrong selection is told."""

import os
import shlex
import subprocess
import sys
import xml.etree.ElementTree as ET
from importlib.metadata import entry_points

import pytest
from planting import plant, run_planted
from support import DLCONFORM, run

from dlconform._cli import main


def toy(folder, *options, source=""):
    return run_planted(folder, source, *options, base="numpy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backend", "tourch"], "unknown backend 'tourch'. Did you mean torch?"),
        (["--op", "Relu,Sofmax"], "Did you mean Softmax"),
        (["--dtype", "flaot32"], "Did you mean float32"),
        (["--suite", "parity"], "Did you mean device_parity"),
        (["--profile", "fast"], "Choose from full, quick, standard"),
        (["--shard", "0/3"], "I from 1 to N"),
        (["--shard", "4/3"], "I from 1 to N"),
        (["--seed", "-1"], "whole number"),
        (["--op", ","], "--op is empty"),
        (["--python", "torch"], "BACKEND=PATH"),
        (["--python", "torch=/no/such/python"], "is not a program"),
        (["--known", "absent.toml"], "cannot read absent.toml"),
        (["--report-dir", f"{__file__}/out"], "is a file, not a folder"),
        (["--report-dir", ""], "--report-dir is empty"),
        (["--report-dir", "x" * 300], "File name too long"),
        *(([option, "~nosuchuser/x"], "no home folder") for option in ("--report-dir", "--known", "--operators")),
        (["--op", "Sin,", "Exq"], "unknown operator 'Exq'"),
        (["--op", "Sin", "Exp"], "'Exp' is no option, file or node id"),
        (["--case-timeout", "0"], "above 0"),
    ],
)
def test_bad_options_are_usage_errors(options, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["run", *options]) == pytest.ExitCode.USAGE_ERROR
    assert message in capsys.readouterr().err


def test_an_unknown_target_lists_the_near_ones(tmp_path):
    outcome = toy(tmp_path, "--target", "planted/cpu/eagre")
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert "Did you mean planted/cpu/eager" in outcome.output


def test_filters_take_lists_in_any_letter_case(tmp_path):
    outcome = toy(tmp_path, "--op", "COS, atan", "--op=sinh", "--dtype", "Float64", "--target", "PLANTED/*/Other")
    assert outcome.status == 0
    assert {(result["subject"], result["dtype"], result["target"]) for result in outcome.results} == {
        (op, "float64", "planted/cpu/other") for op in ("Cos", "Atan", "Sinh")
    }


def test_a_selection_that_checks_nothing_fails(tmp_path):
    outcome = toy(tmp_path, "--op", "Cos", "--dtype", "bfloat16")
    assert outcome.status == 1
    assert {result["outcome"] for result in outcome.results} == {"unsupported"}
    assert "nothing was checked" in outcome.output
    again = toy(tmp_path, "--op", "Cos", "--case", "typo")
    assert (again.status, "--case typo: no check" in again.output, again.report) == (1, True, outcome.report)


def test_a_required_target_that_is_missing_is_named(tmp_path):
    env, options = plant(tmp_path, "", "numpy"), ("--backend", "planted,eddl", "--op", "Cos", "--profile", "quick")
    outcome = run(tmp_path, *options, "--require", "planted/*,eddl/*,planted/cuda*", env=env)
    assert (outcome.status, outcome.output.count("No module named 'pyeddl'")) == (1, 1)
    assert outcome.report["errors"] == [
        "--backend eddl: eddl is unavailable",
        "--require eddl/*: eddl is unavailable",
        "--require planted/cuda*: no such target was found or selected",
    ]


def test_a_backend_that_was_not_named_may_be_missing(tmp_path):
    others = [
        f"--python={name}=false" for name in ("torch", "tensorflow", "jax", "mxnet", "caffe", "eddl", "onnxruntime")
    ]
    outcome = run(tmp_path, *others, "--op", "Sin", "--profile", "quick", env=plant(tmp_path, "", "numpy"))
    assert (outcome.status, "Unavailable: torch" in outcome.output) == (0, True)


def test_the_rerun_command_and_junit_show_a_failure(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            run = self.real.run(call)
            return with_gradients(run, lambda g: g + 1) if call.inputs["x"].shape == (3, 67) else run
    """
    outcome = toy(tmp_path, "--op", "Cos", "--seed", "7", "--suite", "gradients", "--junitxml=j.xml", source=source)
    (failure,) = outcome.where(outcome="fail")
    cases = ET.parse(tmp_path / "j.xml").findall(".//testcase")
    assert len(cases) == len(outcome.results)
    assert [failure["message"] in each.text for case in cases for each in case.findall("failure")] == [True]

    again = run(tmp_path, *shlex.split(failure["rerun"])[2:-2], env=plant(tmp_path, source, "numpy"))
    assert [(result["id"], result["message"]) for result in again.results] == [(failure["id"], failure["message"])]


def test_the_rerun_command_keeps_a_named_model_and_the_time_limit(tmp_path):
    source = """
    class Planted(Real):
        operators = dict.fromkeys(["Conv", "Flatten", "Gemm", "Tanh"])

        def open(self, graph, params, target):
            time.sleep(60)
    """
    options = ["--op", "TinyNet", "--profile", "quick", "--suite", "gradients", "--case-timeout", "0.5"]
    (failure,) = toy(tmp_path, *options, source=source).where(outcome="timeout")
    again = run(tmp_path, *shlex.split(failure["rerun"])[2:-2], env=plant(tmp_path, source, "numpy"))
    assert [(result["id"], result["outcome"]) for result in again.results] == [(failure["id"], "timeout")]


def test_another_projects_pytest_is_left_alone(tmp_path):
    assert not [entry for entry in entry_points(group="pytest11") if "dlconform" in entry.value]
    (tmp_path / "conftest.py").write_text("raise SystemExit('not meant for dlconform')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    assert toy(tmp_path, "--op", "Cos", "--profile", "quick").status == 0


def test_backends_lists_targets_and_cures(tmp_path):
    # An interpreter without NumPy makes the real frameworks fail at once, which spares loading them.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    others = [f"--python={name}={tmp_path / 'bare'}" for name in ("torch", "tensorflow", "jax", "mxnet", "caffe")]
    env = plant(tmp_path, "", "numpy")
    listing = subprocess.run([*DLCONFORM, "backends", *others], env=env, capture_output=True, text=True, check=True)
    assert f"planted 1.2.3: 12 operators{os.linesep}" in listing.stdout
    assert "planted/cpu/other" in listing.stdout
    assert "torch: unavailable\n  cause: " in listing.stdout
    assert "cure: install torch and NumPy for" in listing.stdout
