"""Checking less than was asked for is never a success, in one run or in the merge of its shards."""

from planting import plant
from report_samples import command
from support import run

from dlconform.reports import read

IDLE = """
class Planted(Real):
    def open(self, graph, params, target):
        require(target.mode == "eager", "no kernels yet")
        return super().open(graph, params, target)
"""
NO_FLOAT64 = """
class Planted(Real):
    def targets(self):
        return [Target("cpu", "eager", ("float32", "float64")), Target("cpu", "other", ("float32",))]
"""


def toy(folder, *options, source=""):
    return run(folder, *options, env=plant(folder, source, "numpy"))


def merged(folder, *outcomes):
    return command("merge", *(each.folder for each in outcomes), "--report-dir", folder / "all"), read(folder / "all")


def test_each_name_that_got_no_check_and_each_idle_target_is_an_error(tmp_path):
    options = ["--backend", "planted,eddl", "--op", "Cos,", "Erf", "--dtype", "float32,float16"]
    options += ["--suite", "gradients,device_parity,naming", "--case", "*Cos*", "--case", "*Erf*", "--case", "typo"]
    outcome = toy(tmp_path, *options, source=IDLE)
    assert (outcome.status, bool(outcome.where(outcome="pass"))) == (1, True)
    *names, idle = outcome.report["errors"]
    assert [text.partition(":")[0] for text in names] == [
        *("--backend eddl", "--op Erf", "--dtype float16", "--suite device_parity", "--suite naming"),
        *("--case *Erf*", "--case typo"),
    ]
    assert names[0].endswith("eddl is unavailable")
    assert idle.startswith("planted/cpu/other ran none of the selected checks that it should: no kernels yet")


def test_a_target_that_declares_none_of_the_selection_passes_and_has_no_coverage(tmp_path):
    outcome = toy(tmp_path, "--backend", "planted", "--op", "Cos", "--dtype", "float64", "-n", "2", source=NO_FLOAT64)
    left_out = outcome.where(target="planted/cpu/other")
    assert (outcome.status, {each["message"] for each in left_out}) == (0, {"this target has no float64"})
    assert "| planted | device\\_parity | n/a | 0% |" in (outcome.folder / "summary.md").read_text()
    assert outcome.report["environment"]["coverage"]["planned"]["planted/cpu/other"][0] == len(left_out)


def test_the_merge_fails_a_target_that_ran_nothing_in_any_shard(tmp_path):
    options = ("--backend", "planted", "--op", "Cos,Erf", "--require", "planted/cpu/other")
    shards = [toy(tmp_path / str(i), *options, "--shard", f"{i}/2", source=IDLE) for i in (1, 2)]
    status, report = merged(tmp_path, *shards)
    assert ([shard.status for shard in shards], status, report.partial) == ([0, 0], 1, None)
    assert [text.partition(":")[0] for text in report.errors] == [
        "--op Erf",
        "--require planted/cpu/other",
        "planted/cpu/other ran none of the selected checks that it should",
    ]


def test_shards_that_pytest_narrows_are_whole_only_if_all_are_narrowed_alike(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            run = self.real.run(call)
            return with_gradients(run, np.zeros_like) if self.graph.ops == ("Cos",) else run
    """

    def shard(index, *options):
        selection = ("--backend=planted", "--op=Cos,Sin", "--no-retry", "-k", "float32", f"--shard={index}/2")
        return toy(tmp_path / str(index), *selection, "-o", f"cache_dir={tmp_path}/cache", *options, source=source)

    first, second = shard(1), shard(2)
    report = merged(tmp_path, first, second)[1]
    assert (report.partial, report.errors, {each.dtype for each in report.results}) == (None, [], {"float32"})
    assert report.environment["selection"]["k"] == ["float32"]
    assert "checks of the whole run, on planted/cpu/" in merged(tmp_path, first, shard(2, "--lf"))[1].partial


def test_an_id_outside_the_profile_runs(tmp_path):
    case = "device_parity/Cos(x=2x3x2x2)/float64/zeros@planted/cpu/other"
    outcome = toy(tmp_path, "--backend", "planted", "--profile", "quick", "--case", case)
    assert (outcome.status, [(each["id"], each["outcome"]) for each in outcome.results]) == (0, [(case, "pass")])
