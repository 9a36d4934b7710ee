"""The time that check_model takes over a ResNet-18 and over pretrained distilgpt2, clean and with a flipped gradient.

    python benchmarks/large_models.py

It needs transformers, which downloads distilgpt2.
"""

import resource
import time
from typing import Any

import torch
import transformers

import dlconform

NAME = "distilbert/distilgpt2"
FLIPPED = "transformer.h.3.mlp"
TEXT = "A gradient that is wrong raises no error, and the loss may even go down for a while."


def report(case: str, model: Any, **inputs: Any) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        verdict = str(dlconform.check_model(model, kwargs=inputs))
    except dlconform.ConformanceError as error:
        verdict = str(error)
    print(f"{case}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU-s\n{verdict}", flush=True)


def main() -> None:
    torch.manual_seed(0)
    sizes = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    report("ResNet-18", transformers.ResNetForImageClassification(sizes), pixel_values=torch.randn(2, 3, 224, 224))
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME).train()
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    report("distilgpt2", model, input_ids=tokens, labels=tokens)
    model.get_submodule(FLIPPED).register_full_backward_hook(lambda module, gradients, _: (-gradients[0],))
    report("distilgpt2, flipped", model, input_ids=tokens, labels=tokens)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
