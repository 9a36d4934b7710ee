"""`check_model`."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlconform._compare.function import coarsest
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.against import check_against
from dlconform._inprocess.backends import backend_of, isolated
from dlconform._inprocess.errors import BadType, BadValue, CodeRaised
from dlconform._inprocess.intent import Globs, Names
from dlconform._inprocess.interface import InProcessBackend, ModelHandle
from dlconform._inprocess.layers import Trace
from dlconform._inprocess.model_gradients import ModelGradients
from dlconform._inprocess.parity import check_parity
from dlconform._inprocess.program import Arguments, Program, no_output_to_differentiate, read_all, same
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.ranks import check_ranks
from dlconform._inprocess.results import ResultCollector, Results, first_of
from dlconform._inprocess.state import Snapshot
from dlconform._inprocess.variants import check_without_gradients
from dlconform._inprocess.weights import check_optimizers, check_replicas, check_writes
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, is_float
from dlconform._model.mismatch import Cause, Mismatch


def check_model(
    model: Any,
    *inputs: Any,
    against: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    ignore: Names = (),
    optimizer: Any = None,
    surrogate: Names = (),
) -> Results:
    """Check that every parameter and input of `model` gets a gradient, and the right one, on every device present.

    The model's weights, buffers, gradients and mode are left as they were, and so are the inputs and the random state.

    Under torchrun, every rank calls this with its DDP, FSDP2 or DTensor model, and gets the same results.

    Args:
        model: A `torch.nn.Module`, a Keras model, a Flax or Equinox module, or a Gluon block.
        inputs: The arguments of one forward pass, exactly as the model gets them in use.
        against: A trusted model with the same weights, such as the plain one for a compiled one. Outputs, gradients
            and what is left in the inputs must agree.
        kwargs: The keyword arguments of that pass.
        ignore: Globs on the names of parameters and inputs that are not to be checked.
        optimizer: One optimizer or several, which must hold exactly the model's trainable parameters.
        surrogate: Globs on the names of modules or parameters whose gradient is not the derivative on purpose.

    Returns:
        One result for each check. A void one, such as that of a frozen parameter, also gives a warning.

    Raises:
        ConformanceError: A check failed. Its `results` say which and why, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    backend_name, backend = _backend_of(model, "check_model takes a model, not {}; check_op takes a function.")
    if against is not None and _backend_of(against, "against must be a model, not {}.")[0] != backend_name:
        raise BadType(f"against must be a model of the same framework, {backend_name}")
    backend = backend.for_model(model)
    if not inputs and not kwargs:
        raise BadType("check_model needs example inputs after the model")
    ignored, surrogates, subject = Globs("ignore", ignore), Globs("surrogate", surrogate), type(model).__name__
    with isolated(backend), Progress(subject) as progress, contextlib.ExitStack() as stack:
        against = against if against is None else backend.with_weights(against, inputs)[0]
        model, rest = backend.with_weights(model, inputs)
        arguments = Arguments.of(None, rest, kwargs)
        state = arguments.snapshot(backend)
        stack.callback(state.restore)
        handles = [_opened(backend, each, arguments, state, stack) for each in (model, against) if each is not None]
        handle, weights = handles[0], [{name: each.read(name)[0] for name in each.parameters} for each in handles]
        collector = ResultCollector(subject, backend_name, _device(backend, handle, arguments))
        check_replicas(handle, collector)
        if collector.failed:  # there is no one model to run
            collector.dtype = coarsest(map(dtype_of, weights[0].values()))
        else:
            program = Program(
                backend=backend,
                function=handle,
                handle=handle,
                arguments=arguments.apart_from(handle.parameters),
                values=weights[0],
                wrt=(),
                device=collector.device,
                progress=progress,
                state=state,
                deep=True,
            )
            program = _prepared(program, backend.takes_arrays(model), ignored, against is not None)
            if surrogates:
                surrogates.require_matches([*program.values, *(call.module for call in Trace(program).calls)])
            collector.dtype = program.dtype
            if optimizer is not None:
                optimizers = optimizer if type(optimizer) in (list, tuple) else [optimizer]
                check_optimizers(handle, optimizers, list(filter(ignored.match, handle.parameters)), collector)
            trusted = (handles[1], weights[1]) if against is not None else None
            try:
                _check(program, trusted, ignored, surrogates, collector)
            except CodeRaised as error:
                collector.add("plain", Mismatch("raised", f"in a later pass, the model raised {error}"))
    return collector.close()


def _backend_of(model: Any, complaint: str) -> tuple[str, InProcessBackend]:
    what = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
    name, backend = backend_of([model], complaint.format(what))
    if not backend.is_model(model):
        raise BadType(complaint.format(what))
    return name, backend


def _opened(
    backend: InProcessBackend, model: Any, arguments: Arguments, state: Snapshot, stack: contextlib.ExitStack
) -> ModelHandle:
    try:
        return stack.enter_context(backend.open_handle(model, list(arguments.positional.values()), arguments.keywords))
    except CodeRaised as error:
        raise BadValue(f"the model raised on the example inputs: {error}") from error.error
    finally:
        state.restore()


def _device(backend: InProcessBackend, handle: ModelHandle, arguments: Arguments) -> str:
    placed = next(iter({**arguments.leaves(backend.is_tensor), **handle.leaves()}.values()), None)
    return backend.devices()[0] if placed is None else backend.device_of(placed)


