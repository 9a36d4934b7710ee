"""Made-up results and other aids, for the tests of reports, merge, diff and the workflows."""

import argparse
import shutil

from support import lacking

from dlconform._model.result import FAILING, Report, Result
from dlconform.reports import add_commands


def result(op="Relu", outcome="pass", target="torch/cpu/eager", *, size=3, suite="gradients", **fields):
    case = f"{op}(x={size})"
    if outcome in FAILING:
        diagnosis = "wrong-value" if outcome == "fail" else outcome
        fields = {"diagnosis": diagnosis, "message": f"{op} is off", "script": f"print({case!r})\n"} | fields
    name, backend = f"{suite}/{case}/float32@{target}", target.split("/")[0]
    return Result(name, suite, backend, target, [op], {}, "float32", outcome, subject=op, case=case, **fields)


def report(*results, environment=(), **fields):
    fields.setdefault("known_defects", {each.known: {} for each in results if each.known})
    return Report({"profile": "standard", "seed": 0, "shard": None, **dict(environment)}, list(results), **fields)


def command(*arguments):
    """The exit status of `dlconform merge` or `dlconform diff`."""
    parser = argparse.ArgumentParser()
    add_commands(parser.add_subparsers())
    args = parser.parse_args(map(str, arguments))
    return args.handler(args)


def program(name):
    """Its path. Without it the test is skipped, except in CI."""
    return shutil.which(name) or lacking(f"{name} is not on PATH")
