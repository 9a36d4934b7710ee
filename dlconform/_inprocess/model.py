"""`check_model`."""

import contextlib
import time
from typing import Any

import numpy as np

from dlconform._compare.differences.gradients import GradientCheck
from dlconform._compare.differences.search import DirectionSearch, GradientComparison
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess import trees
from dlconform._inprocess.backends import backend_of, isolated
from dlconform._inprocess.causes import HARMLESS, CauseSearch
from dlconform._inprocess.errors import BadType, BadValue
from dlconform._inprocess.interface import InProcessBackend, ModelHandle
from dlconform._inprocess.layers import layer_outputs
from dlconform._inprocess.parity import check_parity
from dlconform._inprocess.program import Program, described, named_arguments, read_all, tensors_in
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._inprocess.weights import check_replicas, check_writes, stale_copy
from dlconform._model.call import Run
from dlconform._model.dtypes import is_float
from dlconform._model.errors import UsageError
from dlconform._model.mismatch import Cause, Mismatch
from dlconform._model.result import Result

SECONDS = 12.0
"""The time for checking each tensor along its own direction. The remaining tensors then share one."""


def check_model(model: Any, *inputs: Any) -> list[Result]:
    """Check that every parameter and input of `model` gets a gradient, and the right one, on every device present.

    The model's weights, buffers, gradients and mode are left as they were, and so is the random state.

    Args:
        model: A `torch.nn.Module`, a Keras model or a Gluon block.
        inputs: The arguments of one forward pass, exactly as the model gets them in use.

    Returns:
        One result for each check. A void one, such as that of a frozen parameter, also gives a warning.

    Raises:
        ConformanceError: A check failed. Its `results` say which and why, each with a `diagnosis`.
    """
    __tracebackhide__ = True
    what = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
    backend_name, backend = backend_of([model], f"check_model takes a model, not {what}; check_op takes a function.")
    if not inputs:
        raise BadType("check_model needs example inputs after the model")
    with isolated(backend), contextlib.ExitStack() as stack:
        try:
            handle = stack.enter_context(backend.open_handle(model, inputs))
            program, marked = _program(backend, handle, inputs)
            # The first pass fills a model's caches, and the second shows which attributes are state.
            *_, outputs = (program.forward() for _ in range(3))
        except UsageError:
            raise
        except Exception as error:
            raise BadValue(f"the model raised on the example inputs: {described(error)}") from error
        program = program.prepared(outputs)
        collector = ResultCollector(type(model).__name__, backend_name, program.device, program.dtype)
        _check(program, marked, collector)
    return collector.close()


def _program(backend: InProcessBackend, handle: ModelHandle, inputs: tuple[Any, ...]) -> tuple[Program, dict[str, Any]]:
    """The model as a program, and the inputs that the user has marked as needing a gradient."""
    arguments = named_arguments(handle, inputs)
    if set(arguments).intersection(handle.parameters):
        arguments = {f"example {name}": value for name, value in arguments.items()}
    tensors = tensors_in(backend, arguments)
    values = read_all(backend, tensors)
    if backend.takes_arrays:
        found = [trees.leaves(value, name, lambda x: isinstance(x, np.ndarray)) for name, value in arguments.items()]
        values.update({name: np.array(array) for some in found for name, array in some.items()})
    values.update({name: handle.read(name)[0] for name in handle.parameters})
    wrt = tuple(name for name, value in values.items() if is_float(value) and value.size and name not in handle.frozen)
    placed = next(iter({**tensors, **handle.leaves()}.values()), None)
    if not (wrt or handle.frozen):
        raise BadValue("there is nothing to differentiate: no parameter, and no floating-point input")
    device = backend.devices()[0] if placed is None else backend.device_of(placed)
    marked = {name: tensor for name, tensor in tensors.items() if backend.is_marked(tensor)}
    program = Program(
        backend=backend,
        function=handle,
        arguments=arguments,
        values=values,
        wrt=wrt,
        device=device,
        handle=handle,
        loaded=dict(values),
        deep=True,
    )
    return program, marked


