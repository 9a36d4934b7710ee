"""Faults planted in a real adapter: the checks on models name each, and the layer that it is in."""

import pytest
from planting import run_planted

EAGER, OTHER = "planted/cpu/eager", "planted/cpu/no-onednn"
SOURCE = """
import torch
from dlconform.adapters.pytorch.executor import FunctionExecutor

marked = FunctionExecutor._marked_leaves

def marked_and_then_moved(self, call, device):
    inputs, leaves = marked(self, call, device)
    moved = {name: leaf.to(self.device) for name, leaf in inputs.items()}
    return moved, {**leaves, **moved}

FunctionExecutor._marked_leaves = marked_and_then_moved


class Faulty(Wrapper):
    def run(self, call):
        ops, run = self.graph.ops, self.real.run(call)
        if self.target.mode == "eager":
            if "BatchNormalization" in ops and not call.training:
                return Real().open(self.graph, self.params, self.target).run(call)
            return run
        if "MaxPool" in ops and not call.training:
            return with_gradients(run, np.zeros_like)
        if "BatchNormalization" in ops:
            return self.real.run(call)
        if "Gelu" in ops and "up_out" not in self.graph.outputs:
            return replace(run, outputs={name: y + 1 for name, y in run.outputs.items()})
        return run

    def step(self, call, optimizer):
        if self.target.mode != "eager":
            optimizer = replace(optimizer, momentum=0.0, epsilon=1e-8)
        self.real.step(call, optimizer)
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    checks = ["saliency/*", "lost_leaf/*", "optimizer_steps:*", "running_statistics/*", "TransformerBlock*"]
    options = [f"--case=device_parity/{check}" for check in checks]
    ops = "VGG16,SeparableConvolution,MLP,ResidualBlock,TransformerBlock"
    folder = tmp_path_factory.mktemp("models")
    return run_planted(
        folder, SOURCE, "--op", ops, "--target", f"{EAGER},{OTHER}", "--no-retry", "--profile=standard", *options
    )


def only(outcome, **fields):
    (result,) = outcome.where(**fields)
    return result


def over_budget(result):
    return [layer["name"] for layer in result["evidence"]["layers"] if float(layer["error"]) > 1]


def test_saliency_that_is_zero_on_one_target(outcome):
    assert only(outcome, check="saliency", target=EAGER)["outcome"] == "pass"
    result = only(outcome, check="saliency", target=OTHER)
    assert (result["outcome"], result["diagnosis"]) == ("fail", "zero-gradient")
    assert "pool1 (MaxPool), going backward" in result["message"]
    assert over_budget(result)[0] == "pool1"


def test_a_leaf_that_is_lost_in_a_move(outcome):
    assert only(outcome, check="lost_leaf", target=EAGER, variant="")["outcome"] == "pass"
    result = only(outcome, check="lost_leaf", target=EAGER, variant="moved")
    assert (result["outcome"], result["diagnosis"]) == ("fail", "missing-gradient")
    # 4 * vertical[23] * horizontal[24]
    assert "d/dimage is None, should be a tensor with values such as 308" in result["message"]
    assert "d/dvertical, d/dhorizontal" in result["message"]


@pytest.mark.parametrize(("kind", "step"), [("sgd", 2), ("adam", 1)])
def test_an_optimizer_that_ignores_a_setting(outcome, kind, step):
    assert only(outcome, check="optimizer_steps", target=EAGER, variant=kind)["outcome"] == "pass"
    result = only(outcome, check="optimizer_steps", target=OTHER, variant=kind)
    assert result["outcome"] == "fail"
    assert result["message"].startswith(f"in step {step} of {kind}, the change of fc1_w")


def test_statistics_that_are_updated_twice(outcome):
    result = only(outcome, check="running_statistics", target=OTHER)
    assert result["outcome"] == "fail"
    assert "it was updated twice" in result["message"]


def test_the_layer_is_found_in_an_executor_with_a_history(outcome):
    result = only(outcome, check="running_statistics", target=EAGER, dtype="float32")
    assert result["message"].startswith("in inference")
    assert result["notes"]["running variance"] == "unbiased"
    assert over_budget(result) == ["bn1", "bn2"]


def test_a_fault_that_needs_two_layers_to_be_fused(outcome):
    result = only(outcome, subject="TransformerBlock", target=OTHER)
    assert "gelu (Gelu), going forward" in result["message"]


def test_a_fatal_error_in_multibox_costs_one_case_a_precision(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            if {"SmoothL1Loss", "SoftmaxCrossEntropyLoss"} <= set(self.graph.ops):
                os.abort()
            return self.real.run(call)
    """
    cases = ["--case=gradients/multibox/MultiBoxLoss*", "--case=device_parity/saliency/*"]
    outcome = run_planted(tmp_path, source, "--op", "MultiBoxLoss,VGG16", "--target", EAGER, "--no-retry", *cases)
    crashes = outcome.where(check="multibox", outcome="crash", diagnosis="crash")
    assert sorted(result["dtype"] for result in crashes) == ["float32", "float64"]
    assert all("The first layer that fails is conf_loss" in result["message"] for result in crashes)
    assert only(outcome, check="saliency")["outcome"] == "pass"
