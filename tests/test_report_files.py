"""Writing a report's folder and reading it back."""

import errno
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from report_samples import command, report, result
from support import DLCONFORM

from dlconform._cli import main
from dlconform._model.errors import UsageError
from dlconform.reports import Journal, publish, read, write

FROZEN = Path(__file__).parent / "data" / "results-schema-1.json"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_the_frozen_file_opens_whole(tmp_path):
    """Never edit the file to make this pass: users keep such files as baselines."""
    write(read(FROZEN), tmp_path)
    frozen, written = (json.loads(path.read_text()) for path in (FROZEN, tmp_path / "results.json"))
    for old, new in zip(frozen.pop("results"), written["results"], strict=True):
        assert old.items() <= new.items()
    del frozen["schema"]
    assert frozen.items() <= written.items()


def test_a_report_comes_back_from_its_folder_or_its_file(tmp_path):
    odd = "caf\u00e9 \udcff \U0001f600 \0"
    original = report(result(odd, "fail", script=f"# {odd}", known=odd), warnings=[odd], partial=odd)
    assert write(original, tmp_path / "new" / "folder") == tmp_path / "new/folder/index.html"
    assert read(tmp_path / "new/folder") == read(tmp_path / "new/folder/results.json") == original


def test_the_order_of_results_does_not_change_the_files(tmp_path):
    results = [result(op, "fail") for op in ("Abs", "Relu", "Tanh")]
    write(report(*results), tmp_path / "a")
    write(report(*reversed(results)), tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_numbers_that_json_lacks_become_strings(tmp_path):
    check = result(outcome="fail", evidence={"actual": np.array([[np.nan, 1.5]]), "worst": (np.int64(0),)})
    check.attrs = {"min": -np.inf, "max": np.float32("inf")}
    write(report(check), tmp_path)
    (row,) = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)["results"]
    assert row["attrs"] == {"min": "-inf", "max": "inf"}
    assert row["evidence"] == {"actual": [["nan", 1.5]], "worst": [0]}


def edited(change):
    data = json.loads(FROZEN.read_text())
    change(data)
    return json.dumps(data).encode()


def test_unknown_fields_absent_optional_fields_and_a_bom_are_tolerated(tmp_path):
    required = {"id": "a", "suite": "new", "backend": "b", "target": "b/c/d", "ops": [], "attrs": {}, "dtype": "int8"}
    row = required | {"outcome": "fail", "later": 1}
    text = json.dumps({"schema": 1, "environment": {"later": 1}, "results": [row], "later": 1})
    (tmp_path / "results.json").write_text(text, encoding="utf-8-sig")
    assert [check.id for check in read(write(read(tmp_path), tmp_path / "out").parent).results] == ["a"]


