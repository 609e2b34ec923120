"""Conversations, from their files to a model that answers, with transformers as the judge."""

import importlib.util
import json
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import RUMOR, rumor
from language import logits_of, loss_of, output_of, train_pieces
from tiny_models import GEMMA3, LLAMA3_ROPE, load, save_model

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("transformers")]

# TRL ships the templates of many published models. Each is here with the end of its answers.
TEMPLATES = {
    "smollm2": "<|im_end|>",
    "qwen2_5": "<|im_end|>",
    "qwen3": "<|im_end|>",
    "qwen3_instruct_2507": "<|im_end|>",
    "llama3": "<|eot_id|>",
    "llama3_1": "<|eot_id|>",
    "llama3_2": "<|eot_id|>",
    "gemma": "<end_of_turn>",
    "gemma3": "<end_of_turn>",
    "mistral": "</s>",
    "mistral_v3": "</s>",
    "phi3": "<|end|>",
    "deepseek_r1_distill": "<｜end▁of▁sentence｜>",
}
SPECIAL = ["</s>", "<s>", "<|im_start|>", *sorted(set(TEMPLATES.values()) - {"</s>"})]
PAIRS = [(f"What is {n} plus 2?", f"It is {n + 2}.") for n in range(12)]


def turns(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


CHATS = [
    turns("Who are you?", "Nobody"),
    turns(" A café?\n", "Très bien 😀", "And\n\nthen?", "The end", "Sure?", "Yes"),
    [{"role": "system", "content": "Be brief."}, *turns("Hi", "Hello", "Bye", "Farewell")],
]


def template(name):
    package = Path(importlib.util.find_spec("trl").origin).parent
    return (package / "chat_templates" / f"{name}.jinja").read_text()


def make_tokenizer(chat_template, pieces=False):
    from tokenizers import ByteLevelBPETokenizer, decoders, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    texts = [text for pair in PAIRS for text in pair] + ["user assistant system"] * 3
    if pieces:
        trained = train_pieces(texts, SPECIAL)
        trained.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        trained.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
        start = [("<s>", trained.token_to_id("<s>"))]
        trained.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    else:
        trained = ByteLevelBPETokenizer()
        trained.train_from_iterator(texts, 300, special_tokens=SPECIAL, show_progress=False)
        trained = trained._tokenizer
    return PreTrainedTokenizerFast(
        tokenizer_object=trained, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    )


def make_model(folder, kind="llama", pieces=False, chat_template="smollm2", **settings):
    tokenizer = make_tokenizer(chat_template and template(chat_template), pieces)
    sizes = {"n_positions" if kind == "gpt2" else "max_position_embeddings": 512}
    ends = {"eos_token_id": tokenizer.eos_token_id}
    return save_model(folder, kind, tokenizer, **sizes | ends | settings), tokenizer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model"), hidden_size=64, intermediate_size=96)[0]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_chats(path, chats):
    return write_lines(path, ({"messages": chat} for chat in chats))


def probe(folder, data, *flags, state="-", **options):
    """Each conversation's tokens and targets, and the warnings."""
    command = [state, "--model", folder, "--data", data, "--eval-data", data, *flags]
    command = [RUMOR.with_name("print_chats"), *map(str, command)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    rows = [list(map(int, line.split())) for line in result.stdout.splitlines()]
    return list(zip(rows[::2], rows[1::2], strict=True)), result.stderr


@pytest.mark.parametrize("pieces", [False, True])
def test_ids_are_those_of_the_template_and_only_answers_are_learned(tmp_path, pieces):
    from jinja2 import TemplateError

    folder, tokenizer = make_model(tmp_path / "model", pieces=pieces)
    data = write_chats(tmp_path / "chats.jsonl", CHATS)
    for name, end in TEMPLATES.items():
        tokenizer.chat_template = template(name)
        tokenizer.save_pretrained(folder)
        found, warnings = probe(folder, data)
        for chat in CHATS:
            try:
                wanted = tokenizer.apply_chat_template(chat, return_dict=False)
            except TemplateError as refusal:
                assert f"chats.jsonl:3: the chat template: it says: {refusal}" in warnings
                continue
            tokens, targets = found.pop(0)
            assert [*tokens, targets[-1]] == wanted[: len(tokens) + 1], name
            learned = tokenizer.decode([target for target in targets if target >= 0])
            answers = [turn["content"] for turn in chat if turn["role"] == "assistant"]
            ending = tokenizer.decode(tokenizer.convert_tokens_to_ids(end))
            said = learned.replace("<think>\n\n</think>", "").split(ending)
            assert [text.strip() for text in said] == [*answers, ""], name
        assert not found


def test_a_template_that_cannot_run_is_refused_by_name(tmp_path, model):
    folder = shutil.copytree(model, tmp_path / "model")
    data = write_chats(tmp_path / "chats.jsonl", CHATS)
    for source, cause in {
        "{{ messages | wordwrap }}": "it uses 'wordwrap'",
        "\n{% include 'other' %}": "line 2: a statement that rumor does not know at 'include",
        "{% for m in messages %}{{ m.content }}{% endfor %}": "no end token after an answer",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "recurses too deeply",
        "{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}"
        "{% endfor %}": "more work than the limit",
        "{% set n = namespace(s='a') %}{% for i in range(20) %}{% set n.s = n.s ~ n.s %}"
        "{% endfor %}{% for i in range(9999) %}{% set d = {n.s: n[n.s]} %}"
        "{% endfor %}": "more work than the limit",
        "{% set a = namespace() %}{% set a.next = [namespace()] %}": "nests values too deeply",
        "{% set a = {} %}{% set a.next = {} %}": "no namespace",
    }.items():
        (folder / "chat_template.jinja").write_text(source)
        result = rumor("inspect", data, "--model", folder)
        assert result.returncode == 2
        assert "chat_template.jinja: " in result.stderr and cause in result.stderr


def test_every_form_of_record_gives_the_same_conversations(tmp_path, model):
    def sharegpt(q, a):
        return {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]}

    forms = [
        sharegpt,
        turns,
        lambda q, a: {"instruction": q, "input": "", "output": a, "text": q + a},
        lambda q, a: {"instruction": q, "context": None, "response": a, "category": "qa"},
        lambda q, a: {"prompt": q, "completion": a},
        lambda q, a: {"Question": q, "Answer": a},
        lambda q, a: {"prompt": turns(q), "completion": turns(q, a)[1:]},
        lambda q, a: {"messages": turns([{"type": "text", "text": q}], a, "Unanswered?")},
    ]
    wanted = probe(model, write_chats(tmp_path / "a.jsonl", [turns(*pair) for pair in PAIRS]))
    assert len(wanted[0]) == len(PAIRS)
    for form in forms:
        records = [form(*pair) for pair in PAIRS]
        (tmp_path / "b.json").write_text(json.dumps(records, indent=1), "utf-16", newline="\r\n")
        assert probe(model, tmp_path / "b.json") == wanted
        assert probe(model, write_lines(tmp_path / "b.jsonl", records)) == wanted
    assert probe(model, write_lines(tmp_path / "b.txt", records)) == wanted
    mixed = [turns(*PAIRS[0]), records[1:5], *records[5:]]
    assert probe(model, write_lines(tmp_path / "b.jsonl", mixed)) == wanted
    assert probe(model, write_lines(tmp_path / "b.jsonl", mixed[:1]))[0] == wanted[0][:1]
    supplements = [{"input": "B"}, {"context": "B"}, {"input": "B", "context": None}]
    records = [
        {"instruction": "A", key: 7} | more
        for key in ("output", "response")
        for more in supplements
    ]
    joined = write_chats(tmp_path / "d.jsonl", [turns("A\n\nB", "7")] * len(records))
    assert probe(model, write_lines(tmp_path / "c.jsonl", records)) == probe(model, joined)
    assert "predicting the next byte" in output_of("inspect", tmp_path / "b.json")


def test_what_is_left_out_or_cut_is_counted_and_named(tmp_path, model):
    tool = [*turns("Weather?"), {"role": "tool", "content": "{}"}]
    unwanted = turns("Hi", "Go away", "Please?", "Hello")
    unwanted[1]["weight"] = 0
    chats = [unwanted, tool, turns("Alone?"), turns("Hi", "x " * 300), turns("x " * 300, "No")]
    found, warnings = probe(model, write_chats(tmp_path / "a.jsonl", chats), "--context", 200)
    assert "left out 2 of 5 records" in warnings
    assert "a.jsonl:2: the role 'tool' is not" in warnings and "a.jsonl:3: it has no" in warnings
    assert "cuts 2 conversations short, and leaves out 2" in warnings  # For both of their uses.
    assert make_tokenizer(None).decode([t for t in found[0][1] if t >= 0]) == "Hello<|im_end|>"
    assert len(found[1][0]) == 200
    ended = [turns("Hi", "Hello<|im_end|>\n"), turns("Hi", "Hello<|im_end|> there")]
    found, warnings = probe(model, write_chats(tmp_path / "b.jsonl", ended))
    assert len(found) == 1 and "b.jsonl:2: the chat template: an answer goes on" in warnings


# Enough for the CPU's fast matmul.
WIDE = {"hidden_size": 192, "intermediate_size": 256}


def starve():
    resource.setrlimit(resource.RLIMIT_RSS, (1, 1))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gpt2", {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}),
        ("llama", {"rope_parameters": LLAMA3_ROPE}),
        ("llama", WIDE),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 16}),
        ("smollm3", {"no_rope_layer_interval": 2}),
        ("gemma3_text", GEMMA3 | {"query_pre_attn_scalar": 5}),
    ],
)
@pytest.mark.parametrize("lora", [0, 4])
def test_gradients_of_packed_conversations_match_those_of_single_ones(
    tmp_path, kind, settings, lora
):
    """With adapters, the base is mapped as bf16, and so short of memory that it recomputes."""
    import peft
    import torch
    from safetensors.torch import load_file

    folder, _ = make_model(tmp_path / kind, kind, dtype="bfloat16", **settings)
    flags = ["--optimizer", "sgd", "--clip", 0, "--device", "cpu"]
    flags += ["--lora", lora, "--base-precision", "bf16"] if lora else []
    data, path = write_chats(tmp_path / "chats.jsonl", CHATS), tmp_path / "state"
    found, said = probe(folder, data, *flags, state=path, preexec_fn=starve if lora else None)
    assert ("computed twice" in said) == bool(lora)

    state, judge = load_file(path), load(folder, dtype="float32")
    if lora:
        adapters = {"target_modules": "all-linear", "fan_in_fan_out": kind == "gpt2"}
        judge = peft.get_peft_model(judge, peft.LoraConfig(r=lora, lora_alpha=lora, **adapters))
    trained = {n.replace(".default", ""): p for n, p in judge.named_parameters() if p.requires_grad}
    for name, parameter in trained.items():
        parameter.data = state[name]
    logits = torch.cat([judge(torch.tensor([tokens])).logits[0] for tokens, _ in found])
    targets = torch.tensor([target for _, targets in found for target in targets])
    torch.nn.functional.cross_entropy(logits, targets, ignore_index=-1).backward()
    assert len(targets) >= 64
    in_bf16 = settings is WIDE and lora and "bf16" in Path("/proc/cpuinfo").read_text()
    most = 2e-2 if in_bf16 else 2e-4
    for name, parameter in trained.items():
        ours = state[f"optimizer.momentum_buffer.{name}"]
        assert (ours - parameter.grad).norm() < most * parameter.grad.norm() + 1e-6, name


