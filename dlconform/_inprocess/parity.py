"""Compares a model on its own device with the same model on each of the others."""

import contextlib
import functools
from dataclasses import replace

from dlconform._compare.comparison import compare, judge
from dlconform._compare.function import wide
from dlconform._compare.jitter import largest_change
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.layers import layer_outputs
from dlconform._inprocess.program import Program, described, same
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.mismatch import Mismatch


def check_parity(program: Program, collector: ResultCollector) -> None:
    handle = program.handle
    assert handle
    others = [device for device in program.backend.devices() if device != program.device]
    if not others:
        return
    with handle.without_dropout() if program.is_random() else contextlib.nullcontext():
        home = None if program.is_random() else TrustedReference(program)
        for device in others:
            add = functools.partial(collector.add, "parity", suite="device_parity", device=device)
            if home is None:
                add(
                    outcome="void",
                    message="the model draws random numbers even without dropout, and devices differ in those",
                )
                continue
            try:
                with handle.moved(device) as moved:
                    there = replace(program, function=moved, handle=moved, device=device, loaded={})
                    run = there.run()
                    layers = layer_outputs(there) if not same(run.outputs, home.run.outputs) else {}
            except Exception as error:
                add(outcome="unsupported", message=described(error))
                continue
            finally:
                program.loaded.clear()  # both devices may share one handle
            add(_difference(program, home, run, layers))


def _difference(program: Program, home: TrustedReference, run: Run, layers: Tensors) -> Mismatch | None:
    comparison = judge(home, replace(run, inputs={}))
    if comparison.outputs_are_right:
        remark = "The output is the same, and so are the gradients of the parameters after it"
        return first_of(comparison.mismatches[::-1], f", as on {program.device}. {remark}")
    layer = _first_diverging(program, home, layers)
    remark = f"The first layer that diverges is {layer}" if layer else "No layer diverges before the output"
    return first_of(comparison.mismatches, f", as on {program.device}. {remark}")


def _first_diverging(program: Program, home: TrustedReference, layers: Tensors) -> str:
    expected, shaken = layer_outputs(program), layer_outputs(program, home.shaken(0))
    for name in (name for name in expected if name in layers):
        value = wide(expected[name])
        spread = largest_change(value, [shaken.get(name)]).max(initial=0.0)
        if compare(name, layers[name], program.precision.around(value).widened(spread)):
            return name
    return ""
