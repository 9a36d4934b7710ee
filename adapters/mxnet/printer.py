"""Prints a case as an MXNet script."""

from __future__ import annotations

import numpy as np

from dlconform.adapter import Printer, Script, require

from .targets import HYBRID_FLAGS, find_context
from .tensors import grad_req


class MXNetPrinter(Printer):
    imports = {"mx": "import mxnet as mx"}
    namespaces = ("mx", "mx.nd", "mx.nd.linalg", "mx.nd.contrib", "mx.gluon", "mx.gluon.nn", "mx.gluon.loss")
    modes = {"hybrid": "hybridize", "static": "hybridize static_alloc", "symbol": "mx.sym"}

    def tensor(self, values: str, dtype: str) -> str:
        return f"mx.nd.array({values}, dtype={dtype!r})"

    def dtype(self, name: str) -> str:
        return f"np.{name}"

    def write(self, script: Script) -> str:
        require(not script.call.moved, "a move between devices is not printed")
        mode, context = script.target.mode, f"mx.{find_context(script.target.device)}"
        script.define_f(F="mx.sym" if mode in (*HYBRID_FLAGS, "symbol") else "mx.nd")
        lines = [f"{variable} = {script.tensor(np.atleast_1d(array))}" for variable, _, array in script.arrays()]
        lines += _symbolic(script, context) if mode == "symbol" else _imperative(script)
        script.lines += lines if context == "mx.cpu(0)" else [f"with {context}:", *(f"    {line}" for line in lines)]
        script.lines.append("mx.nd.waitall()")
        field, name = script.wanted
        tensor = (script.outputs if field == "outputs" else script.inputs)[name]
        if field == "gradients":
            tensor = f"executor.grad_dict[{tensor!r}]" if mode == "symbol" else f"{tensor}.grad"
        return f"{tensor}.asnumpy()" + (".reshape(())" if script.graph.shapes[name] == () else "")


def _repeated(script: Script, lines: list[str]) -> list[str]:
    passes = script.call.passes
    return [f"for _ in range({passes}):", *(f"    {line}" for line in lines)] if passes > 1 else lines


def _imperative(script: Script) -> list[str]:
    call, lines = script.call, []
    inputs, outputs, seeds, tangents = (
        ", ".join(each.values()) for each in (script.inputs, script.outputs, script.cotangents, script.tangents)
    )
    leaves = {name: script.inputs[name] for name in call.wrt if seeds}
    for name, leaf in leaves.items():
        lines.append(f"{leaf}.attach_grad({grad_req(call, name)!r})")
        lines += [] if call.prefill is None else [f"{leaf}.grad[:] = {call.prefill}"]
    function = "f"
    if flags := HYBRID_FLAGS.get(script.target.mode):
        function, keywords = "net", ", ".join(f"{name}={value}" for name, value in flags.items())
        lines += ["net = mx.gluon.nn.HybridLambda(lambda F, *inputs: f(*inputs))", f"net.hybridize({keywords})"]
    training = f"train_mode={call.training}"
    passes = [
        f"with mx.autograd.{'record' if seeds else 'pause'}({training}):",
        f"    {outputs} = {function}({inputs})",
    ]
    if script.method == "second_order":
        listed = f"[{outputs}], [{', '.join(leaves.values())}], [{seeds}]"
        passes.append(f"    first = mx.autograd.grad({listed}, create_graph=True, {training})")
        passes.append(f"mx.autograd.backward(first, [{tangents}], {training})")
    elif seeds:
        passes.append(f"mx.autograd.backward([{outputs}], [{seeds}], {training})")
    return lines + _repeated(script, passes)


def _symbolic(script: Script, context: str) -> list[str]:
    call, names = script.call, script.inputs
    symbol = f"f({', '.join(f'mx.sym.var({variable!r})' for variable in names.values())})"
    symbol = f"mx.sym.Group(list({symbol}))" if len(script.outputs) > 1 else symbol
    arrays = ", ".join(f"{variable!r}: {variable}" for variable in names.values())
    leaves = [names[name] for name in call.wrt if call.cotangents]
    buffers = ", ".join(f"{leaf!r}: mx.nd.zeros_like({leaf}) + {call.prefill or 0}" for leaf in leaves)
    request = "add" if call.accumulate else "write"
    passes = [f"{', '.join(script.outputs.values())}, = executor.forward(is_train={call.training})"]
    if call.cotangents:
        passes.append(f"executor.backward([{', '.join(script.cotangents.values())}], is_train={call.training})")
    binding = f"executor = {symbol}.bind({context}, arrays, {{{buffers}}}, {request!r}, aux_states=arrays)"
    return [f"arrays = {{{arrays}}}", binding, *_repeated(script, passes)]