def test_narrow_weights_stay_near_and_are_chosen_when_memory_is_short(tmp_path, model):
    data = write_chats(tmp_path / "chats.jsonl", CHATS)
    losses = {p: loss_of(model, data, "--base-precision", p) for p in ("bf16", "int8", "int4")}
    exact = loss_of(model, data)
    for precision, most in {"bf16": 0.01, "int8": 0.02, "int4": 0.3}.items():
        assert 0 < abs(losses[precision] - exact) < most, precision
    command = [RUMOR, "eval", "--dir", model, "--data", data]
    result = subprocess.run(command, capture_output=True, text=True, check=True, preexec_fn=starve)
    assert "rounded to int4" in result.stderr and f"{losses['int4']:.4f}" in result.stdout


def test_each_document_begins_with_the_start_token(tmp_path):
    import torch

    folder, tokenizer = make_model(tmp_path / "model", pieces=True)
    data = write_lines(tmp_path / "docs.jsonl", [{"text": "It is 2."}] * 2)
    ids = tokenizer("It is 2.").input_ids
    assert ids[0] == tokenizer.bos_token_id
    ids = torch.tensor([[*ids, tokenizer.eos_token_id, *ids]])
    wanted = load(folder)(ids, labels=ids).loss.item()
    assert loss_of(folder, data, "--context", ids.numel() - 1) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("chat_template", ["smollm2", None])
