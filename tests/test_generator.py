"""The generator's programs, how they are stored and shrunk, and how a search steers and deals them."""

import itertools
import json
from collections import Counter
from dataclasses import replace

import autograd.numpy as anp
import numpy as np
import pytest

from dlconform import fixtures
from dlconform._compare.comparison import judge
from dlconform._compare.masks import with_masks
from dlconform._compare.oracle import OracleReference
from dlconform._compare.shrinking import PROGRAM_PASSES, SIZE_PASSES, shrink
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import marked, round_to
from dlconform._model.errors import UsageError
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS
from dlconform._programs.naming import tidied
from dlconform._programs.program import TRAITS, program_of, structure_of
from dlconform._programs.steering import Steering
from dlconform._programs.storing import read_programs, to_json
from dlconform._pytest.options import Options
from dlconform._pytest.searching import numbers_of
from dlconform.catalog import Builder, Draft, Rejected, between, given, operator, real, sample
from dlconform.fixtures.programs.calls import lengthened
from dlconform.fixtures.programs.generator import Recipe, generate, usual_dtype
from dlconform.fixtures.programs.views import idle_calls

fixtures.load()
CAN = ("gradients", "inference", "layouts", "writes", "calls", "vmap")


def entries():
    return {*SUBJECTS, *(f"{name}:in-place" for name in SUBJECTS), "Identity:out"}


def generated(number, seed=0, start=""):
    return generate(Recipe(seed, number, usual_dtype(number), start=start), entries(), CAN)


def draft(gradients=True):
    return Draft(np.random.default_rng(0), "float32", entries(), True, gradients)


@pytest.fixture(scope="module")
def programs():
    return [generated(number) for number in range(240)]


def test_programs_are_finite_and_have_2_to_12_operators(programs):
    assert {len(case.graph.nodes) for case in programs} == set(range(2, 13))
    assert all(np.isfinite(x).all() for case in programs for tensors in evaluate(case) for x in tensors.values())


def test_every_kind_of_effect_and_much_of_the_catalog_turn_up(programs):
    missing = {*TRAITS, "Cast>Cast", "ForeachAdd>Identity"}
    more = itertools.chain(programs, map(generated, range(240, 1200)))
    while missing and (case := next(more, None)):
        missing -= structure_of(case)
    assert not missing
    assert any(case.call.layouts for case in programs)
    operators = sum(subject.kind == "operator" for subject in SUBJECTS.values())
    assert len({op for case in programs for op in case.graph.ops}) > 0.3 * operators


def test_each_idle_call_gives_its_input_back():
    net = draft()
    x = net.leaf(real(2, 3, 4))
    for op, attrs in idle_calls(net, net.shape(x)).items():
        y = net.add(op, x, **attrs)
        assert np.array_equal(net.values[y], net.values[x]), op


def test_a_slope_may_not_enlarge_its_input():
    net = draft()
    small, large = net.leaf(real(3)), net.leaf(real(2, 3))
    taken = [net.attempt(lambda net, pair=pair: net.PRelu(*pair)) for pair in ((small, large), (large, small))]
    assert taken == [False, True]


def test_a_shrunk_program_with_a_zero_has_the_variant_that_known_defects_name():
    net = draft()
    case = net.program([net.Sin(net.leaf(real(3)))])
    blank = replace(case, call=replace(case.call, inputs={"x0": np.float32([1, 0, 2])}))
    assert [program_of("p", each, is_shrunk=True).variant.name for each in (case, blank)] == ["", "zeros"]


def test_a_reduction_refuses_an_axis_that_its_input_lacks():
    net = draft()
    x = net.leaf(real(2, 3))
    taken = [net.attempt(lambda net, axis=axis: net.ReduceMin(x, axes=(axis,))) for axis in (2, -3, -2)]
    assert taken == [False, False, True]


def test_a_minimum_of_many_needs_a_clear_winner():
    """A cosine is flat at its minimum, so that many elements come within a rounding of it."""
    net = Draft(np.random.default_rng(2), "float32", entries(), True, True)
    net.most_elements = 10**5
    x = net.leaf(between(2, 4, 5000))
    assert [net.attempt(lambda net, op=op: net.ReduceMin(net.add(op, x))) for op in ("Cos", "Abs")] == [False, True]


