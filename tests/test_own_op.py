"""check_op, on PyTorch."""

import collections
import dataclasses
import pickle
import random
import subprocess
import sys
import types

import autograd.numpy as anp
import numpy as np
import pytest
from own_support import diagnoses, failures, passes
from own_torch import nn, one_device, torch  # noqa: F401

from dlconform import ConformanceError, check_op
from dlconform._compare.comparison import judge, judge_repeated
from dlconform._compare.differences.probes import DifferenceReference
from dlconform._compare.function import ArrayFunction
from dlconform._compare.numpy_function import NumpyReference
from dlconform._compare.trusted import TrustedReference
from dlconform._model.call import Run

F = nn.functional


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def custom(forward, backward):
    """A float32-only operator of one input, with `backward(cotangent, x)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            assert x.dtype == torch.float32
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, cotangent):
            return backward(cotangent, *context.saved_tensors)

    return Custom.apply


def sine(change=lambda gradient: gradient):
    return custom(torch.sin, lambda cotangent, x: change(cotangent * x.cos()))


def off_by_a_percent(function):
    return lambda x: function(custom(torch.clone, lambda cotangent, x: 1.01 * cotangent)(x))


def test_a_right_float32_operator_passes_every_variant():
    results = passes(check_op, sine(), normal(2, 3, 2, 2))
    layouts = {
        f"{layout}:{role}"
        for layout in ("transposed", "channels-last", "strided", "broadcast")
        for role in ("input", "cotangent")
    }
    assert set(results) == {"intact", "second-run", "no-grad", "d/dinput", "accumulate", *layouts}
    assert {result.outcome for result in results.values()} == {"pass"}
    assert results["d/dinput"].notes["coverage"] == "each element alone"


FUNCTIONS = {
    "sin": torch.sin,
    "relu": F.relu,
    "softmax": lambda x: x.softmax(-1),
    "layer-norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "sort": lambda x: x.sort(-1),
    "median": lambda x: x.median(-1),
    "max": torch.amax,
    "norm": torch.linalg.norm,
    "cancels-inside": lambda x: x.clamp(max=20).exp() - 1,
    "sawtooth": torch.frac,
    "dropout": F.dropout,
}
POINTS = {
    "large": normal(3, 4) * 1e4,
    "tiny": normal(3, 4) * 1e-6,
    "zeros": torch.zeros(3, 4),
    "ties": normal(3, 4).round(),
    "near-kinks": normal(3, 4) * torch.logspace(-8, 0, 12).view(3, 4),
    "float64": normal(3, 4).double(),
    "bfloat16": normal(3, 4).bfloat16(),
}


@pytest.mark.filterwarnings("ignore:.*void")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_awkward_points_give_no_false_alarm(name):
    for x in POINTS.values():
        assert check_op(FUNCTIONS[name], x)


@pytest.mark.parametrize(("dtype", "excess"), [(torch.bfloat16, 0.25), (torch.float16, 0.1)])
@pytest.mark.parametrize("name", ["sin", "relu", "softmax", "layer-norm", "norm"])
def test_a_factor_shows_in_half_precision(name, dtype, excess):
    x = normal(3, 4).to(dtype)
    passes(check_op, FUNCTIONS[name], x)
    assert set(failures(check_op, lambda x: FUNCTIONS[name](x + excess * (x - x.detach())), x)) == {"d/dx"}


def half_only(function):
    def refusing(x):
        assert x.element_size() == 2
        return function(x)

    return refusing


def too_steep(function, in_half_only=False):
    return lambda x: function(x if in_half_only and x.element_size() > 2 else x + (x - x.detach()) / 4)


def test_differences_that_are_too_blunt_for_a_wrong_factor_give_no_pass():
    def drowned(x):
        return x.tanh() + 30

    x = normal(3, 4).bfloat16()
    with pytest.warns(UserWarning, match="d/dx was not checked"):
        check_op(half_only(too_steep(drowned)), x)
    passes(check_op, drowned, x)
    assert diagnoses(check_op, too_steep(drowned), x) == {"d/dx": "scaled"}
    assert diagnoses(check_op, too_steep(drowned, in_half_only=True), x) == {"d/dx": "scaled"}


def test_a_float32_copy_with_other_outputs_excuses_nothing():
    def doubled_in_half(x):
        return x.sin() + x.sin().detach() * (x.element_size() == 2)

    assert set(failures(check_op, doubled_in_half, normal(3, 4).half())) == {"d/dx"}


@pytest.mark.parametrize("skip", [0, 1])
def test_a_kernel_that_rounds_to_half_unseen_is_not_failed_by_its_float32_copy(skip):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            bits = x.float().view(torch.int32) + 0x8000 & ~0xFFFF
            return bits.view(torch.float32).sin().to(x.dtype)

        @staticmethod
        def backward(context, cotangent):
            return cotangent * context.saved_tensors[0].cos()

    for size in (1, 3, 8):
        passes(check_op, lambda x: Sine.apply(x) + skip * x, (normal(3, 6) * size).bfloat16())


JUMPING = {
    "sawtooth": lambda x: x.frac(),
    "summed": lambda x: (x % 0.75).sum(-1),
    "growing": lambda x: x * x.floor(),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("name", JUMPING)
def test_a_slope_across_many_jumps_is_no_derivative(name, dtype):
    for size in (3, 100):
        x = (normal(4, 8) * size).bfloat16().to(dtype)  # which puts some values right on a jump
        passes(check_op, JUMPING[name], x)
        passes(check_op, lambda x: x.round(), x)
        # In bfloat16 the teeth may leave a fault void, with a warning. It never passes.
        no_pass = (ConformanceError, UserWarning) if dtype == torch.bfloat16 else ConformanceError
        with pytest.raises(no_pass, match="d/dx"):
            passes(check_op, too_steep(JUMPING[name]), x)
        assert set(failures(check_op, too_steep(JUMPING[name], in_half_only=True), x.half())) == {"d/dx"}


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (half_only(torch.reciprocal), normal(3, 4).half()),
        (half_only(torch.square), (normal(4, 8) / 20).half()),
        (lambda x: x.tanh() + 50 - 50, normal(8, 24)),
    ],
)
def test_a_bend_or_rounding_is_no_jump_that_excuses_a_missing_row(function, x):
    assert set(failures(check_op, lambda x: function(torch.cat([x[:-1], x[-1:].detach()])), x)) == {"d/dx"}


def test_jumps_that_half_precision_cannot_step_between_are_void():
    with pytest.warns(UserWarning, match="d/dx was not checked"):
        check_op(half_only(torch.frac), (normal(16, 32) * 3).bfloat16())


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.exp(), (normal(8, 8) * 10).half()),
        (lambda x: (x @ torch.eye(8, dtype=x.dtype).roll(1, 0)).cosh(), (normal(8, 8) * 5).half()),
        (lambda x: x.exp(), normal(8, 8) * 60),
        (lambda x: x.log(), torch.tensor([0.0, 1, 2])),
        (lambda x: x.atanh(), torch.tensor([-1, 0.3, 0.5])),
    ],
)
def test_an_infinite_output_excuses_only_the_gradient_behind_it(function, x):
    assert function(x).isinf().any()
    assert "without a finite derivative" in passes(check_op, function, x)["d/dx"].notes["coverage"]
    assert set(failures(check_op, too_steep(function), x)) == {"d/dx"}

    def beside_a_fault(x, y):
        return function(x), torch.where(y > 0, y.sqrt(), 0)

    assert diagnoses(check_op, beside_a_fault, x, normal(5).to(x.dtype)) == {"d/dy": "non-finite"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_an_overflow_inside_a_finite_function_is_a_fault(dtype):
    x = torch.tensor([-3, -2.5, 0.8, 1.1], dtype=dtype)
    assert diagnoses(check_op, lambda x: 1 / (1 + (-60 * x).exp()), x) == {"d/dx": "non-finite"}


def test_a_masks_infinity_excuses_no_nan():
    mask = torch.tensor([[0, 0], [-torch.inf, -torch.inf]])
    assert diagnoses(check_op, lambda x: (x + mask).logsumexp(-1), normal(2, 2)) == {"d/dx": "non-finite"}


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (torch.sqrt, [torch.tensor([0, 1e-20, 1, 1e9])]),
        (torch.log, [torch.tensor([-1, 1e-9, 1, 1e9])]),
        (torch.acos, [torch.tensor([-0.99999, 0.3, 0.9999])]),
        (lambda x: 1 / (x + 1e-12), [torch.tensor([0.0, 1, 2])]),
        (torch.floor, [normal(9) * 1e4]),
        (lambda x: x + torch.full_like(x, -1e9).triu(1), [torch.zeros(3, 3)]),
        (lambda x, y: torch.cat([x, y]).amax(), [torch.ones(8), torch.ones(1)]),
        (lambda x: F.max_pool1d(x.relu(), 9), [torch.zeros(1, 9)]),
        (F.binary_cross_entropy, [normal(3).sigmoid(), torch.tensor([0.0, 1, 1])]),
        (lambda x, at, k: {"y": x[at] * k, "at": at, "no": None}, [normal(3, 2), torch.tensor([0, 0, 2]), 2.5]),
        (lambda pair: pair[0] @ pair[1]["w"], [(normal(2, 3), {"w": normal(3, 2)})]),
    ],
)
def test_domains_and_mixed_arguments(function, inputs):
    passes(check_op, function, *inputs)


def test_containers_keep_their_type_order_and_paths():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: object
        options: object

    class Named(collections.OrderedDict):
        pass

    class Row(list):
        pass

    Pair = collections.namedtuple("Pair", "left right")
    options = types.MappingProxyType({"axes": [0]})
    nest = {"z": Batch(normal(2), options), 1: Pair(None, Named(b=normal(2))), "a": Row([normal(2)])}

    def function(nest, frozen):
        assert list(nest) == ["z", 1, "a"] and nest["z"].options is options
        assert [type(each) for each in (*nest.values(), nest[1].right)] == [Batch, Pair, Row, Named]
        return (nest["z"].x * nest[1].right["b"] * nest["a"][0] * frozen["w"]).sort()

    results = passes(check_op, function, nest, types.MappingProxyType({"w": normal(2)}))
    paths = ["nest['z'].x", "nest[1][1]['b']", "nest['a'][0]", "frozen['w']"]
    assert [name for name in results if name.startswith("d/d")] == [f"d/d{path}" for path in paths]


class Sine(ArrayFunction):
    def run(self, changes=None, **options):
        x = (changes or self.values)["x"]
        return Run({"y": np.sin(x)}, {"x": self.call(**options).cotangents.get("y", 0) * np.cos(x)})


@pytest.mark.parametrize(
    ("make", "field", "name"),
    [
        (lambda plain: plain, "gradients", "x"),
        (DifferenceReference, "gradients", "x"),
        (lambda plain: NumpyReference(lambda values: {"y": np.sin(values["x"])}, plain), "outputs", "y"),
    ],
)
def test_any_reference_can_judge(make, field, name):
    plain = TrustedReference(Sine(values={"x": normal(5).numpy()}, wrt=("x",), cotangents={"y": np.ones(5, "f")}))
    reference, right = make(plain), plain.run
    wrong = dataclasses.replace(right, **{field: {name: 1.1 * getattr(right, field)[name]}})
    assert not judge_repeated(reference, [right, right]).mismatches
    assert [each.diagnosis for each in judge(reference, wrong).mismatches] == ["scaled"]
    assert [each.diagnosis for each in judge_repeated(reference, [right, wrong]).mismatches] == ["not-repeatable"]


def test_one_number_is_scaled_if_it_is_so_nearby_too():
    [result] = failures(check_op, off_by_a_percent(torch.sin), normal(1)).values()
    assert result.message.endswith("; it is 1.01 times what it should be, here and nearby")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_percent_is_named(name):
    [result] = failures(check_op, off_by_a_percent(FUNCTIONS[name]), normal(3, 4)).values()
    assert result.diagnosis == "scaled"
    assert "1.01" in result.message


def test_a_fault_for_a_transposed_cotangent_alone():
    def backward(cotangent, x):
        ignores_strides = cotangent.dim() == 2 and cotangent.mT.is_contiguous()
        return 2 * (cotangent.as_strided(x.shape, (x.shape[1], 1)) if ignores_strides else cotangent)

    found = failures(check_op, custom(lambda x: 2 * x, backward), normal(3, 4))
    assert {variant: result.diagnosis for variant, result in found.items()} == {"transposed:cotangent": "permuted"}
    assert "with a transposed cotangent" in found["transposed:cotangent"].message


@pytest.mark.parametrize(
    ("function", "variant", "diagnosis"),
    [
        (sine(torch.zeros_like), "d/dinput", "zero-gradient"),
        (sine(lambda gradient: None), "d/dinput", "missing-gradient"),
        (sine(lambda gradient: gradient.flip(0)), "d/dinput", "permuted"),
        (sine(lambda gradient: gradient * torch.tensor([1, 1, 1, 1.5])), "d/dinput", "wrong-value"),
        (sine(lambda gradient: gradient * next(COUNTER)), "second-run", "not-repeatable"),
        (sine(lambda gradient: 1 / 0), "plain", "raised"),
        (custom(F.relu, lambda g, x: g * torch.where(x > 0, 1, 0.01)), "d/dinput", "wrong-value"),
        (custom(torch.sin, lambda g, x: g.mul_(x.cos())), "intact", "input-modified"),
        (custom(torch.sin, lambda g, x: g.view(-1).view_as(x) * x.cos()), "transposed:cotangent", "raised"),
        (lambda x: torch.where(x > 0, x.sqrt(), 0), "d/dx", "non-finite"),
        (torch.relu_, "plain", "input-modified"),
    ],
)
def test_faults_are_named(function, variant, diagnosis):
    assert diagnoses(check_op, function, normal(3, 4))[variant] == diagnosis


COUNTER = iter(range(1, 10**6))


def test_kinks_excuse_only_subgradients():
    zeros = torch.tensor([0.0, 1, 0, -1])
    assert "kink" in passes(check_op, custom(F.relu, lambda g, x: g * (x.sign() + 1) / 2), zeros)["d/dinput"].notes
    assert diagnoses(check_op, custom(F.relu, lambda g, x: g * ((x > 0) + 2 * (x == 0))), zeros)
    assert diagnoses(check_op, custom(torch.sin, lambda g, x: g * x.cos() * (x != 0)), zeros)
    assert diagnoses(check_op, off_by_a_percent(F.relu), torch.zeros(8)) == {"d/dx": "scaled"}
    every_tie_takes_all = custom(torch.amax, lambda g, x: g * (x == x.max()))
    assert diagnoses(check_op, every_tie_takes_all, torch.ones(4)) == {"d/dinput": "wrong-value"}


def test_a_fault_with_one_input_frozen():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(context, g):
            a, b = context.saved_tensors
            return (g * b, g * a) if context.needs_input_grad[0] else (None, None)

    assert diagnoses(check_op, Product.apply, normal(3), normal(3) + 1) == {"frozen:input0": "missing-gradient"}


def test_an_operator_may_refuse_an_inputs_layout():
    results = passes(check_op, lambda x: x.view(-1) * 2, normal(3, 4))
    assert results["transposed:x"].outcome == "unsupported"


def test_only_marked_inputs_are_differentiated():
    results = passes(check_op, lambda x, target: x * target.detach(), normal(3).requires_grad_(), normal(3))
    assert "d/dtarget" not in results


def test_noise_is_void_and_warns():
    with pytest.warns(UserWarning, match="was not checked"):
        results = check_op(lambda x: x + 1e9, normal(3))
    assert [result.outcome for result in results if result.variant == "d/dx"] == ["void"]


@pytest.mark.parametrize("reference", [anp.sin, lambda x: np.sin(np.asarray(x, float))])
def test_a_reference_is_sharper_and_checks_the_output(reference):
    x = normal(3, 4)
    assert "output" in passes(check_op, sine(), x, reference=reference)
    assert diagnoses(check_op, sine(lambda g: g * 1.0002), x, reference=reference) == {"d/dinput": "scaled"}
    assert diagnoses(check_op, torch.tanh, x, reference=reference) == {"output": "wrong-value"}


def test_a_reference_may_take_the_other_side_of_a_kink():
    passes(check_op, torch.abs, torch.tensor([0.0, 1, -2]), reference=lambda x: anp.where(x >= 0, x, -x))


@pytest.mark.parametrize("reference", [None, anp.sin])
def test_one_wrong_element_of_many_is_found(reference):
    spike = torch.zeros(100, 200)
    spike[37, 111] = 2
    [result] = failures(check_op, sine(lambda g: g + spike), normal(100, 200), reference=reference).values()
    assert result.evidence["worst"] == [37, 111]


def test_a_large_input_is_checked_in_groups():
    x = normal(100, 500)
    assert "groups" in passes(check_op, lambda x: F.gelu(x).mean(), x)["d/dx"].notes["coverage"]
    assert diagnoses(check_op, off_by_a_percent(lambda x: F.gelu(x).mean()), x) == {"d/dx": "scaled"}


def test_the_callers_state_is_untouched():
    x, weight = normal(3).requires_grad_(), normal(3).requires_grad_()
    x.grad, doubled = torch.ones(3), weight * weight

    def state():
        return pickle.dumps(
            [
                x.tolist(),
                x.grad.tolist(),
                weight.grad,
                torch.get_rng_state().tolist(),
                random.getstate(),
                np.random.get_state(),
            ]
        )

    before = state()
    with torch.no_grad():
        passes(check_op, lambda x: F.dropout(x) * doubled * (1 + random.random() + np.random.rand()), x)
        assert not torch.is_grad_enabled()
    assert state() == before
    doubled.sum().backward()


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "words"),
    [
        ((normal(2), normal(2)), {}, TypeError, "the function itself"),
        ((torch.sin,), {}, TypeError, "example inputs"),
        ((np.sin, np.ones(2)), {}, TypeError, "but got: ndarray"),
        ((torch.sin, torch.ones(2, device="meta")), {}, TypeError, "holds values"),
        ((torch.abs, torch.arange(3)), {}, ValueError, "nothing to differentiate"),
        ((torch.argmax, normal(2)), {}, ValueError, "no floating-point output"),
        ((torch.fft.fft, normal(2)), {}, ValueError, "complex"),
        ((torch.log, -torch.ones(2)), {}, ValueError, "domain"),
        ((torch.dot, normal(2), normal(3)), {}, ValueError, "raised on the example inputs"),
        ((torch.sin, normal(2)), {"reference": np.ones(2)}, TypeError, "reference must be"),
        ((torch.sin, normal(2)), {"reference": torch.sin}, ValueError, "reference raised"),
        ((torch.sin, normal(2)), {"reference": lambda x: (x, x)}, ValueError, "must return 1"),
    ],
)
def test_bad_input(arguments, options, kind, words):
    with pytest.raises(kind, match=words):
        check_op(*arguments, **options)


def test_the_error_is_an_assertion_that_crosses_processes():
    with pytest.raises(AssertionError, match="scaled on torch/cpu/eager") as caught:
        check_op(off_by_a_percent(torch.sin), normal(3))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, ConformanceError)
    assert [result.outcome for result in copy.results] == ["fail"]
    assert len(copy.all_results) > 1


def test_importing_dlconform_loads_nothing():
    script = (
        "import sys, dlconform; assert not {'numpy', 'torch', 'autograd', 'dlconform._inprocess'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