def test_a_tuned_model_answers_in_chat_and_once_exported(tmp_path, chat_template):
    from transformers import AutoTokenizer

    sizes = {"hidden_size": 64, "chat_template": chat_template}
    folder, _ = make_model(tmp_path / "model", **sizes)
    data = write_chats(tmp_path / "a.jsonl", [turns(*PAIRS[1]), turns(*PAIRS[1], "And?", "No.")])
    state, flags = (
        tmp_path / "state",
        ("--lora", 8, "--epochs", 150, "--lr", 0.01, "--keep", "last"),
    )
    where = ("--dir", state, "--listen", "127.0.0.1:0", "--eval-data", data)
    output_of("run", "--data", data, "--model", folder, *flags, *where)
    question, answer = PAIRS[1]
    chat = [RUMOR, "chat", "--dir", state, "--temperature", "0"]
    assert subprocess.check_output([*chat, "--prompt", question], text=True) == f"{answer}\n"
    both = subprocess.check_output(chat, input=f"{question}\r\n\nAnd?\n", text=True)
    assert both == f"{answer}\nNo.\n"

    output_of("export", "--dir", state, "--to", tmp_path / "tuned")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "tuned")
    ids = tokenizer.apply_chat_template(
        turns(question), add_generation_prompt=True, return_tensors="pt"
    )
    made = load(tmp_path / "tuned").generate(**ids, max_new_tokens=8, do_sample=False)
    end = "<|im_end|>" if chat_template else "</s>"
    assert tokenizer.decode(made[0, ids.input_ids.numel() :]).lstrip() == answer + end
    again = rumor("export", "--dir", state, "--to", tmp_path / "tuned")
    assert again.returncode == 2 and "exists already" in again.stderr
    refused = rumor("chat", "--dir", tmp_path / "tuned.gguf")
    assert refused.returncode == 2 and "does not read it" in refused.stderr


