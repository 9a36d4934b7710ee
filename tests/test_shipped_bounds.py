"""No shipped known defect excuses a gross fault in the cases that it covers."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

from dlconform import fixtures
from dlconform._backends.discovery import load_backend
from dlconform._cases.derivation import cases_of
from dlconform._cases.sharding import sharded_cases
from dlconform._compare.comparison import judge
from dlconform._compare.extremes import oracle_for
from dlconform._known.entry import Situation
from dlconform._known.reading import read_defects
from dlconform._model.call import Run
from dlconform._model.dtypes import DTYPE_TABLE, is_float, marked, round_to
from dlconform._model.mismatch import Deviation, Mismatch
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS
from dlconform._oracle.types import float_dtype
from dlconform._programs.program import program_of
from dlconform._programs.storing import read_programs

fixtures.load()
ENTRIES = {
    entry.id: entry
    for name in ("torch", "tensorflow", "jax", "mxnet", "caffe", "onnxruntime")  # EDDL's need EDDL to be measured
    for entry in read_defects(load_backend(name).known_defects, [name], name)
}
OF_MODELS = {
    name
    for name, entry in ENTRIES.items()
    if any(each.checks or set(each.suites) - {"programs"} for each in (entry.condition, *entry.when))
}
WITHOUT_SIZE = {"tensorflow-state-tree-unknown-name", "onnxruntime-update-inplace-shape"}
WITHOUT_SIZE |= {"tensorflow-conv-reference-kernel-avx2"}  # it excuses a timeout alone
# Their cause holds them to what the earlier weights give, which against weights of zero has no relative size.
WITHOUT_SIZE |= {"onnxruntime-add-initializer-optimized", "onnxruntime-prepacked-weights-stale"}
# These read memory that nobody wrote, so in these tensors any value is the defect itself.
UNWRITTEN = {
    "torch-multi-margin-empty": {"output"},
    "torch-median-expanded-axis": {"output"},
    "torch-lazy-pixel-shuffle": {"output", "d/dx", "d2/dx", "tangent", "tangent-of-tangent"},
    "tensorflow-adaptive-max-pool-window": {"d/dx"},
    "tensorflow-conv3d-bfloat16-deep-kernel": {"d/dw"},
    "mxnet-moments-variance-alone": {"output"},
    "mxnet-gemm-grad-add": {"d/da", "d/db", "d/dc"},
    "mxnet-where-broadcast-grad-add": {"d/dfilling"},
}


@np.errstate(over="ignore")
def garbage(right, size):
    """Unrelated to the right values, and `size` times as large."""
    peak = np.abs(np.nan_to_num(right, posinf=0, neginf=0)).max(initial=0) or 1
    return size * peak * (np.cos(3 * np.arange(right.size)).reshape(right.shape) + 2)


def with_one_nan(right):
    values = np.array(garbage(right, 1000))
    values.flat[: min(1, values.size - 1)] = np.nan
    return values


@functools.cache
def all_cases(subject):
    return (*cases_of(subject), *sharded_cases(subject))


def covered(entry):
    patterns = [target for each in (entry.condition, *entry.when) for target in each.targets] or ["cpu/eager"]
    target = f"{entry.backend}/{patterns[0].replace('*', '')}"
    subjects = (each for each in SUBJECTS.values() if each.kind != "model")
    ops = {*entry.condition.ops, *(op for each in entry.when for op in each.ops)}
    named = (each for each in subjects if not ops or each.name.casefold() in ops)
    cases = (case for each in named for case in all_cases(each))
    spellings = [name for each in (entry.condition, *entry.when) for name in each.spellings if name != "main"]
    cases = (replace(case, spelling=name) for case in cases for name in ["", *spellings[:1]])
    path = load_backend(entry.backend).known_defects.with_name("programs.jsonl")
    programs = (
        [(each.target, program_of(each.name, case, True)) for each, case in read_programs(path)]
        if path.exists()
        else []
    )
    stored = (Situation("programs", "programs", "", *each) for each in programs)
    catalog = (Situation("gradients", "gradients", "", target, case) for case in cases)
    return filter(entry.covers, stored if entry.condition.suites else catalog)


def mismatches_with(fault, reference, answer):
    """Of the oracle's answer, with the fault in every tensor."""
    concrete = reference.concrete

    def spoiled(name, right):
        if is_float(right):
            return marked(round_to(fault(right), dtype := float_dtype(concrete.graph, name)), dtype)
        room = DTYPE_TABLE[right.dtype.name].largest / 2
        return ~right if right.dtype == bool else np.fmod(np.nan_to_num(fault(right * 1.0)), room).astype(right.dtype)

    tensors = [{name: spoiled(name, np.asarray(x)) for name, x in each.items()} for each in answer]
    comparison = judge(reference, Run(*tensors))
    found = [each for each in (*comparison.mismatches, *comparison.rest()) if each.deviation]
    # Where every right value is NaN, one number is as wrong as another.
    return found, [each for each in found if not np.isnan(reference.narrowest(each.key).value).all()]


@pytest.mark.parametrize("name", sorted(ENTRIES.keys() - OF_MODELS))
def test_a_gross_fault_is_not_excused(name):
    entry = ENTRIES[name]
    faults = [lambda right: garbage(right, 1000), with_one_nan]
    faults += [lambda right: garbage(right, 1)] if entry.kind == "precision" else []
    situations = list(itertools.islice(covered(entry), 3))
    assert situations
    seen = []
    for where in situations:
        reference = oracle_for(where.case.concrete(0))
        answer = evaluate(reference.concrete)
        seen += [(where, *mismatches_with(fault, reference, answer)) for fault in faults]
    assert any(found or "empty" in where.case.traits for where, found, _ in seen)
    for where, found, sized in seen:
        assert found or "empty" in where.case.traits or where.case.variant.extreme  # which may leave all open
        excused = {each.tensor for each in sized if entry.explains(where, each) or entry.causes(where, each)}
        assert excused <= UNWRITTEN.get(name, set())


@pytest.mark.parametrize("name", sorted(OF_MODELS - WITHOUT_SIZE))
def test_an_entry_about_weights_has_a_size(name):
    """Whatever else such an entry asks for, a thousandfold error is more than it allows."""
    entry = ENTRIES[name]
    gross = Deviation((0,), 1e3, 1.0, (0.9, 1.1), 1e9, 9, 9, finite_error=1e9, relative=1e3)
    conditions = [replace(type(entry.condition)(), **bounds_of(each)) for each in (entry.condition, *entry.when)]
    main, *alternatives = (each.explains(Mismatch("wrong-value", deviation=gross)) for each in conditions)
    assert not (main and any(alternatives))


def bounds_of(condition):
    return {key: getattr(condition, key) for key in ("max_error", "max_relative", "max_share", "scale")}
