"""A report can be published: it names no home folder and no user."""

import os
import shlex
import subprocess
import sys

import pytest
from planting import plant
from support import run

from dlconform._model.paths import anonymous, typed_path


@pytest.fixture
def alice(monkeypatch):
    monkeypatch.setenv("HOME", "/home/alice")
    monkeypatch.setenv("LOGNAME", "alice")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("g++ -I/home/alice/include -o '/home/alice/a.so'", "g++ -I~/include -o '~/a.so'"),
        ("\x1b[01m\x1b[K/home/alice/a.cpp b'x\\n/home/alice'", "\x1b[01m\x1b[K~/a.cpp b'x\\n~'"),
        ("in /home/alice.", "in ~."),
        ("file:///home/alice/x", "file://~/x"),
        ("/tmp/torchinductor_alice/x.cpp:3: error", "/tmp/torchinductor_%USER%/x.cpp:3: error"),
        ("--python torch=/scratch/alice/venv", "--python torch=/scratch/%USER%/venv"),
        ("../../home/alice/x /mnt/home/alice/x", "../../home/%USER%/x /mnt/home/%USER%/x"),
        ("/opt/malice/alice2 alice/cpu/eager d/dalice Sin(x=3)/alice 'eAE+/alice/home/alice'", None),
    ],
)
def test_paths_lose_their_owner(alice, text, shown):
    assert anonymous({"in": [text]}) == {"in": [shown or text]}


@pytest.mark.parametrize("path", ["/home/alice/ops.py", "/scratch/alice/ops.py", "/home/alice/alice-venv"])
def test_a_shown_path_can_be_typed(alice, path):
    assert str(typed_path(anonymous(path))) == path


def test_no_file_of_a_run_names_the_user_and_its_commands_still_work(tmp_path, alice):
    home, scratch = tmp_path / "alice", tmp_path / "scratch" / "alice"
    for folder in (home, scratch):
        folder.mkdir(parents=True)
    python = scratch / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    (home / "python").symlink_to(python)
    source = """
    class Faulty(Wrapper):
        def run(self, call):
            path = os.path.expanduser("~/kernel.cpp")
            require(self.graph.ops == ("Cos",), f"\\x1b[2J{path} has no such kernel")
            raise RuntimeError(f"\\x1b]0;title\\x07{path}:3: error in /tmp/cache_alice/a.h")
    """
    env = plant(tmp_path, source, "numpy") | {"HOME": str(home), "LOGNAME": "alice"}
    options = ["--backend=planted,eddl", f"--python=planted={python}", f"--python=eddl={home}/python", "--op=Cos,Sin"]
    outcome = run(tmp_path, *options, "--profile=quick", "--no-retry", "-ra", "--junitxml=report/junit.xml", env=env)
    (failure,) = outcome.where(outcome="fail")
    assert "~/kernel.cpp:3: error in /tmp/cache_%USER%/a.h" in failure["message"]
    assert "\x1b" not in outcome.output
    files = [path for path in outcome.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if "alice" in path.read_text()] == []
    assert os.path.dirname(os.path.dirname(__file__)) not in (outcome.folder / "junit.xml").read_text()
    assert typed_path(failure["rerun"].partition("planted=")[2].split()[0]) == python
    (script,) = outcome.folder.glob("repro/*.py")
    replayed = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert "kernel.cpp:3: error" in replayed.stdout + replayed.stderr
