"""Renaming layers and weights changes nothing, also after save and load, or the framework refuses the names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import pytest

from dlconform.adapter import Capability, Graph, Unsupported
from dlconform.testing import (
    PREFILL,
    Case,
    ConcreteCase,
    LiveTarget,
    Mismatch,
    Nonconformance,
    Raised,
    TargetPlan,
    cases,
    each,
    needs,
    note,
    round_to,
)

from ._routes import tiny_net
from ._training import TrainedModel

pytestmark = pytest.mark.naming

Labels = dict[str, str]
Scheme = Callable[[Graph], Labels]
_PREFILL = float(round_to(PREFILL, "float32"))
_MISTAKES = ("AttributeError", "NameError", "UnboundLocalError", "IndexError", "ImportError")
_ABOUT_NAMES = re.compile(r"\b(names?|named|duplicate\w*)\b", re.IGNORECASE)


def _each(label: Callable[[int, str], str]) -> Scheme:
    """A label for every layer and weight, from its position and its name."""

    def scheme(graph: Graph) -> Labels:
        names = [*(node.name for node in graph.nodes), *graph.params]
        return {name: label(position, name) for position, name in enumerate(names)}

    return scheme


def _weights_by_role(graph: Graph) -> Labels:
    return {name: "weight" if name.endswith("_w") else "bias" for name in graph.params}


def _rotated(graph: Graph) -> Labels:
    names = list(_each(lambda _, name: name)(graph))
    return dict(zip(names, names[1:] + names[:1], strict=True))


_DUPLICATE_EQUAL = "duplicate-equal-weights"
SCHEMES: dict[str, Scheme] = {
    "duplicate-layers": lambda _: {"fc2": "fc", "fc3": "fc"},
    "duplicate-weights": lambda _: {"fc2_w": "w", "fc3_w": "w"},
    "non-ascii": _each(lambda position, name: f"{name}_{'ßé层重Ωж'[position % 6]}"),
    _DUPLICATE_EQUAL: lambda _: {"fc2_w": "w", "fc3_w": "w"},
    "duplicate-in-layer": lambda _: {"fc2_w": "w", "fc2_b": "w"},
    "duplicate-activations": lambda _: {"tanh1": "tanh", "tanh2": "tanh"},
    "duplicate-paths": lambda graph: {"fc2": "fc", "fc3": "fc", **_weights_by_role(graph)},
    "weight-as-input": lambda _: {"fc1_w": "x"},
    "joined-alike": lambda _: {"fc2": "a_b", "fc2_w": "c", "fc3": "a", "fc3_w": "b_c"},
    "prefixes": _each(lambda position, _: "n" + "1" * position),
    "letter-case": lambda _: {"fc2": "fc", "fc3": "FC", "fc2_w": "w", "fc3_w": "W"},
    "numbers": _each(lambda position, _: str(16 - position)),
    "long": _each(lambda _, name: "n" * 1000 + name),
    "rotated": _rotated,
    "misleading": lambda _: {"fc1_w": "fc1_bias", "fc1_b": "fc1_weight", "fc2_w": "fc1_output", "fc3_w": "fc3_grad"},
    "dots": _each(lambda _, name: f"a.{name}"),
    "slashes": _each(lambda _, name: f"a/{name}"),
    "punctuation": _each(lambda _, name: f'a "{name}":0'),
}
_REPORTED = ("wfx1", "wfc1", "wgc", "fgc", "wfx12")


def _some(labels: Iterable[str], fewest: int) -> Callable[[TargetPlan, Case], dict[str, str]]:
    return lambda plan, case: {label: label for label in list(labels)[: None if plan.scope.all_names else fewest]}


@cases(tiny_net(), on="weights")
@each("scheme", _some(SCHEMES, 3))
@needs(Capability.NAMES)
def test_renamed(target: LiveTarget, case: Case, concrete: ConcreteCase, scheme: str) -> None:
    if scheme == _DUPLICATE_EQUAL:  # the output is then right even if both get one array, and the gradients count
        concrete = replace(concrete, params={**concrete.params, "fc3_w": concrete.params["fc2_w"]})
    _assert_names_do_not_matter(target, case, concrete, SCHEMES[scheme](concrete.graph))


@cases(tiny_net(), on="weights")
@each("name", _some(_REPORTED, 1))
@needs(Capability.NAMES)
def test_weight_named_as_its_layer(target: LiveTarget, case: Case, concrete: ConcreteCase, name: str) -> None:
    """A weight gets its gradient, and not what its buffer was filled with, even where it has its layer's name."""
    _assert_names_do_not_matter(target, case, concrete, {"fc1": name, "fc1_w": name})


def _assert_names_do_not_matter(target: LiveTarget, case: Case, concrete: ConcreteCase, labels: Labels) -> None:
    try:
        _run_save_and_load(target, case, replace(concrete, graph=replace(concrete.graph, labels=labels)))
        return
    except Raised as error:
        if _is_refusal(error, labels):
            note("names", f"refused: {_shown(labels)}")
            return
        statement = f"{error.stage} raises an error that does not point to a name:"
        failure = Nonconformance([Mismatch("raised", statement, error=error)])
    except Nonconformance as error:
        failure = error
    # What goes wrong under ordinary names too is reported as that.
    transcript, target.transcript = target.transcript, []
    _run_save_and_load(target, case, concrete)
    target.transcript = transcript
    mismatches = [
        replace(
            each,
            diagnosis=each.diagnosis if each.diagnosis == "buffer-not-written" else "name-dependent",
        ).when(f"with {_shown(labels)}")
        for each in failure.mismatches
    ]
    raise Nonconformance(mismatches, failure.source, "Under ordinary names all is right.")


def _run_save_and_load(target: LiveTarget, case: Case, concrete: ConcreteCase) -> None:
    call = concrete.call
    model = TrainedModel(target, case, concrete, gradients=True)
    if target.has(Capability.OVERWRITE) or target.has(Capability.ACCUMULATE):
        model.probes = [replace(call, prefill=_PREFILL, accumulate=not target.has(Capability.OVERWRITE))]
    model.verify()
    if target.has(Capability.STEP):  # optimizers find weights, and keep their state, by name
        model.step()
    if target.has(Capability.SAVE):
        try:
            model.save()
        except Unsupported:  # a framework that saves no optimizer state can still save an untrained model
            model = TrainedModel(target, case, concrete, gradients=True)
            model.save()
        model = model.reloaded()
        model.verify()
        if target.has(Capability.STEP):
            model.step()


def _is_refusal(error: Raised, labels: Labels) -> bool:
    """The error quotes one of the names, or speaks of names. Python's errors for a programming mistake never refuse."""
    quoted = any(f"{mark}{label}{mark}" in error.text for label in labels.values() for mark in "'\"`")
    # ONNX Runtime puts no quotes around a name.
    quoted = quoted or any(f"initializer {label} " in error.text for label in labels.values())
    return error.type not in _MISTAKES and (quoted or _ABOUT_NAMES.search(error.text.partition("\n")[0]) is not None)


def _shown(labels: Labels) -> str:
    pairs = [f"{name} named {label if len(label) < 20 else label[:8] + '...'!r}" for name, label in labels.items()]
    return ", ".join(pairs if len(pairs) <= 4 else [*pairs[:2], "and so on"])
