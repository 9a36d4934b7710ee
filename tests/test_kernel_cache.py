"""A warm kernel cache gives the verdict of a cold one, whatever happened to the machine or the cache in between."""

import os
import shutil
import sys
import time

import numpy as np
import pytest
from planting import plant
from support import lacking, run

from dlconform import fixtures
from dlconform._backends import fingerprint, kernels
from dlconform._backends.discovery import discover, registered
from dlconform._backends.kernels import KernelCache
from dlconform._backends.pool import BackendPool
from dlconform._backends.target import targets_of
from dlconform._cases.derivation import cases_of
from dlconform._model.remote import Died
from dlconform._oracle.registry import SUBJECTS

fixtures.load()

# Like Inductor, it compiles C++ straight into its cache, and loads whatever it finds there.
COMPILING = """
import ctypes, subprocess

FUNCTION = "sin"


def kernel():
    library = os.path.join(os.environ["KERNELS"], "sine.so")
    if not os.path.exists(library):
        import late_codegen

        if os.path.exists(HERE + "/../../die"):
            open(library, "w").close()
            os._exit(1)
        print(file=open(HERE + "/../../compilations", "a"))
        source = late_codegen.SOURCE % os.environ.get("ACME_SINE", FUNCTION)
        command = ["g++", "-shared", "-I", HERE, "-x", "c++", "-o", library, "-"]
        subprocess.run(command, input=source.encode(), check=True)
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("kernel", ctypes.CDLL(library)))


class Faulty(Wrapper):
    def run(self, call):
        run, (x,) = self.real.run(call), call.inputs.values()
        return replace(run, outputs=dict.fromkeys(run.outputs, np.vectorize(kernel(), [x.dtype])(x)))


HERE = os.path.dirname(os.path.realpath(__file__))
"""
CODEGEN = """SOURCE = '#include "kernel.h"\\nextern "C" double kernel(double x) { return %s(+x) * GAIN; }'"""


def edit(path, old, new):
    """Keeps the mtime, as `cp -p` and reproducible builds do."""
    status = path.stat()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


