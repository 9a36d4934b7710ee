"""Prints a case as a PyTorch script."""

from __future__ import annotations

import numpy as np
import torch

from dlconform.adapter import REFILL, Array, Printer, Script

from .modes import RECOMPUTE, option_of

_LAYOUTS = {
    "transposed": "{0}.mT.contiguous().mT",
    "channels-last": "{0}.movedim(1, -1).contiguous().movedim(-1, 1)",
    "strided": "torch.stack([torch.full_like({0}, torch.nan), {0}], -1)[..., 1]",
    "offset": "torch.cat([{0}.new_zeros(1), {0}.flatten()])[1:].view({0}.shape)",
    "broadcast": "{0}[:1].clone().expand({0}.shape)",
}
_MEMORY_FORMATS = {4: "torch.channels_last", 5: "torch.channels_last_3d"}


class TorchPrinter(Printer):
    imports = {
        "torch": "import torch",
        "F": "import torch.nn.functional as F",
        "functional": "import torch.optim._functional as functional",
        "forward_ad": "from torch.autograd import forward_ad",
    }
    namespaces = ("torch", "F", "torch.linalg", "torch.special", "torch.nn.utils.rnn", "functional")
    modes = {
        "inductor": "torch.compile",
        "autocast": "torch.autocast",
        "channels-last": "torch.channels_last",
        "no-onednn": "torch.backends.mkldnn",
        "ddp": "DistributedDataParallel",
        "fsdp": "fully_shard",
        "dtensor": "DTensor",
    }

    def tensor(self, values: str, dtype: str) -> str:
        if values.startswith("np.full("):
            return f"torch{values[2:-1]}, dtype=torch.{dtype})"
        by_default = dtype in ("float32", "int64") and not values.startswith(("np.", "_"))
        return f"torch.tensor({values}{'' if by_default else f', dtype=torch.{dtype}'})"

    def dtype(self, name: str) -> str:
        return f"torch.{name}"

    def write(self, script: Script) -> str:
        call, device = script.call, script.target.device
        home = ("lazy" if device == "cpu" else "cpu") if call.moved else device
        if "lazy" in (home, device):
            script.setup += ["import torch._lazy.ts_backend", "", "torch._lazy.ts_backend.init()"]
        script.define_f()
        _enter_mode(script)
        if call.grad_mode:
            script.lines.append(f"f = torch.{call.grad_mode}()(f)")
        if call.poisoned:
            script.lines.append("torch.set_deterministic_debug_mode('warn')  # fills torch.empty with NaN")
            script.cleanup.append("torch.set_deterministic_debug_mode('default')")
        for variable, name, array in script.arrays():
            _make_tensor(script, variable, name, array, home if name in script.inputs else device)
        field, name = script.wanted
        derivative = {"run": _reverse, "forward_mode": _forward_mode, "second_order": _second_order}[script.method]
        (_nested_forward_mode if call.nested else derivative)(script)
        if device == "lazy":
            script.lines.append("torch._lazy.mark_step()")
        if field != "gradients":
            return f"{(script.inputs if field == 'inputs' else script.outputs)[name]}.detach()"
        return f"{script.outputs[name]}_tangent" if script.method == "forward_mode" else f"{script.inputs[name]}.grad"


def _enter_mode(script: Script) -> None:
    target = script.target
    kind = torch.device(target.device).type
    if kind == "cuda":
        flags = "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32"
        script.lines.append(f"{flags} = {target.arithmetic == 'tf32'}")
    if target.mode == "no-onednn":
        script.lines.append("torch.backends.mkldnn.enabled = False")
        script.cleanup.append("torch.backends.mkldnn.enabled = True")
    elif target.mode == "autocast":
        script.lines.append(f"f = torch.autocast({kind!r}, torch.{target.arithmetic})(f)")
    elif target.compiler:
        backend = "" if target.compiler == "inductor" else f", backend={target.compiler!r}"
        dynamic = True if option_of(target) == "dynamic" else None if script.call.before else False
        script.lines.append(f"f = torch.compile(f{backend}, fullgraph=True, dynamic={dynamic})")
        if option_of(target) == "no-grad":
            script.lines.append("f = torch.no_grad()(f)")
        elif option_of(target) == "recompute":
            script.lines.append(f"f = torch._functorch.config.patch({RECOMPUTE})(f)")
        script.cleanup.append("torch.compiler.reset()")


def _make_tensor(script: Script, variable: str, name: str, array: Array, device: str) -> None:
    source = script.tensor(array) + ("" if device == "cpu" else f".to({device!r})")
    if script.target.mode == "channels-last" and array.ndim in _MEMORY_FORMATS:
        source += f".to(memory_format={_MEMORY_FORMATS[array.ndim]})"
    if name in script.call.layouts:
        script.lines.append(f"{variable} = {source}")
        source = _LAYOUTS[script.call.layouts[name]].format(variable)
    marked = name in script.call.wrt and script.method != "forward_mode"
    script.lines.append(f"{variable} = {source}{'.requires_grad_()' if marked else ''}")


