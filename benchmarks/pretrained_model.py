"""The time that check_model takes over pretrained distilgpt2, clean and with one module's gradient flipped.

    python benchmarks/pretrained_model.py

It needs transformers, which downloads the model.
"""

import resource
import time

import transformers

import dlconform

NAME = "distilbert/distilgpt2"
FLIPPED = "transformer.h.3.mlp"
TEXT = "A gradient that is wrong raises no error, and the loss may even go down for a while."


def main() -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME).train()
    inputs = dict(transformers.AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt"))
    for case in ("clean", "flipped"):
        if case == "flipped":
            model.get_submodule(FLIPPED).register_full_backward_hook(lambda module, gradients, _: (-gradients[0],))
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            verdict = str(dlconform.check_model(model, kwargs={**inputs, "labels": inputs["input_ids"]}))
        except dlconform.ConformanceError as error:
            verdict = str(error)
        print(
            f"{case}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU-s\n{verdict}", flush=True
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
