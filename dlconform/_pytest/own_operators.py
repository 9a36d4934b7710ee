"""Adds the operators of a user's file to the catalog, and finds its mistakes before anything runs."""

import functools
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from dlconform._backends.discovery import registered
from dlconform._cases.builder import blueprint
from dlconform._cases.cases import Case, generator
from dlconform._cases.derivation import cases_of
from dlconform._model.backend import Implementation
from dlconform._model.dtypes import INTEGRAL, is_float
from dlconform._model.errors import UsageError, match_name
from dlconform._model.files import MIB, read_bytes
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS, Subject

_MOST_BYTES = 4 * MIB


def add_operators(path: Path, in_worker: bool = False) -> None:
    """`path` is absolute. A worker does not try the references, since the controller has."""
    added = _run_file(path)
    if not in_worker:
        for subject, line in added:
            _try_reference(subject, path, line)


@functools.cache
def _run_file(path: Path) -> list[tuple[Subject, int]]:
    """Run it as Python, in this process. Returns each operator that it adds, with its line."""
    if not os.path.isfile(path):
        raise UsageError(
            f"--operators {path}: {'it is not a file' if os.path.exists(path) else 'there is no such file'}"
        )
    source = read_bytes(path, _MOST_BYTES)
    before = set(SUBJECTS)
    module = ModuleType(f"dlconform_operators_{len(before)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    with _blaming(path):
        exec(compile(source, path, "exec"), vars(module))
    added = [subject for name, subject in SUBJECTS.items() if name not in before]
    if not added:
        raise UsageError(f"{path} adds no operator: decorate each reference with dlconform.catalog.operator")
    with_lines = []
    for subject in added:
        code = getattr(subject.function, "__code__", None)
        line = code.co_firstlineno if code and code.co_filename == str(path) else 0
        with _blaming(path, line):
            SUBJECTS[subject.key] = replace(subject, implementations=_located(subject, path, line))
        with_lines.append((subject, line))
    return with_lines


def _located(subject: Subject, path: Path, line: int) -> dict[str, Implementation]:
    if not subject.implementations:
        raise UsageError(f'{subject.name} would run nowhere: give it implementations={{"BACKEND": "module:function"}}')
    return {
        match_name("backend", backend, registered()): each._replace(folder=str(path.parent), origin=_place(path, line))
        for backend, each in subject.implementations.items()
    }


def _try_reference(subject: Subject, path: Path, line: int) -> None:
    """A reference that raises would otherwise break every check of its operator, on every target."""
    with _blaming(path, line, f"the reference of {subject.name} fails: "):
        _check_results(subject)
        cases = [case for case in cases_of(subject) if case.dtype == subject.dtype or case.dtype in INTEGRAL]
    for case in cases:
        with _blaming(path, line, f"the reference fails on {case.id}: "):
            concrete = case.concrete(0)
            outputs, _ = evaluate(concrete)
            in_integers = not (subject.converts or any(map(is_float, concrete.leaves.values())))
            if case.dtype in INTEGRAL and in_integers and any(map(is_float, outputs.values())):
                raise UsageError("it turns integers into floats, which do not hold them all")


def _check_results(subject: Subject) -> None:
    plan = blueprint(subject, subject.samples[0])
    leaves = {name: spec.domain.draw(generator(name), spec.shape) for name, spec in plan.leaves.items()}
    if subject.dtype in INTEGRAL:
        leaves = Case(subject, subject.samples[0], subject.dtype).concrete(0).leaves
    (node,) = plan.graph.nodes
    mode = {"training": True} if subject.takes_training else {}
    result = subject.function(*[name and np.asarray(leaves[name]) for name in node.inputs], **node.attrs, **mode)
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != len(node.outputs) or (len(node.outputs) == 1 and not isinstance(result, np.ndarray | np.generic)):
        wanted = f"a tuple of {len(node.outputs)} arrays" if len(node.outputs) > 1 else "one array"
        raise UsageError(f"it returns {type(result).__name__}, and outputs={len(node.outputs)} calls for {wanted}")


@contextmanager
def _blaming(path: Path, line: int = 0, context: str = "") -> Iterator[None]:
    """Any error as one message, with the last line of the file that led to it, or else `line`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        text = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines, text = [error.lineno], f"{type(error).__name__}: {error.msg}"
        if "ArrayBox" in text or (context and "with a sequence" in text):
            text += ". A reference computes with autograd.numpy, and assigns to no array"
        raise UsageError(f"{_place(path, (lines or [line])[-1] or 0)}: {context}{text}") from None


def _place(path: Path, line: int) -> str:
    return f"{path}, line {line}" if line else str(path)
