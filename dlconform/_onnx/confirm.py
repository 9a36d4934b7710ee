"""Holds an imported graph to the user's file, so that a misreading is a refusal and never a verdict on a framework."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from dlconform._compare.jitter import ROUNDINGS, Precision, largest_change, signed_noise
from dlconform._model.dtypes import LARGEST, SMALLEST_NORMAL, UNIT_ROUNDOFF
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._onnx import runtimes
from dlconform._onnx.draft import Source, Value, holds_floats
from dlconform._onnx.importer import Imported
from dlconform._onnx.runtimes import Runtime
from dlconform._onnx.steps import Step, functions_called, opset_of, title_of

# ONNX Runtime approximates some functions, and ONNX's attributes are float32 even in a float64 graph.
_LEAST_TOLERANCE = 1e-4
# A stored tensor this small may be a setting, such as a Resize's scales, which is not to be jittered.
_LARGEST_SETTING = 8


def confirm(model: Any, imported: Imported) -> None:
    """Raises UsageError at the first node whose imported value neither runtime gives.

    The file runs whole in ONNX Runtime. Rounding grows from layer to layer, so a node that differs there runs again
    alone, on the very inputs that it had in the import: in ONNX Runtime, and then in `onnx.reference`.
    """
    values = imported.values
    groups = [(origin, list(steps)) for origin, steps in itertools.groupby(imported.steps, lambda step: step.origin)]
    nodes = [_without_unused_inputs(model.graph.node[origin], values) for origin, _ in groups]
    whole = _run_whole(model, nodes, values)
    for node, (origin, steps) in zip(nodes, groups, strict=True):
        ours = _examples(node.output, values)
        if all(name in whole and not _difference(ours[name], whole.pop(name)) for name in ours):
            continue
        feeds, functions = _examples(node.input, values), functions_called(model, [node])
        if not functions:
            _confirm_step(steps[0], imported)
            continue
        call = runtimes.excerpt([node], feeds, ours, model.opset_import, functions)
        objections = _objections(call, feeds, values)
        for step in steps if objections else ():
            _confirm_step(step, imported)
        # Each node of the body is right. The call is still wrong if a runtime that can be trusted with it says so.
        one_opset = all(opset_of(each) in (0, opset_of(model)) for each in functions)
        rounds = any(values[name].example.itemsize < 4 for step in steps for name in _floats(step, values))
        if any(ran for ran, _ in objections) and one_opset and not rounds:
            raise _refusal(title_of(model.graph.node[origin]), node, objections)


def _run_whole(model: Any, nodes: Sequence[Any], values: Mapping[str, Value]) -> dict[str, Array]:
    """Every node's outputs; none if ONNX Runtime cannot run the file."""
    outputs = _examples((name for node in nodes for name in node.output), values)
    feeds = _examples((name for node in nodes for name in node.input if name not in outputs), values)
    with contextlib.suppress(Exception):
        whole = runtimes.excerpt(nodes, feeds, outputs, model.opset_import, functions_called(model, nodes))
        # Copies, since a batch normalization in training writes to its inputs.
        return runtimes.in_onnxruntime(whole, _copies(feeds))
    return {}


def _confirm_step(step: Step, imported: Imported) -> None:
    """A folded node was computed by one of the runtimes, and neither has an operator of the user's own."""
    if step in imported.folded or not step.schema:
        return
    feeds = _examples(step.node.input, imported.values)
    model = runtimes.alone(step, feeds, _examples(step.node.output, imported.values))
    if objections := _objections(model, feeds, imported.values):
        raise _refusal(step.title, step.node, objections)


def _objections(model: Any, feeds: Mapping[str, Array], values: Mapping[str, Value]) -> list[tuple[bool, str]]:
    """For each runtime, whether it ran and what it says. Empty if one confirms the import."""
    found = []
    for name, runtime in runtimes.RUNTIMES.items():
        try:
            theirs = runtimes.outputs_in(runtime, model, _copies(feeds))
        except UsageError as error:
            found.append((False, f"{name} cannot run it ({error})"))
            continue
        differing = [key for key in theirs if _difference(values[key].example, theirs[key])]
        nearby = list(_jittered(runtime, model, feeds, values)) if differing else []
        differences = (_difference(values[key].example, theirs[key], [run[key] for run in nearby]) for key in differing)
        if not (difference := next(filter(None, differences), "")):
            return []
        found.append((True, f"{name} gives {difference}"))
    return found


def _jittered(
    runtime: Runtime, model: Any, feeds: Mapping[str, Array], values: Mapping[str, Value]
) -> Iterator[dict[str, Array]]:
    """The outputs for inputs that are off by a few roundings, which shows how far sound results can lie apart."""
    for sign in (1, -1):
        rng, shaken = np.random.default_rng(0), _copies(feeds)
        for name, array in feeds.items():
            least = Source.WEIGHTS if array.size > _LARGEST_SETTING else Source.INPUTS
            if holds_floats(array) and values[name].source >= least:
                noise = sign * _precision(array).relative * signed_noise(rng, array.shape)
                with np.errstate(over="ignore"):
                    shaken[name] = np.asarray(array.astype(np.float64) * (1 + noise)).astype(array.dtype)
        with contextlib.suppress(UsageError):
            yield runtimes.outputs_in(runtime, model, shaken)


def _difference(ours: Array, theirs: Array, nearby: Sequence[Array] = ()) -> str:
    """What a runtime gave, set against the import's value; empty if they agree."""
    if ours.shape != theirs.shape or holds_floats(ours) != holds_floats(theirs):
        return f"{theirs.dtype} of shape {theirs.shape} for {ours.dtype} of shape {ours.shape}"
    if np.array_equal(ours, theirs):
        return ""
    with np.errstate(all="ignore"):
        value, actual = ours.astype(np.float64), theirs.astype(np.float64)
        budget = 2 * largest_change(actual, (each.astype(np.float64) for each in nearby))
        if holds_floats(ours):
            precision = _precision(ours)
            budget = budget + replace(precision, relative=max(precision.relative, _LEAST_TOLERANCE)).budget(value)
        agrees = (np.abs(actual - value) <= budget) | (actual == value)
    if agrees.all():
        return ""
    index = np.unravel_index(np.argmin(agrees), agrees.shape)
    return f"{actual[index]:.6g} for {value[index]:.6g} at {[int(each) for each in index]}"


def _precision(array: Array) -> Precision:
    dtype = array.dtype.name if array.itemsize < 4 else "float32"
    return Precision(ROUNDINGS[dtype] * UNIT_ROUNDOFF[dtype], LARGEST[dtype], SMALLEST_NORMAL[dtype])


def _refusal(title: str, node: Any, objections: Iterable[tuple[bool, str]]) -> UsageError:
    said = ", and ".join(text for _, text in objections)
    return UsageError(f"at the node {title} ({node.op_type}): dlconform's reading of it is not confirmed: {said}")


def _examples(names: Iterable[str], values: Mapping[str, Value]) -> dict[str, Array]:
    return {name: values[name].example for name in names if name in values}


def _floats(step: Step, values: Mapping[str, Value]) -> list[str]:
    return [name for name in step.node.output if name in values and values[name].is_float]


def _copies(feeds: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.array(array, order="C") for name, array in feeds.items()}


def _without_unused_inputs(node: Any, values: Mapping[str, Value]) -> Any:
    """What a function never reads was not computed."""
    if all(name in values for name in node.input if name):
        return node
    call = onnx.NodeProto()
    call.CopyFrom(node)
    call.input[:] = [name if name in values else "" for name in node.input]
    return call
