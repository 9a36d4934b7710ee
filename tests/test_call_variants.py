"""The variants that change the call: their references, who gets them, and their scripts."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support import backend

from dlconform import fixtures
from dlconform._backends.discovery import Discovery
from dlconform._backends.heap import nan_in_new_memory
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget, targets_of
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.oracle import OracleReference
from dlconform._compare.shrinking import shrink
from dlconform._model.call import Run
from dlconform._model.target import Capability, Target
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
TRANSFORMS = ("forward-only", "forward-mode:nested", "second-order:zeros", "vmap", "vmap:first-input")
VIEWS = ("offset:inputs", "offset:cotangent", "in-place", "in-place:transposed", "in-place:strided", "out:offset")
SWITCHES = ("nan-memory", "no-grad", "inference-mode")


def case_of(op, variant):
    return next(case for case in cases_of(SUBJECTS[op]) if case.variant.name == variant)


def wrong_tensors(concrete, change):
    """Of the oracle's own answer, after `change` has been made to the one derivative, or else to the one output."""
    outputs, gradients = ({name: x.astype("float32") for name, x in each.items()} for each in evaluate(concrete))
    (tensor,) = (gradients or outputs).values()
    change(tensor)
    return [each.tensor for each in judge(OracleReference(concrete), Run(outputs, gradients)).mismatches]


@pytest.mark.parametrize("op", ["Mul", "Softmax", "LayerNormalization", "Solve"])
def test_nested_forward_mode_is_the_second_difference(op):
    concrete, step = case_of(op, "forward-mode:nested").concrete(0), 1e-4
    leaves, along = concrete.leaves, concrete.call.tangents
    points = ({name: leaves[name] + at * along[name].astype(float) for name in leaves} for at in (-step, 0, step))
    left, centre, right = (next(iter(evaluate(concrete, point)[0].values())) for point in points)
    (second,) = evaluate(concrete)[1].values()
    np.testing.assert_allclose(second, (left - 2 * centre + right) / step**2, rtol=1e-4, atol=1e-5)


def test_vmap_is_the_operator_on_each_slice():
    concrete = case_of("MatMul", "vmap:first-input").concrete(0)
    a, b = concrete.leaves.values()
    (output,), gradients = evaluate(concrete)[0].values(), evaluate(concrete)[1]
    np.testing.assert_allclose(output, np.moveaxis(a, 1, 0) @ b)
    assert not gradients and not concrete.call.wrt


@pytest.mark.parametrize(("op", "faults"), [("Cos", ["d2/dx"]), ("Elu", []), ("Softsign", []), ("Selu", [])])
def test_a_second_derivative_at_zero_is_judged_only_where_there_is_one(op, faults):
    concrete = case_of(op, "second-order:zeros").concrete(0)
    zero = concrete.call.inputs["x"] == 0
    assert wrong_tensors(concrete, lambda second: np.putmask(second, zero, 5)) == faults
    assert wrong_tensors(concrete, lambda second: np.putmask(second, ~zero, 5)) == ["d2/dx"]


def test_a_kink_does_not_bias_a_tensor_in_half_precision():
    concrete = case_of("Elu", "second-order:zeros").concrete(0, "bfloat16")
    outputs, second = ({name: x.astype("float32") for name, x in each.items()} for each in evaluate(concrete))
    second["x"][concrete.call.inputs["x"] == 0] = 0
    assert not judge(OracleReference(concrete, "bfloat16"), Run(outputs, second)).mismatches


@pytest.mark.parametrize("variant", ["out:offset", "out:strided"])
@pytest.mark.parametrize("element", [0, -1])
def test_a_changed_neighbour_is_a_fault(variant, element):
    concrete = case_of("Exp", variant).concrete(0)
    assert wrong_tensors(concrete, lambda memory: None) == []
    assert wrong_tensors(concrete, lambda memory: np.put(memory, element, 0)) == ["output"]


@pytest.mark.parametrize("variant", ["out:strided", "in-place:offset", "vmap", "forward-mode:nested"])
def test_a_shrunk_case_keeps_what_makes_it_fail(variant):
    def kind(case):
        return case.graph.nodes[-1].entry, bool(case.graph.nodes[-1].in_axes), case.call.nested

    case = case_of("Mul", variant).concrete(0)
    small = shrink(case, lambda each: kind(each) == kind(case), {}, 200)
    assert kind(small) == kind(case) and len(small.graph.nodes) == 1
    assert {values.size for values in evaluate(small)[0].values()} == {1}


def test_a_target_gets_only_the_calls_that_it_declares():
    def variants(*capabilities, forms=()):
        spec = Target("cpu", "eager", capabilities=(Capability.OPERATORS, *capabilities))
        target = BackendTarget(Discovery("toy", operators=["Sin", "Slice"], forms=list(forms)), spec)
        return {case.variant.name for case in cases_of(SUBJECTS["Sin"]) if target.applies(case)}

    old = (Capability.LAYOUTS, Capability.FORWARD_MODE)
    assert not variants(*old) & {*TRANSFORMS, *VIEWS, *SWITCHES}
    assert variants(*old, Capability.WRITES) == variants(*old)
    assert variants(Capability.WRITES, forms=["Sin:out"]) - variants() == {"out"}


def test_new_memory_holds_nan_only_while_asked_for():
    with nan_in_new_memory():
        assert np.isnan(np.empty(5000, np.float32)).all()
    assert not np.isnan(np.empty(2**24, np.float32)).any()  # fresh pages from the system


@pytest.mark.parametrize(
    ("name", "variants"), [("torch", (*TRANSFORMS, *VIEWS, *SWITCHES)), ("jax", TRANSFORMS), ("mxnet", ("out",))]
)
def test_a_script_gives_the_oracles_value(name, variants):
    printed = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "printed_scripts.py"))["printed"]
    runner, target = CaseRunner(0, 120), targets_of(backend(name))[0]
    try:
        scripts = {variant: printed(runner, target, case_of("Div", variant)) for variant in variants}
    finally:
        runner.pool.close()
    signs = {"vmap": ".vmap(", "forward-mode:nested": "first = ", "in-place": ".div_(", "out": "out=out"}
    signs |= {"no-grad": "no_grad", "inference-mode": "inference_mode", "nan-memory": "mallopt"}
    assert all(script and signs.get(variant, "") in script for variant, script in scripts.items()), scripts
