"""Faults that hide behind a known defect or a refusal make the run fail, with the shipped lists in force."""

import pytest
from planting import run_planted

TORCH = """
import torch


class WrongSlope(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sinc()

    @staticmethod
    def backward(context, gradient):
        return gradient * (torch.cos(3 * context.saved_tensors[0]) + 2)


class Faulty(Wrapper):
    def run(self, call):
        if self.graph.ops == ("Sinc",):
            x = torch.tensor(call.inputs["x"], requires_grad=True)
            WrongSlope.apply(x).backward(torch.tensor(*call.cotangents.values()))
            return replace(self.real.run(call), gradients={"x": x.grad.numpy()})
        if self.graph.ops == ("Tanh",) and self.graph.dtype == "float64":
            raise type("UserError", (Exception,), {})("Could not guard on data-dependent expression u0 > 0")
        if self.graph.dtype == "float16":
            raise RuntimeError("\\"kernel\\" not implemented for 'Half'")
        return self.real.run(call)
"""
LOST = ("MatMul", "Conv", "Gelu", "LayerNormalization")


@pytest.fixture(scope="module")
def torch_run(tmp_path_factory):
    cases = ["*/Sinc(*)/float32@*", "*/Tanh(*)/float64@*", *(f"*/{op}(*)/float16@*" for op in (*LOST, "Det"))]
    options = [word for case in cases for word in ("--case", case)]
    options += ["--op", ",".join(["Sinc", "Tanh", "Det", *LOST]), "--target", "planted/cpu/eager", "--no-retry"]
    return run_planted(tmp_path_factory.mktemp("torch"), TORCH, *options, shipped=True)


def test_an_entry_about_precision_does_not_excuse_a_wrong_formula(torch_run):
    first = torch_run.where(subject="Sinc", case="Sinc(x=2x3x2x2)/float32")[0]
    assert (torch_run.status, first["diagnosis"], first["known"]) == (1, "wrong-value", None)
    assert first["notes"]["resembles"].startswith("torch-sinc-near-zero, but is larger")


@pytest.mark.parametrize("op", LOST)
def test_lost_support_is_a_failure(torch_run, op):
    results = torch_run.where(subject=op)
    assert {(result["outcome"], result["known"]) for result in results} == {("fail", None)}
    assert all("Support was lost" in result["message"] for result in results)


def test_what_was_never_supported_stays_unsupported(torch_run):
    assert [result["outcome"] for result in torch_run.where(subject="Det")] == ["unsupported"]


def test_a_refusal_holds_only_for_its_operators(torch_run):
    (result,) = torch_run.where(subject="Tanh")
    assert result["diagnosis"] == "raised"
    assert "Support was lost" not in result["message"]


def test_the_gradients_of_an_excused_output_are_judged(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            return with_gradients(self.real.run(call), lambda gradient: None)
    """
    options = ("--op=Attention", "--case=*/Attention(*)/float64@planted/cpu/jit", "--no-retry", "--profile=standard")
    outcome = run_planted(tmp_path, source, *options, base="jax", shipped=True)
    first = outcome.where(subject="Attention")[0]
    assert (outcome.status, first["diagnosis"], first["known"]) == (1, "missing-gradient", None)
    assert first["notes"]["beside"] == "jax-attention-softmax-float32"


def test_a_programming_error_is_no_refusal_of_a_name(tmp_path):
    source = """
    class Planted(Real):
        def open(self, graph, params, target):
            if any("." in label for label in graph.labels.values()):
                None.register_parameter
            return super().open(graph, params, target)
    """
    outcome = run_planted(tmp_path, source, "--target", "planted/cpu/eager", "--case", "naming/renamed:dots/*")
    (result,) = outcome.results
    assert (outcome.status, result["diagnosis"]) == (1, "name-dependent")
    assert "'NoneType' object has no attribute" in result["message"]
