"""Known-defect files: how they are read, and that an entry covers its own fault only."""

from dataclasses import replace
from pathlib import Path

import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._cases.derivation import cases_of
from dlconform._known.entry import Situation
from dlconform._known.reading import read_defects
from dlconform._model.errors import UsageError
from dlconform._model.graph import Node
from dlconform._model.mismatch import Cause, Deviation, Event, Mismatch
from dlconform._model.remote import Died, Raised
from dlconform._oracle.registry import SUBJECTS
from dlconform._programs.program import program_of

fixtures.load()
FORMAT_1 = Path(__file__).parent / "data" / "known-defects-format-1.toml"
TEXT = FORMAT_1.read_text("utf-8")
MISMATCH = Mismatch("wrong-value", "d/dx[3] is 0.33, should be 0.5", "d/dx")


def read(tmp_path, content):
    path = tmp_path / "known.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_defects(path, ["torch", "jax"])


def situation(trait="overhang", rank="rank:4", **changes):
    case = next(each for each in cases_of(SUBJECTS["AveragePool"]) if {trait, rank} <= each.traits)
    return replace(Situation("device_parity", "device_parity", "", "torch/cpu/inductor", case), **changes)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("[[defect]]", "[[Defects]]").replace("ops =", "Operator =").replace("dtypes =", "DTYPE ="),
        TEXT.replace("AveragePool", "averagepool").replace("torch", "Torch").replace("wrong-value", "Wrong-Value"),
    ],
    ids=["as is", "BOM", "UTF-16", "CRLF", "CR", "keys", "values"],
)
def test_a_file_is_read_as_people_save_it(tmp_path, content):
    (entry,) = read(tmp_path, content)
    assert (entry.id, entry.backend, entry.summary[:4]) == ("every-key", "torch", "Café")
    assert entry.explains(situation(), MISMATCH)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"AveragePool"', '"AvgPool"', "line 11: unknown operator 'AvgPool'. Did you mean"),
        ("targets =", "tragets =", "line 12: unknown key 'tragets'. Did you mean target"),
        ('"scaled"', '"scale"', "line 10: unknown diagnosis 'scale'. Did you mean scaled"),
        ('">=2.11,<2.14"', "2.13", "line 8: versions must be text in quotes"),
        ('">=2.11,<2.14"', '"newest"', "line 8: versions is 'newest'"),
        ('"should be"', '"(("', "line 20: message is not a regular expression"),
        ('backend = "torch"', "", "line 4: this entry has no backend"),
        ('"float32"', "float32", "line 13"),
        ("[[defect]]", "[defect]", "line 4: each entry starts with [[defect]]"),
        ("format = 1", "format = 2", "line 2: its format is 2"),
        ('dtypes = "float32"', "dtypes = []", "line 13: dtypes is empty"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(UsageError) as error:
        read(tmp_path, TEXT.replace(old, new))
    assert "known.toml" in str(error.value)
    assert message in str(error.value)


def test_other_encodings_and_repeated_ids_are_refused(tmp_path):
    with pytest.raises(UsageError, match="line 7: this is not UTF-8"):
        read(tmp_path, TEXT.encode("cp1252"))
    with pytest.raises(UsageError, match="line 23: the id 'every-key' is used twice"):
        read(tmp_path, TEXT + TEXT[TEXT.index("[[defect]]") :])


def test_an_entry_covers_its_own_fault_only():
    (entry,) = read_defects(FORMAT_1, ["torch"])
    assert [entry.affects(version) for version in ("2.13.0+cpu", "2.12.0a0+git1", "2.14.0", "custom")] == [1, 1, 0, 0]
    assert not entry.explains(situation(), replace(MISMATCH, diagnosis="zero-gradient"))
    assert not entry.explains(situation(), replace(MISMATCH, tensor="output"))
    assert not entry.explains(situation(target="torch/cpu/eager"), MISMATCH)
    assert not entry.explains(situation(trait="training"), MISMATCH)
    assert not entry.explains(situation(rank="rank:5"), MISMATCH)


def test_a_share_does_not_bound_a_program_that_was_cropped_to_its_fault(tmp_path):
    text = '[[defect]]\nid = "a"\nbackend = "torch"\nsummary = "s"\ndiagnosis = "wrong-value"\nmax_share = 0.1\n'
    (entry,) = read(tmp_path, text)
    program = situation(case=program_of("p", situation().case.concrete(0), is_shrunk=True))
    few, many = (replace(MISMATCH, deviation=Deviation((0,), 1, 2, (2, 2), 9, n, n)) for n in (2, 20))
    assert [entry.explains(*each) for each in ((program, few), (program, many), (situation(), few))] == [
        True,
        False,
        False,
    ]


def test_in_a_run_defects_are_known_new_or_fixed(tmp_path):
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            if self.graph.ops == ("Neg",):
                os.abort()
            run = self.real.run(call)
            return run if self.graph.ops == ("Sinh",) else with_gradients(run, np.zeros_like)
    """
    entries = [("Cos", "zero-gradient", "1.2"), ("Neg", "crash", "*"), ("Sinh", "scaled", "*")]
    entries += [("Atan", "scaled", "*"), ("Cosh", "zero-gradient", "<1")]
    template = (
        '[[defect]]\nid = "{0}"\nbackend = "planted"\nsummary = "s"\nops = "{0}"\ndiagnosis = "{1}"\nversions = "{2}"\n'
    )
    race = template.format("Sinh", "wrong-value", "*").replace('id = "Sinh"', 'id = "race"\nintermittent = true')
    (tmp_path / "mine.toml").write_text("".join(template.format(*entry) for entry in entries) + race)
    options = ("--known", "mine.toml", "--profile", "quick")

    known = run_planted(tmp_path, source, *options, "--op", "Cos,Neg,Sinh", base="numpy")
    assert known.status == 0
    assert {(r["outcome"], r["known"]) for r in known.results} == {("fail", "Cos"), ("crash", "Neg"), ("pass", None)}
    assert [line for line in known.output.splitlines() if "fixed" in line.lower() and "Sinh" in line]
    assert "race" not in known.report["known_defects"]

    new = run_planted(tmp_path, source, *options, "--op", "Atan,Cosh", base="numpy")
    assert (new.status, [result["known"] for result in new.results]) == (1, [None, None])
    assert "known for versions <1" in new.where(subject="Cosh")[0]["notes"]["resembles"]


STEP, MOVE = Event("step:adam", "adam step"), Event("move", "move")
OFF_BY_ONE = Deviation((0,), 1.0, 2.0, (1.9, 2.1), 10.0, 1, 100)


@pytest.mark.parametrize(
    ("keys", "explained", "other"),
    [
        (
            'error = "TypeError: .*stride"',
            {"error": Raised("TypeError", "bad stride", "run")},
            {"statement": "TypeError: stride"},
        ),
        (
            'signals = "SIGSEGV"',
            {"error": Died("crash", "", "SIGSEGV")},
            {"error": Died("crash", "", "SIGABRT", "SIGSEGV")},
        ),
        ('causes = "state-lost"', {"causes": (Cause("state-lost", ""),)}, {"causes": (Cause("other", "state-lost"),)}),
        ('layers = "Conv"', {"layer": Node("c1", "Conv", (), ())}, {"layer": Node("c1", "Gemm", (), ())}),
        ('after = ["step:*", "load|move"]', {"history": (STEP, STEP, MOVE, STEP)}, {"history": (MOVE, STEP)}),
        ('last = "move"', {"history": (STEP, MOVE)}, {"history": (MOVE, STEP)}),
        ('last = "build"', {"history": ()}, {}),
        ('compared = "change"', {"compared": "change"}, {}),
        ("scale = [0.49, 0.51]", {"scale": 0.5}, {"scale": 2.0}),
        ("max_share = 0.05", {"deviation": OFF_BY_ONE}, {"deviation": replace(OFF_BY_ONE, wrong=50)}),
    ],
)
def test_an_entry_matches_a_mismatch_by_its_fields(tmp_path, keys, explained, other):
    (entry,) = read(
        tmp_path, f'[[defect]]\nid = "a"\nbackend = "torch"\nsummary = "s"\ndiagnosis = "wrong-value"\n{keys}'
    )
    assert entry.explains(situation(), replace(MISMATCH, **explained))
    assert not entry.explains(situation(), replace(MISMATCH, **other))


def test_the_default_run_has_a_witness_beyond_its_tiers_and_a_pass_of_it_means_fixed(tmp_path):
    witness = "gradients/Sin(x=2x3x2x2)/float64/zeros@planted/cpu/eager"
    entry = 'id = "old"\nbackend = "planted"\nsummary = "s"\nops = "Sin"\ndiagnosis = "scaled"\n'
    (tmp_path / "mine.toml").write_text(f'[[defect]]\n{entry}witnesses = "{witness}"\n')
    options = ("--op", "Sin", "--dtype", "float64", "--profile", "standard")
    assert not run_planted(tmp_path, "", *options, base="numpy").where(id=witness)
    outcome = run_planted(tmp_path, "", *options, "--known", "mine.toml", base="numpy")
    assert outcome.where(id=witness, outcome="pass")
    assert [line for line in outcome.output.splitlines() if "fixed" in line.lower() and "old" in line]


def test_a_release_from_before_a_defect_has_not_fixed_it(tmp_path):
    template = '[[defect]]\nid = "seen-{0}"\nbackend = "planted"\nsummary = "s"\ndiagnosis = "scaled"\nseen = "{0}"\n'
    (tmp_path / "mine.toml").write_text(template.format("1.2") + template.format("1.3"))
    outcome = run_planted(tmp_path, "", "--known", "mine.toml", "--profile", "quick", "--op", "Sin", base="numpy")
    assert list(outcome.report["known_defects"]) == ["seen-1.2"]
