"""The weights and buffers of a source, written to where the user's own code will find them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.contents import Entry, Put, contents, held_by, joined
from dlconform._inprocess.errors import BadValue
from dlconform._inprocess.interface import InProcessBackend
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array


@dataclass
class Weight:
    access: StateAccess
    leaf: Any
    """The user's tensor or variable."""
    original: Array
    owner: str
    """The model or pytree that it is in."""
    names: list[str] = field(default_factory=list)
    """A tied one has several."""
    put: Put | None = None
    """For an immutable tensor, what replaces it in its container."""
    rebinds: Put | None = None
    """Or replaces the containers on the way to it too."""
    in_place: bool = False
    """Which of the two is used."""

    def __post_init__(self) -> None:
        self._current = self.leaf
        self.held: Array | None = self.original
        """The values that it is known to hold."""

    def read(self) -> Array | None:
        return self._current.copy() if isinstance(self._current, np.ndarray) else self.access.read(self._current)

    def write(self, values: Array) -> None:
        if values is self.held:
            return
        self.held = None
        if self.put and self.rebinds:
            make = np.array if isinstance(self.leaf, np.ndarray) else functools.partial(self.access.like, self.leaf)
            self._current = self.leaf if values is self.original else make(values)
            (self.put if self.in_place else self.rebinds)(self._current)
        else:
            self.access.assign(self.leaf, values)
        self.held = values


def put_back(weights: Iterable[Weight]) -> None:
    """By a write, which code that watches a tensor's version sees."""
    for weight in weights:
        weight.held = None
        weight.write(weight.original)


def models_in(backend: InProcessBackend, access: StateAccess, function: Any) -> list[Any]:
    found = contents(access, held_by(function), backend.is_model, into_models=False)
    return [entry.value for entry in found if access.weights(entry.value) is not None]


def weights_of(backend: InProcessBackend, access: StateAccess, source: Any) -> list[Weight]:
    """Those of the models that `source` holds. If it holds none, every array that it holds."""
    found = list(contents(access, held_by(source), backend.is_model, into_models=False))
    models = [(entry.path, held) for entry in found if (held := access.weights(entry.value)) is not None]
    entries = [Entry(joined(path, name), leaf, owner=path) for path, held in models for name, leaf in held.items()]
    if not models:
        arrays = [each for each in found if isinstance(each.value, np.ndarray) or access.is_leaf(each.value)]
        # The attributes of an Equinox module are one model, where those of a trainer may be several.
        entries = [each._replace(owner="") if backend.is_model(source) else each for each in arrays]
    rebinding = {x.path: x.put for x in contents(access, held_by(source), backend.is_model, False, rebinding=True)}
    weights: dict[int, Weight] = {}
    for at, entry in enumerate(entries):
        leaf, is_numpys = entry.value, isinstance(entry.value, np.ndarray)
        if not is_numpys and access.is_random(leaf):
            continue
        in_place = not is_numpys and access.is_mutable(leaf)
        if not in_place and entry.put is None:
            raise BadValue(f"{entry.path} cannot be replaced where source holds it. Keep it in a dict or an object")
        # Immutable arrays that start as one object, as biases of zeros may, part at the first step of training.
        key = id(leaf) if in_place else -at
        if key not in weights:
            if (values := leaf.copy() if is_numpys else access.read(leaf)) is None:
                raise BadValue(f"{entry.path} holds no values yet. Run or load source first")
            weights[key] = Weight(access, leaf, values, entry.owner)
        weights[key].names.append(entry.path)
        if not in_place:
            weights[key].put, weights[key].rebinds = entry.put, rebinding[entry.path]
    return [each for each in weights.values() if _is_state(each.original)]


def by_name(weights: list[Weight]) -> dict[str, Weight]:
    """If all are in one model or pytree, their names are those within it."""
    owners = {each.owner for each in weights}
    for weight in weights if len(owners) == 1 else ():
        weight.names = [name.removeprefix(weight.owner).lstrip(".") or name for name in weight.names]
    return {each.names[0]: each for each in weights}


def _is_state(values: Array) -> bool:
    """Causal masks and tables of positions are constants. A count, as of batches, has no other values to try."""
    if not values.size or values.dtype.kind not in "fiub" or _is_causal_mask(values):
        return False
    if is_float(values):
        return True
    steps = np.diff(values.ravel().astype(np.int64))
    return bool(steps.any() and (steps != 1).any())


def _is_causal_mask(values: Array) -> bool:
    if values.ndim < 2 or min(values.shape[-2:]) < 3:
        return False
    below, above = values[..., -1, 0].flat[0], values[..., 0, -1].flat[0]
    if below == above or values[..., 0, 0].flat[0] not in (below, above):
        return False
    lower = np.ones(values.shape[-2:], bool)
    return any(np.all(values == np.where(np.tril(lower, k), below, above)) for k in (0, -1))
