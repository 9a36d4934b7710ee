"""What only PyTorch on a GPU does, played by stand-ins on a CPU."""

import random
from unittest import mock

import pytest
from own_support import failures
from own_torch import nn, one_device, torch  # noqa: F401

from dlconform import check_op
from dlconform.adapter import Unsupported
from dlconform.adapters.pytorch import targets
from dlconform.adapters.pytorch.ops.recurrent import unroll


def atomic_sum():
    """Adds rows in an order that no seed decides."""
    scheduler = random.Random(0)
    return lambda x: x[scheduler.sample(range(len(x)), len(x))].sum(0)


def rows(dtype=torch.float32):
    return torch.randn(40, 6, generator=torch.Generator().manual_seed(0)).to(dtype)


def test_atomic_adds_do_not_excuse_a_kernel_from_the_layout_checks():
    total = atomic_sum()
    sound = {result.variant: result.outcome for result in check_op(total, rows())}
    assert set(sound.values()) == {"pass"}

    def ignoring_strides(x):
        return total(x if x.is_contiguous() or not all(x.stride()) else x.flip(1))

    assert set(sound) > set(failures(check_op, ignoring_strides, rows())) > set()


@pytest.mark.parametrize(
    ("dtype", "draw"),
    [
        (torch.float32, nn.functional.dropout),
        (torch.bfloat16, lambda x: x * (1 + torch.rand(x.shape).to(x.dtype) / 32)),
    ],
)
def test_random_code_is_told_that_its_layouts_are_not_checked(dtype, draw):
    results = check_op(lambda x: draw(x), rows(dtype)[:4])
    assert {result.message for result in results if result.outcome == "unsupported"} == {
        "it draws random numbers, which depend on the layout"
    }


def test_a_recurrent_layer_that_autocasts_only_to_float16_has_no_bfloat16():
    def cudnn(*arguments):
        return [each.half() for each in torch.rnn_tanh(*arguments)]

    def run(dtype):
        inputs = (torch.ones(2, 1, 3), torch.ones(1, 4, 3), torch.ones(1, 4, 4), None, None, None)
        with torch.autocast("cpu", dtype):
            return unroll(cudnn, "RNN", inputs, "forward", 0, True)[0]

    assert run(torch.float16).dtype == torch.float16
    with pytest.raises(Unsupported, match="autocast to float16"):
        run(torch.bfloat16)


@pytest.mark.parametrize(
    ("text", "offered"), [("no kernel image is available for execution on the device", False), ("out of memory", True)]
)
def test_only_a_card_that_the_build_has_no_kernels_for_is_left_out(text, offered):
    with mock.patch.object(torch, "ones", side_effect=RuntimeError(f"CUDA error: {text}")):
        assert targets._has_kernels(0) is offered


@pytest.mark.parametrize(("compiler", "offered"), [("sh", True), ("no-such-compiler", False)])
def test_triton_needs_a_c_compiler(monkeypatch, compiler, offered):
    monkeypatch.setenv("CC", compiler)
    with mock.patch("importlib.util.find_spec"):
        assert targets._has_triton() is offered
