"""Installed outside the checkout, from a wheel and from a git URL, dlconform runs, searches and writes its report."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import backend

ROOT = Path(__file__).parent.parent


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the checkout's files as they are now."""
    folder = tmp_path / "source"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for words in (("init",), ("add", "."), (*identity, "commit", "-m", "source")):
        call("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_writes_a_report(tmp_path, source, origin):
    backend("torch")
    venv, work = tmp_path / "venv", tmp_path / "elsewhere"
    python = venv / "bin" / "python"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    # The dependencies are borrowed. A folder named in a .pth file does not bring its editable installs along.
    site = Path(call(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    requirement = f"dlconform[torch] @ git+file://localhost{source}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
        requirement = f"{next(tmp_path.glob('*.whl'))}[torch]"
    call(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", requirement)
    shutil.rmtree(source)
    work.mkdir()

    assert call(python, "-c", "import dlconform.suites as s; print(s.__file__)", cwd=work).startswith(str(site))
    narrowed = ["--op", "Ldexp,Conv"] if origin == "git" else []
    call(
        venv / "bin" / "dlconform", "run", "-n", "auto", "--backend", "torch", "--profile", "quick", *narrowed, cwd=work
    )
    results = json.loads((work / "dlconform-report" / "results.json").read_text())["results"]
    assert any(result["outcome"] == "pass" for result in results)
    assert any(result["known"] and result["script"] for result in results)
    assert (work / "dlconform-report" / "index.html").stat().st_size > 10_000

    call(venv / "bin" / "dlconform", "search", "--target", "torch/cpu/eager", "--programs", "8", cwd=work)
    results = json.loads((work / "dlconform-report" / "results.json").read_text())["results"]
    assert [result["suite"] for result in results] == ["programs"] * 8
