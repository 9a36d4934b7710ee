"""Names the tensors that are to blame where a replica follows every tensor, and still computes something else."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dlconform._inprocess.errors import CallRaised
from dlconform._inprocess.sync import draws, rows
from dlconform._inprocess.sync.pair import Push, is_finite
from dlconform._inprocess.sync.probes import Probes, Response
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause

_MOST_SUSPECTS = 8
TIE = Cause(
    "broken-tie",
    "the source uses it in several places, and the replica takes it right in only some of them",
    "Tie them in the replica too, or push it to each: named_parameters() gives a tied tensor once",
)
_SWAPPED = Cause(
    "swapped",
    "the replica is right only while it equals the other tensors of its shape, so it lands in the place of one",
    "Check the order in which fused tensors are joined, and the map of names",
)
_TRANSPOSED = Cause(
    "transposed",
    "the replica is right only while it is symmetric",
    "Check which axis is the input's on each side",
)
_REORDERED = Cause(
    "reordered",
    "the replica is right only while all its rows are equal, so they land in the wrong places",
    "Check the order of fused tensors, heads and shards, and the layout that rotary embeddings expect",
)
_MISPLACED = Cause(
    "misplaced",
    "a large change of it alone makes the replica differ",
    "Check the order in which fused tensors are joined, and that every part and every copy of it is written",
)
_PARTLY = Cause(
    "partly",
    "the replica is right only while it has its first values",
    "Check that every part and every copy of it is written, and how it is folded, merged or scaled",
)
_UNLIKE = Cause(
    "unlike",
    "of all tensors, the replica follows a change of this one least faithfully",
    "Check how it is converted. If the replica's arithmetic differs on purpose, allow for that with rtol=",
)


class Blame(NamedTuple):
    names: list[str]
    cause: Cause


def blamed(probes: Probes, responses: Mapping[str, Response], first: Push) -> Blame:
    """For a replica that is wrong at the probes' base. `first` is the push of the user's own weights."""
    if tied := [name for name in responses if _is_half_tied(probes, name)]:
        return Blame(tied, TIE)
    values = probes.base.values
    errors = sorted(responses, key=lambda name: -responses[name].error)
    worst = [name for name in errors if responses[name].error >= responses[errors[0]].error / 2]
    for cause, neutral in ((_SWAPPED, _alike(values)), (_TRANSPOSED, _symmetric(values)), (_PARTLY, first.values)):
        # Neutral weights may also hide a fault by silencing its layer, and any tensor that wakes it would be named.
        names = _breaking(probes, neutral)
        if len(names) > (cause is _SWAPPED) and not set(names).isdisjoint(worst):
            return Blame(names, cause)
    if names := _reordered(probes, worst):
        return Blame(names, _REORDERED)
    return Blame(worst[:_MOST_SUSPECTS], _UNLIKE)


def wrong_alone(responses: Mapping[str, Response]) -> Iterator[tuple[Blame, Push]]:
    """For a replica that is right at the base: the tensors whose larger changes bring out a fault."""
    found = dict(_least_faithful(responses))
    originals = {name: responses[name].probes.base.values[name] for name in found}
    for name, push in found.items():
        others = {other: each for other, each in originals.items() if each.shape != originals[name].shape}
        alike = {other: each for other, each in _alike(others).items() if each is not others[other]}
        # A larger norm before two swapped tensors brings their fault out too, but not once they are equal.
        if not alike or not _is_right(responses[name].probes, push.values | alike):
            yield Blame([name], _MISPLACED), push


def _least_faithful(responses: Mapping[str, Response]) -> Iterator[tuple[str, Push]]:
    """A change of any tensor near a faulty one may bring the fault out, but its response is much less wrong."""
    worst = 0.0
    for name in sorted((name for name in responses if not responses[name].agrees), key=lambda x: -responses[x].error):
        response = responses[name]
        if response.error < worst / 2:
            return
        if (push := response.again()).mismatch(response.probes.base.noise):
            worst = max(worst, response.error)
            yield name, push


def _is_half_tied(probes: Probes, name: str) -> bool:
    """An embedding that is also the head: the rows of other tokens reach the head alone."""
    base = probes.base
    table = base.values[name]
    is_head = table.ndim == 2 and any(each.shape[-1:] == table.shape[:1] for each in base.expected.values())
    for tokens in rows.token_inputs(base.pair.inputs).values() if is_head else ():
        if (used := rows.rows_of(tokens, table)) is not None:
            halves = [probes.response(name, each) for each in (used, ~used)]
            if all(halves) and any(each and each.is_missing for each in halves):
                return True
    return False


def _is_right(probes: Probes, values: Tensors) -> bool:
    with contextlib.suppress(CallRaised):
        push = probes.base.pair.settled(values, probes.base.inputs)
        return is_finite(push.expected) and not push.mismatch()
    return False


def _breaking(probes: Probes, neutral: Tensors) -> list[str]:
    """If the replica is right at the `neutral` weights, the tensors whose own values make it wrong."""
    values = probes.base.values

    def bisected(names: Sequence[str]) -> list[str]:
        if _is_right(probes, neutral | {name: values[name] for name in names}):
            return []
        half = len(names) // 2
        return bisected(names[:half]) + bisected(names[half:]) if half else list(names)

    changed = [name for name in values if neutral[name] is not values[name]]
    return bisected(changed) if changed and _is_right(probes, neutral) else []


def _alike(values: Tensors) -> Tensors:
    """One set of values for all tensors of a shape. It is none of their own, so that each differs from it."""
    kinds: dict[object, list[str]] = {}
    for name, each in values.items():
        kinds.setdefault((each.shape, each.dtype, draws.sign_of(each)), []).append(name)
    rng, alike = np.random.default_rng(0), dict(values)
    for names in (names for names in kinds.values() if len(names) > 1 and is_float(values[names[0]])):
        common = draws.redrawn(draws.redrawn(values[names[0]], rng), rng)
        alike.update({name: stored_like(common, values[name]) for name in names})
    return alike


def _symmetric(values: Tensors) -> Tensors:
    def mirrored(each: Array) -> Array:
        return stored_like(np.triu(each) + np.triu(each, 1).swapaxes(-1, -2), each)

    square = [name for name, x in values.items() if is_float(x) and x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1]
    return values | {name: mirrored(values[name]) for name in square}


def _reordered(probes: Probes, suspects: Sequence[str]) -> list[str]:
    """The fewest suspects whose rows must all be equal for the replica to be right."""
    values = probes.base.values
    matrices = [name for name in suspects if values[name].ndim > 1 and is_float(values[name])]
    # Rows are as long in the parts of a fused tensor, and those must be equal to each other too.
    first = {values[name].shape[1:]: values[name][0] for name in reversed(matrices)}
    flat = {
        name: stored_like(np.broadcast_to(first[values[name].shape[1:]], values[name].shape), values[name])
        for name in matrices
    }
    if not flat or not _is_right(probes, values | flat):
        return []
    # Equal rows in a later tensor may hide a fault before it, so those are let go first.
    for name in reversed([name for name in values if name in flat]):
        rest = {other: each for other, each in flat.items() if other != name}
        flat = rest if rest and _is_right(probes, values | rest) else flat
    return list(flat)
