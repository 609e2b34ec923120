"""Token ids against those of the `tokenizers` package."""

import json
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from harness import RUMOR
from language import train_pieces
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

PRINT_TOKENS = Path(RUMOR).parent / "print_tokens"

SENTENCES = [
    "It's late, they're tired; I'LL go, we'd've stayed. DON'T 'ſ '",
    "In 1984 it cost $12,345.678, or ½ of ٣٤٥ + Ⅻ + x² = 1e-9.",
    "def f(x):\n\tif x:  \n\n        return [x ** 2]\r\n\r\n",
    "Größe, naïve café; cafe\u0301, \u212b, a\u0323\u0307 and a\u0307\u0323",
    "Привет, мир! Γειά σου. שלום مرحبا नमस्ते क\u093c \u0958 สวัสดี",
    "你好，世界。こんにちは 한국어 \u1112\u1161\u11ab \uf900",
    "👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f 𝔘𝔫𝔦 \U0010ffff \ufffd",
    "a\u00a0b\u2003 c\u3000\u2028d\u0085 \u180e e\u200b\ufeff \x1c\x0b\x0c \x00\x04\x7f\u00ad",
    "<|endoftext|> <|end <|end|> x<|im_start|>user  <left>  <right>  <both> <both>\n",
    "cat cats bobcat cat_ cat-cat écat cat7 cat\u0301 (cat) dé\u0301jà de\u0301ja\u0300",
]


def varied_texts(count=300):
    """Scraps of the sentences between random characters that Unicode 3.2 had, on whose properties
    every library's tables agree."""
    rng, old = random.Random(1), unicodedata.ucd_3_2_0
    known = [
        c
        for c in map(chr, range(0x3400))
        if old.category(c) == unicodedata.category(c) != "Cn" and c != "\u11a7"
    ]

    def scrap():
        sentence = rng.choice(SENTENCES)
        start = rng.randrange(len(sentence))
        return rng.choice([sentence[start : start + rng.randrange(30)], rng.choice(known), " "])

    mixed = ["".join(scrap() for _ in range(12)) for _ in range(count)]
    return ["", " ", "\n", "a" * 999, " " * 999 + "x", *SENTENCES, *mixed]


TEXTS = varied_texts()


def run(path, texts):
    lines = "\n".join(map(json.dumps, texts))
    return subprocess.run(
        [PRINT_TOKENS, path], input=lines, capture_output=True, text=True, timeout=120, check=False
    )


def encode(path, texts):
    """The size and start token, each text's ids, and the bytes that those stand for."""
    result = run(path, texts)
    assert result.returncode == 0, result.stderr
    head, *lines = result.stdout.splitlines()
    ids = [[int(word) for word in line.split()] for line in lines[::2]]
    return tuple(map(int, head.split())), ids, [bytes.fromhex(line) for line in lines[1::2]]


def assert_same_ids(path, texts=TEXTS):
    reference = Tokenizer.from_file(str(path))
    (size, _), ids, _ = encode(path, texts)
    assert size == reference.get_vocab_size()
    for text, ours in zip(texts, ids, strict=True):
        assert ours == reference.encode(text, add_special_tokens=False).ids, ascii(text[:300])


def split(digits, **options):
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + digits
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return pre.Split(Regex(pattern), **{"behavior": "isolated", **options})


def train(steps, normalizer=None, alphabet=True, texts=TEXTS, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = pre.Sequence(steps) if len(steps) > 1 else steps[0]
    if normalizer:
        tokenizer.normalizer = normalizer
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        initial_alphabet=pre.ByteLevel.alphabet() if alphabet else [],
        special_tokens=["<|endoftext|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def save(tmp_path, tokenizer, edit=None):
    document = json.loads(tokenizer.to_str())
    if edit:
        edit(document)
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(document))
    return path


GPT2 = pre.ByteLevel(add_prefix_space=False)
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
SPARSE = {"steps": [GPT2], "alphabet": False, "texts": SENTENCES[:4]}
STYLES = {
    "gpt2": {"steps": [GPT2]},
    "prefix space": {"steps": [pre.Digits(), pre.ByteLevel(add_prefix_space=True)]},
    "smollm2": {"steps": [pre.Digits(individual_digits=True), GPT2]},
    "llama3": {"steps": [split(r"\p{N}{1,3}"), BYTES], "ignore_merges": True},
    "qwen2": {"steps": [split(r"\p{N}"), BYTES], "normalizer": normalizers.NFC()},
    "matches only": {"steps": [split(r"[0-5]", behavior="removed", invert=True), BYTES]},
    "empty matches": {"steps": [pre.Split(Regex(r"(?=\p{Lu})|\d*"), "isolated"), BYTES]},
    "literal": {"steps": [pre.Split(".", "isolated"), BYTES]},
    "possessive": {"steps": [split(r"\p{N}{1,3}+"), BYTES]},
    "intersection": {
        "steps": [pre.Split(Regex(r"[\p{L}&&[^\p{Han}]]+|\u4f60"), "isolated"), BYTES]
    },
    "nested class": {"steps": [pre.Split(Regex(r" ?[^(\s|[.,!?。，])]+"), "isolated"), BYTES]},
    "with previous": {"steps": [pre.Split(" ", "merged_with_previous"), BYTES]},
    "with next": {"steps": [pre.Split(Regex(r"[ ,]"), "merged_with_next", invert=True), BYTES]},
    "missing bytes": SPARSE,
    "unknown": {**SPARSE, "unk_token": "<|endoftext|>"},
    "fused unknown": {**SPARSE, "unk_token": "<|endoftext|>", "fuse_unk": True},
}


@pytest.mark.parametrize("style", STYLES)
def test_ids_match_the_reference(tmp_path, style):
    tokenizer = train(**STYLES[style])
    tokenizer.add_special_tokens(["<|end", "<|end|>", AddedToken("<left>", lstrip=True)])
    tokenizer.add_tokens(
        [
            AddedToken("<right>", rstrip=True),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=False),
            AddedToken("cat", single_word=True),
            AddedToken("de\u0301ja\u0300", normalized=True),
        ]
    )
    assert_same_ids(save(tmp_path, tokenizer))


