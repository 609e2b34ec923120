"""Tiny random models go from transformers to rumor and back, and compute the same in both."""

import json
import re

import pytest
from language import greedy, logits_of, loss_of, output_of, write_text
from tiny_models import CONTEXT, GEMMA3, LLAMA3_ROPE, load, save_model

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("transformers")]

PROMPT = "the café sees"


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text") / "text.txt")


@pytest.fixture(scope="module")
def tokenizer(text):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    trained = ByteLevelBPETokenizer()
    trained.train([str(text)], vocab_size=280, special_tokens=["<end>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<end>")


@pytest.fixture
def save(tmp_path, tokenizer):
    return lambda kind, **options: save_model(tmp_path / kind, kind, tokenizer, **options)


def assert_same_logits(folder, model):
    import torch

    tokens = torch.randint(model.config.vocab_size, (1, CONTEXT))
    with torch.no_grad():
        wanted = model(tokens).logits[0, 4:]
    found = torch.frombuffer(logits_of(folder, tokens[0].tolist(), 5), dtype=torch.float32)
    torch.testing.assert_close(found.view_as(wanted), wanted, atol=1e-3, rtol=0)


def assert_same_text(folder, model, tokenizer):
    import torch

    ids = torch.tensor([tokenizer.backend_tokenizer.encode(PROMPT).ids])
    made = model.generate(input_ids=ids, max_new_tokens=16, do_sample=False, pad_token_id=0)
    wanted = tokenizer.decode(made[0], skip_special_tokens=True)

    def plain(text):  # The two cut broken UTF-8 into different numbers of pieces.
        return re.sub("[\0-\10\13-\37\x7f-\x9f\ufffd]+", "\ufffd", text.replace("\r", ""))

    assert plain(greedy(folder, PROMPT, 16)) == plain(wanted)


def train(tmp_path, text, *flags):
    state = tmp_path / "state"
    output_of("run", "--data", text, "--dir", state, "--listen", "127.0.0.1:0", *flags)
    return state


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {}),
        ("gpt2", {"dtype": "float16", "headless": True, "n_inner": 20}),
        ("gpt2", {"dtype": "bfloat16", "shard": "8KB", "tie_word_embeddings": False}),
        ("llama", {"shard": "20KB", "rope_parameters": LLAMA3_ROPE}),
        ("llama", {"dtype": "float16", "head_dim": 16, "rms_norm_eps": 0.1}),
        ("llama", {"dtype": "bfloat16", "headless": True, "tie_word_embeddings": True}),
        ("mistral", {"sliding_window": CONTEXT, "max_position_embeddings": 4 * CONTEXT}),
        ("qwen2", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
        ("qwen3", {"dtype": "bfloat16", "head_dim": 16}),
        ("smollm3", {"no_rope_layer_interval": 2}),
        ("gemma3_text", GEMMA3 | {"query_pre_attn_scalar": 5}),
    ],
)
def test_logits_and_greedy_text_match(save, tokenizer, kind, options):
    folder = save(kind, **options)
    assert (folder / "model.safetensors.index.json").exists() == ("shard" in options)
    model = load(folder, dtype="float32")
    assert_same_logits(folder, model)
    assert_same_text(folder, model, tokenizer)


def test_eval_and_inspect_agree_with_transformers(save, tokenizer, tmp_path):
    import torch

    folder = save("gpt2", dtype="bfloat16")
    model = load(folder, dtype="float32")
    text = write_text(tmp_path / "short.txt", lines=12)
    ids = torch.tensor(tokenizer(text.read_text()).input_ids)
    windows = ids.unfold(0, 17, 16)
    with torch.no_grad():
        wanted = model(windows, labels=windows).loss.item()
    assert loss_of(folder, text, "--context", 16) == pytest.approx(wanted, abs=1e-3)

    lines = output_of("inspect", folder).splitlines()
    table = {words[0]: words[1:] for words in map(str.split, lines) if words}
    assert table["parameters"] == [str(model.num_parameters())]
    w = model.transformer.wpe.weight.detach()
    wanted = [value.item() for value in (w.mean(), w.std(correction=0), w.min(), w.max())]
    assert list(map(float, table["transformer.wpe.weight"][2:])) == pytest.approx(wanted, rel=1e-3)


def test_generation_stops_at_any_end_of_text(save, tokenizer):
    import torch

    folder = save("llama")
    ids = tokenizer(PROMPT).input_ids
    first = load(folder)(torch.tensor([ids])).logits[0, -1].argmax().item()
    assert greedy(folder, PROMPT, 5) != PROMPT
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, first]}))
    assert greedy(folder, PROMPT, 5) == PROMPT


@pytest.mark.parametrize(
    "model",
    [
        f"gpt:layers=2,heads=2,dim=16,context={CONTEXT}",
        f"llama:layers=2,heads=4,dim=32,context={CONTEXT},kv-heads=2,tie=0,rope=100",
        f"gemma3:layers=2,heads=2,dim=16,context={CONTEXT},window=5,full-every=2,rope-linear=2",
        f"smollm3:layers=2,heads=2,dim=16,context={CONTEXT},no-rope-every=2",
    ],
)
def test_a_model_trained_from_scratch_loads_with_its_tokenizer(tmp_path, text, model):
    from transformers import AutoTokenizer

    state = train(tmp_path, text, "--model", model, "--samples", 600)
    bytes_as_tokens = AutoTokenizer.from_pretrained(state)
    sample = "".join(map(chr, range(0x180))) + " 日本 😀"
    assert bytes_as_tokens(sample).input_ids == list(sample.encode())
    assert_same_logits(state, load(state))
    assert_same_text(state, load(state), bytes_as_tokens)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_tuned_model_loads_in_full_precision(tmp_path, text, save, tokenizer, kind):
    from transformers import AutoTokenizer

    folder = save(kind, dtype="bfloat16", shard="20KB")
    state = train(tmp_path, text, "--model", folder, "--samples", 100, "--lr", 0.003)
    assert loss_of(state, text) < loss_of(folder, text) - 0.1
    assert_same_logits(state, load(state))
    assert_same_text(state, load(state), AutoTokenizer.from_pretrained(state))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_adapters_load_in_peft(tmp_path, text, save, tokenizer, kind):
    from peft import AutoPeftModelForCausalLM, get_peft_model_state_dict
    from safetensors.torch import load_file

    folder = save(kind, shard="20KB")
    state = train(tmp_path, text, "--model", folder, "--lora", 4, "--samples", 100, "--lr", 0.01)
    assert loss_of(state, text) < loss_of(folder, text) - 0.1
    model = AutoPeftModelForCausalLM.from_pretrained(state)
    assert get_peft_model_state_dict(model).keys() == load_file(state / "model.safetensors").keys()
    assert_same_logits(state, model)
    assert_same_text(state, model, tokenizer)