def test_a_seed_and_a_number_rebuild_a_program(programs):
    recipe = Recipe(3, 41, "float16", 2, "Conv")
    assert Recipe.named_in(f"programs/{recipe.name}/float16@torch/cpu/eager") == recipe
    assert to_json("p", generated(17)) == to_json("p", programs[17]) != to_json("p", generated(17, seed=1))


def test_programs_keep_to_what_the_backend_has():
    few = {"Sin", "Add", "Transpose", "ReduceSum"}
    cases = [generate(Recipe(0, number, "float32"), few, ()) for number in range(12)]
    assert {op for case in cases for op in case.graph.ops} == few
    assert not any(case.call.wrt or case.call.layouts or case.call.before or case.graph.writes for case in cases)
    assert generate(Recipe(0, 0, "float32"), (), ()) is None


def test_a_users_operator_joins_within_its_domain(monkeypatch):
    monkeypatch.setitem(SUBJECTS, "Arch", None)
    del SUBJECTS["Arch"]
    seen = []

    @operator("Arch", samples=[sample(between(-2, 2, 2, 3)), sample(between(-2, 2))], implementations={"torch": "a:b"})
    def arch(x):
        return 4 - anp.square(x)

    for number in range(24):
        case = generate(Recipe(0, number, "float32"), {"Arch", "Tanh", "MulScalar", "Slice"}, ())
        inputs = tuple(node.inputs[0] for node in case.graph.nodes if node.op == "Arch")
        seen += evaluate(replace(case, graph=replace(case.graph, outputs=inputs)))[0].values()
    assert len(seen) > 3
    assert all(np.abs(x).max() < 2 for x in seen)


def test_a_draft_refuses_a_step_and_is_then_as_before():
    net = draft()
    x = net.leaf(real(3, 4))
    assert not net.attempt(lambda net: net.Log(net.Neg(x)))
    assert not net.attempt(lambda net: net.MatMul(x, x))
    assert not net.attempt(lambda net: net.Sub(x, x))
    assert not net.attempt(lambda net: net.AddScalar(net.ArgMax(x, axis=1), value=-0.25))
    assert (list(net.nodes), list(net.values)) == ([], [x])
    with pytest.raises(Rejected):  # whether the input changes is up to the framework
        view = net.Reshape(x, shape=(12,))
        net.Neg(view, into=view)


