"""check_model on small random models from transformers, as their users call them."""

import warnings

import peft
import torch
import transformers
from own_support import blamed, failures, passes, run_cases

from dlconform import check_model

torch.manual_seed(0)
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
TOKENS = torch.randint(1, 64, (2, 7))
BATCH = {"input_ids": TOKENS, "attention_mask": (torch.arange(14).view(2, 7) > 1).long(), "labels": TOKENS}
FROZEN = ["*base_layer*", "*embed_tokens*", "*norm*", "*lm_head*"]


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, num_key_value_heads=2))


def lora(model):
    return peft.get_peft_model(model, peft.LoraConfig(r=4, lora_dropout=0.1, target_modules="all-linear")).train()


def is_sharp(model):
    results = passes(check_model, model, kwargs=BATCH)
    assert max(float(each.notes.get("resolution", 0)) for each in results.values()) < 0.01


def case_families():
    t5 = transformers.T5Config(vocab_size=64, d_model=32, d_kv=8, d_ff=64, num_layers=2, decoder_start_token_id=0)
    gpt2 = transformers.GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=4, n_positions=16)
    mixtral = transformers.MixtralConfig(**SIZES, num_key_value_heads=2, num_local_experts=4, router_jitter_noise=0.01)
    is_sharp(llama())
    is_sharp(transformers.T5ForConditionalGeneration(t5))
    is_sharp(transformers.GPT2LMHeadModel(gpt2))
    is_sharp(transformers.MixtralForCausalLM(mixtral))


def case_a_kv_cache_does_not_grow():
    model = llama().eval()
    with torch.no_grad():
        cache = model(TOKENS).past_key_values
    passes(
        check_model, model, TOKENS[:, :2], kwargs={"past_key_values": cache, "attention_mask": torch.ones(2, 9).long()}
    )
    assert cache.get_seq_length() == 7


def case_checkpointing_lora_and_autocast():
    for reentrant in (True, False):
        model = llama()
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
        is_sharp(model)
        with torch.autocast("cpu", enabled=reentrant), warnings.catch_warnings(action="ignore"):
            results = check_model(lora(model), kwargs=BATCH, ignore=FROZEN)
        assert {each.notes["cause"] for each in results if each.outcome != "pass"} == {"zero-weights"}


def case_lora_cut_off_by_checkpointing():
    model = llama()
    model.gradient_checkpointing_enable({"use_reentrant": True})
    model = lora(model)
    model.get_input_embeddings()._forward_hooks.clear()
    found = failures(check_model, model, kwargs=BATCH, ignore=FROZEN)
    assert {result.notes["cause"] for result in found.values()} == {"checkpointed"}


def case_a_norm_that_detaches_its_statistic():
    model = llama()
    norm = model.model.layers[1].input_layernorm
    norm.forward = lambda x: norm.weight * x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt().detach()
    assert blamed(check_model, model, kwargs=BATCH) == {"model.layers.1.input_layernorm"}


run_cases(globals())