def _prepared(program: Program, takes_arrays: bool, ignored: Globs, has_trusted: bool) -> Program:
    """With its inputs and cotangents. It differentiates what a step of training would."""
    backend, handle = program.backend, program.handle
    assert handle
    tensors = program.arguments.leaves(backend.is_tensor)
    inputs = read_all(backend, tensors)
    if takes_arrays:
        arrays = program.arguments.leaves(lambda leaf: isinstance(leaf, np.ndarray))
        inputs.update({name: np.array(array) for name, array in arrays.items()})
    values = inputs | program.values
    ignored.require_matches([*values, *handle.strays()])
    floats = [name for name, value in values.items() if is_float(value) and value.size]
    if not floats and not has_trusted:
        raise BadValue("there is nothing to differentiate: no parameter, and no floating-point input")
    unmarked = [name for name, tensor in tensors.items() if backend.has_marks and not backend.is_marked(tensor)]
    wrt = tuple(name for name in floats if name not in (*handle.frozen, *unmarked) and not ignored.match(name))
    program = replace(program, values=values, wrt=wrt, writable=tensors)
    try:
        outputs = program.forward()
        program = program.with_arithmetic().prepared(outputs)
        first = program.forward()
        handle.keep_caches(lambda: same(first, program.forward()))
    except CodeRaised as error:
        raise BadValue(f"the model raised on the example inputs: {error}") from error.error
    if not program.cotangents and not has_trusted:
        raise no_output_to_differentiate(outputs)
    return program


def _check(
    program: Program,
    trusted: tuple[ModelHandle, Tensors] | None,
    ignored: Globs,
    surrogates: Globs,
    collector: ResultCollector,
) -> None:
    backend, handle = program.backend, program.handle
    assert handle
    marked = {name: tensor for name, tensor in program.writable.items() if backend.is_marked(tensor)}
    _check_leaves(program, marked, ignored, collector)
    try:
        if not check_ranks(program, collector):
            return
        plain = TrustedReference(program)
    except CodeRaised as error:
        collector.add("plain", Mismatch("raised", f"the backward pass raised {error}"))
        return
    if fault := _non_finite_output(program, plain.run) or first_of(plain.judge_second_run(program.run())):
        collector.add("plain", fault)
        return
    check_without_gradients(plain, collector)
    program.progress.stage("writing new weights")
    done = check_writes(program, [name for name in handle.parameters if not ignored.match(name)], collector)

    def check_gradients(plain: TrustedReference, wanted: Collection[str]) -> None:
        assert isinstance(plain.function, Program)
        names = [name for name in plain.function.wrt if name not in done]
        done.update(names)
        compared = check_against(plain.function, *trusted, names, collector) if trusted else set()
        ModelGradients(plain, collector, wanted, surrogates).check([name for name in names if name not in compared])

    check_gradients(plain, {*marked, *handle.parameters})
    others = [name for name in program.writable if name not in program.wrt and not ignored.match(name)]
    if unmarked := _with_marked(program, others, collector):
        check_gradients(unmarked, ())
        program = replace(program, wrt=unmarked.function.wrt)
    check_parity(program, collector)


def _check_leaves(program: Program, marked: Mapping[str, Any], ignored: Globs, collector: ResultCollector) -> None:
    handle = program.handle
    assert handle
    lost = {name: cause for name, tensor in marked.items() if (cause := program.backend.lost_leaf(tensor))}
    for causes, fault in ((lost, "{}.grad stays None"), (handle.strays(), "{} is never trained")):
        for name in (name for name in causes if not ignored.match(name)):
            collector.add(f"leaf:{name}", Mismatch("missing-gradient", fault.format(name)), cause=causes[name])
    frozen = Cause("frozen", "it is frozen", f"{handle.thaw}, or name it in ignore= if that is meant")
    for name in (name for name in handle.frozen if not ignored.match(name)):
        collector.add(f"d/d{name}", Mismatch("missing-gradient", f"d/d{name} is None"), cause=frozen, outcome="void")


def _with_marked(program: Program, names: Sequence[str], collector: ResultCollector) -> TrustedReference | None:
    """A run for the gradients that unmarked inputs would get inside a larger model, if those can be judged."""
    names = [name for name in names if is_float(program.values[name]) and program.values[name].size]
    if not names or not program.cotangents:
        return None
    if modules := [each.notes["module"] for each in collector.results if each.variant.startswith("backward:")]:
        for name in names:
            collector.add_unjudged(name, modules)
        return None
    try:
        return TrustedReference(replace(program, wrt=(*names, *program.wrt)))
    except CodeRaised as error:
        for name in names:
            collector.add(f"d/d{name}", outcome="unsupported", message=f"with {name} marked, the model raised {error}")
        return None


def _non_finite_output(program: Program, run: Run) -> Mismatch | None:
    """Some infinite elements are allowed, since a mask may have set them."""
    for name, cotangent in program.cotangents.items():
        if np.isnan(run.outputs[name]).any() or (cotangent.size and not cotangent.any()):
            layers = Trace(program).layer_outputs().items()
            first = next((f", first in {layer}" for layer, y in layers if not np.isfinite(y).all()), "")
            return Mismatch("non-finite", f"{name} is NaN or infinite{first}")
    return None
