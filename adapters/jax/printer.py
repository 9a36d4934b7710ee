"""Prints a case as a JAX script."""

from __future__ import annotations

import importlib.util

from dlconform.adapter import Printer, Script, require

from .targets import gpus, matmul_precision, plugins


class JaxPrinter(Printer):
    imports = {
        "jax": "import jax",
        "jnp": "import jax.numpy as jnp",
        "lax": "from jax import lax",
        "rnn": "from jax.experimental import rnn",
        "ndimage": "from jax.scipy import ndimage",
        "special": "from jax.scipy import special",
    }
    namespaces: tuple[str, ...] = (
        "jnp",
        "lax",
        "special",
        "ndimage",
        "rnn",
        "jax.nn",
        "jnp.linalg",
        "jax.image",
        "jax.ops",
        "jax",
    )
    modes = {"jit": "jax.jit", "sharded": "NamedSharding"}

    def __init__(self) -> None:
        if importlib.util.find_spec("optax"):
            self.imports = {**self.imports, "optax": "import optax"}
            self.namespaces += ("optax.losses", "optax")

    def tensor(self, values: str, dtype: str) -> str:
        return f"jnp.array({values}, jnp.{dtype})"

    def dtype(self, name: str) -> str:
        return f"jnp.{name}"

    def write(self, script: Script) -> str:
        require(not script.call.moved, "a move between devices is not printed")
        script.setup.append("jax.config.update('jax_enable_x64', True)")
        script.define_f()
        _choose_device(script)
        _shard_inputs(script)
        script.lines += [f"{variable} = {script.tensor(array)}" for variable, _, array in script.arrays()]
        field, name = script.wanted
        differentiates = bool(script.cotangents or script.tangents)
        function = "compute" if differentiates else "f"
        function = function if script.target.mode == "eager" else f"jax.jit({function})"
        arguments = ", ".join(variable for variable, _, _ in script.arrays())
        outputs = ", ".join(script.outputs.values())
        if differentiates:
            script.lines += [
                "",
                "",
                f"def compute({arguments}):",
                *(f"    {line}" for line in _derivative(script)),
                "",
                "",
            ]
            outputs = f"({outputs}), derivatives" if len(script.outputs) > 1 else f"{outputs}, derivatives"
        script.lines.append(f"{outputs} = {function}({arguments})")
        if field != "gradients":
            return (script.inputs if field == "inputs" else script.outputs)[name]
        if script.method != "forward_mode":
            return f"derivatives[{script.call.wrt.index(name)}]"
        return f"derivatives[{list(script.outputs).index(name)}]" if len(script.outputs) > 1 else "derivatives"


def _choose_device(script: Script) -> None:
    target, settings = script.target, {}
    platform, _, index = target.device.partition(":")
    if target.device == "cpu:1":
        script.setup.append("jax.config.update('jax_num_cpu_devices', 2)")
    if index or gpus() or plugins():
        settings["jax_default_device"] = f"jax.devices({platform!r})[{index or 0}]"
    if target.hardware:
        settings["jax_default_matmul_precision"] = repr(matmul_precision(target))
    script.lines += [f"jax.config.update({name!r}, {value})" for name, value in settings.items()]
    script.cleanup += [f"jax.config.update({name!r}, None)" for name in settings]


def _shard_inputs(script: Script) -> None:
    """Inside the compiled function, where shards may be uneven."""
    call, target, arguments = script.call, script.target, dict(script.inputs)
    if call.shards.keys().isdisjoint(arguments):
        return
    mesh, whole = script.fresh_name("mesh"), script.fresh_name("whole")
    for name in call.shards.keys() & arguments:
        sharding = f"jax.NamedSharding({mesh}, jax.P({'None, ' * call.shards[name]}'shards'))"
        arguments[name] = f"lax.with_sharding_constraint({arguments[name]}, {sharding})"
    devices = f"jax.devices({target.device.partition(':')[0]!r})[:{call.ranks or target.ranks}]"
    script.lines += [
        f"{mesh}, {whole} = jax.sharding.Mesh({devices}, 'shards'), f",
        f"f = lambda {', '.join(script.inputs.values())}: {whole}({', '.join(arguments.values())})",
    ]


def _derivative(script: Script) -> list[str]:
    leaves, tangents = ", ".join(script.inputs[name] for name in script.call.wrt), ", ".join(script.tangents.values())
    inputs, seeds = ", ".join(script.inputs.values()), ", ".join(script.cotangents.values())
    function = "f" if leaves == inputs else f"lambda {leaves}: f({inputs})"
    seeds = f"({seeds})" if len(script.cotangents) > 1 else seeds
    if script.call.nested:
        first = f"first = lambda {leaves}: jax.jvp({function}, [{leaves}], [{tangents}])[1]"
        return [first, f"return f({inputs}), jax.jvp(first, [{leaves}], [{tangents}])[1]"]
    if script.method == "forward_mode":
        return [f"return jax.jvp({function}, [{leaves}], [{tangents}])"]
    if script.method == "run":
        if any(node.op == "Cast" for node in script.graph.nodes):
            seeds = f"jax.tree.map(lambda seed, y: seed.astype(y.dtype), {seeds}, value)"
        return [f"value, pull_back = jax.vjp({function}, {leaves})", f"return value, pull_back({seeds})"]
    gradient = f"lambda {leaves}: jax.vjp({function}, {leaves})[1]({seeds})"
    return [f"_, pull_back = jax.vjp({gradient}, {leaves})", f"return f({inputs}), pull_back(({tangents},))"]
