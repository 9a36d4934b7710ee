"""check_op on PyTorch: trusted code, awkward values, sweeps, second derivatives and declared intent."""

import numpy as np
import pytest
from own_support import diagnoses, failures, passes
from own_torch import function, nn, one_device, torch, with_gradient  # noqa: F401

from dlconform import check_op

F = nn.functional


def outcomes(*arguments, **options):
    return {result.variant: result.outcome for result in check_op(*arguments, **options)}


def softmax(x):
    exponentials = (x - x.amax(-1, keepdim=True).detach()).exp()
    return exponentials / exponentials.sum(-1, keepdim=True)


SOUND = {
    "softmax": (softmax, lambda x: x.softmax(-1)),
    "silu": (lambda x: x * x.sigmoid(), F.silu),
    "softplus": (F.softplus, lambda x: x.exp().log1p()),
    "relu": (lambda x: torch.maximum(x, x.new_zeros(())), F.relu),
    "max": (lambda x: x.amax(-1), lambda x: x.max(-1).values),
    "norm": (lambda x: x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt(), lambda x: F.rms_norm(x, [5], eps=1e-5)),
    "log": (lambda x: (x.abs() + 1).log(), lambda x: x.abs().log1p()),
    "finer": (torch.tanh, lambda x: x.double().tanh()),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sound_kernels_agree_with_trusted_code(name, dtype):
    kernel, trusted = SOUND[name]
    results = passes(check_op, kernel, torch.randn(4, 5).to(dtype), against=trusted)
    assert {"output", "zeros", "ties", "large:x", "nan:x", "inf:x", "-inf:x"} <= {
        x.replace("input", "x") for x in results
    }


@pytest.mark.parametrize(
    ("kernel", "trusted", "found"),
    [
        (lambda x: x.exp() / x.exp().sum(-1, keepdim=True), lambda x: x.softmax(-1), {"large:x"}),
        (lambda x: torch.where(x > 0, x, 0), F.relu, {"nan:x"}),
        (lambda x: x * (x > 0), F.relu, {"-inf:x"}),
        (lambda x: x * x / x, lambda x: 1 * x, {"zeros"}),
        (function(torch.amax, lambda g, x: g * (x == x.max())), torch.amax, {"ties"}),
        (lambda x: with_gradient(lambda g: 1.001 * g)(x), torch.clone, {"d/dx"}),
        (lambda x: x.double(), torch.clone, {"output"}),
        (lambda x: x.masked_fill(x < 0, 0), lambda x: x.masked_fill(x < 0, -torch.inf), {"output"}),
    ],
)
def test_faults_against_trusted_code(kernel, trusted, found):
    assert {x.replace("input", "x") for x in failures(check_op, kernel, torch.randn(4, 5), against=trusted)} == found


def test_nan_is_no_number():
    x = torch.tensor([1.0, torch.nan, 3.0])
    assert (
        "should be nan" in failures(check_op, lambda x: x.nan_to_num(0.0).max(), x, reference=np.max)["output"].message
    )
    gather = function(lambda w, at: w[at], lambda g, w, at: (torch.full_like(w, torch.nan), None))
    assert diagnoses(check_op, gather, torch.randn(100, 4), torch.tensor([0, 2])) == {"d/dinput0": "non-finite"}


def test_probes_outside_the_domain_are_dropped():
    def trusted(x):
        assert x.isfinite().all()
        return x.sqrt()

    x = torch.rand(6) + 0.5
    found = outcomes(lambda x: x.abs().sqrt(), x, against=trusted)
    assert {found[variant] for variant in ("ties", "large:x", "nan:x")} == {"unsupported"}
    assert "ties" in failures(check_op, lambda x: x * 1, x, against=torch.abs)
    passes(check_op, lambda x: x * 1, x, against=torch.abs, domain={"x": (1e-9, np.inf)})
    passes(check_op, lambda x: x * 1, x, against=torch.abs, domain={"x": lambda values: values > 0})


def test_code_without_a_gradient_is_checked_forward():
    x, numbers = torch.randn(4, 5), torch.arange(6) + 2**60
    assert outcomes(lambda x: torch.from_numpy(np.sin(x.numpy())), x, against=torch.sin)["d/dx"] == "unsupported"
    assert diagnoses(check_op, lambda x: x.detach().sin(), x.clone().requires_grad_(), against=torch.sin) == {
        "d/dx": "missing-gradient"
    }
    last_of_ties = outcomes(
        lambda x: 4 - x.flip(-1).argmax(-1), x, against=lambda x: x.argmax(-1), domain={"x": np.isfinite}
    )
    assert set(last_of_ties.values()) == {"pass"}
    assert set(failures(check_op, lambda x: x.argmin(-1), x, reference=lambda x: x.argmax(-1))) == {"output"}
    assert set(failures(check_op, lambda x: x > 0.5, x, against=lambda x: x > 0)) == {"output"}
    assert set(failures(check_op, lambda n: n | 1, numbers, against=lambda n: n + 1)) == {"output"}


def test_writes_to_inputs():
    def into(factor):
        def kernel(x, *, out):
            out.copy_(factor * x)

        return kernel

    x, options = torch.randn(5), {"kwargs": {"out": torch.zeros(5)}}
    assert outcomes(into(2), x, against=into(2), **options)["afterwards, out"] == "pass"
    assert diagnoses(check_op, into(3), x, against=into(2), **options) == {"afterwards, out": "scaled"}
    doubled = {"reference": lambda x, out: np.copyto(out, 2 * x), **options}
    assert diagnoses(check_op, into(3), x, **doubled) == {"afterwards, out": "scaled"}
    assert not options["kwargs"]["out"].any()
    passes(check_op, torch.relu_, x, against=lambda x: x.clamp_(min=0))
    assert set(failures(check_op, torch.relu, x, against=torch.relu_)) == {"afterwards, input"}


def test_declared_intent():
    x = torch.randn(3, 4)
    passes(check_op, torch.relu_, x, overwrites="input")
    passes(check_op, function(torch.sin, lambda g, x: g.contiguous().mul_(x.cos())), x, overwrites="cotangent")
    straight_through = function(torch.round, lambda g, x: g)
    assert failures(check_op, straight_through, x)
    passes(check_op, straight_through, x, surrogate=True)
    assert diagnoses(check_op, torch.round, x, surrogate="input") == {"d/dinput": "zero-gradient"}


def test_keyword_tensors_are_differentiated():
    options = {"normalized_shape": [4], "weight": torch.randn(4)}
    assert "d/dweight" in passes(check_op, F.layer_norm, torch.randn(3, 4), kwargs=options)


def matrices(rows, width):
    return (torch.randn(rows, width),)


def test_a_sweep_reports_the_smallest_sizes_that_fail():
    def tiled(x):
        """Past two rows, the last partial tile of 20 is left out."""
        return (x[:, : x.shape[1] // 20 * 20 or None] if len(x) > 2 else x).sum(1)

    state = torch.get_rng_state()
    result = failures(check_op, tiled, against=lambda x: x.sum(1), sweep=matrices)["sweep"]
    assert result.notes["sizes"] == "rows=3, width=21"
    assert torch.equal(torch.get_rng_state(), state)
    drops_the_tail = with_gradient(lambda g: g * (torch.arange(g.shape[1]) < 64))
    assert failures(check_op, drops_the_tail, sweep=matrices)["sweep"].notes["sizes"] == "rows=1, width=65"


def test_degenerate_sizes_give_no_false_alarm():
    def trusted(x, weight, bias):
        return (x - x.mean(-1, True)) * (x.var(-1, False, True) + 1e-5).rsqrt() * weight + bias

    def inputs(rows, width):
        return torch.randn(rows, width), torch.randn(width), torch.randn(width)

    passes(check_op, lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias), against=trusted, sweep=inputs)


def test_a_sweep_steps_over_sizes_that_are_refused():
    def kernel(x):
        assert len(x) % 16 == 0
        return 2 * x

    results = passes(check_op, kernel, against=lambda x: x + x, sweep=lambda n: (torch.randn(n),))
    assert results["sweep"].notes["coverage"].endswith("up to n=1024")
    assert results["sweep:refused"].outcome == "unsupported"


def test_memory_that_is_never_written():
    def kernel(x):
        out = torch.empty_like(x)
        out[1:] = 0
        return x + out.nan_to_num(torch.nan, 0, 0) * 0

    assert diagnoses(check_op, kernel, torch.randn(4))["second-run"] == "buffer-not-written"


def test_second_order():
    x = torch.randn(2, 3)
    assert passes(check_op, lambda x: x.softmax(-1).relu(), x, order=2)["second-order:x"].outcome == "pass"
    passes(check_op, lambda x: 2 * x, x, order=2)
    frozen_slope = function(torch.sin, lambda g, x: g * x.detach().cos())
    passes(check_op, frozen_slope, x)
    assert diagnoses(check_op, frozen_slope, x, order=2) == {"second-order:input": "missing-gradient"}


def test_a_gradient_that_rounding_drops_is_no_kink():
    def backward(g, x):
        """It finds the minimum again, among values that it rounds otherwise."""
        return g[:, None] * ((x / 3) == (x * (1 / 3)).amin(-1, keepdim=True)) / 3

    assert failures(check_op, function(lambda x: (x * (1 / 3)).amin(-1), backward), torch.randn(8, 3))


def test_the_call_without_gradients_is_compared():
    assert diagnoses(check_op, lambda x: x * (1 if x.requires_grad else 2), torch.randn(3)) == {"no-grad": "scaled"}


def test_half_precision_inside_sets_the_tolerance():
    weight = torch.randn(4, 4)
    results = passes(check_op, torch.autocast("cpu")(lambda x: (x @ weight).float().tanh()), torch.randn(3, 4))
    assert results["d/dx"].dtype == "bfloat16"


def test_a_module_is_left_as_it_was():
    norm = nn.BatchNorm1d(3)
    passes(check_op, norm, torch.randn(4, 3))
    passes(check_op, lambda x: norm(x), torch.randn(4, 3))
    assert not norm.running_mean.any() and not norm.num_batches_tracked


def test_cudnn_flags_and_tf32_switches():
    def kernel(x):
        assert not torch.backends.cudnn.allow_tf32
        with torch.backends.cudnn.flags(enabled=False):
            return x.sin()

    before = torch.backends.cudnn.allow_tf32, torch.backends.cudnn.conv.fp32_precision
    passes(check_op, kernel, torch.randn(3))
    assert (torch.backends.cudnn.allow_tf32, torch.backends.cudnn.conv.fp32_precision) == before


def test_a_tiny_input():
    passes(check_op, torch.sin, torch.tensor(1e-300, dtype=torch.float64))


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"against": 1}, TypeError, "against must be"),
        ({"against": torch.sin, "reference": np.sin}, ValueError, "not both"),
        ({"against": torch.dot}, ValueError, "against raised"),
        ({"against": lambda x: (x, x)}, ValueError, "must return 1"),
        ({"order": 3}, ValueError, "order must be"),
        ({"sweep": [3]}, TypeError, "sweep must be"),
        ({"sweep": lambda: ()}, TypeError, "one integer for each size"),
        ({"domain": {"y": (0, 1)}}, ValueError, "matches none"),
        ({"domain": {"input": 3}}, TypeError, "the domain of input"),
        ({"overwrites": "y"}, ValueError, "matches none of: input, cotangent"),
    ],
)
def test_bad_options(options, kind, words):
    with pytest.raises(kind, match=words):
        check_op(torch.sin, torch.randn(3), **options)