BAD_FILES = {
    "is empty": b"",
    "is truncated": FROZEN.read_bytes()[:2000],
    "not a dlconform results file: invalid JSON": b"<!doctype html>",
    "not UTF-8": b"\x80\x04\x95 a pickle",
    "no schema number": b'{"results": []}',
    "not a dlconform results file: it has": b"[1]",
    "nested too deeply": b"[" * 200_000,
    "schema 2, newer": edited(lambda data: data.update(schema=2)),
    "missing required field `results`": edited(lambda data: data.pop("results")),
    "missing required field `id` - at `$.results[1]`": edited(lambda data: data["results"][1].pop("id")),
    "Expected `str`, got `int` - at `$.results[0].ops[0]`": edited(lambda data: data["results"][0].update(ops=[3])),
    "'ok' - at `$.results[0].outcome`": edited(lambda data: data["results"][0].update(outcome="ok")),
    "the limit is 32 levels": edited(
        lambda data: data["results"][0].update(attrs={"a": json.loads("[" * 50 + "]" * 50)})
    ),
    "is there twice": edited(lambda data: data["results"].append(data["results"][0])),
    "the key 'outcome' is given twice": FROZEN.read_bytes().replace(b'"fail",', b'"fail","outcome":"pass",'),
    "the key 'errors' is given twice": FROZEN.read_bytes().replace(b'"partial"', b'"errors":[],"partial"'),
    "known as '', which": edited(lambda data: data["results"][0].update(known="")),
    "known as 'made-up', which": edited(lambda data: data["results"][0].update(known="made-up")),
    "4300 digits": FROZEN.read_bytes().replace(b'"seed":0', b'"seed":' + b"9" * 5000),
    "`$.results[0].seconds`": FROZEN.read_bytes().replace(b'"seconds":0.0', b'"seconds":1e999'),
    "holds NaN": edited(lambda data: data["results"][0].update(seconds=float("nan"))),
    "out of range - at `$.environment.seconds`": edited(lambda data: data["environment"].update(seconds=10**400)),
    "shard is [3, 2]": edited(lambda data: data["environment"].update(shard=[3, 2])),
    "Expected `object`, got `int` - at `$.environment.backends": edited(
        lambda data: data["environment"].update(backends={"x": 1})
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(tmp_path, cause):
    (tmp_path / "results.json").write_bytes(BAD_FILES[cause])
    with pytest.raises(UsageError, match=f"{re.escape(str(tmp_path / 'results.json'))}.*{re.escape(cause)}"):
        read(tmp_path)


@pytest.mark.parametrize(("size", "cause"), [(5 * 10**9, "larger than the limit"), (2 * 10**9, "not enough memory")])
def test_a_huge_file_is_refused_under_a_memory_limit(tmp_path, size, cause):
    with open(tmp_path / "results.json", "wb") as file:
        file.truncate(size)
    limited = ["sh", "-c", 'ulimit -v 500000 && OPENBLAS_NUM_THREADS=1 exec "$@"', "sh", *DLCONFORM]
    done = subprocess.run([*limited, "diff", tmp_path, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (4, 1, True), done.stderr


def test_a_journal_is_read_up_to_its_torn_line_and_goes_with_the_next_report(tmp_path):
    write(report(result("Old")), tmp_path)
    finished = [result("Abs"), result("Tan", "fail", known="met")]
    journal = Journal(report(partial="killed", known_defects={"met": {}, "not met": {}}), tmp_path)
    for each in (*finished, result("Relu")):
        journal.add(each)
    journal.close()
    (path,) = tmp_path.glob("*.jsonl")
    path.write_bytes(path.read_bytes()[:-40] + bytes(100))
    assert read(tmp_path) == report(*finished, partial="killed")
    assert read(tmp_path / "results.json").results == [result("Old")]
    assert read(write(report(result("New")), tmp_path).parent).results == [result("New")]


@pytest.mark.parametrize("name", ["index.html", "results.json", "summary.md"])
def test_a_users_file_of_the_same_name_is_never_replaced(tmp_path, name, capsys):
    write(report(result()), tmp_path)
    (tmp_path / name).write_text('{"mine": "about dlconform"}')
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=f"dlconform did not write {name}"):
        write(report(result("Abs")), tmp_path)
    assert main(["run", f"--report-dir={tmp_path}"]) == main(["merge", str(FROZEN), f"--report-dir={tmp_path}"]) == 4
    assert "Looking for" not in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_new_report_takes_the_old_diff_away_but_not_a_users(tmp_path):
    write(report(result()), tmp_path)
    assert command("diff", tmp_path, tmp_path, "--report-dir", tmp_path) == 0
    write(report(result(outcome="fail")), tmp_path)
    assert not list(tmp_path.glob("diff.*"))
    (tmp_path / "diff.md").write_text("mine")
    write(report(result()), tmp_path)
    with pytest.raises(UsageError, match=r"did not write diff\.md"):
        command("diff", tmp_path, tmp_path, "--report-dir", tmp_path)
    assert (tmp_path / "diff.md").read_text() == "mine"


def test_a_report_without_results_replaces_only_its_like(tmp_path):
    for error in ("first", "second"):
        publish(report(errors=[error]), tmp_path)
        assert read(tmp_path).errors == [error]
    write(report(result()), tmp_path)
    assert "the earlier report" in publish(report(errors=["third"]), tmp_path)
    assert read(tmp_path) == report(result())
    publish(report(environment={"shard": [2, 2]}), tmp_path)
    assert read(tmp_path).environment["shard"] == [2, 2]


def test_a_terminal_without_unicode_still_gets_the_verdict(tmp_path):
    write(report(result(), warnings=["caf\u00e9"]), tmp_path)
    words, env = [*DLCONFORM, "merge", tmp_path, "--report-dir", tmp_path], os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert (done.returncode, "caf\\xe9" in done.stdout) == (0, True)


def test_paths_are_taken_as_typed(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write(report(result()), tmp_path / "home/in")
    assert main(["merge", "~/in", "--report-dir=~/out"]) == 0
    assert [run["source"] for run in read(tmp_path / "home/out").environment["runs"]] == ["~/in"]
    assert main(["merge", "~/in", "--report-dir="]) == main(["diff", "~/in", "~nosuchuser/x"]) == 4
    assert "there is no home folder ~nosuchuser" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"results\.json: No such file"):
        read(tmp_path)


def test_stale_scripts_go_and_the_users_files_stay(tmp_path):
    old, new = result("Abs", "fail"), result("Relu", "fail")
    write(report(old), tmp_path)
    mine = [tmp_path / "notes.txt", tmp_path / "repro/abs-20260101.py"]
    for path in mine:
        path.write_text("mine")
    write(report(new), tmp_path)
    assert not (tmp_path / old.script_path).exists()
    assert (tmp_path / new.script_path).read_text() == new.script
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_nothing_outside_the_folder_is_written_or_removed(tmp_path):
    (tmp_path / "outside.py").write_text("mine")
    folder = tmp_path / "report"
    (folder / "repro").mkdir(parents=True)
    (folder / ".dlconform.scripts").write_text(f"../outside.py\nrepro/../../outside.py\n{tmp_path}/outside.py")
    write(report(result("../../outside", "fail"), result(f"{tmp_path}/outside", "fail")), folder)
    assert {name: text for name, text in contents(tmp_path).items() if not name.startswith("report/")} == {
        "outside.py": b"mine"
    }
    assert len(list((folder / "repro").iterdir())) == 2


@pytest.mark.parametrize("files_that_fit", range(4))
def test_a_full_disk_leaves_the_earlier_report(tmp_path, monkeypatch, files_that_fit):
    write(report(result(outcome="fail"), result("Abs", "fail")), tmp_path)
    before = contents(tmp_path)
    room = iter(range(files_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UsageError, match="No space left"):
        write(report(result(outcome="fail", script="changed")), tmp_path)
    assert contents(tmp_path) == before


def test_a_write_that_the_system_cuts_short_leaves_the_earlier_report(tmp_path):
    write(report(result(outcome="fail")), tmp_path)
    before = contents(tmp_path)
    program = (
        "import resource, sys; from pathlib import Path; from dlconform.reports import read, write;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)); write(read(Path(sys.argv[1])), Path(sys.argv[2]))"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program, FROZEN, tmp_path], capture_output=True, text=True)
    assert f"UsageError: cannot write the report to {tmp_path}: File too large" in done.stderr
    assert contents(tmp_path) == before


def test_an_obstacle_is_named_before_anything_changes(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UsageError, match="it is a file"):
        write(report(), tmp_path / "file")
    (tmp_path / "results.json").mkdir()
    with pytest.raises(UsageError, match=r"results\.json is a folder"):
        write(report(), tmp_path)
    assert contents(tmp_path) == {"file": b"mine"}


def test_writers_at_once_leave_one_whole_report(tmp_path):
    reports = [report(*(result(f"Op{n}", "fail", size=size) for size in range(40))) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: write(each, tmp_path / "shared"), reports))
    write(read(tmp_path / "shared"), tmp_path / "alone")
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")