@pytest.mark.skipif(not shutil.which("llama-debug"), reason="llama.cpp is not on the PATH")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gpt2", {}),
        ("llama", {"pieces": True, "rope_parameters": LLAMA3_ROPE}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 16, "tie_word_embeddings": True}),
        ("smollm3", {"num_hidden_layers": 4}),
        ("gemma3_text", GEMMA3 | {"pieces": True, "num_hidden_layers": 6, "layer_types": None}),
    ],
)
def test_llama_cpp_computes_what_rumor_does(tmp_path, kind, settings):
    import numpy as np

    folder, tokenizer = make_model(tmp_path / kind, kind, **settings)
    data, state = write_chats(tmp_path / "a.jsonl", [turns(*p) for p in PAIRS]), tmp_path / "state"
    flags = ("--lora", 4, "--epochs", 3, "--lr", 0.02, "--keep", "last", "--listen", "127.0.0.1:0")
    output_of("run", "--data", data, "--model", folder, "--dir", state, *flags)
    output_of("export", "--dir", state, "--to", tmp_path / "tuned.gguf")
    prompt = "What is 3 plus 2? It is 5, naïvely. What is 11 plus"
    command = ["llama-debug", "-m", "tuned.gguf", "-p", prompt, "--save-logits", "--threads", "1"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    ids = tokenizer(prompt).input_ids
    assert list(np.fromfile(tmp_path / "data/llamacpp-tuned-tokens.bin", np.int32)) == ids
    theirs = np.fromfile(tmp_path / "data/llamacpp-tuned.bin", np.float32)
    ours, untuned = (
        np.frombuffer(logits_of(f, ids, len(ids)), np.float32) for f in (state, folder)
    )
    assert abs(theirs - ours).max() < 0.03 < abs(untuned - ours).max() / 5  # Its cache is fp16.
