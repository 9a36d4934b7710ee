"""Installs with the real venv and pip, from a wheel made here."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from dlconform._backends.environments import home, install, interpreter_for
from dlconform._backends.recipes import find_python
from dlconform._model.errors import UsageError
from dlconform.adapter import Backend, Recipe

THIS_PYTHON = "{}.{}".format(*sys.version_info)
# Imports only when told to, which holds an install in its last step.
GATED_MODULE = """
import os, pathlib, time
gate = pathlib.Path(os.environ["GATE"])
with open(gate / "arrived", "a") as arrived:
    arrived.write("x")
for _ in range(2400):
    if (gate / "open").exists():
        break
    time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("DLCONFORM_HOME", str(tmp_path / "a home"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def empty_path(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    return folder


def backend_with(**recipe):
    return Backend("toy:Adapter", recipe=Recipe(**{"module": "toy", "pythons": (THIS_PYTHON,), **recipe}))


def toy_wheel(folder, source):
    path = folder / "toy-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("toy.py", source)
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("toy-1.dist-info/RECORD", "")
    return str(path)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def fake_conda(folder, search_answer):
    """Records its calls, and makes an environment whose Python is this one."""
    log = folder / "calls"
    script(
        folder / "conda",
        f"""echo "$@" >> '{log}'
        case $1 in
            search) echo '{json.dumps(search_answer)}' ;;
            create) /bin/mkdir -p "$4/bin" && /bin/ln -s '{sys.executable}' "$4/bin/python" ;;
        esac""",
    )
    return log


def attempts():
    return list(home().glob("environments/*/env-*"))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_killed_and_simultaneous_installs_end_in_one_complete_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("GATE", str(tmp_path))
    backend = backend_with(pip=(toy_wheel(tmp_path, GATED_MODULE),))
    arrived = tmp_path / "arrived"
    arrived.touch()
    code = "from dlconform._backends.environments import *; from dlconform.adapter import *; "
    code += f"print(install('toy', {backend!r}))"

    def start(log):
        with open(tmp_path / log, "w") as stderr:
            command = [sys.executable, "-c", code]
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, start_new_session=True)

    try:
        with start("killed.log") as killed:
            wait_until(lambda: arrived.read_text() == "x")
            os.killpg(killed.pid, signal.SIGKILL)
        (abandoned,) = attempts()
        assert (abandoned / "bin" / "python").exists()
        assert interpreter_for("toy", backend) is None

        first = start("first.log")
        wait_until(lambda: arrived.read_text() == "xx")
        second = start("second.log")
        wait_until(lambda: "waiting for another install" in (tmp_path / "second.log").read_text())
        assert interpreter_for("toy", backend) is None
    finally:
        (tmp_path / "open").touch()

    python = Path(first.communicate()[0].strip())
    assert Path(second.communicate()[0].strip()) == python
    assert interpreter_for("toy", backend) == install("toy", backend) == python
    assert arrived.read_text() == "xx"
    assert attempts() == [python.parent.parent] != [abandoned]
    assert "[toy] installing" in (tmp_path / "first.log").read_text()
    subprocess.run([python, "-I", "-c", "import toy"], check=True)


def test_an_environment_counts_only_for_its_recipe_and_while_its_python_exists(empty_path):
    fake_conda(empty_path, {})
    backend = backend_with(module="json", conda=("numpy=1",))
    python = install("toy", backend)
    newer = dataclasses.replace(backend, recipe=dataclasses.replace(backend.recipe, conda=("numpy=2",)))
    assert interpreter_for("toy", newer) is None
    assert interpreter_for("toy", backend) == python
    python.unlink()
    assert interpreter_for("toy", backend) is None
    assert install("toy", backend).exists()


def test_a_framework_that_does_not_import_leaves_nothing(empty_path):
    fake_conda(empty_path, {})
    backend = backend_with(conda=("toy",))
    with pytest.raises(UsageError, match=r"(?s)cannot install toy.*No module named 'toy'"):
        install("toy", backend)
    assert interpreter_for("toy", backend) is None
    assert attempts() == []


@pytest.mark.parametrize(
    "answer",
    [{"result": {"pkgs": [{"url": "file:///toy-1-0.conda"}]}}, {"toy": [{"url": "file:///toy-1-0.conda"}]}],
    ids=["micromamba", "conda"],
)
def test_an_unsolved_build_is_installed_by_the_address_that_conda_gives(empty_path, answer):
    log = fake_conda(empty_path, answer)
    python = install("toy", backend_with(module="json", conda_unsolved=("toy=1=0",)))
    # A fresh Miniconda refuses any step that may use its default channels, until their terms are accepted.
    options = f"--yes --prefix {python.parent.parent} --override-channels --channel conda-forge"
    assert log.read_text().splitlines()[-1] == f"install {options} file:///toy-1-0.conda"


def test_a_build_that_conda_lacks_is_named_before_any_download(empty_path):
    log = fake_conda(empty_path, {"result": {"pkgs": []}})
    with pytest.raises(UsageError, match="finds no toy=1=0 on conda-forge"):
        install("toy", backend_with(conda_unsolved=("toy=1=0",)))
    assert "create" not in log.read_text()


def test_a_missing_python_is_fetched_with_conda(empty_path):
    log = fake_conda(empty_path, {})
    install("toy", backend_with(module="json", pythons=("3.1", "3.0")))
    assert log.read_text().split()[-1] == "python=3.1"


def test_pythons_are_asked_for_their_version(empty_path, tmp_path):
    script(empty_path / "python3.1", "exit 127")
    script(tmp_path / "pyenv/versions/3.1.0/bin/python", "echo 3.10.0")
    assert find_python(("3.1",)) is None
    working = script(tmp_path / "pyenv/versions/3.1.5/bin/python", "echo 3.1.5")
    assert find_python(("3.0", "3.1")) == working


@pytest.mark.parametrize(
    ("backend", "advice"),
    [
        (Backend("toy:Adapter", cure="pip install toy"), "To get the framework: pip install toy"),
        (backend_with(platforms=("plan9-mips",)), "packages for plan9-mips, not for .* --python toy=PATH"),
        (backend_with(cuda=True), "for NVIDIA GPUs, and nvidia-smi is not on the PATH"),
        (backend_with(conda=("toy",)), "Put micromamba, mamba or conda on the PATH"),
        (backend_with(pythons=("3.1", "3.0")), "needs Python 3.1 or 3.0 .* `pyenv install 3.1`"),
    ],
)
def test_what_cannot_be_installed_says_what_to_do(empty_path, backend, advice):
    with pytest.raises(UsageError, match=advice):
        install("toy", backend)
    assert interpreter_for("toy", backend) is None


def test_an_unusable_home_is_named():
    home().write_text("a file")
    with pytest.raises(UsageError, match=r"a home.*DLCONFORM_HOME"):
        install("toy", backend_with())
    assert home().read_text() == "a file"


def test_home_defaults_to_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("DLCONFORM_HOME")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert home() == tmp_path / "dlconform"