class Vendor:
    """A third party's compiling backend, whose g++ is a wrapper on the PATH around another outside it."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.package = folder, folder / "site/dlconform_planted"
        real = shutil.which("g++") or lacking("g++ is missing")
        monkeypatch.setenv("PYTHONPATH", plant(folder, COMPILING, "numpy")["PYTHONPATH"])
        with (self.package / "__init__.py").open("a") as entry:
            entry.write('BACKEND = replace(BACKEND, environment={"KERNELS": "{cache}"})\n')
        (self.package / "kernel.h").write_text('extern "C" double sin(double), cos(double);\n#define GAIN 1\n')
        (folder / "site/late_codegen.py").write_text(CODEGEN)
        for script, command in (("bin/g++", f"'{folder}/opt/g++'"), ("opt/g++", f"{real} -Dsin=sin")):
            (folder / script).parent.mkdir()
            (folder / script).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / script).chmod(0o755)
        (folder / "compilations").touch()
        monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("DLCONFORM_HOME", str(folder / "home"))
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.syspath_prepend(folder / "site")

    @property
    def compilations(self):
        return len((self.folder / "compilations").read_text())

    def is_right(self):
        """Whether Sin is right, in what a new run would do."""
        fingerprint._of_surroundings.cache_clear()
        concrete, pool = cases_of(SUBJECTS["Sin"])[0].concrete(0), BackendPool(60)
        try:
            (y,) = pool.execute(targets_of(*discover(["planted"], {}))[0], concrete)[0].outputs.values()
        finally:
            pool.close()
        return np.allclose(y, np.sin(*concrete.call.inputs.values()), atol=1e-6)


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    registered.cache_clear()
    modules = set(sys.modules)
    yield Vendor(tmp_path, monkeypatch)
    registered.cache_clear()
    for name in set(sys.modules) - modules:
        if name.startswith("dlconform_planted"):
            del sys.modules[name]


def test_kernels_are_kept_until_something_that_shapes_them_changes(vendor, monkeypatch):
    assert vendor.is_right()
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert vendor.is_right()
    assert vendor.compilations == 1
    monkeypatch.setenv("ACME_SINE", "cos")
    assert not vendor.is_right()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("bin/g++", '"$@"', '"$@" $(case "$1" in -shared) echo -Usin -Dsin=cos; esac)'),
        ("opt/g++", "-Dsin=sin", "-Dsin=cos"),
        ("site/dlconform_planted/adapter.py", 'FUNCTION = "sin"', 'FUNCTION = "cos"'),
        ("site/dlconform_planted/kernel.h", "GAIN 1", "GAIN 2"),
        ("site/late_codegen.py", "(+x)", "(-x)"),
    ],
    ids=["compiler", "compiler behind a wrapper", "adapter", "header", "module imported late"],
)
def test_a_warm_cache_does_not_hide_a_new_fault(vendor, file, old, new):
    assert vendor.is_right()
    edit(vendor.folder / file, old, new)
    assert not vendor.is_right()


def test_a_truncated_kernel_is_not_blamed_on_the_framework(vendor, monkeypatch):
    own = vendor.folder / "own cache"
    own.mkdir()
    (own / "sine.so").touch()
    monkeypatch.setenv("KERNELS", str(own))
    assert vendor.is_right()
    (library,) = vendor.folder.glob("home/kernels/**/sine.so")
    os.truncate(library, 100)
    options = ("--target", "planted/cpu/eager", "--op", "Sin", "--profile", "quick", "--no-retry")
    outcome = run(vendor.folder, *options, env=os.environ)
    assert outcome.status == 0, outcome.output
    assert library.stat().st_size > 100


def test_half_a_kernel_from_a_crash_is_not_kept(vendor):
    (vendor.folder / "die").touch()
    with pytest.raises(Died):
        vendor.is_right()
    (vendor.folder / "die").unlink()
    assert vendor.is_right()


def test_a_home_that_cannot_be_written_only_costs_time(vendor):
    (vendor.folder / "home").touch()
    assert vendor.is_right()


def filled(root, build=0, backend="acme", **files):
    cache = KernelCache(root / f"{backend}-{build:016x}")
    cache.files.mkdir(exist_ok=True)
    for name, text in files.items():
        (cache.files / name).write_text(text)
    return cache


def found_by_the_next_run(root):
    cache = filled(root)
    cache.close()
    return {path.name: path.read_text() for path in cache.files.iterdir()}


@pytest.mark.parametrize(
    "damage",
    [
        lambda cache: edit(cache.files / "a", "1", "0"),
        lambda cache: (cache.files / "a").unlink(),
        lambda cache: os.truncate(cache.files.parent / "seal", 9),
        lambda cache: cache.load_log.write_bytes(b'["\xff'),
        lambda cache: cache.load_log.unlink(),
    ],
)
def test_any_damage_empties_the_cache(tmp_path, damage):
    cache = filled(tmp_path, a="1", b="2")
    cache.close()
    assert found_by_the_next_run(tmp_path) == {"a": "1", "b": "2"}
    damage(cache)
    assert found_by_the_next_run(tmp_path) == {}


def test_a_file_may_grow_during_a_run_but_not_shrink(tmp_path):
    for text, kept in (("12", {"a": "12"}), ("123", {"a": "123"}), ("1", {})):
        time.sleep(0.02)
        filled(tmp_path, a=text).close()
        assert found_by_the_next_run(tmp_path) == kept


def test_runs_share_a_cache_and_a_killed_ones_files_are_dropped(tmp_path):
    first = filled(tmp_path, a="1")
    filled(tmp_path, b="2").close()
    time.sleep(0.05)
    killed = filled(tmp_path, half="3")
    assert len(list(killed.files.iterdir())) == 3
    killed._lock.close()
    first.close()
    assert found_by_the_next_run(tmp_path) == {"a": "1", "b": "2"}


def test_old_and_surplus_builds_are_pruned_unless_in_use(tmp_path, monkeypatch):
    def builds(backend="acme"):
        return sorted(int(path.name[-16:], 16) for path in tmp_path.glob(f"{backend}-*"))

    (tmp_path / "not ours").mkdir()
    busy = filled(tmp_path, 0, a="x" * 10)
    filled(tmp_path, 0, "idle", a="x").close()
    for build in range(1, 11):
        time.sleep(0.01)
        filled(tmp_path, build, a="x" * 10).close()
    assert (builds(), builds("idle")) == ([0, *range(3, 11)], [0])

    for name in ("idle-0000000000000000", "not ours"):
        os.utime(tmp_path / name, (0, time.time() - 31 * 86400))
    busy.close()
    assert (builds(), builds("idle")) == ([0, *range(4, 11)], [])

    monkeypatch.setattr(kernels, "MOST_BYTES", 25)
    time.sleep(0.01)
    filled(tmp_path, 4).close()
    assert builds() == [0, 4]
    assert (tmp_path / "not ours").exists()
