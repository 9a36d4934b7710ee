"""Prints a case as a TensorFlow script."""

from __future__ import annotations

from typing import Mapping

from dlconform.adapter import Printer, Script, require

from .modes import Mode


class TensorFlowPrinter(Printer):
    imports = {"keras": "import keras", "tf": "import tensorflow as tf"}
    namespaces = (
        *("tf", "tf.math", "tf.nn", "tf.linalg", "tf.image", "tf.math.special", "tf.sparse", "tf.experimental.numpy"),
        *("keras", "keras.ops", "keras.layers", "keras.losses", "keras.activations"),
    )
    modes = {"graph": "tf.function", "xla": "tf.function jit_compile", "mirrored": "MirroredStrategy"}

    def __init__(self, modes: Mapping[tuple[str, str], Mode]) -> None:
        self._modes = modes

    def tensor(self, values: str, dtype: str) -> str:
        if dtype == "bfloat16" and values.startswith("np."):  # tf.constant converts no array to it
            values += ".tolist()"
        return f"tf.constant({values}, tf.{dtype})"

    def dtype(self, name: str) -> str:
        return f"tf.{name}"

    def write(self, script: Script) -> str:
        require(not script.call.moved, "a move between devices is not printed")
        mode = self._modes[script.target.device, script.target.mode]
        script.define_f()
        arguments = ", ".join(variable for variable, _, _ in script.arrays())
        function, results = "f", ", ".join(script.outputs.values())
        if script.cotangents or script.tangents:
            lines = [*_derivative(script), f"return {results}, derivatives"]
            script.lines += [f"def compute({arguments}):", *(f"    {line}" for line in lines), "", ""]
            function, results = "compute", f"{results}, derivatives"
        if mode.engine != "eager":
            function = f"tf.function({function}, autograph=False{', jit_compile=True' * (mode.engine == 'xla')})"
        if script.target.hardware:
            tf32 = script.target.arithmetic == "tf32"
            script.lines.append(f"tf.config.experimental.enable_tensor_float_32_execution({tf32})")
        for lines, state in ((script.lines, True), (script.cleanup, False)) if mode.rewrite else ():
            lines.append(f"tf.config.optimizer.set_experimental_options({{{mode.rewrite!r}: {state}}})")
        lines = [f"{variable} = {script.tensor(array)}" for variable, _, array in script.arrays()]
        lines.append(f"{results} = {function}({arguments})")
        if any(each.target.hardware for each in self._modes.values()):
            lines = [f"with tf.device({mode.device!r}):", *(f"    {line}" for line in lines)]
        script.lines += lines
        field, name = script.wanted
        if field != "gradients":
            return (script.inputs if field == "inputs" else script.outputs)[name]
        names = list(script.outputs if script.method == "forward_mode" else script.call.wrt)
        script.lines.append(f"derivative = derivatives[{names.index(name)}]")
        return "None if derivative is None else tf.convert_to_tensor(derivative)"  # it may be sparse


def _derivative(script: Script) -> list[str]:
    leaves = f"[{', '.join(script.inputs[name] for name in script.call.wrt)}]"
    outputs, seeds, tangents = (
        ", ".join(each.values()) for each in (script.outputs, script.cotangents, script.tangents)
    )
    forward = f"    {outputs} = f({', '.join(script.inputs.values())})"
    if script.method == "forward_mode":
        opening = f"with tf.autodiff.ForwardAccumulator({leaves}, [{tangents}]) as tape:"
        lines = [opening, forward, f"derivatives = tape.jvp([{outputs}])"]
        outer = opening.replace(" as tape:", " as outer:")
        nested = [outer, *(f"    {line}" for line in lines), "derivatives = outer.jvp(derivatives)"]
        return nested if script.call.nested else lines
    lines = ["with tf.GradientTape() as tape:", f"    tape.watch({leaves})", forward]
    lines.append(f"derivatives = tape.gradient([{outputs}], {leaves}, [{seeds}])")
    if script.method == "run":
        return lines
    return [
        "with tf.GradientTape() as outer:",
        *(f"    {line}" for line in (f"outer.watch({leaves})", *lines)),
        "    first = [tf.convert_to_tensor(each) for each in derivatives]",
        f"derivatives = outer.gradient(first, {leaves}, [{tangents}])",
    ]
