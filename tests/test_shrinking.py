"""Shrinking keeps what a fault needs, drops the rest, and stays within each input's domain."""

import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._compare.shrinking import shrink
from dlconform._oracle.registry import SUBJECTS

fixtures.load()


def shrunk(name, fails, probes=200):
    case = Case(SUBJECTS[name], SUBJECTS[name].samples[0])
    domains = {leaf: case.blueprint.leaves[leaf].domain for leaf in case.blueprint.graph.inputs}
    return shrink(case.concrete(0), fails, domains, probes)


def test_a_model_shrinks_to_the_layer_at_fault():
    case = shrunk("TinyNet", lambda each: "fc2" in [node.name for node in each.graph.nodes] and bool(each.call.wrt))
    assert [node.name for node in case.graph.nodes] == ["fc2"]
    assert (case.params, len(case.call.wrt)) == ({}, 1)
    assert [values.size for values in case.call.inputs.values()] == [1, 1]


def test_a_size_that_the_fault_needs_is_kept():
    case = shrunk("Sin", lambda each: each.call.inputs["x"].shape[1] == 3)
    assert (case.call.inputs["x"].shape, case.call.cotangents) == ((1, 3, 1, 1), {})


@pytest.mark.parametrize(
    ("name", "is_valid"),
    [("Log", lambda x: (x > 0).all()), ("Cholesky", lambda a: (np.linalg.eigvalsh(a) > 0).all() and a.size > 1)],
)
def test_every_candidate_is_in_the_domain(name, is_valid):
    seen = []
    shrunk(name, lambda each: seen.extend(each.call.inputs.values()) or seen[-1].size > 12)
    assert seen and all(map(is_valid, seen))


def test_the_number_of_probes_is_bounded():
    seen = []
    shrunk("TinyNet", seen.append, probes=7)
    assert sum(each.graph is not seen[-1].graph for each in seen) == 7
