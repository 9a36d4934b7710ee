"""Writes that a framework should refuse."""

import numpy as np

from dlconform.adapter import Array, Route
from dlconform.testing import Cause, Event, Mismatch, Raised, Tensors, note

from ._model import Model

VICTIM = "fc1_w"


def is_refused(model: Model, values: Tensors, route: Route, what: str) -> bool:
    model.history = [Event(f"write:{route.name}", f"write {what} by {route.name}")]
    try:
        model.executor.write(values, route.name)
    except Raised:
        model.log("refusal", "it is refused")
        return True
    return False


def assert_refused(model: Model, values: Tensors, route: Route, what: str) -> None:
    if not is_refused(model, values, route, what):
        fail_as_taken(model, values)
    model.verify()


def fail_as_taken(model: Model, values: Tensors) -> None:
    if VICTIM not in values:
        causes = (Cause("unknown-name-taken", ""),)
        model.fail([Mismatch("stale-weights", "no error is raised, and no weight has that name", causes=causes)])
    right = model.weights[VICTIM]
    causes = (Cause("same-size-taken" if values[VICTIM].size == right.size else "other-size-taken", ""),)
    model.fail([Mismatch("wrong-shape", f"no error is raised, and its shape is {right.shape}", causes=causes)])


def write_one_row(model: Model, value: Array, route: Route) -> None:
    if not is_refused(model, {VICTIM: value[:1]}, route, f"one row as {VICTIM}"):
        model.record({VICTIM: np.broadcast_to(value[:1], value.shape)}, route.reach)
        note(f"one row by {route.name}", "is broadcast")
    model.verify()
