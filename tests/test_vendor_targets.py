"""What a vendor's target is given and is charged with, on the NumPy backend."""

import shlex
import subprocess
from dataclasses import replace

import pytest
from planting import plant
from support import DLCONFORM, run

import dlconform.fixtures as fixtures
from dlconform._backends.discovery import Discovery
from dlconform._model.target import Cost, Target
from dlconform._pytest.options import Options
from dlconform._pytest.selection import Selection

SOURCE = """
class Planted(Planted):
    def targets(self):
        return super().targets()[:1]

    def compilers(self):
        return ["acme"] * ("acme_module" in sys.modules)

    def compiled_targets(self, compiler):
        return [Target("cpu", compiler, cost=Cost.HIGH, compiler=compiler, vendor=True)]


class Faulty(Wrapper):
    def run(self, call):
        run, op, vendor = self.real.run(call), self.graph.nodes[0].op, self.target.vendor
        if op in ("Cos", "Sinh") or (op == "Atan" and vendor):
            return with_gradients(run, lambda gradient: 2 * gradient)
        if op == "Cosh":  # wrong on both, in different ways
            return with_gradients(run, lambda gradient: (9 if vendor else 2) * gradient)
        if op == "Asinh":  # the output on both, and the gradient behind it on one
            run = replace(run, outputs={name: y + 1 for name, y in run.outputs.items()})
            return with_gradients(run, lambda gradient: 2 * gradient) if vendor else run
        return run
"""
KNOWN = """
[[defect]]
id = "listed"
backend = "planted"
summary = "Listed for the baseline alone."
diagnosis = ["scaled", "wrong-value"]
ops = ["Sinh", "Cosh", "Asinh"]
targets = "cpu/eager"
"""
ACME = ("--backend=planted", "--preload=planted=acme_module", "--compiler=acme")


@pytest.fixture
def env(tmp_path):
    (tmp_path / "acme_module.py").write_text("")
    (tmp_path / "broken_module.py").write_text("\nraise OSError('no driver')\n")
    return plant(tmp_path, SOURCE, "numpy")


def test_only_what_the_baseline_lacks_is_charged_to_the_vendor(tmp_path, env):
    (tmp_path / "known.toml").write_text(KNOWN)
    options = ("--target=planted/cpu/acme", "--op=Cos,Sinh,Atan,Cosh,Asinh", "--profile=quick", "--known=known.toml")
    outcome = run(tmp_path, *ACME, *options, env=env)
    assert outcome.status == 1
    assert {each["subject"]: (each["blamed"], each["known"]) for each in outcome.where(outcome="fail")} == {
        "Cos": ("planted/cpu/eager", None),
        "Sinh": ("planted/cpu/eager", "listed"),
        "Atan": ("", None),
        "Cosh": ("", None),
        "Asinh": ("", None),
    }, outcome.output
    assert [each["tensor"] for each in outcome.where(subject="Asinh")[0]["mismatches"]] == ["d/dx"]
    assert "Yours: 3 new, 0 known. Inherited: 1 new, 1 known." in outcome.output
    assert "in Cos on planted/cpu/eager, inherited by planted/cpu/acme" in outcome.output


def test_a_case_that_naming_added_is_rerun_and_replayed(tmp_path, env):
    outcome = run(tmp_path, *ACME, "--target=planted/cpu/acme", "--op=Atan", "--no-retry", env=env)
    (failure,) = outcome.where(outcome="fail", case="Atan(x=3x67)/float32")
    again = run(tmp_path, *shlex.split(failure["rerun"])[2:-2], env=env)
    assert [(each["id"], each["outcome"]) for each in again.results] == [(failure["id"], "fail")]
    shown = subprocess.run(
        [DLCONFORM[0], "-c", failure["script"]], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert "the fault is still there" in shown.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--preload=planted=acme_modul"], "No module named 'acme_modul'"),
        (["--preload=planted=broken_module"], "broken_module.py, line 2"),
        (["--preload=planted=os; import sys"], "--preload takes BACKEND=MODULE"),
        (["--preload=acme_module"], "--preload takes BACKEND=MODULE"),
        (["--preload=planted=acme_module", "--compiler=acm"], "unknown compiler 'acm'. Did you mean acme?"),
        (["--compiler=acme"], "no backend that is selected and available takes a compiler"),
    ],
)
def test_a_mistyped_module_or_compiler_is_a_usage_error(tmp_path, env, options, complaint):
    command = [*DLCONFORM, "backends", "--backend=planted", *options]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, complaint in done.stderr) == (4, True), done.stderr


def plans(**options):
    fixtures.load()
    slow = Target("cpu", "slow", cost=Cost.HIGH)
    acme = replace(slow, mode="acme", compiler="acme", vendor=True)
    targets = [Target("cpu", "eager"), slow, acme, replace(slow, mode="rare", on_request=True)]
    selection = Selection(Options(**options), [Discovery("toy", targets=targets)])
    return {plan.target.spec.mode: plan for plan in selection.plans}


def test_a_named_operator_gets_the_baselines_cases_unless_a_profile_is_given():
    named, budgeted = plans(ops=("LeakyRelu",), thorough=True), plans(ops=("LeakyRelu",))
    ids = [case.id for case in budgeted["eager"].catalog()]
    assert [case.id for case in named["slow"].catalog()] == ids
    assert any("strided" in each for each in ids) and len(budgeted["slow"].catalog()) < len(ids) / 4


@pytest.mark.parametrize(("pattern", "widened"), [("toy/cpu/acme", {"acme"}), ("toy/cpu/slow", set()), ("toy", set())])
def test_a_vendors_target_gets_them_when_it_is_singled_out(pattern, widened):
    found, baseline = plans(targets=(pattern,), thorough=True), plans()["eager"].scope
    assert {mode for mode, plan in found.items() if plan.is_widened} == widened
    assert all(
        (found[mode].scope.tier, found[mode].scope.models) == (baseline.tier, baseline.models) for mode in widened
    )


@pytest.mark.parametrize("profile", ["quick", "standard", "full"])
def test_a_target_on_request_runs_only_when_its_mode_is_named(profile):
    assert "acme" in plans(profile=profile)
    assert not any("rare" in plans(profile=profile, targets=each) for each in [(), ("toy",), ("toy/cpu/*",)])
    assert list(plans(profile=profile, targets=("*/ra*",))) == ["rare"]


def test_a_target_inherits_from_the_baseline_and_from_its_mode_on_the_cpu():
    eager = Target("cpu", "eager")
    inductor = replace(eager, mode="inductor", compiler="inductor")
    targets = [eager, inductor, replace(inductor, mode="inductor-dynamic", on_request=True)]
    targets += [replace(each, device="acme:0", vendor=True) for each in (eager, inductor)]
    found = Selection(Options(), [Discovery("toy", targets=targets)]).discovered
    both = ["eager", "inductor"]
    assert [[each.target.spec.mode for each in plan.ancestors] for plan in found] == [[], [], both, ["eager"], both]
