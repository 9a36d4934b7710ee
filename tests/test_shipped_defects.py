"""Every shipped known defect is confirmed by a script that uses its framework alone."""

import ast
import json
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import backend, lacking

from dlconform import fixtures
from dlconform._backends.discovery import load_backend, registered
from dlconform._known.reading import read_defects
from dlconform._pytest.options import Options
from dlconform._pytest.selection import Selection

ROOT = Path(__file__).parent.parent
FILES = {name: path for name in registered() if (path := load_backend(name).known_defects) and path.exists()}
FRAMEWORKS = {
    "jax": {"jax", "optax"},
    "tensorflow": {"tensorflow", "keras"},
    "eddl": {"pyeddl"},
    "onnxruntime": {"onnx", "onnxruntime"},
}
# Loading a framework takes seconds, so it is loaded once, and each script runs in a fork.
MODULES = {"onnxruntime": "onnx onnxruntime", "torch": "torch torch._dynamo torch.distributed.fsdp"}
FORKING = """
import json, os, runpy, sys, traceback
for module in sys.argv[1].split():
    __import__(module)
statuses = {}
for script in sys.argv[2:]:
    if not os.fork():
        sys.argv, status = [script], 0
        try:
            runpy.run_path(script, run_name="__main__")
        except AssertionError as error:
            last = len(open(script).readlines())
            status = 1 if traceback.extract_tb(error.__traceback__)[-1][:2] == (script, last) else 2
        except BaseException:
            status = 2
            traceback.print_exc()
        os._exit(status)
    statuses[os.path.basename(script)] = os.wait()[1]
print(json.dumps(statuses))
"""


def entries(name):
    return tomllib.loads(FILES[name].read_text("utf-8"))["defect"]


@pytest.mark.parametrize("name", FILES)
def test_each_entry_has_a_standalone_script_and_each_script_an_entry(name):
    fixtures.load()
    allowed = {*sys.stdlib_module_names, "numpy", *FRAMEWORKS.get(name, {name})}
    for defect in read_defects(FILES[name], [name], name):
        nodes = list(ast.walk(ast.parse(defect.script)))
        imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        assert isinstance(ast.parse(defect.script).body[-1], ast.Assert), defect.id
        assert defect.seen and defect.kind and defect.script, defect.id
        assert {module.split(".")[0] for module in imported} <= allowed, defect.id
    scripts = {f"defects/{path.name}" for path in FILES[name].with_name("defects").glob("*.py")}
    assert scripts == {entry["script"] for entry in entries(name)}


@pytest.mark.parametrize("name", [name for name in FILES if name != "eddl"])  # no registry has EDDL
def test_the_scripts_fail_their_last_assertion(name, tmp_path):
    found = backend(name)
    fixtures.load()
    current = {each.id for each in read_defects(FILES[name], [name], name) if found.version.startswith(each.seen)}
    scripts = sorted({str(FILES[name].parent / entry["script"]) for entry in entries(name) if entry["id"] in current})
    if not scripts:
        lacking(f"no defect is known for {name} {found.version}")
    settings = {key: value for key, value in load_backend(name).environment.items() if "{" not in value}
    command = [found.interpreter, "-c", FORKING, MODULES.get(name, name), *scripts]
    done = subprocess.run(command, cwd=tmp_path, env={**os.environ, **settings}, capture_output=True, text=True)
    statuses = json.loads(done.stdout.splitlines()[-1])
    assert len(statuses) == len(scripts)
    may_hide = {Path(entry["script"]).name: 0 for entry in entries(name) if entry.get("intermittent")}
    failed = {script for script, status in statuses.items() if status not in (1 << 8, may_hide.get(script))}
    assert not failed, done.stderr[-3000:]


def test_each_witness_from_the_catalog_is_a_case_of_some_profile():
    """One that is not would never run, so its defect would be neither met nor seen fixed."""
    fixtures.load()
    names = [name for name in FILES if name != "eddl"]
    witnesses = [each for name in names for d in read_defects(FILES[name], [name], name) for each in d.witnesses]
    selection = Selection(Options(profile="full"), [backend(name) for name in names])
    subjects = {case.subject.name for case in selection.cases}
    cases = {each.partition("/")[2] for each in witnesses}
    cases = {each for each in cases if each.partition("(")[0] in subjects}
    assert len(cases) > 200
    for plan in selection.discovered:
        suffix = f"@{plan.target.name}"
        if own := {each for each in cases if each.endswith(suffix)}:
            # A mode on request gets its further cases from --op.
            planned = selection.cases if plan.target.spec.on_request else plan.catalog()
            assert own - {case.id + suffix for case in planned} == set()


def test_the_page_of_defects_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "list_defects.py"))["page"]()
    assert (ROOT / "docs" / "defects.md").read_text("utf-8") == page, "run: python docs/list_defects.py"