def test_a_stored_program_is_the_same_when_read(programs, tmp_path):
    small = [case for case in programs if "long" not in structure_of(case)][:80]
    (path := tmp_path / "programs.jsonl").write_text("\n".join(to_json("p", case) for case in small))
    for case, (_, read) in zip(small, read_programs(path), strict=True):
        assert read.graph == case.graph
        assert replace(read.call, inputs={}, cotangents={}) == replace(case.call, inputs={}, cotangents={})
        for old, new in ((case.call.inputs, read.call.inputs), (case.call.cotangents, read.call.cotangents)):
            assert all(np.array_equal(x, new[name]) and x.dtype == new[name].dtype for name, x in old.items())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda stored: stored.update(format=2), "format"),
        (lambda stored: stored["nodes"][0].update(op="Nothing"), "unknown operator"),
        (lambda stored: stored["inputs"].popitem(), "has no value"),
        (lambda stored: stored["inputs"].update(big={"shape": [10**6] * 2, "values": "wave"}), "more than"),
        (lambda stored: stored["call"].update(colour=1), "colour"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(programs, tmp_path, change, complaint):
    stored = json.loads(good := to_json("p", programs[0]))
    change(stored)
    (path := tmp_path / "programs.jsonl").write_text(f"{good}\n{json.dumps(stored)}")
    with pytest.raises(UsageError, match=f"line 2.*{complaint}"):
        read_programs(path)


def test_shrinking_leaves_the_two_operators_at_fault(programs):
    sizes, probes = Counter(), []
    for case in [case for case in programs if len(case.graph.nodes) > 6 and not case.call.before][:16]:
        edge = min(trait for trait in structure_of(case) if ">" in trait)

        def fails(candidate, edge=edge):
            probes.append(candidate)
            return edge in structure_of(candidate)

        smaller = shrink(case, fails, {}, 60, PROGRAM_PASSES)
        assert edge in structure_of(smaller) and not smaller.call.wrt
        sizes[len(smaller.graph.nodes)] += 1
    assert max(sizes) <= 4 and sizes[2] >= 12
    assert len(probes) < 16 * 20


def test_shrinking_keeps_a_write_that_the_fault_needs():
    net = draft(gradients=False)
    x = net.leaf(real(4, 6))
    view = net.Slice(x, starts=[1], ends=[6], axes=[1], steps=[2])
    net.Add(view, net.Tanh(net.leaf(real(4, 3))), into=view)
    case = net.program([net.ReduceSum(net.Exp(x))])
    for passes in (PROGRAM_PASSES, SIZE_PASSES):
        case = shrink(case, lambda each: "writes-view" in structure_of(each), {}, 60, passes)
    case = tidied(case)
    assert [node.entry for node in case.graph.nodes] == ["Slice", "Neg:in-place"]
    assert (case.graph.outputs, len(case.call.inputs["x"])) == (("x",), 1)


def test_a_dropout_is_judged_by_the_mask_of_its_forward_pass():
    net = draft()
    x = net.leaf(real(4, 8))
    case = net.program([y := net.Dropout(x, ratio=0.5)])
    one, other = (np.float32(2) * (np.random.default_rng(seed).random((4, 8)) < 0.5) for seed in (1, 2))

    def wrong_tensors(forward, backward):
        run = Run({y: case.call.inputs[x] * forward}, {x: case.call.cotangents[y] * backward})
        return [each.tensor for each in judge(OracleReference(with_masks(case, run)), run).mismatches]

    assert [wrong_tensors(one, one), wrong_tensors(one, other)] == [[], ["d/dx0"]]
    assert wrong_tensors(one / 2, one / 2) == ["output"]


def test_terms_that_cancel_may_round_and_a_fault_beside_them_still_shows():
    net = Builder()
    y = net.Add(net.Div(net.input("x", real(64)), "x"), "x")
    x, seed = np.geomspace(1e-4, 1e-3, 64, dtype="float32"), np.linspace(0.5, 1.5, 64, dtype="float32")
    case = ConcreteCase(net.finish(y).graph, {}, Call({"x": x}, {y: seed}, ("x",)))
    gradient = seed / x - seed * x / (x * x) + seed

    def is_wrong(case, factor):
        return bool(judge(OracleReference(case), Run({y: 1 + x}, {"x": np.float32(factor) * gradient})).mismatches)

    assert is_wrong(case, 1)
    assert [is_wrong(replace(case, is_generated=True), factor) for factor in (1, 1.01)] == [False, True]


def test_gradients_that_cancel_may_be_added_to_a_third_in_any_order():
    net = Builder()
    x = net.input("x", real(64))
    y = net.Add(net.Atan2(x, x), x)
    values, seed = np.geomspace(1e-4, 1e-3, 64, dtype="float32"), np.linspace(0.5, 1.5, 64, dtype="float32")
    case = ConcreteCase(net.finish(y).graph, {}, Call({"x": values}, {y: seed}, ("x",)), is_generated=True)
    gradient = seed + seed / (2 * values) - seed / (2 * values)
    runs = (Run({y: values + np.float32(np.pi / 4)}, {"x": np.float32(k) * gradient}) for k in (1, 1.02))
    assert [bool(judge(OracleReference(case), run).mismatches) for run in runs] == [False, True]


@pytest.mark.parametrize(("op", "x", "is_wrong"), [("Gelu", -4.0, False), ("Elu", -1e-4, True)])
def test_an_activation_may_cancel_in_its_tail_and_not_near_zero(op, x, is_wrong):
    net, x = Builder(), np.float32([x])
    y = net.add(op, net.input("x", real(1)))
    case = ConcreteCase(net.finish(y).graph, {}, Call({"x": x}), is_generated=True)
    off_by_a_rounding_of_one = np.float32(evaluate(case)[0][y] + 2.0**-23)
    assert bool(judge(OracleReference(case), Run({y: off_by_a_rounding_of_one})).mismatches) == is_wrong


def test_a_gradient_may_be_infinite_only_where_a_value_rounds_onto_a_pole():
    def in_bfloat16(values):
        return marked(round_to(values, "bfloat16"), "bfloat16")

    net = Builder()
    y = net.Acos(net.Cos(net.input("x", real(3))))
    x, ones = (in_bfloat16(each) for each in ([0.03, 0.9, 1.3], [1.0] * 3))
    graph = replace(net.finish(y).graph, dtype="bfloat16")
    reference = OracleReference(ConcreteCase(graph, {}, Call({"x": x}, {y: ones}, ("x",)), is_generated=True))
    runs = (Run({y: x}, {"x": in_bfloat16(g)}) for g in ([np.inf, 1, 1], [1, np.inf, 1]))
    assert [bool(judge(reference, run).mismatches) for run in runs] == [False, True]


def test_values_that_round_into_a_tie_may_share_a_gradient():
    net = Builder()
    y = net.ReduceMax(net.AddScalar(net.input("x", real(64)), value=8.0), keepdims=0)
    x = np.float16(np.linspace(0.247, 0.253, 64))
    x[0] = 0
    call = Call({"x": x}, {y: np.ones((), "float16")}, ("x",))
    case = ConcreteCase(replace(net.finish(y).graph, dtype="float16"), {}, call, is_generated=True)
    gradients = (np.float16(tied / tied.sum()) for tied in (x + np.float16(8) == 8.25, x < 0.249))
    runs = (Run({y: np.float16(8.25)}, {"x": gradient}) for gradient in gradients)
    assert [bool(judge(OracleReference(case), run).mismatches) for run in runs] == [False, True]


def test_the_textbook_gradient_of_a_deviation_may_round_where_elements_are_close():
    net = Builder()
    y = net.ReduceStd(net.input("x", real(2, 64)), axes=(0,))
    x = (np.linspace(1, 2, 64) * np.array([[1], [1.0003]])).astype("float32")
    call = Call({"x": x}, {y: np.ones((1, 64), "float32")}, ("x",))
    reference = OracleReference(ConcreteCase(net.finish(y).graph, {}, call, is_generated=True))
    std = x.std(0, keepdims=True, dtype="float64").astype("float32")
    gradient = (x - x.mean(0)) / (2 * std)
    wrong = [bool(judge(reference, Run({y: std}, {"x": np.float32(k) * gradient})).mismatches) for k in (1, 1.05)]
    assert wrong == [False, True]


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_recurrent_weights_of_one_row_are_refused(op):
    net, rows = draft(), 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    x, r = net.leaf(real(2, 2, 4)), net.leaf(real(1, rows, 3))
    attempts = [net.attempt(lambda net, n=n: net.add(op, x, net.leaf(real(1, n, 4)), r)) for n in (1, rows)]
    assert attempts == [False, True]


def test_a_normalization_of_two_elements_gets_no_gradients():
    def is_taken(rows, gradients):
        net = draft(gradients=gradients)
        x = net.leaf(given([[1.0, -2.0], [3.0, 0.5], [-1.0, 2.5]][:rows]))
        return net.attempt(lambda net: net.BatchNormalization(x))

    assert [is_taken(2, True), is_taken(2, False), is_taken(3, True)] == [False, True, True]


def test_indices_of_the_largest_are_not_taken_of_values_that_may_tie():
    net = draft(gradients=False)
    tied = net.Relu(net.leaf(real(3, 6)))
    assert [net.attempt(lambda net, n=n: net.TopK(tied, k=5, indices=n)) for n in (0, 1)] == [True, False]


def test_no_long_axis_goes_to_a_reference_that_squares_it():
    """Resize builds a matrix of weights, which for 32,771 elements takes 8 GB."""
    flipped, resized = draft(), draft()
    flipped.Flip(flipped.leaf(real(1, 1, 4)), axes=(2,))
    resized.Resize(resized.leaf(real(1, 1, 4)), sizes=(1, 1, 7))
    assert [net.attempt(lengthened) for net in (flipped, resized)] == [True, False]


def test_no_long_axis_goes_to_a_users_reduction(monkeypatch):
    monkeypatch.setitem(SUBJECTS, "Gini", None)
    del SUBJECTS["Gini"]

    @operator("Gini", samples=[sample(real(2, 4))], implementations={"torch": "a:b"})
    def gini(x, *, keepdims=0):
        return anp.sum(anp.square(x[:, None] - x[..., None]), (1, 2), keepdims=bool(keepdims))

    own, shipped = draft(), draft()
    own.Gini(own.leaf(real(1, 4)))
    shipped.ReduceSum(shipped.leaf(real(1, 4)))
    assert [net.attempt(lengthened) for net in (shipped, own)] == [True, False]


def test_a_scatter_may_repeat_an_index_only_with_a_reduction():
    net = draft()
    inputs = net.leaf(real(3, 2)), net.leaf(given([[1], [1]])), net.leaf(real(2, 2))
    taken = [net.attempt(lambda net, how=how: net.ScatterND(*inputs, reduction=how)) for how in ("none", "add")]
    assert taken == [False, True]


def test_a_tie_at_a_zero_of_an_input_has_either_slope():
    net = Builder()
    y = net.Min(net.Neg(net.input("x", real(3))), "x")
    x = np.float32([1, 0, -2])
    case = ConcreteCase(net.finish(y).graph, {}, Call({"x": x}, {y: np.ones_like(x)}, ("x",)), is_generated=True)
    slopes = ([-1, -1, 1], [-1, 1, 1], [1, 0, 1])
    wrong = [bool(judge(OracleReference(case), Run({y: -abs(x)}, {"x": np.float32(g)})).mismatches) for g in slopes]
    assert wrong == [False, False, True]


def test_steering_avoids_what_a_fault_needs_and_little_else(programs):
    net, steering = draft(gradients=False), Steering()
    steering.meet(program_of("p", net.program([net.Sin(net.Neg(net.leaf(real(3))))]), is_shrunk=True))
    net = draft()
    longer = net.program([net.Exp(net.Sin(net.Neg(net.Tanh(net.leaf(real(3))))))])
    assert steering.shuns(program_of("q", longer))
    assert sum(steering.shuns(program_of(str(at), case)) for at, case in enumerate(programs)) < 5


def test_an_operator_that_a_fault_does_not_need_is_replaced_and_then_stands_for_any():
    def slice_after(op):
        net = draft(gradients=False)
        return net.program([net.Slice(net.add(op, net.leaf(real(6))), starts=[1], ends=[4])])

    def fails(case):
        return any(trait.endswith(">Slice") for trait in structure_of(case))

    steering, smaller = Steering(), shrink(slice_after("Tanh"), fails, {}, 60, PROGRAM_PASSES)
    steering.meet(program_of("p", smaller, is_shrunk=True))
    assert smaller.graph.ops == ("Neg", "Slice")

    def kept(op):
        case = slice_after(op)
        return sum(not steering.shuns(program_of(str(at), case)) for at in range(100))

    assert kept("Exp") < 35 and kept("DiagEmbed") == 100
    for _ in range(40):
        steering.clear(program_of("q", slice_after("Exp")))
    assert kept("Exp") > 80


def test_a_feature_that_many_faults_share_gets_rarer_but_stays():
    def in_place(op):
        net = draft(gradients=False)
        net.add(op, x := net.leaf(real(6)), into=x)
        return net.program([])

    steering, other = Steering(), in_place("Atan")
    for op in ("Sin", "Cos", "Tanh", "Exp", "Erf"):
        steering.meet(program_of("p", in_place(op), is_shrunk=True))
    assert 20 < sum(not steering.shuns(program_of(str(at), other)) for at in range(200)) < 60


@pytest.mark.parametrize("total", [1, 5, 24, 101])
def test_shards_and_workers_run_each_number_once(total):
    shares = [
        numbers_of(Options(programs=total, shard=(shard, 3)), lane, lanes)
        for shard, lanes in ((1, 1), (2, 2), (3, 4))
        for lane in range(lanes)
    ]
    assert sorted(number for share in shares for numbers in share for number in numbers) == list(range(total))