def _check(program: Program, marked: dict[str, Any], collector: ResultCollector) -> None:
    handle = program.handle
    assert handle
    check_replicas(handle, collector)
    if collector.failed:  # there is no one model to check
        return
    lost = {name: cause for name, tensor in marked.items() if (cause := program.backend.lost_leaf(tensor))}
    for name, cause in lost.items():
        collector.add(f"leaf:{name}", Mismatch("missing-gradient", f"{name}.grad stays None"), cause=cause)
    for name, cause in handle.strays().items():
        collector.add(f"leaf:{name}", Mismatch("missing-gradient", f"{name} is never trained"), cause=cause)
    # A model that is frozen whole is a mistake, unless it is there to give an input's gradient.
    excused = bool(marked) or len(handle.frozen) < len(handle.parameters)
    for name in handle.frozen:
        cause = Cause("frozen", "it is frozen", f"{handle.thaw}, unless that is meant")
        mismatch = Mismatch("missing-gradient", f"d/d{name} is None")
        collector.add(f"d/d{name}", mismatch, cause=cause, outcome="void" if excused else "fail")
    try:
        plain = TrustedReference(program)
    except Exception as error:
        collector.add("plain", Mismatch("raised", f"the backward pass raised {described(error)}"))
        return
    if fault := _non_finite_output(program, plain.run) or first_of(plain.judge_second_run(program.run())):
        collector.add("plain", fault)
        return
    stale = check_writes(program, collector)
    _check_gradients(program, plain, [name for name in program.wrt if name not in stale], set(marked), collector)
    check_parity(program, collector)


def _non_finite_output(program: Program, run: Run) -> Mismatch | None:
    """Some infinite elements are allowed, since a mask may have set them."""
    for name, cotangent in program.cotangents.items():
        if np.isnan(run.outputs[name]).any() or (cotangent.size and not cotangent.any()):
            layers = layer_outputs(program).items()
            first = next((f", first in {layer}" for layer, y in layers if not np.isfinite(y).all()), "")
            return Mismatch("non-finite", f"{name} is NaN or infinite{first}")
    return None


def _check_gradients(
    program: Program, plain: TrustedReference, names: list[str], marked: set[str], collector: ResultCollector
) -> None:
    handle = program.handle
    assert handle
    gradients = GradientCheck(plain, lambda differences, name: DirectionSearch(differences, name).along_the_gradient())
    causes = CauseSearch(program, plain.run)
    flowing = [name for name in names if plain.gradient(name).any()]
    for name in (name for name in names if name not in flowing):
        cause = causes.cause(name, gradients.judge(name, look_for_kinks=False).mismatch is not None)
        missing = plain.run.gradients[name] is None
        mismatch = Mismatch(
            f"{'missing' if missing else 'zero'}-gradient", f"d/d{name} is {'None' if missing else 'all zeros'}"
        )
        # An input that nobody marked may be a mask or a label.
        wanted = name in marked or name in handle.parameters
        collector.add(
            f"d/d{name}", mismatch, cause=cause, outcome="fail" if wanted and cause.name not in HARMLESS else "void"
        )

    deadline, failures = time.monotonic() + SECONDS, 0
    for index, name in enumerate(flowing):
        if time.monotonic() > deadline and index:
            rest = flowing[index:]
            if failures:
                for other in rest:
                    collector.add(
                        f"d/d{other}", outcome="void", message=f"d/d{other} was not checked: others are wrong"
                    )
                return
            if resolution := gradients.differences.agrees_together(rest):
                for other in rest:
                    together = GradientComparison(
                        None, resolution, f"along one direction, with {len(rest) - 1} other tensors"
                    )
                    collector.add_gradient(other, together, gradients)
                return
            deadline = time.monotonic() + SECONDS
        comparison = gradients.judge(name, look_for_kinks=False)
        failures += comparison.mismatch is not None
        if comparison.mismatch and name in handle.parameters and (stale := stale_copy(program, name)):
            collector.add(f"write:{name}", stale[0], cause=stale[1], suite="weight_sync")
        else:
            collector.add_gradient(name, comparison, gradients)
