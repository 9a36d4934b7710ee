"""The catalog's references against the expected values of ONNX's node tests, read through the importer."""

import copy
import functools
import warnings
from collections import defaultdict

import numpy as np
import onnx
import onnx.backend.test.case.node
import pytest

from dlconform import fixtures
from dlconform._model.dtypes import ALL_DTYPES, FLOATS, INTEGERS, is_float
from dlconform._onnx.importer import convert
from dlconform._onnx.steps import is_standard
from dlconform._onnx.survey import DISCRETE, SYNONYMS, is_floating
from dlconform._oracle.evaluation import forward
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
IN_ONNX = [name for name, subject in SUBJECTS.items() if subject.kind == "operator" and onnx.defs.has(name)]
IN_ONNX = [name for name in IN_ONNX if name not in DISCRETE]  # the importer leaves those out

# These operators' further outputs (masks, indices, statistics) carry no gradient, and the catalog has only the first.
FIRST_OUTPUT_ONLY = {"BatchNormalization", "Dropout", "LayerNormalization", "MaxPool"}
LEFT_OUT = {
    "test_training_dropout": "its mask is drawn from NumPy's own generator",
    "test_training_dropout_default": "its mask is drawn from NumPy's own generator",
    "test_training_dropout_default_mask": "its mask is drawn from NumPy's own generator",
    "test_training_dropout_mask": "its mask is drawn from NumPy's own generator",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts the overhang of ceil_mode as padding. The catalog counts only `pads`, as PyTorch and its exports do"
    ),
}


@functools.cache
def node_tests():
    """By operator. Tests of several nodes are other operators' function bodies, spelled out."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.case.node.collect_testcases()
    found = defaultdict(list)
    for case in cases:
        node, *others = case.model.graph.node
        if not others and is_standard(node) and "_expanded" not in case.name:
            found[SYNONYMS.get(node.op_type, node.op_type)].append(case)
    return found


def why_left_out(op, case):
    if not is_floating(case.model.graph.output[0].type.tensor_type.elem_type) and op != "Trilu":
        return "its result is no tensor of floats"
    return LEFT_OUT.get(case.name)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def computed(op, case):
    """The reference's outputs for a node test."""
    model = copy.deepcopy(case.model)
    graph, node = model.graph, model.graph.node[0]
    feed = {info.name: as_array(value) for info, value in zip(graph.input, case.data_sets[0][0], strict=True)}
    if op == "Dropout":  # the importer drops it
        return [SUBJECTS[op].function(feed[node.input[0]])]
    if op == "Trilu":  # its tests hold integers only, which it merely moves
        feed[node.input[0]] = feed[node.input[0]].astype(np.float32)
    for name, formal in zip(node.input, onnx.defs.get_schema(node.op_type).inputs, strict=False):
        if name and formal.name in SUBJECTS[op].defaults:
            graph.initializer.append(onnx.numpy_helper.from_array(feed[name], name))
    if op in FIRST_OUTPUT_ONLY:
        del graph.output[1:]
    imported = convert(model, feed)
    plan = imported.plan
    assert op in plan.graph.ops
    leaves = {name: spec.domain.draw(None, spec.shape) for name, spec in plan.leaves.items()}
    values = forward(plan.graph, leaves, training=imported.training)
    return [values[name] for name in plan.graph.outputs]


def mismatch(op, case):
    expected = [as_array(value) for value in case.data_sets[0][1]][: 1 if op in FIRST_OUTPUT_ONLY else None]
    try:
        for ours, theirs in zip(computed(op, case), expected, strict=True):
            # The expected values were computed in their own dtype, and a few are written down to four digits.
            relative = {"float16": 4e-3, "bfloat16": 3e-2}.get(theirs.dtype.name, 2e-4)
            theirs = theirs.astype(np.float64)
            scale = np.abs(theirs[np.isfinite(theirs)]).mean() if np.isfinite(theirs).any() else 0.0
            assert ours.shape == theirs.shape, f"the shape is {ours.shape}, should be {theirs.shape}"
            np.testing.assert_allclose(ours, theirs, rtol=relative, atol=relative * scale)
    except Exception as error:
        return f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


@pytest.mark.parametrize("op", IN_ONNX)
def test_reference_gives_what_onnx_expects(op):
    cases = [case for case in node_tests()[op] if not why_left_out(op, case)]
    assert cases, f"no node test checks {op}"
    wrong = list(filter(None, (mismatch(op, case) for case in cases)))
    assert not wrong, "\n".join(wrong)


def plain(array):
    return array.astype(np.float64) if array.dtype.name in FLOATS else array


def as_call(op, case):
    """The reference's inputs and attributes for a node test. None where the catalog has no such call."""
    node, (inputs, (expected,)) = case.model.graph.node[0], case.data_sets[0]
    inputs, expected = [as_array(each) for each in inputs], as_array(expected)
    attrs = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    attrs = {name: value.decode() if isinstance(value, bytes) else value for name, value in attrs.items()}
    if any(each.dtype.name not in ALL_DTYPES for each in (*inputs, expected)):
        return None
    if SUBJECTS[op].converts:
        attrs = {name: value for name, value in attrs.items() if name != "output_dtype"} | {"to": expected.dtype.name}
    if op == "Cast":
        attrs.setdefault("saturate", 1)
    if op == "OneHot":  # the catalog's has zeros and ones, and indices from 0
        indices, depth, (_, on) = inputs
        inputs, expected = [indices.astype(int) % int(depth)], expected == on
        attrs |= {"depth": int(depth), "to": "bool"}
        if np.abs(indices).max() >= depth:
            return None
    if op == "MatMulInteger":
        inputs = [inputs[0].astype(int) - inputs[2], inputs[1].astype(int) - inputs[3]]
    in_floats = "uantize" in op and (expected if op == "QuantizeLinear" else inputs[0]).dtype.name not in INTEGERS
    return None if in_floats or attrs.keys() - SUBJECTS[op].defaults.keys() else (inputs, attrs, expected)


@pytest.mark.parametrize("op", sorted(DISCRETE))
def test_discrete_reference_gives_what_onnx_expects(op):
    subject, calls = SUBJECTS[op], {case.name: as_call(op, case) for case in node_tests()[op]}
    assert any(calls.values())
    for name, (inputs, attrs, expected) in ((name, call) for name, call in calls.items() if call):
        inputs, attrs = [*map(plain, inputs)], subject.defaults | attrs
        with np.errstate(all="ignore"):
            ours = subject.function(*inputs, **attrs)
            # ONNX defines what the frameworks leave open of casts to 8-bit floats, but only since opset 24.
            judged = ~subject.undefined(*inputs, **attrs) if op == "Cast" else ...
        assert is_float(ours) or ours.dtype == expected.dtype, name
        rounding = 1e-3 if op == "DequantizeLinear" else 0
        np.testing.assert_allclose(ours[judged] * 1, plain(expected)[judged] * 1, rounding, err_msg=name)


def test_every_exception_is_still_needed():
    left_out = [(op, case) for op in IN_ONNX for case in node_tests()[op] if case.name in LEFT_OUT]
    assert {case.name for op, case in left_out if mismatch(op, case)} == set(LEFT_OUT)


def test_a_wrong_reference_is_noticed(monkeypatch):
    monkeypatch.setitem(vars(SUBJECTS["Tanh"]), "function", lambda x: np.tanh(x) * 1.001)
    assert all("Not equal to tolerance" in mismatch("Tanh", case) for case in node_tests()["Tanh"])
