"""Plants six kinds of bug in the backward pass of each module of a small Llama, and counts what check_model finds.

    python benchmarks/planted_in_llama.py [--float32-only]

A bug is charged rightly if the failures name its module and no other. With --float32-only the model refuses float64,
as one with a custom kernel may. It needs transformers.
"""

import argparse
import collections
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
import transformers

import dlconform

Change = Callable[[torch.Tensor], torch.Tensor]


def one_percent_noise(gradient: torch.Tensor) -> torch.Tensor:
    noise = torch.randn(gradient.shape, generator=torch.Generator().manual_seed(0))
    return gradient + 0.01 * gradient.norm() / noise.norm() * noise


def without_last(axis: int) -> Change:
    return lambda gradient: gradient.index_fill(axis, torch.tensor(gradient.shape[axis] - 1), 0)


BUGS: dict[str, Change] = {
    "sign flipped": torch.neg,
    "1% too large": lambda gradient: 1.01 * gradient,
    "1% of noise": one_percent_noise,
    "last feature dropped": without_last(-1),
    "last example or row dropped": without_last(0),
    "two features swapped": lambda gradient: gradient[..., [1, 0, *range(2, gradient.shape[-1])]],
}


class Bug(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, change: Change) -> torch.Tensor:
        context.change = change
        return x.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.change(gradient), None


def small_llama(float32_only: bool) -> torch.nn.Module:
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_attention_heads=4))

    def refuse(module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        assert inputs[0].dtype == torch.float32

    if float32_only:
        model.model.norm.register_forward_pre_hook(refuse)
    return model


def plant(module: torch.nn.Module, side: str, change: Change) -> None:
    if side == "weight":
        module.weight.register_hook(change)
        return
    forward = module.forward

    def faulty(*inputs: Any, **keywords: Any) -> Any:
        if inputs:
            return forward(Bug.apply(inputs[0], change), *inputs[1:], **keywords)
        return forward(**{**keywords, "hidden_states": Bug.apply(keywords["hidden_states"], change)})

    module.forward = faulty


def sites(model: torch.nn.Module) -> list[tuple[str, str]]:
    """Every module that takes activations, and every one that has a weight."""
    modules = {name: module for name, module in model.named_modules() if name not in ("", "model", "model.layers")}
    takers = [name for name in modules if not name.endswith(("embed_tokens", "rotary_emb"))]
    return [(name, "input") for name in takers] + [(x, "weight") for x in modules if hasattr(modules[x], "weight")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32-only", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="plant only every Nth bug")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tokens = torch.randint(128, (2, 16), generator=torch.Generator().manual_seed(0))
    inputs = {"input_ids": tokens, "labels": tokens}
    clean = small_llama(options.float32_only)
    print(dlconform.check_model(clean, kwargs=inputs))
    counts, started = collections.Counter[tuple[str, str]](), time.process_time()
    for name, side, bug in [(*site, bug) for site in sites(clean) for bug in BUGS][:: options.every]:
        model = small_llama(options.float32_only)
        plant(model.get_submodule(name), side, BUGS[bug])
        try:
            dlconform.check_model(model, kwargs=inputs)
            named = None
        except dlconform.ConformanceError as error:
            named = {result.notes.get("module") for result in error.results}
        counts.update({(bug, "planted"): 1, (bug, "caught"): named is not None, (bug, "charged"): named == {name}})
        if named != {name}:
            print(f"{bug}, in the {side} gradient of {name}: {'missed' if named is None else f'charged to {named}'}")
    columns = "planted", "caught", "charged"
    print("\n| Bug | Planted | Caught | Charged to its module |\n| --- | --- | --- | --- |")
    for bug in BUGS:
        print(f"| {bug} | {' | '.join(str(int(counts[bug, column])) for column in columns)} |")
    totals = [sum(counts[bug, column] for bug in BUGS) for column in columns]
    print(
        f"| all | {' | '.join(map(str, totals))} |\n\n{(time.process_time() - started) / totals[0]:.1f} CPU-s a check"
    )


if __name__ == "__main__":
    main()
