"""From an ONNX file to a graph: what is folded, what older opsets mean, and what is refused."""

import os
import pickle
import sys

import numpy as np
import onnx
import pytest
from onnx_models import parsed, perceptron
from scipy.special import softmax

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._compare.oracle import OracleReference
from dlconform._model.errors import UsageError
from dlconform._model.mismatch import Key
from dlconform._onnx import add_models, reading
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS
from dlconform.catalog import operator, sample

fixtures.load()


@pytest.fixture
def load(tmp_path):
    """The concrete of a model, of a file's bytes, or of the file as it is."""

    def trial_of(model=None, **dims):
        path = tmp_path / "net.onnx"
        if model is not None:
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        subject = SUBJECTS[add_models([path], dims)[0]]
        return Case(subject, subject.samples[0], "float64").concrete(0)

    yield trial_of
    SUBJECTS.pop("net.onnx", None)


def in_and_out(concrete):
    return next(iter(concrete.call.inputs.values())), next(iter(evaluate(concrete)[0].values()))


@pytest.mark.parametrize(
    ("opset", "body", "formula"),
    [
        (11, "y = Softmax(x)", lambda x: softmax(x, (1, 2))),
        (13, "y = Softmax(x)", lambda x: softmax(x, 2)),
        (9, "y = Clip<min = -0.5>(x)", lambda x: np.maximum(x, -0.5)),
        (9, "y = Pad<pads = [0, 0, 1, 0, 0, 0], value = 2.0>(x)", lambda x: np.insert(x, 0, 2, axis=2)),
        (9, "y = Slice<starts = [1], ends = [3], axes = [1]>(x)", lambda x: x[:, 1:3]),
        (9, 'y = Upsample<mode = "nearest">(x, scales)', lambda x: x.repeat(3, 2)),
        (10, "y = Resize(x, scales)", lambda x: x.repeat(3, 2)),
        (11, "a, y = Split<axis = 1>(x)", lambda x: x[:, 2:]),
        (11, "y = ReduceSum<axes = [1]>(x)", lambda x: x.sum(1, keepdims=True)),
        (9, "y, mask = Dropout<ratio = 0.9>(x)", lambda x: x),
        (17, "c = Constant<value_float = 3.0>() y = Sub(c, x)", lambda x: 3 - x),
        (17, "c = Constant<value_int = -1>() y = Gather<axis = 1>(x, c)", lambda x: x[:, -1]),
        (17, "d = Cast<to = 11>(x) e = Exp(d) y = CastLike(e, x)", np.exp),
        (17, "y = Log(x)", np.log),
    ],
)
def test_a_node_means_what_its_opset_says(load, opset, body, formula):
    graph = f"(float[1, 4, 3] x) => (float[a, b, c] y) {{ {body} }}"
    x, y = in_and_out(load(parsed(graph, opset, scales=[1, 1, 3])))
    assert np.isfinite(y).all()
    np.testing.assert_allclose(y, formula(x), rtol=1e-12)


def test_shape_arithmetic_and_masks_are_folded(load):
    model = parsed(
        """(float[batch, length] x, int64[batch, length] mask) => (float[a, b] y) {
        zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
        shape = Shape(x)  length = Gather(shape, one)  steps = Range(zero, length, one)
        kept = Mul(steps, mask)  factors = Cast<to = 1>(kept)  ones = ConstantOfShape<value = float[1] {1}>(shape)
        both = Add(factors, ones)  y = Mul(x, both) }"""
    )
    concrete = load(model, length=4)
    x, y = in_and_out(concrete)
    assert (concrete.graph.ops, x.shape, len(concrete.call.wrt)) == (("Mul",), (2, 4), 1)
    np.testing.assert_array_equal(y, x * [1, 2, 3, 1])


