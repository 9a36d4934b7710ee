"""`dlconform merge`."""

import pytest
from report_samples import command, report, result

from dlconform._model.errors import UsageError
from dlconform.reports import read, write

RESULTS = [result(size=size) for size in range(8)] + [result("Tan", "fail", known="tan")]


def shard(index, total=3, **environment):
    known = {"tan": {"summary": "Tan is off."}}
    environment = {"shard": [index, total], **environment}
    return report(*RESULTS[index - 1 :: total], environment=environment, known_defects=known)


@pytest.fixture
def merge(tmp_path):
    def run(*reports):
        folders = [write(each, tmp_path / f"part{number}").parent for number, each in enumerate(reports)]
        return command("merge", *folders, "--report-dir", tmp_path / "out"), read(tmp_path / "out")

    return run


def test_three_shards_give_the_whole_run(merge, tmp_path):
    status, merged = merge(shard(3, cpu="one"), shard(1, cpu="another"), shard(2, cpu="one"))
    assert (status, merged.results) == (0, RESULTS)
    assert (merged.partial, merged.warnings, merged.fixed) == (None, [], [])
    assert [run["cpu"] for run in merged.environment["runs"]] == ["one", "another", "one"]
    assert "cpu" not in merged.environment
    assert (tmp_path / "out" / RESULTS[-1].script_path).read_text() == RESULTS[-1].script


def test_a_missing_shard_fails_until_it_is_merged_in(merge, capsys):
    status, merged = merge(shard(1), shard(3))
    assert status == 1
    assert "shard 2/3 is missing" in capsys.readouterr().out
    status, merged = merge(merged, shard(2))
    assert (status, merged.partial, merged.results) == (0, None, RESULTS)


def test_a_shard_given_twice_is_named_and_counts_once(merge):
    _, merged = merge(shard(1), shard(2), shard(2), shard(3))
    (warning,) = merged.warnings
    assert all(part in warning for part in ("shard 2/3 is given twice", "part1", "part2"))
    assert merged.results == RESULTS


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 1},
        {"profile": "quick"},
        {"selection": {"backend": ["jax"]}},
        {"selection": {"k": ["Sin"]}},
        {"gpus": [{"name": "B"}]},
    ],
)
def test_a_shard_of_another_run_fills_no_gap(merge, other):
    status, merged = merge(shard(1, 2), shard(2, 2, **other))
    assert status == 1
    assert "shard 2/2 is missing" in merged.partial
    assert "shard 1/2 is missing" in merged.partial


def test_one_selection_may_be_spelled_in_two_ways(merge):
    first, second = {"op": ["Relu,Tan"], "dtype": []}, {"op": ["tan", "relu"]}
    assert merge(shard(1, 2, selection=first), shard(2, 2, selection=second))[0] == 0


def test_two_models_of_gpu_stay_apart(merge):
    def machine(model, outcome):
        backend = {"version": "1", "targets": [{"name": "torch/cuda:0/eager", "hardware": model}]}
        on_gpu = result("Relu", outcome, "torch/cuda:0/eager", hardware=model)
        return report(result(), on_gpu, environment={"gpus": [{"name": model}], "backends": {"torch": backend}})

    status, merged = merge(machine("A", "pass"), machine("B", "fail"))
    assert (status, merged.warnings) == (1, [])
    assert [(each.hardware, each.outcome) for each in merged.results] == [("", "pass"), ("A", "pass"), ("B", "fail")]
    assert [target["hardware"] for target in merged.environment["backends"]["torch"]["targets"]] == ["A", "B"]


@pytest.mark.parametrize("outcomes", [("pass", "fail"), ("fail", "pass")])
def test_a_pass_on_one_machine_hides_no_failure_on_another(merge, outcomes):
    status, merged = merge(*(report(result(outcome=outcome)) for outcome in outcomes))
    assert (status, [each.outcome for each in merged.results]) == (1, ["fail"])
    assert any("disagree on 1 check" in text for text in merged.warnings)


def test_what_went_wrong_in_a_part_is_kept(merge):
    status, merged = merge(
        shard(1, backends={"jax": {"unavailable": "no wheel"}}),
        shard(2, backends={"jax": {"version": "1"}}),
        report(
            environment={"shard": [3, 3], "backends": {"jax": {"version": "2"}}}, errors=["no GPU"], partial="killed"
        ),
    )
    assert (status, merged.errors) == (1, ["no GPU"])
    assert merged.partial.endswith("part2: killed")
    differ, unavailable = merged.warnings
    assert "differ in jax version: 1 in" in differ
    assert unavailable.endswith("part0: no wheel")


def test_an_earlier_merge_does_not_stand_in_for_a_lost_shard(merge):
    _, earlier = merge(*(shard(index, started="2026-01-01") for index in (1, 2, 3)))
    first, second, third = (shard(index, started="2026-01-02") for index in (1, 2, 3))
    assert merge(earlier, merge(first, third)[1])[0] == 1
    status, merged = merge(earlier, first, third)
    assert (status, "shard 2/3 is missing" in merged.partial) == (1, True)
    assert (merge(merged)[0], merge(merged, second)[0], merge(earlier, first, second, third)[0]) == (1, 0, 0)


def test_a_backend_that_one_shard_lacks_leaves_a_gap(merge):
    status, merged = merge(shard(1, 2, backends={"jax": {"unavailable": "no"}}), shard(2, 2, backends={"jax": {}}))
    assert (status, "jax was unavailable in" in merged.partial) == (1, True)


def test_shards_of_unlike_catalogs_are_not_one_run(merge):
    def coverage(checksum):
        planned = {"torch/cpu/eager": [len(RESULTS), checksum]}
        return {"planned": planned, "deselected": {}, "checked": 1, "ran": [], "idle": {}, "unmet": []}

    assert merge(shard(1, 2, coverage=coverage(7)), shard(2, 2, coverage=coverage(7)))[0] == 0
    assert "different sets" in merge(shard(1, 2, coverage=coverage(7)), shard(2, 2, coverage=coverage(8)))[1].partial


def test_shards_that_all_checked_nothing_fail(merge):
    status, merged = merge(
        *(report(result(outcome="unsupported", size=i), environment={"shard": [i, 2]}) for i in (1, 2))
    )
    assert (status, merged.errors[0].startswith("nothing was checked")) == (1, True)


def test_an_unreadable_part_writes_nothing(tmp_path):
    write(shard(1), tmp_path / "good")
    with pytest.raises(UsageError, match="absent"):
        command("merge", tmp_path / "good", tmp_path / "absent", "--report-dir", tmp_path / "out")
    assert not (tmp_path / "out").exists()
