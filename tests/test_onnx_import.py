"""From an ONNX file to a graph: what is folded, what older opsets mean, and what is refused."""

import os
import pickle
import sys
import time

import numpy as np
import onnx
import pytest
from onnx_models import function, nested, parsed, perceptron
from scipy.special import softmax

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._compare.oracle import OracleReference
from dlconform._model.errors import UsageError
from dlconform._model.mismatch import Key
from dlconform._onnx import add_models, reading, rewrites, runtimes, steps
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
        ("i = Constant<value_ints = [0]>() y = Gather<axis = 5>(x, i)", r"node y \(Gather.*axis"),
        ("s = Shape(x) z = Sub(s, s) q = Div(s, z) y = Reshape(x, q)", "an integer by zero"),
        ("i = Cast<to = 7>(x) y = Gather(x, i)", "cannot turn computed floats into integers"),
        ("k = Shape(x) v, i = TopK(x, k) j = Div(k, i) y = Gather(x, j)", "only by one constant number"),
        ("k = Shape(x) v, i = TopK(x, k) j = ReduceMean(i) y = Gather(x, j)", "here it is to give integers"),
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


def test_external_data_in_a_hugging_face_cache(load, tmp_path):
    inline, snapshot, blobs = load(perceptron()).params, tmp_path / "snapshots/main/onnx", tmp_path / "blobs"
    for folder in (snapshot, blobs):
        folder.mkdir(parents=True)
    onnx.save(perceptron(), snapshot / "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for number, name in enumerate(("net.onnx", "weights")):
        (snapshot / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../../blobs/{number}")
    subject = SUBJECTS[add_models([snapshot / "net.onnx"], {})[0]]
    np.testing.assert_equal(Case(subject, subject.samples[0], "float64").concrete(0).params, inline)


@pytest.mark.parametrize(
    ("size", "scale", "pixels"),
    [
        (12, 1 / 3, [0, 3, 6, 9]),
        (13, 1 / 3, [0, 3, 6, 9]),
        (10, 0.7, [0, 1, 2, 4, 5, 7, 8]),
        (98, 1 / 49, [0, 49]),
        (41, 32 / 41, np.arange(31) * 41 // 32),
        (14, 46 / 14, np.arange(46) * 14 // 46),
    ],
)
def test_scales_are_float32(load, size, scale, pixels):
    resize = 'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", s)'
    x, y = in_and_out(
        load(parsed(f"(float[1, 1, {size}] x) => (float[1, 1, n] y) {{ y = {resize} }}", s=[1, 1, scale]))
    )
    np.testing.assert_array_equal(y, x[..., pixels])


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("y = Div(i, three)", lambda i: i // 3),
        ("y = Mod(i, three)", lambda i: i % 3),
        ("q = Div(i, three) m = Mul(q, three) y = Sub(i, m)", lambda i: i % 3),
        ("d = Sub(three, i) y = Div(d, three)", lambda i: np.trunc((3 - i) / 3)),
        ("u = Add(i, three) w = Cast<to = 6>(u) y = Cast<to = 7>(w)", lambda i: i + 3),
    ],
)
def test_arithmetic_on_indices_gives_integers(load, body, formula):
    start = "k = Constant<value_ints = [9]>() three = Constant<value_int = 3>() v, i = TopK(x, k)"
    x, y = in_and_out(load(parsed(f"(float[10] x) => (int64[9] y, float[9] v) {{ {start} {body} }}")))
    assert y.dtype == np.int64
    np.testing.assert_array_equal(y, formula(np.argsort(-x)[:9]))


LEAKY = function("Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }")
OUTER = function("Outer <passed> (a) => (b, c) { b = mine.Leaky<slope: float = @passed>(a) c = Neg(b) }")


@pytest.mark.parametrize(
    ("body", "functions", "formula"),
    [
        ("y = mine.Leaky(x)", LEAKY, lambda x: np.maximum(x, x / 2)),
        ("a = mine.Leaky<slope = 0.25>(x) y = mine.Leaky(a)", LEAKY, lambda x: np.maximum(x, x / 8)),
        ("y = mine.Outer(x)", LEAKY + OUTER, lambda x: np.maximum(x, x / 2)),
        ("b, y = mine.Outer<passed = 0.25>(x)", LEAKY + OUTER, lambda x: -np.maximum(x, x / 4)),
        ("y = mine.Old(x)", function("Old (a) => (b) { b = Softmax(a) }", 11), lambda x: softmax(x, (1, 2))),
        ("y = mine.Old(x)", function("Old (a) => (b) { b = Clip<min = 0.0>(a) }", 9), lambda x: np.maximum(x, 0)),
        ("y = mine.Low(x)", function("Low (a, end) => (b) { b = Clip(a, end) }"), lambda x: x),
        ("e = Exp(x) y = mine.First(x, e)", function("First (a, b) => (a) { c = Neg(b) }"), lambda x: x),
    ],
)
def test_a_local_function_has_its_own_defaults_and_opset(load, body, functions, formula):
    x, y = in_and_out(load(parsed(f"(float[1, 4, 3] x) => (float[1, 4, 3] y) {{ {body} }}" + functions)))
    np.testing.assert_allclose(y, formula(x), rtol=1e-12)


@pytest.mark.parametrize("runtime", runtimes.RUNTIMES)
@pytest.mark.parametrize("numbers", ["Constant<value = float[1, 2, 2] {1, 2, 3, 4}>()", "Cast<to = 1>(whole)"])
def test_a_constant_is_folded_at_its_own_opset(load, monkeypatch, runtime, numbers):
    monkeypatch.setattr(runtimes, "RUNTIMES", {runtime: runtimes.RUNTIMES[runtime]})
    body = f"whole = Constant<value = int64[1, 2, 2] {{1, 2, 3, 4}}>() c = {numbers} s = Softmax(c) y = Mul(x, s)"
    x, y = in_and_out(load(parsed(f"(float[1, 2, 2] x) => (float[1, 2, 2] y) {{ {body} }}", 11)))
    np.testing.assert_allclose(y, x * softmax([[[1, 2], [3, 4]]]), rtol=1e-6)


@pytest.mark.parametrize("runtime", runtimes.RUNTIMES)
@pytest.mark.parametrize("opset", [10, 13, 17, 21])
def test_quantized_weights_are_weights(load, monkeypatch, runtime, opset):
    monkeypatch.setattr(runtimes, "RUNTIMES", {runtime: runtimes.RUNTIMES[runtime]})
    body = "q = Constant<value = int8[2] {-4, 6}>() w = DequantizeLinear(q, step) y = Mul(x, w)"
    concrete = load(parsed(f"(float[2] x) => (float[2] y) {{ {body} }}", opset, step=0.5))
    assert [each.tolist() for each in concrete.params.values()] == [[-2, 3]]


@pytest.mark.parametrize("in_a_node", [False, True])
@pytest.mark.parametrize(
    ("values", "trained"),
    [
        ([1, 2, 3], True),
        ([0.1, 20000, 0], True),
        ([0.1, -20000, 0], True),
        ([0, -1e4, 0], False),
        ([1, -np.inf, 2], False),
    ],
)
def test_every_stored_tensor_but_a_mask_gets_a_gradient(load, values, trained, in_a_node):
    model = parsed("(float[2, 3] x) => (float[2, 3] y) { s = Add(x, w) y = Softmax(s) }", w=values)
    if in_a_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    assert len(load(model).call.wrt) == 1 + trained


def test_class_weights_get_no_gradient(load):
    graph = "(float[4, 3] x, int64[4] t) => (float y) { y = SoftmaxCrossEntropyLoss(x, t, w) }"
    assert len(load(parsed(graph, w=[1, 2, 3])).call.wrt) == 1


RECURRENT = {"w": np.full((1, 4, 2), 0.5), "r": np.full((1, 4, 1), 0.5)}


@pytest.mark.parametrize(
    ("inputs", "body", "least", "greatest"),
    [
        ("uint8[1, 32, 4, 2] n", "f = Cast<to = 1>(n) y = Mul(f, w)", 0, 255),
        ("uint8[2, 4] mask, float[2, 4] x", "f = Cast<to = 1>(mask) y = Mul(f, x)", 0, 1),
        ("int64[40] n, float[40, 7] x", "t = Tanh(x) y = SoftmaxCrossEntropyLoss(t, n)", 0, 6),
        ("int32[40] n, float[5, 40, 2] x", 'y = LSTM<hidden_size = 1>(x, w, r, "", n)', 1, 5),
        ("int64[40] n, float[2, 9] x", "t = Tanh(x) y = Gather<axis = -1>(t, n)", 0, 8),
        (
            "int64[40, 1] n, float[40, 4] x",
            "at = Constant<value_ints = [0, 1, 2, 3]>() m = Less(at, n) f = Cast<to = 1>(m)"
            "s = Constant<value_ints = [1]>() total = ReduceSum(f, s) y = Mul(x, total)",
            1,
            4,
        ),
    ],
)
def test_integer_inputs_use_their_range(load, inputs, body, least, greatest):
    concrete = load(parsed(f"({inputs}) => (float[a] y) {{ {body} }}", **RECURRENT))
    (drawn,) = (values for name, values in concrete.call.inputs.items() if name not in concrete.call.wrt)
    assert (drawn.min(), drawn.max()) == (least, greatest)
    assert len(np.unique(drawn)) >= min(greatest - least + 1, 64)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y = Gather<axis = 5>(w, n)", r"node y \(Gather of .*axis must be in"),
        (
            'y = LSTM<hidden_size = 1, activations = ["HardSigmoid", "Tanh", "Tanh"], '
            "activation_alpha = [0.2]>(x, w, r)",
            r"node y \(LSTM of .*and not HardSigmoid",
        ),
    ],
)
def test_a_bad_or_rare_attribute_is_named(load, body, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(parsed(f"(float[3, 1, 2] x, int64[2] n) => (float[a] y) {{ {body} }}", **RECURRENT))


def cannot_run(model, feeds):
    raise RuntimeError("no such kernel")


@pytest.mark.parametrize("dtype", ["float", "double", "float16", "bfloat16"])
@pytest.mark.parametrize(("call", "title"), [("LeakyRelu<alpha = 0.5>", "first"), ("mine.Leaky", "first/b")])
def test_a_misreading_is_refused_at_its_first_node(load, monkeypatch, dtype, call, title):
    body = f"t = Tanh(x) first = {call}(t) y = {call}(first)"
    model = parsed(f"({dtype}[9] x) => ({dtype}[9] y) {{ {body} }}" + LEAKY)
    load(model)
    monkeypatch.setitem(rewrites._REWRITES, "LeakyRelu", lambda use: use.drop("alpha"))
    with pytest.raises(UsageError, match=rf"net.onnx: at the node {title} \(LeakyRelu\).* onnx.reference gives -0"):
        load()


def test_a_misread_call_is_refused(load, monkeypatch):
    bound = steps._Expansion._bound
    monkeypatch.setattr(steps._Expansion, "_bound", lambda self, node, names, _, at: bound(self, node, names, {}, at))
    with pytest.raises(UsageError, match=r"at the node y \(Leaky\).* ONNX Runtime gives -0"):
        load(parsed("(float[9] x) => (float[9] y) { y = mine.Leaky(x) }" + LEAKY))


def test_the_reference_decides_where_the_runtime_does_not_confirm(load, monkeypatch):
    real = runtimes.in_onnxruntime
    for runtime in (lambda *given: {name: y * 1.01 for name, y in real(*given).items()}, cannot_run):
        monkeypatch.setattr(runtimes, "in_onnxruntime", runtime)
        monkeypatch.setitem(runtimes.RUNTIMES, "ONNX Runtime", runtime)
        assert load(perceptron()).graph.ops == ("MatMul", "Tanh")
    monkeypatch.setitem(runtimes.RUNTIMES, "onnx.reference", cannot_run)
    with pytest.raises(UsageError, match=r"node /fc.0/MatMul .* onnx.reference cannot run it \(no such kernel\)"):
        load()


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_rounding_that_grows_or_cancels_is_no_misreading(load, dtype):
    chaos = " ".join(f"s{n} = Sin(x{n}) m{n} = Add(s{n}, s{n}) x{n + 1} = Mul(m{n}, m{n})" for n in range(40))
    rest = "wide = Cast<to = 1>(x40) n = LayerNormalization(wide, ones) y = ReduceMean<axes = [1]>(n)"
    concrete = load(parsed(f"({dtype}[4, 64] x0) => (float[4, 1] y) {{ {chaos} {rest} }}", 17, ones=np.ones(64)))
    assert len(concrete.graph.nodes) == 122


def chained(shape, *nodes):
    body = " ".join(f"x{n + 1} = {node.format(f'x{n}')}" for n, node in enumerate(nodes))
    return parsed(f"(float{shape} x0) => (float[a] x{len(nodes)}) {{ {body} }}")


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (nested(120, "b = {0}(a)"), "nested past 100 deep"),
        (nested(1, "b = mine.F1(a)"), "or calls itself"),
        (chained([2**26], *["Exp({})"] * 3), r"node x3 \(Exp\): .* the limit is 134,217,728"),
        (chained([1, 1, 2**16], "MaxPool<kernel_shape = [32768]>({})"), "at once, and the limit is 268,435,456"),
        (chained([1] * 70, "Exp({})"), "has 70 axes"),
        (parsed("(float[99999999] a, float[99999999] b) => (float[2] y) { y = Add(a, b) }"), "the input b of shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_file_that_asks_for_too_much_is_refused_at_once(load, model, complaint):
    started = time.process_time()
    with pytest.raises(UsageError, match=complaint):
        load(model)
    assert time.process_time() - started < 5


def test_onnxruntime_is_told_not_to_report(load, monkeypatch):
    load(perceptron())
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    load()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_without_onnx_the_cure_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UsageError, match="pip install onnx"):
        load()