SPACES = normalizers.Replace(" ", "▁")
PIECES = {
    "llama 2": (normalizers.Sequence([normalizers.Prepend("▁"), SPACES]), None),
    "mistral": (None, pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma": (SPACES, pre.Split(" ", "merged_with_previous")),
    "words": (None, pre.Metaspace(prepend_scheme="always")),
}


@pytest.mark.parametrize("style", PIECES)
def test_sentencepiece_ids_match_the_reference(tmp_path, style):
    tokenizer = train_pieces(SENTENCES[:5], ["<|end|>"])
    tokenizer.normalizer, tokenizer.pre_tokenizer = PIECES[style]
    tokenizer.add_tokens([AddedToken("cat", normalized=True)])
    path = save(tmp_path, tokenizer)
    assert_same_ids(path)
    if style == "gemma":
        assert encode(path, TEXTS)[2] == [text.encode() for text in TEXTS]


def test_merges_may_be_strings(tmp_path):
    def join(document):
        document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
        del document["model"]["type"]

    assert_same_ids(save(tmp_path, train([GPT2]), join))


@pytest.mark.parametrize("ignore", [False, True])
def test_ignore_merges_keeps_a_word_that_no_merge_makes(tmp_path, ignore):
    def add_word(document):
        document["model"]["vocab"]["Ġzebra"] = 900

    path = save(tmp_path, train([GPT2], ignore_merges=ignore), add_word)
    assert (encode(path, [" zebra"])[1] == [[900]]) == ignore
    assert_same_ids(path, [" zebra zebras"])


def test_the_bytes_of_the_tokens_are_the_text(tmp_path):
    tokenizer = train([GPT2])
    tokenizer.add_special_tokens(["<|im_start|>", "naïve café"])
    assert encode(save(tmp_path, tokenizer), TEXTS)[2] == [text.encode() for text in TEXTS]


def test_a_word_of_half_a_megabyte_is_merged(tmp_path):
    """It would take hours in quadratic time."""
    words = ["a" * 2**19, " " * 2**17 + "x", "\n " * 2**16]
    assert_same_ids(save(tmp_path, train(**STYLES["llama3"])), words)


def test_the_start_token_is_the_post_processors(tmp_path):
    tokenizer = train([GPT2])
    assert encode(save(tmp_path, tokenizer), [])[0] == (900, -1)
    tokenizer.add_special_tokens(["<s>"])
    for single, start in [("<s> $A", 900), ("$A <s>", -1)]:
        template = processors.TemplateProcessing(single=single, special_tokens=[("<s>", 900)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
        assert encode(save(tmp_path, tokenizer), [])[0] == (901, start)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("model", {"type": "WordPiece"}, "the model 'WordPiece' is not supported"),
        ("model", {"type": "Unigram"}, "'Unigram' (SentencePiece's) is not supported"),
        ("model", {"dropout": 0.1}, "BPE with dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "BPE with end_of_word_suffix"),
        ("model", {"merges": ["a b c"]}, "merge 1: 'ab c' or one of its halves is not in"),
        ("model", {"merges": [["a"]]}, "merge 1: not a pair"),
        ("model", {"vocab": {"a": 2**40}}, "token 'a': its id is not"),
        ("normalizer", {"type": "Lowercase"}, "the normalizer 'Lowercase'"),
        ("pre_tokenizer", {"type": "Metaspace", "replacement": "_"}, "a Metaspace without"),
        ("pre_tokenizer", {"type": "Digits"}, "BPE without a ByteLevel pre-tokenizer"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Contiguous"}, "'Contiguous'"),
        (
            "pre_tokenizer",
            {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "("}},
            "the pattern '(': end pattern with unmatched parenthesis",
        ),
    ],
)
def test_other_tokenizers_are_refused_by_name(tmp_path, part, change, message):
    tokenizer = train([GPT2], normalizers.NFC(), texts=["ab"])
    path = save(tmp_path, tokenizer, lambda document: document[part].update(change))
    result = run(path, [])
    assert result.returncode == 2
    assert result.stderr.startswith(f"{path}: ") and message in result.stderr


@pytest.mark.no_asan
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_published_tokenizers_match_the_reference(name):
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(name, "tokenizer.json")
    except OSError as cause:
        pytest.skip(f"cannot fetch {name}: {cause}")
    assert_same_ids(path, varied_texts(1000))
