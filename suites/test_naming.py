"""Renaming layers and weights changes nothing, also after save and load, or the framework refuses the names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from dlconform._catalog.variants import PREFILL
from dlconform._dtypes import round_to
from dlconform._graph import Graph
from dlconform._interface import Capability, Cost, Unsupported
from dlconform._judge.diagnosis import Finding
from dlconform._judge.oracle import Trial
from dlconform._remote.process import Raised
from dlconform._run.bench import Bench, Nonconformance
from dlconform._run.jobs import Job, check
from dlconform._run.plan import Plan

from ._jobs import sites, tiny_net
from ._life import Life

Labels = dict[str, str]
Scheme = Callable[[Graph], Labels]
_PREFILL = float(round_to(PREFILL, "float32"))
_ABOUT_NAMES = re.compile(r"\b(names?|named|keys?|attribute|duplicate\w*)\b", re.IGNORECASE)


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
_FEWEST = 3


def _jobs(plan: Plan, labels: list[str], fewest: int) -> Iterator[Job]:
    for site in sites(plan):
        # Another device, or a replica, treats names as the plain target does.
        repeats = site.baseline and (site.target.mode == site.baseline.target.mode or site.has(Capability.REPLICAS))
        few = plan.profile != "full" and (repeats or site.target.cost is not Cost.LOW)
        yield from (Job(site, tiny_net(), label, (label,)) for label in labels[: fewest if few else None])


@check("naming", lambda plan: _jobs(plan, list(SCHEMES), _FEWEST), Capability.NAMES)
def test_renamed(bench: Bench, scheme: str) -> None:
    trial = bench.trial
    if scheme == _DUPLICATE_EQUAL:  # the output is then right even if both get one array, and the gradients count
        trial = replace(trial, params={**trial.params, "fc3_w": trial.params["fc2_w"]})
    _assert_names_do_not_matter(bench, trial, SCHEMES[scheme](trial.graph))


@check("naming", lambda plan: _jobs(plan, list(_REPORTED), 1), Capability.NAMES)
def test_weight_named_as_its_layer(bench: Bench, name: str) -> None:
    """A weight gets its gradient, and not what its buffer was filled with, even where it has its layer's name."""
    _assert_names_do_not_matter(bench, bench.trial, {"fc1": name, "fc1_w": name})


def _assert_names_do_not_matter(bench: Bench, trial: Trial, labels: Labels) -> None:
    try:
        _run_save_and_load(bench, replace(trial, graph=replace(trial.graph, labels=labels)))
        return
    except Raised as error:
        if _is_refusal(error, labels):
            bench.notes["names"] = f"refused: {_shown(labels)}"
            return
        message = f"{error.stage} raises an error that does not point to a name: {error}"
        failure = Nonconformance([Finding("raised", message[:2000])], error)
    except Nonconformance as error:
        failure = error
    # What goes wrong under ordinary names too is reported as that.
    transcript, bench.transcript = bench.transcript, []
    _run_save_and_load(bench, trial)
    bench.transcript = transcript
    findings = [
        replace(
            each,
            diagnosis=each.diagnosis if each.diagnosis == "buffer-not-written" else "name-dependent",
            message=f"with {_shown(labels)}, {each.message}",
        )
        for each in failure.findings
    ]
    raise Nonconformance(findings, failure.source, "Under ordinary names all is right.")


def _run_save_and_load(bench: Bench, trial: Trial) -> None:
    site, call = bench.site, trial.call
    life = Life(bench, trial, gradients=True)
    if site.has(Capability.OVERWRITE) or site.has(Capability.ACCUMULATE):
        life.probes = [replace(call, prefill=_PREFILL, accumulate=not site.has(Capability.OVERWRITE))]
    life.verify()
    if site.has(Capability.STEP):  # optimizers find weights, and keep their state, by name
        life.step()
    if site.has(Capability.SAVE):
        try:
            life.save()
        except Unsupported:  # a framework that saves no optimizer state can still save an untrained model
            life = Life(bench, trial, gradients=True)
            life.save()
        life = life.reloaded()
        life.verify()
        if site.has(Capability.STEP):
            life.step()


def _is_refusal(error: Raised, labels: Labels) -> bool:
    """The error speaks of names, or quotes one of them."""
    quoted = any(f"{mark}{label}{mark}" in str(error) for label in labels.values() for mark in "'\"`")
    return quoted or _ABOUT_NAMES.search(str(error).partition(": ")[2].partition("\n")[0]) is not None


def _shown(labels: Labels) -> str:
    pairs = [f"{name} named {label if len(label) < 20 else label[:8] + '...'!r}" for name, label in labels.items()]
    return ", ".join(pairs if len(pairs) <= 4 else [*pairs[:2], "and so on"])
