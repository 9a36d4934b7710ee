"""ONNX Runtime's targets and weight routes. Providers other than the CPU's are played by stand-ins."""

import platform

import onnx
import onnx_models
from planting import plant, run_planted
from support import backend, run

BASE = {"base": "onnxruntime"}
# A build that lists two more providers: one whose libraries are missing, and one that gives way to the CPU's later.
PROVIDERS = """
from dlconform.adapters.onnxruntime.runtime import ort

assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
RealSession, listed = ort.InferenceSession, ort.get_available_providers()

def session(model, options=None, providers=(), **keywords):
    name = providers[0] if options is None else providers[0][0]
    if name == "MissingExecutionProvider":
        raise RuntimeError("its library is missing")
    if name == "AcmeExecutionProvider" and options:
        assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
    made = RealSession(model, None, ["CPUExecutionProvider"], **keywords)
    if options is None:
        made.get_providers = lambda: [name]
    return made

ort.InferenceSession = session
ort.get_available_providers = lambda: ["AcmeExecutionProvider", "MissingExecutionProvider", *listed]
"""
FORGETFUL = """
class Faulty(Wrapper):
    def write(self, params, route):
        self.real.write({name: value for name, value in params.items() if name != "fc1_w"}, route)
"""


def test_the_cpu_provider_has_two_targets_and_no_gradients():
    found = backend("onnxruntime")
    assert [(each.device, each.mode) for each in found.targets[:2]] == [("cpu", "unoptimized"), ("cpu", "optimized")]
    assert not any(each.gradients or each.device == "azure" for each in found.targets)
    assert len(found.operators) >= 100


def test_a_provider_that_loads_is_a_target_and_must_run_the_case(tmp_path):
    env = plant(tmp_path, PROVIDERS, **BASE) | {"ORT_DISABLE_TELEMETRY": "0"}
    outcome = run(tmp_path, "--backend", "planted", "--op", "Sin", "--profile", "quick", "--no-retry", env=env)
    assert {(result["target"], result["diagnosis"]) for result in outcome.results} == {
        ("planted/cpu/unoptimized", None),
        ("planted/acme/unoptimized", "fell-back"),
    }


def test_overriding_an_initializer_meets_prepacking_and_optimizations(tmp_path):
    """The same write is lost on one target only, which also proves that they differ in their optimizations."""
    backend("onnxruntime")
    outcome = run(tmp_path, "--target", "onnxruntime/cpu", "--case", "weight_sync/write_after_run:*")
    assert outcome.status == 0, outcome.output
    known = {(each["variant"], each["target"].rpartition("/")[2]): each["known"] for each in outcome.results}
    assert known["run", "unoptimized"] is known["run", "optimized"] is known["add_initializer", "unoptimized"] is None
    assert known["update_inplace", "unoptimized"] == "onnxruntime-prepacked-weights-stale"
    if platform.machine() == "x86_64":  # where the optimizer reorders a convolution's filters
        assert known["add_initializer", "optimized"] == "onnxruntime-add-initializer-optimized"


def test_a_lost_override_is_no_known_defect(tmp_path):
    cases = ("--case", "weight_sync/write_after_run:run/*", "--target", "planted/cpu/unoptimized", "--no-retry")
    (result,) = run_planted(tmp_path, FORGETFUL, *cases, shipped=True, **BASE).results
    assert (result["diagnosis"], result["known"]) == ("stale-weights", None)


def test_a_users_network_runs_on_both_targets(tmp_path):
    backend("onnxruntime")
    onnx.save(onnx_models.detector(), tmp_path / "detector.onnx")
    onnx.save(onnx_models.perceptron(), tmp_path / "perceptron.onnx")
    models = ("--model", "detector.onnx", "--model", "perceptron.onnx")
    outcome = run(tmp_path, *models, "--backend", "onnxruntime", "--dtype", "float32")
    assert [result["outcome"] for result in outcome.results] == ["pass"] * 4, outcome.output
