"""A written report reads back equal, and any split into shards merges to the whole."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from report_samples import report

from dlconform._model.result import CHECKED, OUTCOMES, SUITES, Result
from dlconform.reports import read, write
from dlconform.reports._merge import merge

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=30)
# Low surrogates stand for a file name's undecodable bytes. JSON would join a high one with the next.
TEXT = st.text(st.sampled_from('a /\\"\n\r\0\x1b<{é\u2028\udcff\U0001f600'), max_size=6)
# 0, 0.0 and False are equal, and must not stand in for each other.
VALUES = st.recursive(st.sampled_from([None, 0, 0.0, False, -0.0, 1e-300, 2**70]) | TEXT, st.lists, max_leaves=3)
RESULTS = st.lists(
    st.builds(
        Result,
        id=TEXT,
        suite=st.sampled_from(SUITES),
        backend=st.just("b"),
        target=st.sampled_from(["b/cpu/eager", "b/cuda:0/eager"]),
        ops=st.lists(TEXT, max_size=2),
        attrs=st.dictionaries(st.sampled_from(["axis", "outcome"]), VALUES),
        dtype=TEXT,
        outcome=st.sampled_from(OUTCOMES),
        known=st.sampled_from([None, "one", "two"]),
        message=TEXT,
        seconds=st.floats(0, 1e6),
        hardware=st.sampled_from(["", "A"]),
        notes=st.dictionaries(TEXT, TEXT, max_size=2),
        script=TEXT,
    ),
    max_size=10,
    unique_by=lambda result: (result.id, result.hardware),
).map(lambda results: sorted(results, key=lambda result: (result.id, result.hardware)))


@SEEDED
@given(RESULTS, st.lists(TEXT, max_size=2), st.none() | TEXT)
def test_a_written_report_reads_back_equal(results, errors, partial):
    original = report(*results, errors=errors, partial=partial)
    with tempfile.TemporaryDirectory() as folder:
        assert repr(read(write(original, Path(folder)).parent)) == repr(original)


@SEEDED
@given(RESULTS, st.integers(2, 5), st.randoms(use_true_random=True))
def test_any_split_merges_to_the_whole_and_no_less_does(results, total, random):
    planned = {target: [size, 0] for target, size in Counter(result.target for result in results).items()}
    homes = [random.randrange(total) for _ in results]
    shards = []
    for index in range(total):
        own = [result for result, home in zip(results, homes, strict=True) if home == index]
        coverage = {"planned": planned, "deselected": {}, "ran": [], "idle": {}, "unmet": []}
        coverage["checked"] = sum(result.outcome in CHECKED for result in own)
        shards.append((str(index), report(*own, environment={"shard": [index + 1, total], "coverage": coverage})))
    random.shuffle(shards)
    cut = random.randrange(1, total)
    whole = report(*results)
    for merged in (merge(shards), merge([("early", merge(shards[:cut])), *shards[cut:]])):
        assert (merged.results, merged.known_defects, merged.partial) == (results, whole.known_defects, None)
        assert merged.passed == (whole.passed and any(result.outcome in CHECKED for result in results))
    assert merge(shards[1:]).partial
    name, largest = max(shards, key=lambda shard: len(shard[1].results))
    short = [*(shard for shard in shards if shard[0] != name), (name, replace(largest, results=largest.results[1:]))]
    assert bool(merge(short).partial) == bool(results)
