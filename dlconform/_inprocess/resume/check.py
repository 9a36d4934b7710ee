"""`check_resume`."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from dlconform._compare.function import coarsest
from dlconform._inprocess.backends import backend_of, isolated, random_states_kept
from dlconform._inprocess.errors import BadType, BadValue, CallRaised, called
from dlconform._inprocess.intent import Globs, Names, require_callable
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.results import ResultCollector, Results
from dlconform._inprocess.resume.faults import Stop
from dlconform._inprocess.resume.repeats import Repeats
from dlconform._inprocess.resume.training import Training, prefixes
from dlconform._model.dtypes import dtype_of
from dlconform._model.mismatch import Mismatch

_SUBJECT = "training"


def check_resume(
    build: Callable[[], Any],
    step: Callable[[Any, int], Any],
    save: Callable[[Any], Any],
    load: Callable[[Any, Any], Any],
    *,
    steps: int = 6,
    save_at: int | Iterable[int] | None = None,
    ignore: Names = (),
) -> Results:
    """Check that training which was saved and loaded goes on as if it had never stopped, and name what was lost.

    It also checks that saving changes nothing, and that what was saved does not follow later steps. The random states
    of the process are left as they were.

    Args:
        build: Makes a new state: any nest of models, optimizers, schedulers, generators and numbers.
        step: `step(state, i)` takes step `i`, counted from 0. It works in place, or returns the new state.
        save: `save(state)` returns anything, such as a dictionary, bytes or a path.
        load: `load(state, saved)` loads that into a new state. It works in place, or returns the new state.
        steps: How many steps each run takes in all.
        save_at: After how many steps to save. By default both halfway and before the first.
        ignore: Globs on the paths of state that need not survive, such as a log.

    Returns:
        One result for each check. A void one, as for steps that never repeat, also gives a warning.

    Raises:
        ConformanceError: A check failed. Its `results` say which and why, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    require_callable("build", build, ())
    require_callable("step", step, ("state", "i"))
    require_callable("save", save, ("state",))
    require_callable("load", load, ("state", "saved"))
    stops, ignored = _stops(steps, save_at), Globs("ignore", ignore)
    try:
        with random_states_kept():
            complaint = "build must return the state, which holds a model or tensors."
            built = called("build", build)
            backend_name, backend = backend_of([built], complaint, look_inside=True)
        with isolated(backend), Progress(_SUBJECT) as progress, contextlib.ExitStack() as undo:
            training = Training(backend, build, step, save, load, steps, stops, ignored, progress)
            undo.callback(training.reset_random)
            training.refuse_shared(built)
            del built
            repeats = _straight(training)
            dtype = coarsest(dtype_of(x.values) for x in repeats.first.last.values() if x.kind == "tensor")
            collector = ResultCollector(_SUBJECT, backend_name, backend.devices()[0], dtype, "weight_sync")
            for at in stops:
                progress.stage(f"saving at step {at}")
                _check(Stop(training, repeats, collector, at), optional=save_at is None and at == 0)
    except CallRaised as error:
        raise BadValue(f"{error.name} raised: {error}") from error.error
    return collector.close()


def _stops(steps: int, save_at: int | Iterable[int] | None) -> list[int]:
    if type(steps) is not int or steps < 2:
        raise BadValue(f"steps must be an integer of 2 or more, not {steps!r}")
    if save_at is None:
        return [steps // 2, 0]
    stops = list(save_at) if isinstance(save_at, Iterable) else [save_at]
    if not all(type(each) is int for each in stops):
        raise BadType(f"save_at takes numbers of steps as integers, not {save_at!r}")
    if not stops or not all(0 <= each < steps for each in stops):
        raise BadValue(f"save_at must lie from 0 to {steps - 1}, so that a step follows, not {save_at!r}")
    return list(dict.fromkeys(stops))


def _straight(training: Training) -> Repeats:
    repeats = Repeats(training, training.straight())
    holders = (each for path in training.names for each in prefixes(path))
    training.ignored.require_matches(dict.fromkeys([*training.names.values(), *training.names, *holders]))
    if not any(item.kind == "tensor" and path in repeats.trained for path, item in repeats.first.last.items()):
        raise BadValue(
            "the steps change no tensor in the state. step must work in place, or return the new state alone"
        )
    return repeats


def _check(stop: Stop, optional: bool) -> None:
    """`optional`: code need not be able to save or load a state that has taken no step."""
    try:
        stop.check()
    except CallRaised as error:
        variant, statement = f"load@{stop.at}", f"with a save at step {stop.at}, {error.name} raised {error}"
        if optional and error.name in ("save", "load"):
            stop.collector.add(variant, outcome="unsupported", message=statement)
        elif error.name == "save":
            raise
        else:
            stop.collector.add(variant, Mismatch("raised", statement))
