"""The suite can fail: faults planted in a real adapter are caught, and named."""

import pytest
from planting import run_planted

FAULTS = {
    "Tanh": ("with_gradients(run, np.zeros_like)", "zero-gradient"),
    "Sinh": ("with_gradients(run, lambda g: None)", "missing-gradient"),
    "Cosh": ("with_gradients(run, lambda g: g * np.float32(1.001))", "scaled"),
    "Atan": ("with_gradients(run, lambda g: g[::-1])", "permuted"),
    "Asinh": ("with_gradients(run, lambda g: g * np.float32('nan'))", "non-finite"),
    "Erf": ("with_gradients(run, lambda g: g.astype('float16').astype('float32'))", "precision"),
    "Expm1": ("with_gradients(run, lambda g: g + 1)", "wrong-value"),
    "Cos": ("with_gradients(run, np.ravel)", "wrong-shape"),
    "Sin": ("with_gradients(run, lambda g: g.astype('float64'))", "wrong-dtype"),
    "Acos": ("replace(run, inputs={name: x * 0 for name, x in run.inputs.items()})", "input-modified"),
    "Asin": ("with_gradients(run, lambda g: g * self.runs)", "not-repeatable"),
    "Tan": ("1 / 0", "raised"),
    "Atanh": ("fall_back()", "fell-back"),
}
SOURCE = """
def fall_back():
    raise FellBack("it ran elsewhere")

class Faulty(Wrapper):
    runs = 0

    def run(self, call):
        run, self.runs = self.real.run(call), self.runs + 1
        return {%s}.get(self.graph.ops[0], lambda: run)()
""" % ", ".join(f"{op!r}: lambda: {change}" for op, (change, _) in FAULTS.items())  # noqa: UP031


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    ops = ",".join([*FAULTS, "Log1p"])
    return run_planted(tmp_path_factory.mktemp("faults"), SOURCE, "--op", ops, "--profile", "quick", "--no-retry")


@pytest.mark.parametrize("op", FAULTS)
def test_a_fault_is_named(outcome, op):
    (result,) = outcome.where(subject=op)
    assert (result["outcome"], result["diagnosis"], result["known"]) == ("fail", FAULTS[op][1], None)


def test_the_run_fails_and_spares_the_sound_operator(outcome):
    assert outcome.status == 1
    assert [result["outcome"] for result in outcome.where(subject="Log1p")] == ["pass"]


def test_faults_of_gradient_buffers_are_named(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            if call.accumulate and self.graph.ops == ("Sinh",):
                return with_gradients(self.real.run(call), lambda g: np.full_like(g, call.prefill))
            return self.real.run(replace(call, accumulate=False))
    """
    options = ("--op", "Sinh,Cosh", "--target", "planted/cpu/eager", "--no-retry")
    new = run_planted(tmp_path, source, *options, shipped=True).where(outcome="fail", known=None)
    failures = {(result["subject"], result["variant"], result["diagnosis"]) for result in new}
    assert failures == {("Sinh", "accumulate", "buffer-not-written"), ("Cosh", "accumulate", "not-accumulated")}


def test_parity_says_which_side_is_wrong(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            wrong = {"Sinh": ["eager"], "Cosh": ["no-onednn"], "Atan": ["eager", "no-onednn"]}[self.graph.ops[0]]
            run = self.real.run(call)
            return with_gradients(run, np.negative) if self.target.mode in wrong else run
    """
    options = ["--op", "Sinh,Cosh,Atan", "--target", "planted/cpu/no-onednn", "--profile", "quick", "--no-retry"]
    results = {result["subject"]: result for result in run_planted(tmp_path, source, *options).results}
    assert [results[op].get("blamed", "") for op in ("Sinh", "Cosh", "Atan")] == ["planted/cpu/eager", "", ""]
    assert "planted/cpu/no-onednn is right" in results["Sinh"]["message"]
    assert "so is this gradient on planted/cpu/eager" in results["Cosh"]["message"]
    assert "planted/cpu/eager is wrong too" in results["Atan"]["message"]
