"""Tiny models with random weights, as transformers saves them."""

CONTEXT = 32
GPT2 = {"n_layer": 2, "n_head": 2, "n_embd": 24, "n_positions": CONTEXT}
LLAMA = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 32,
    "intermediate_size": 40,
    "max_position_embeddings": CONTEXT,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
GEMMA3 = {
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": 7,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 900.0},
    },
}


def save_model(folder, kind, tokenizer, dtype="float32", shard="1GB", headless=False, **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    torch.set_num_threads(1)
    ends = {
        "vocab_size": len(tokenizer),
        "bos_token_id": 0,
        "eos_token_id": 0,
        "pad_token_id": None,
    }
    config = AutoConfig.for_model(kind, **(GPT2 if kind == "gpt2" else LLAMA) | ends | settings)
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # At their first values, biases and norms would hide mistakes.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model = model.to(getattr(torch, dtype))
    (model.base_model if headless else model).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save_pretrained(folder)
    return folder


def load(folder, **options):
    from transformers import AutoModelForCausalLM

    model, report = AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model
