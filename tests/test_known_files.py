"""A mistake in a known-defect file is one line and status 4, before any backend starts."""

import codecs
import os

import pytest
from test_known_defects import MISMATCH, TEXT, read, situation

from dlconform._backends.discovery import Discovery
from dlconform._cli import main
from dlconform._known import patterns
from dlconform._model.target import Target
from dlconform._pytest.known_files import read_known, stray_targets

ENTRY = '[[defect]]\nid = "a"\nbackend = "torch"\nsummary = "s"\ndiagnosis = "wrong-value"\n'
MISTAKES = {
    "when = false": "line 6: when must be a list of conditions",
    "when = []": "line 6: when must be a list of conditions",
    "when = [{}]": "line 6: when must be a list of conditions",
    "also = 0": "line 6: also must be a list of conditions",
    'message = ""': "line 6: message is empty",
    'targets = [""]': "line 6: targets is empty",
    'targets = "jax/cpu"': "line 6: 'jax/cpu' names targets of jax",
    'attrs = { ceil_mod = "none" }': "line 6: unknown attribute 'ceil_mod'. Did you mean ceil_mode",
    'ops = "AveragePool"\nwhen = [{ attrs = { eps = "none" } }]': "line 7: unknown attribute 'eps'",
    'variants = "zero"': "line 6: unknown variant 'zero'. Did you mean zeros",
    'variants = "frozen:q?x"': "line 6: unknown variant 'frozen:q?x'",
    'checks = "optimiser_steps"': "line 6: unknown check 'optimiser_steps'. Did you mean optimizer_steps",
    'checks = "optimizer_steps:adamw"': "Did you mean optimizer_steps:adam",
    'traits = "overhung"': "line 6: unknown trait 'overhung'. Did you mean overhang",
    'signals = "SEGV"': "line 6: unknown signal 'segv'. Did you mean SIGSEGV",
    "max_share = 5": "line 6: max_share is a share from 0 to 1",
    'script = "../outside.txt"': "line 6: the script '../outside.txt' lies outside",
    'script = "link.py"': "line 6: the script 'link.py' lies outside",
    'script = "a\\u0000"': "lies outside",
    'script = "pipe.py"': "there is no such file",
    'script = "huge.py"': "huge.py is larger than the limit of 4 MiB",
    r"message = '(\S+\s*)+is wrong'": "avoid a repeat of a repeat",
    "error = '(x|x)*y'": "avoid a repeat of a repeat",
    "message = 'a{99999999999}'": "line 6: message is not a regular expression",
    f"message = '{'(' * 2000}{')' * 2000}'": "line 6: message is not a regular expression",
    f"attrs = {{ axis = {'[' * 600}{']' * 600} }}": "is nested too deeply",
    f"attrs = {{ axis = {'[' * 100}{']' * 100} }}": "is nested too deeply",
    f"{'a.' * 100_000}a = 1": "is nested too deeply",
    f"max_error = {'9' * 5000}": "more than 64 bits",
    f"max_error = 0x{'9' * 5000}": "more than 64 bits",
    f"versions = '{'9' * 5000}'": "line 6: versions is longer",
    ENTRY.replace('"a"', '"b"').replace("defect", "Defect") + "[defect.attrs]\naxis = 1": "line 11: spell defect as",
}


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(patterns, "_MOST_SECONDS", 0.1)

    def run(*files):
        assert main(["run", "--backend=torch", *(f"--known={file}" for file in files)]) == 4
        (line,) = capsys.readouterr().err.strip().splitlines()
        return line

    return run


@pytest.mark.parametrize("keys", MISTAKES, ids=lambda keys: keys[:40])
def test_a_mistake_is_refused(tmp_path, refusal, keys):
    (folder := tmp_path / "known").mkdir()
    (tmp_path / "outside.txt").write_text("secret")
    (folder / "link.py").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(folder / "pipe.py")
    with open(folder / "huge.py", "wb") as file:
        file.truncate(300_000_000)
    (folder / "mine.toml").write_text(ENTRY + keys)
    line = refusal("known/mine.toml")
    assert "known/mine.toml" in line
    assert MISTAKES[keys] in line


def test_an_id_stands_in_one_file(tmp_path, refusal):
    shipped = read_known([], ["torch"])[0].id
    for name, text in {"one": ENTRY, "two": ENTRY, "copy": ENTRY.replace('"a"', f'"{shipped}"')}.items():
        (tmp_path / name).write_text(text)
    assert "two, line 2: the id 'a' is also used in one" in refusal("one", "two")
    assert "is also used in the list that torch ships" in refusal("copy")
    assert len(read_known([tmp_path / "one", tmp_path / "." / "one"], [])) == 1


def test_a_target_that_this_machine_lacks_gets_a_warning(tmp_path):
    entries = read(tmp_path, f'{ENTRY}targets = ["cpu/eagre", "torch/cpu", "cuda*"]')
    (warning,) = stray_targets(entries, Discovery("torch", targets=[Target("cpu", "eager")]), has_gpu=False)
    assert warning == "the known defect a names an unknown target 'cpu/eagre'. Did you mean torch/cpu/eager?"


def test_a_file_without_an_end_is_refused(refusal):
    assert "/dev/zero is larger than the limit" in refusal("/dev/zero")


def test_names_that_only_a_suite_or_a_derived_case_has_are_taken(tmp_path):
    keys = 'variants = ["moved", "frozen:w", "*:cotangent"]\nchecks = ["renamed:any", "*adam", "buffers:move"]'
    (tmp_path / "mine.toml").write_text(ENTRY + keys)
    assert read_known([tmp_path / "mine.toml"], [])[0].condition.variants == ("moved", "frozen:w", "*:cotangent")


@pytest.mark.parametrize(
    ("pattern", "covers"),
    [
        ("torch/cpu", True),
        ("torch", True),
        ("cpu", True),
        ("CPU/inductor/", True),
        ("torch/cp", False),
        ("cuda", False),
    ],
)
def test_targets_are_read_as_the_option_reads_them(tmp_path, pattern, covers):
    (entry,) = read(tmp_path, f'{ENTRY}targets = "{pattern}"')
    assert entry.explains(situation(), MISMATCH) == covers


@pytest.mark.parametrize("content", [codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), TEXT.encode("utf-16-le")])
def test_utf_16_in_either_byte_order(tmp_path, content):
    assert read(tmp_path, content)[0].summary.startswith("Café")


def test_headers_in_several_spellings_keep_their_order_and_text_stays_as_it_is(tmp_path):
    headers = {"a": "[[defect]]", "b": "[[ Defects ]]", "c": "[[defect]]"}
    text = "".join(ENTRY.replace("[[defect]]", header).replace('"a"', f'"{id}"') for id, header in headers.items())
    assert [entry.id for entry in read(tmp_path, text)] == ["a", "b", "c"]
    assert read(tmp_path, ENTRY.replace('"s"', '"""see\n[[Defects]]\n"""'))[0].summary == "see\n[[Defects]]"


def test_a_pattern_that_is_slow_on_one_message_only_excuses_nothing(monkeypatch):
    monkeypatch.setattr(patterns, "_MOST_SECONDS", 0.1)
    pattern = patterns.checked_pattern("error", "kernel (x+)+y")
    with pytest.warns(UserWarning, match="a known defect is ignored"):
        assert not patterns.found(pattern, "kernel " + "x" * 60)
