"""A target without gradients is judged on its outputs alone."""

from planting import run_planted

ADAPTER = """
class Faulty(Wrapper):
    def run(self, call):
        if self.target.gradients:
            return with_gradients(self.real.run(call), lambda gradient: 2 * gradient)
        assert not (call.cotangents or call.wrt)
        function = {{"Sin": np.sin, "Cos": lambda x: np.cos(x) / 2}}[self.graph.ops[0]]
        return Run({{self.graph.outputs[0]: np.asarray(function(*call.inputs.values()))}})

able = (Capability.OPERATORS, Capability.ACCUMULATE)
Planted.targets = lambda self: [Target("cpu", mode, capabilities=able, gradients=mode != "forward") for mode in {}]
"""


def test_a_backend_without_gradients_is_checked_and_its_report_says_so(tmp_path):
    outcome = run_planted(tmp_path, ADAPTER.format(["forward"]), "--op", "Sin,Cos", "--dtype", "float32", base="numpy")
    assert outcome.status == 1 and not outcome.where(suite="gradients")
    assert outcome.where(subject="Sin", outcome="pass") and not outcome.where(subject="Sin", outcome="fail")
    assert outcome.where(subject="Cos", diagnosis="scaled")
    variants = {result["id"].partition("float32")[2].partition("@")[0] for result in outcome.results}
    assert "/zeros" in variants and not variants & {"/accumulate", "/second-order", "/strided:cotangent"}
    assert "n/a" in outcome.output
    assert all("does not apply" in (outcome.folder / name).read_text() for name in ("summary.md", "index.html"))


def test_such_a_target_does_not_judge_the_gradients_of_its_baseline(tmp_path):
    outcome = run_planted(tmp_path, ADAPTER.format(["eager", "forward"]), "--op", "Sin", base="numpy")
    assert outcome.where(suite="gradients", diagnosis="scaled")
    assert {result["outcome"] for result in outcome.where(suite="device_parity")} == {"pass", "unsupported"}
    assert "does not apply" not in (outcome.folder / "summary.md").read_text()