@pytest.mark.parametrize("barred", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_an_attention_mask_neither_widens_nor_narrows_the_budget(load, barred):
    graph = "(float[4, 3] x) => (float[4, 3] y) { t = Tanh(x) s = Add(t, mask) y = Softmax(s) }"
    concrete = load(parsed(graph, mask=[0, 0, barred])).stored_as("float32")
    narrowest, *_, widest = OracleReference(concrete).widening(Key("gradients", *concrete.call.wrt))
    assert narrowest.budget.max() < widest.budget.max() < 1e-4


def test_either_slope_is_right_where_a_zero_bias_leaves_values_on_a_kink(load):
    graph = "(float[9, 3] x) => (float[9, 3] y) { r = Relu(x) s = Add(r, bias) y = LeakyRelu<alpha = 0.5>(s) }"
    concrete = load(parsed(graph, bias=[0, 0, 0])).stored_as("float32")
    (x,), (cotangent,) = concrete.call.inputs.values(), concrete.call.cotangents.values()
    *_, widest = OracleReference(concrete).widening(Key("gradients", *concrete.graph.params))
    assert all(widest.admits((cotangent * np.where(x > 0, 1, slope)).sum(0)) for slope in (0.5, 1))


def test_weights_are_trained_and_statistics_are_not(load):
    graph = "(float[2, 3] x) => (float[2, 3] y) { y = BatchNormalization(x, ones, zeros, zeros, ones) }"
    concrete = load(parsed(graph, ones=[1, 1, 1], zeros=[0, 0, 0], unused=[1]))
    assert (len(concrete.graph.params), len(concrete.graph.buffers), concrete.call.training) == (2, 2, False)
    assert set(concrete.call.wrt) == {*concrete.graph.inputs, *concrete.graph.params}


def test_tokens_cover_their_table(load):
    concrete = load(parsed("(int64[9, 9] x) => (float[9, 9, 2] y) { y = Gather(table, x) }", table=np.ones((5, 2))))
    assert set(in_and_out(concrete)[0].ravel()) == set(range(5))


def test_identifiers_are_safe_and_messages_are_the_users(load):
    model = perceptron()
    model.graph.node[1].name = "\x1b[2J"
    graph = load(model).graph
    assert all(name.isidentifier() for name in (*graph.shapes, *(node.name for node in graph.nodes)))
    said = SUBJECTS["net.onnx"].in_own_words(f"d/d{graph.params[0]}[0] at {graph.nodes[1].name}, {graph.nodes[2].name}")
    assert said == r"d/dfc.0/weight:0[0] at \x1b[2J, class"


def test_a_node_of_another_domain_may_be_the_users_operator(load):
    model = parsed("(float[2] x) => (float[2] y) { y = mine.Stretch<gain = 0.1>(x) }")
    try:
        operator("Stretch", samples=[sample((2,))], implementations={"torch": "a:b"})(lambda x, *, gain=1.0: gain * x)
        x, y = in_and_out(load(model))
    finally:
        del SUBJECTS["Stretch"]
    np.testing.assert_array_equal(y, 0.1 * x)


def test_dynamic_dimensions(load):
    assert in_and_out(load(perceptron()))[0].shape == (2, 4)
    assert in_and_out(load(batch=7))[0].shape == (7, 4)
    with pytest.raises(UsageError, match="Did you mean batch"):
        load(bacth=7)
    with pytest.raises(UsageError, match=r"node y \(MatMul of \(2, 16\), \(4, 3\)\).* --dim x:1=16"):
        load(parsed("(float[?, ?] x) => (float[a, b] y) { y = MatMul(x, w) }", w=np.ones((4, 3))))
    assert in_and_out(load(**{"x:1": 4}))[1].shape == (2, 3)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("a = Hardmax(x) b = Hardmax(a) y = mine.Relu(b)", r"lacks 2 .*: Hardmax \(2 nodes\), mine.Relu \(1 node\)"),
        ("a = Greater(x, x) y = Cast<to = 1>(a)", r"lacks 1 .*: Greater"),
        ("a = RandomNormal<shape = [2]>() y = Add(x, a)", "lacks 1 .*: RandomNormal"),
        ("y = Sort(x)", "lacks 1 .*: Sort"),
        ("y = Relu(nothing)", "not a valid ONNX model"),
        ("s = Constant<value_ints = [1000000, 1000000, 2]>() y = Expand(x, s)", "2,000,000,000,003 elements"),
        ("s = Constant<value_ints = [1000000, 1000000, 2]>() a = ConstantOfShape(s) y = Add(x, a)", "the limit is"),
        ('t = Constant<value = bool {1}>() y = Dropout(x, "", t)', "in training mode it is random"),
        ("a, y = LayerNormalization(x, x)", "has no output Mean"),
        ("a = Abs(x) b = Neg(a) y = Log(b)", "the node y gives NaN"),
        ("y = Constant<value_floats = [1.0, 2.0]>()", "nothing to check"),
    ],
)
def test_a_graph_that_cannot_be_checked_is_refused(load, body, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(parsed(f"(float[2] x) => (float[2] y) {{ {body} }}"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "there is no such file"),
        (b"", "not an ONNX model"),
        (b"<html>Not Found</html>", "not an ONNX model"),
        (perceptron().SerializeToString()[:-40], "corrupt or cut short"),
        (pickle.dumps({"weight": [1.0]}), "a pickle, which is never loaded"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (parsed("(float[2] x) => (float[2] y) { y = Relu(x) }", 6), "opset 6"),
        (parsed("(float[2] x) => (float[2] y) { y = Relu(x) }", 999), "upgrade onnx"),
        (parsed("(float[99999, 99999] x) => (float[2] y) { y = Relu(x) }"), "the input x of shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(load, content, complaint):
    with pytest.raises(UsageError, match=f"net.onnx: .*{complaint}"):
        load(content)


def test_a_damaged_file_gives_a_trial_or_a_refusal(load):
    content, rng, refused = perceptron().SerializeToString(), np.random.default_rng(0), 0
    for position in range(len(content)):
        try:
            load(content[:position] + rng.bytes(1) + content[position + 1 :])
        except UsageError:
            refused += 1
    assert 0 < refused < len(content)


def test_a_file_past_the_limit_is_refused_unread(load, tmp_path):
    (tmp_path / "net.onnx").touch()
    os.truncate(tmp_path / "net.onnx", reading.MOST_BYTES + 1)
    with pytest.raises(UsageError, match="257 MiB, and the limit is 256 MiB"):
        load()


def test_external_data_is_read_from_the_models_folder_only(load, tmp_path, tmp_path_factory, monkeypatch):
    inline, path = load(perceptron()).params, tmp_path / "net.onnx"
    onnx.save(perceptron(), path, save_as_external_data=True, location="weights", size_threshold=0)
    np.testing.assert_equal(load().params, inline)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="the limit is"):
        patch.setattr(reading, "MOST_BYTES", path.stat().st_size + 1)
        load()

    model = onnx.load(path, load_external_data=False)
    outside = (tmp_path / "weights").rename(tmp_path_factory.mktemp("elsewhere") / "weights")
    (tmp_path / "link").symlink_to(outside)
    (tmp_path / "short").write_bytes(b"1234")
    escapes = dict.fromkeys([str(outside), os.path.relpath(outside, tmp_path), "link"], "outside the model's folder")
    for location, complaint in {**escapes, "weights": "missing", "short": "cut short"}.items():
        model.graph.initializer[0].external_data[0].value = location
        with pytest.raises(UsageError, match=complaint):
            load(model)


def test_without_onnx_the_cure_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UsageError, match="pip install onnx"):
        load()
