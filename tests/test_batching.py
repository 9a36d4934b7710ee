"""A compiling target runs many cases as one graph, and each still gets its own result."""

import json

import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._backends.batching import batches
from dlconform._cases.derivation import cases_of
from dlconform._oracle.registry import SUBJECTS

# The toy adapter as a compiler: it takes a graph of many nodes, and logs the operators of each that it opens.
COMPILER = """
import json
from dlconform_planted.toy import ToyExecutor

class Joined(Executor):
    def __init__(self, graph):
        self.graph = graph

    def run(self, call):
        runs = [fault(self.graph, node, call, ToyExecutor(replace(self.graph, nodes=(node,))).run(call))
                for node in self.graph.nodes]
        outputs, gradients = ({k: v for run in runs for k, v in getattr(run, field).items()}
                              for field in ("outputs", "gradients"))
        return Run(outputs, gradients, dict(call.inputs))

class Planted(Real):
    def targets(self):
        return [Target("cpu", "jit", cost=Cost.MEDIUM, batched=True)]

    def open(self, graph, params, target):
        with open(LOG, "a") as log:
            print(json.dumps([node.op for node in graph.nodes]), file=log)
        return Joined(graph)
"""
OPS = ["Sin", "Cos", "Atan", "Asinh"]


def compile_with(tmp_path, fault):
    """The results on the first sample of each operator, and the graphs that were opened."""
    log = tmp_path / "opened"
    source = f"LOG = {str(log)!r}\n{COMPILER}\ndef fault(graph, node, call, run):\n    {fault}\n"
    options = ["--op", ",".join(OPS), "--case", "gradients/*(x=2x3x2x2)/float32*", "--no-retry", "--profile=standard"]
    outcome = run_planted(tmp_path, source, *options, base="numpy")
    checked = [result for result in outcome.results if result["outcome"] != "unsupported"]
    return checked, [json.loads(line) for line in log.read_text().splitlines()]


def failures(results):
    return {(result["subject"], result["variant"]) for result in results if result["outcome"] not in ("pass", "void")}


def test_value_variants_share_one_compilation(tmp_path):
    results, opened = compile_with(tmp_path, "return run")
    assert {result["variant"] for result in results} >= {"", "zeros", "ties", "large", "small"}
    assert not failures(results)
    assert [sorted(graph) for graph in opened] == [sorted(OPS)]


def test_long_axes_do_not_add_up_in_one_batch():
    fixtures.load()
    plain = [case for op in OPS for case in cases_of(SUBJECTS[op]) if case.id.endswith("/float32")]
    found = batches(plain)
    longest = [case for case in plain if case.elements > 2**20]
    assert len(longest) == len(OPS) and found.keys() == set(plain)
    assert all(found[case] == [case] for case in longest)
    assert all(len(found[case]) > 1 for case in plain if case not in longest)


def test_a_fault_at_one_variants_values_is_blamed_on_that_case_alone(tmp_path):
    wrong = "node.op == 'Cos' and 100 < abs(call.inputs[node.inputs[0]]).max() < 200"
    results, opened = compile_with(tmp_path, f"return with_gradients(run, np.negative) if {wrong} else run")
    assert failures(results) == {("Cos", "large")}
    assert {tuple(graph) for graph in opened[1:]} == {("Cos",)}  # alone, and then as it is shrunk


@pytest.mark.parametrize("harm", ["with_gradients(run, np.negative)", "1 / 0", "os.abort()"])
def test_what_shows_only_beside_neighbours_is_a_batch_only_failure(tmp_path, harm):
    results, _ = compile_with(tmp_path, f"return {harm} if node.op == 'Cos' and graph.nodes[1:] else run")
    assert {result["subject"] for result in results} == set(OPS)
    failed = [result for result in results if (result["subject"], result["variant"]) in failures(results)]
    assert "Cos" in {result["subject"] for result in failed}
    assert all("in one graph with" in result["notes"]["batch-only"] for result in failed)
    assert all(result["rerun"].count("--case ") > 1 for result in failed)
    assert {result["outcome"] for result in failed} == {"crash" if "abort" in harm else "fail"}


def test_a_case_that_raises_spares_its_batch(tmp_path):
    results, _ = compile_with(
        tmp_path, "return 1 / 0 if node.op == 'Atan' and not call.inputs[node.inputs[0]].any() else run"
    )
    assert failures(results) == {("Atan", "blank")}
