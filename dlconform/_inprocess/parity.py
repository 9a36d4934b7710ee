"""Compares a model on its own device with the same model on each of the others."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

from dlconform._compare.comparison import judge
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.divergence import Observation, diverging_backward, first_diverging
from dlconform._inprocess.errors import CodeRaised, users_code
from dlconform._inprocess.interface import ModelHandle
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._model.call import Run
from dlconform._model.mismatch import Mismatch


def check_parity(program: Program, collector: ResultCollector) -> None:
    assert program.handle
    others = [device for device in program.backend.devices() if device != program.device]
    if not others:
        return
    with without_dropout(program.handle) if program.is_random else contextlib.nullcontext():
        if replace(program).is_random:
            message = "the model draws random numbers even without dropout, and devices differ in those"
            for device in others:
                collector.add("parity", suite="device_parity", device=device, outcome="void", message=message)
            return
        home, errors = TrustedReference(program), {}
        for device in others:
            program.progress.stage(f"on {device}")
            try:
                with _moved(program, device) as there:
                    run = there.run()
            except CodeRaised as error:
                errors[device] = error
            else:
                _compare(program, home, device, run, collector)
    report_raising(errors, program.backend.devices(), "parity", collector, suite="device_parity")


def report_raising(
    errors: dict[str, CodeRaised], devices: list[str], variant: str, collector: ResultCollector, suite: str
) -> None:
    """Code may be written for one kind of device. It must then run on every one of `devices` that is of that kind."""
    for device, error in errors.items():
        add = functools.partial(collector.add, variant, suite=suite, device=device)
        alike = [each for each in devices if each not in errors and each.partition(":")[0] == device.partition(":")[0]]
        if alike:
            add(Mismatch("raised", f"it runs on {alike[0]}, but here it raised {error}"))
        else:
            add(outcome="unsupported", message=str(error))


@contextlib.contextmanager
def without_dropout(handle: ModelHandle) -> Iterator[None]:
    """For runs that cannot draw the same masks."""
    handle.dropout = False
    try:
        yield
    finally:
        handle.dropout = True


@contextlib.contextmanager
def _moved(program: Program, device: str) -> Iterator[Program]:
    assert program.handle
    with contextlib.ExitStack() as stack:
        with users_code():  # the device may lack the model's dtypes, or the memory
            moved = stack.enter_context(program.handle.moved(device))
        moved.dropout = program.handle.dropout
        yield replace(program, function=moved, handle=moved, device=device)


def _compare(program: Program, home: TrustedReference, device: str, run: Run, collector: ResultCollector) -> None:
    add = functools.partial(collector.add, "parity", suite="device_parity", device=device)
    comparison = judge(home, replace(run, inputs={}))
    if not comparison.mismatches:
        add()
        return
    with _moved(program, device) as there:
        observed = Observation.of(there, comparison.outputs_are_right)
    if comparison.outputs_are_right:
        call, mismatches = diverging_backward(home, observed), comparison.mismatches[::-1]
        remark = f"The output is the same{f', and the backward pass diverges in {call.label}' if call else ''}"
    else:
        call, mismatches = first_diverging(home, observed), comparison.mismatches
        remark = f"The first layer that diverges is {call.label}" if call else "No layer diverges before the output"
    add(first_of(mismatches, f", as on {program.device}. {remark}"), notes={"module": call.module} if call else {})
