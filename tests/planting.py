"""A real adapter with a fault planted in it, installed as the third-party backend `planted`.

    outcome = run_planted(tmp_path, '''
        class Faulty(Wrapper):
            def run(self, call):
                return with_gradients(self.real.run(call), np.zeros_like)
    ''', "--target", "planted/cpu/eager", "--op", "Tanh")

`Faulty` wraps each executor. It has `real`, `graph`, `params` and `target`, and passes on what it does not override.
The source may also change the class `Planted`, which is the adapter. With `shipped=True` the backend keeps the real
one's known defects and its record of support.
"""

import os
import textwrap
from pathlib import Path

from support import backend, run

from dlconform._backends.discovery import load_backend

_ENTRY = """
from dataclasses import replace

from {package} import BACKEND as REAL

BACKEND = replace(REAL, adapter="dlconform_planted.adapter:Planted", recipe=None, cure="replant it")
BACKEND = BACKEND if {shipped} else replace(BACKEND, known_defects=None)
"""
_ADAPTER = """
import os, signal, sys, time
from dataclasses import replace

import numpy as np

from dlconform.adapter import *
from {module} import {name} as Real


class Wrapper(Executor):
    def __init__(self, real, graph, params, target):
        self.real, self.graph, self.params, self.target = real, graph, params, target

    def run(self, call):
        return self.real.run(call)


def _passed_on(name):
    return lambda self, *arguments: getattr(self.real, name)(*arguments)


for _name in vars(Executor):
    if not _name.startswith("_") and _name != "run":
        setattr(Wrapper, _name, _passed_on(_name))


def with_gradients(run, change):
    return replace(run, gradients={{name: change(value) for name, value in run.gradients.items()}})


class Planted(Real):
    def open(self, graph, params, target):
        return Faulty(super().open(graph, params, target), graph, params, target)


Faulty = Wrapper
"""


def plant(folder, source, base="torch", shipped=False):
    """The environment variables under which the backend `planted` exists. The base `numpy` starts in a moment."""
    path = "dlconform_planted.toy:Toy" if base == "numpy" else backend(base) and load_backend(base).adapter
    module, _, name = path.partition(":")
    site = folder / "site"
    files = {
        "dlconform_planted/toy.py": Path(__file__).with_name("toy_adapter.py").read_text(),
        "dlconform_planted/__init__.py": _ENTRY.format(
            package=module if base == "numpy" else module.rpartition(".")[0], shipped=shipped
        ),
        "dlconform_planted/adapter.py": _ADAPTER.format(module=module, name=name) + textwrap.dedent(source),
        "planted-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: planted\nVersion: 1\n",
        "planted-1.dist-info/entry_points.txt": "[dlconform.backends]\nplanted = dlconform_planted:BACKEND\n",
    }
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))}


def run_planted(folder, source, *options, base="torch", shipped=False):
    env = plant(folder, source, base, shipped)
    python = [] if base == "numpy" else [f"--python=planted={backend(base).interpreter}"]
    return run(folder, "--backend", "planted", *python, *options, env=env)
