"""A trainer's Llama is pushed into an inference engine's: in bfloat16, with fused QKV and gate-up weights (PyTorch).

Four faults of such glue code, and then the right push. It needs transformers.
"""

import torch
import transformers
from torch.nn import functional

import dlconform

torch.manual_seed(0)
HEADS, KV_HEADS, HEAD = 4, 2, 16
config = transformers.LlamaConfig(
    vocab_size=128,
    hidden_size=HEADS * HEAD,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=HEADS,
    num_key_value_heads=KV_HEADS,
    tie_word_embeddings=True,
)
trainer = transformers.LlamaForCausalLM(config)
tokens = torch.randint(config.vocab_size, (2, 12))


class Engine:
    """It has names of its own, and packs each down projection for its kernel on first use."""

    def __init__(self):
        self.weights, self.packed = {}, {}

    def __call__(self, tokens):
        w, x = self.weights, self.weights["embed"][tokens]
        for at in range(config.num_hidden_layers):
            qkv = (norm(x, w[at, "attention_norm"]) @ w[at, "qkv"].T).unflatten(-1, (-1, HEAD)).transpose(1, 2)
            q, k, v = qkv.split([HEADS, KV_HEADS, KV_HEADS], 1)
            mixed = functional.scaled_dot_product_attention(rotary(q), rotary(k), v, is_causal=True, enable_gqa=True)
            x = x + mixed.transpose(1, 2).flatten(2) @ w[at, "out"].T
            gate, up = (norm(x, w[at, "mlp_norm"]) @ w[at, "gate_up"].T).chunk(2, -1)
            x = x + (functional.silu(gate) * up) @ self.packed.setdefault(at, w[at, "down"].T.contiguous())
        return norm(x, w["norm"]) @ w["head"].T


def norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, config.rms_norm_eps)


def rotary(x):
    angles = torch.outer(torch.arange(x.shape[2]), 10_000 ** -(torch.arange(0, HEAD, 2) / HEAD)).repeat(1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], -1) * angles.sin().to(x.dtype)


def push(engine, fault=None):
    model = trainer.model
    new = {"embed": model.embed_tokens.weight, "norm": model.norm.weight, "head": trainer.lm_head.weight}
    for at, layer in enumerate(model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        halves = [mlp.gate_proj.weight, mlp.up_proj.weight]
        new[at, "qkv"] = torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight])
        new[at, "gate_up"] = torch.cat(halves[::-1] if fault == "swapped halves" and at == 1 else halves)
        new[at, "out"], new[at, "down"] = attention.o_proj.weight, mlp.down_proj.weight
        new[at, "attention_norm"] = layer.input_layernorm.weight
        new[at, "mlp_norm"] = layer.post_attention_layernorm.weight
    if fault == "a skipped tensor":
        del new[1, "mlp_norm"]
    if fault == "a broken tie":  # as with named_parameters(), which gives a tied weight once
        del new["head"]
    engine.weights.update({name: weight.detach().bfloat16() for name, weight in new.items()})
    if fault != "a stale packed weight":
        engine.packed.clear()


def check(fault=None):
    engine = Engine()
    push(engine)  # it starts from the same checkpoint as the trainer, so that at first all looks well
    return dlconform.check_sync(trainer, engine, lambda: push(engine, fault), tokens)


for fault in ("a skipped tensor", "swapped halves", "a stale packed weight", "a broken tie"):
    try:
        check(fault)
    except dlconform.ConformanceError as error:
        print(f"With {fault}: {error}\n")

print(f"With the right push: {len(check())} checks pass")