def _forward(script: Script, arguments: list[str]) -> str:
    for position, name in enumerate(script.inputs):
        if name in script.graph.outputs:  # autograd lets nothing write to a leaf
            layout = _LAYOUTS.get(script.call.layouts.get(name, ""), "{0}")
            arguments[position] = layout.format(f"{arguments[position]}.clone()")
    arguments += [] if script.call.scalar is None else [repr(script.call.scalar)]
    return f"{', '.join(script.outputs.values())} = f({', '.join(arguments)})"


def _earlier_calls(script: Script) -> None:
    call, device = script.call, script.target.device
    for earlier in call.before:
        arguments = []
        for name, array in call.inputs.items():
            shape, variable = earlier.shape(array.shape), script.inputs[name]
            source = script.tensor(np.resize(array, shape)) + ("" if device == "cpu" else f".to({device!r})")
            ones = f"{variable}.new_ones({shape}{', requires_grad=True' if name in call.wrt else ''})"
            arguments.append(ones if array.dtype.kind == "f" else source)
        scalar = call.scalar if earlier.scalar is None else earlier.scalar
        script.lines.append(f"f({', '.join([*arguments, *[repr(scalar)] * (scalar is not None)])})")


def _until_masks_match(script: Script, forward: str) -> list[str]:
    """A fix may change which mask a seed gives."""
    same = " and ".join(
        f"({script.outputs[name]} != 0).flatten().tolist() == {mask.ravel().astype(int).tolist()}"
        for name, mask in script.masks.items()
    )
    return [
        "for seed in range(10_000):  # until dropout draws the mask that the right value is for",
        *("    torch.manual_seed(seed)", f"    {forward}", f"    if {same}:", "        break"),
        *("else:", "    sys.exit(125)  # no verdict, which git bisect skips"),
    ]


def _reverse(script: Script) -> None:
    call, outputs, seeds = script.call, list(script.outputs.values()), list(script.cotangents.values())
    if call.accumulate and call.prefill is not None:
        leaves = (script.inputs[name] for name in call.wrt)
        script.lines += [f"{leaf}.grad = torch.full_like({leaf}, {call.prefill})" for leaf in leaves]
    moved = f".to({script.target.device!r})" if call.moved else ""
    _earlier_calls(script)
    forward = _forward(script, [variable + moved for variable in script.inputs.values()])
    seeding = ["torch.manual_seed(0)"] * any(node.drops(call.training) for node in script.graph.nodes)
    lines = _until_masks_match(script, forward) if script.masks else [*seeding, forward]
    lines += [f"{script.inputs[name]}.detach().fill_({REFILL})  # backward may refuse" for name in call.overwritten]
    if len(seeds) == 1:
        backward = f"{outputs[0]}.backward({seeds[0]})"
        lines += [f"if {outputs[0]}.requires_grad:", f"    {backward}"] if script.missing else [backward]
    elif seeds:
        lines.append(f"torch.autograd.backward([{', '.join(outputs)}], [{', '.join(seeds)}])")
    repeated = call.accumulate and call.passes > 1
    script.lines += [f"for _ in range({call.passes}):", *(f"    {line}" for line in lines)] if repeated else lines


def _nested_forward_mode(script: Script) -> None:
    leaves, inputs = ", ".join(script.inputs[name] for name in script.tangents), ", ".join(script.inputs.values())
    function = "f" if leaves == inputs else f"lambda {leaves}: f({inputs})"
    along = f"({leaves},), ({', '.join(script.tangents.values())},)"
    outputs, tangents = (", ".join(out + ending for out in script.outputs.values()) for ending in ("", "_tangent"))
    outputs, tangents = (f"({each})" if len(script.outputs) > 1 else each for each in (outputs, tangents))
    script.lines += [
        f"first = lambda {leaves}: torch.func.jvp({function}, {along})",
        f"({outputs}, _), (_, {tangents}) = torch.func.jvp(first, {along})",
    ]


def _forward_mode(script: Script) -> None:
    arguments = [
        f"forward_ad.make_dual({variable}, {script.tangents[name]})" if name in script.tangents else variable
        for name, variable in script.inputs.items()
    ]
    script.lines += ["with forward_ad.dual_level():", f"    {_forward(script, arguments)}"]
    script.lines += [f"    {out}, {out}_tangent = forward_ad.unpack_dual({out})" for out in script.outputs.values()]


def _second_order(script: Script) -> None:
    leaves = [script.inputs[name] for name in script.tangents]
    lists = (f"[{', '.join(each)}]" for each in (script.outputs.values(), leaves, script.cotangents.values()))
    terms = (f"(first[{position}] * {tangent}).sum()" for position, tangent in enumerate(script.tangents.values()))
    script.lines += [
        _forward(script, list(script.inputs.values())),
        f"first = torch.autograd.grad({', '.join(lists)}, create_graph=True)",
        f"({' + '.join(terms)}).backward()" if leaves[1:] else f"{next(terms)}.backward()",
    ]
