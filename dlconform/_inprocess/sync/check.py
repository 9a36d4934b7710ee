"""`check_sync`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from dlconform._compare.function import coarsest
from dlconform._inprocess import trees
from dlconform._inprocess.backends import backend_of, isolated
from dlconform._inprocess.contents import held_by
from dlconform._inprocess.errors import BadType, BadValue, CallRaised
from dlconform._inprocess.intent import Globs, Names, require_callable
from dlconform._inprocess.interface import InProcessBackend
from dlconform._inprocess.program import Arguments, read_all, same
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.results import ResultCollector, Results
from dlconform._inprocess.state import Snapshot
from dlconform._inprocess.sync.arrival import Arrivals
from dlconform._inprocess.sync.bystanders import in_use
from dlconform._inprocess.sync.outputs import paired
from dlconform._inprocess.sync.pair import Pair, Push, is_finite
from dlconform._inprocess.sync.rounds import Rounds
from dlconform._inprocess.sync.source import Weight, by_name, models_in, put_back, weights_of
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of
from dlconform._model.mismatch import Mismatch

_NO_WEIGHTS = "source must be a model, or a callable that holds its weights, such as lambda x: apply(params, x)"


def check_sync(
    source: Any,
    replica: Callable[..., Any],
    sync: Callable[[], object],
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    ignore: Names = (),
    rtol: float = 0.0,
) -> Results:
    """Check that `sync()` makes `replica` compute as `source` does, and name the tensors that do not arrive.

    It changes the source's weights and buffers, calls `sync`, and compares what both compute in inference mode. At the
    end, also after an error, `source` is restored and `sync` is called once more.

    Args:
        source: A PyTorch, Keras, Flax or Equinox model, or a callable that holds one or a pytree of weights.
        replica: Any callable that takes the same inputs. Its weights may be named, fused and typed differently.
        sync: The code that pushes the weights. It is called at least twice for each tensor.
        inputs: The arguments of one forward pass.
        kwargs: The keyword arguments of that pass.
        ignore: Globs on the names of tensors that are left as they are, such as constants that are never pushed.
        rtol: A share of the largest output by which the replica may differ, beyond its measured rounding noise.

    Returns:
        One result for each check. A void one, such as that of a tensor which the inputs do not reach, also warns.

    Raises:
        ConformanceError: A check failed. Its `results` say which and why, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    if not callable(source):
        raise BadType(f"{_NO_WEIGHTS}, but is a {type(source).__name__}")
    require_callable("replica", replica)
    require_callable("sync", sync, ())
    if replica is source:
        raise BadValue("replica is source itself, so there is nothing to check")
    if not inputs and not kwargs:
        raise BadType("check_sync needs example inputs after sync")
    if not isinstance(rtol, Real) or not 0 <= rtol < 1:
        raise BadValue(f"rtol must be a number from 0 to below 1, not {rtol!r}")
    ignored = Globs("ignore", ignore)
    backend_name, backend = backend_of([each.value for each in held_by(source)], f"{_NO_WEIGHTS}.", look_inside=True)
    subject = "source" if inspect.isroutine(source) or isinstance(source, functools.partial) else type(source).__name__
    access = backend.state_access()
    source, inputs = access.applied(source, inputs)
    with trees.unpacking(backend.unpack):
        models = {"source": models_in(backend, access, source), "replica": models_in(backend, access, replica)}
    with isolated(backend), Progress(subject) as progress:
        arguments = Arguments.of(None, inputs, kwargs)
        values, state = _inputs(backend, arguments), arguments.snapshot(backend)
        pair = Pair(backend, access, source, replica, sync, models, arguments, values, state, progress, float(rtol))
        collector = ResultCollector(subject, backend_name, _device(pair), suite="weight_sync")
        with _restored(pair, collector) as weights:
            first = _first_push(pair, weights, ignored)
            collector.dtype = coarsest(dtype_of(each) for each in first.values.values())
            try:
                _check(pair, first, collector)
            except CallRaised as error:
                collector.add("push", Mismatch("raised", f"after the weights had changed, {error.name} raised {error}"))
    return collector.close()


def _inputs(backend: InProcessBackend, arguments: Arguments) -> Tensors:
    arrays = arguments.leaves(lambda leaf: isinstance(leaf, np.ndarray))
    return read_all(backend, arguments.leaves(backend.is_tensor)) | {name: x.copy() for name, x in arrays.items()}


def _device(pair: Pair) -> str:
    tensor = next(iter(pair.arguments.leaves(pair.backend.is_tensor).values()), None)
    return pair.backend.devices()[0] if tensor is None else pair.backend.device_of(tensor)


@contextlib.contextmanager
def _restored(pair: Pair, collector: ResultCollector) -> Iterator[list[Weight]]:
    """The source's weights. Afterwards they are as they were, and the replica has them if `sync` works."""
    weights = weights_of(pair.backend, pair.access, pair.source)
    if not weights:
        raise BadValue(f"{_NO_WEIGHTS}. It has no weights, or has yet to make them in a first call")
    models = Snapshot(pair.backend, pair.models["source"], lambda value: value is pair.replica)
    with contextlib.ExitStack() as undo:
        for generator in pair.access.random_states().values():
            undo.callback(generator.set, generator.get())
        undo.callback(pair.state.restore)
        undo.callback(models.restore)  # sync may have written to them again
        undo.callback(_last_sync, pair, collector)
        undo.callback(put_back, weights)
        undo.callback(models.restore)
        yield weights


def _last_sync(pair: Pair, collector: ResultCollector) -> None:
    try:
        for _ in range(1 + pair.settles):
            pair.synchronize()
    except CallRaised as error:
        collector.add_once("push", Mismatch("raised", f"with the source restored, sync raised {error}"))


def _first_push(pair: Pair, weights: list[Weight], ignored: Globs) -> Push:
    """Also settles which weights and outputs are checked."""
    try:
        expected = pair.expected({})
        if not is_finite(expected):
            raise BadValue("source gives NaN or infinity on the example inputs")
        # Seeding is slow in some frameworks.
        pair.seeded = False
        pair.seeded = not all(same(expected, pair.expected({})) for _ in range(2))
        weights = in_use(pair, weights)
        named = by_name(weights)
        ignored.require_matches([name for each in weights for name in each.names])
        pair.weights = {name: each for name, each in named.items() if not any(map(ignored.match, each.names))}
        if not pair.weights:
            raise BadValue("ignore leaves no tensor to check")
        pair.synchronize()
        actual = pair.actual()
        pair.outputs = paired(expected, actual)
        values = {name: each.original for name, each in pair.weights.items()}
        return Push(pair, values, None, {x: expected[x] for x in pair.outputs}, pair.renamed(actual))
    except CallRaised as error:
        where = "" if error.name == "sync" else " on the example inputs"
        raise BadValue(f"{error.name} raised{where}: {error}") from error.error


def _check(pair: Pair, first: Push, collector: ResultCollector) -> None:
    rounds = Rounds(pair, collector, first)
    arrivals = Arrivals(pair, collector, rounds.bases)
    rounds.run()
    if rounds.explained:
        return
    pushes = rounds.compare()
    anything_wrong = collector.failed or any(pushes.values())
    arrivals.probe()
    if not arrivals.responses and not (anything_wrong and rounds.source_moves):
        complaint = "no change of a weight moves the source's output by more than the replica's noise"
        raise BadValue(f"{complaint}. Does source compute with a compiled or cached copy?")
    arrivals.explain(rounds.wrong, first)
    arrivals.report(anything_wrong)
    for variant, mismatch in pushes.items():  # after the tensors, whose results say more
        collector.add(variant, mismatch)
