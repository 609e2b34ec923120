"""Pretrained folders in a cluster, and those that are refused. rumor itself makes the folder."""

import json
import shutil

import pytest
from harness import finish_together, rumor
from language import greedy, loss_of, output_of, write_text

pytestmark = pytest.mark.xdist_group("pretrained")

MODEL = "gpt:layers=1,heads=2,dim=16,context=16"
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
ALONE = ("--listen", "127.0.0.1:0", "--threads", 1)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text") / "text.txt")


@pytest.fixture(scope="module")
def original(tmp_path_factory, text):
    state = tmp_path_factory.mktemp("original")
    output_of("run", "--data", text, "--dir", state, "--model", MODEL, "--samples", 50, *ALONE)
    return state


@pytest.fixture
def folder(tmp_path, original):
    """Laid out as in Hugging Face's cache, with links to the files."""
    snapshot, blobs = tmp_path / "cache/snapshots/0", tmp_path / "cache/blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    for index, name in enumerate(FILES):
        shutil.copy(original / name, blobs / str(index))
        (snapshot / name).symlink_to(f"../../blobs/{index}")
    return snapshot


def flip_last_weight(path):
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.unlink()
    path.write_bytes(data)


def assert_refused(result, *words, code=2):
    assert result.returncode == code and result.stderr.count("\n") == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize("lora", [None, 2])
def test_a_joiner_fetches_the_base_and_serves_it_in_turn(cluster, tmp_path, text, folder, lora):
    cluster.defaults["data"] = text
    before = loss_of(folder, text)
    first = cluster.start("a", model=folder, lora=lora, samples=400, lr=0.01, wait_for=4)
    second = cluster.start("b", seed=first.address, wait_for=4)
    second.wait("checkpoint")
    first.stop()
    assert str(folder).encode() not in (first.dir / "model.safetensors").read_bytes()
    shutil.rmtree(tmp_path / "cache")

    third = cluster.start("c", seed=second.address)
    third.wait("start")
    nodes = [cluster.start(name, seed=second.address) for name in "ad"] + [second, third]
    finish_together(nodes)
    assert "fetched tokenizer.json" in third.stderr
    for node in nodes[0], third:
        kept = {path.name for path in (node.dir / "base").iterdir()}
        assert kept == set(FILES) - (set() if lora else {"model.safetensors"})
    assert loss_of(third.dir, text) == loss_of(first.dir, text) < before
    assert greedy(third.dir, "the", 30) == greedy(first.dir, "the", 30)


def test_a_joiner_is_held_to_the_jobs_base_and_terms(cluster, tmp_path, text, folder, sample):
    cluster.defaults["data"] = text
    job = {"model": folder, "lora": 2, "context": 8, "dropout": 0.1, "clip": 2}
    first = cluster.start("a", samples=100, wait_for=2, **job)
    own = shutil.copytree(folder, tmp_path / "own")
    other = shutil.copytree(folder, tmp_path / "other")
    flip_last_weight(other / "model.safetensors")
    for flags, words in (
        ({"model": other}, "the hash of model.safetensors is"),
        ({"lora": 3}, "--lora 3 conflicts with the cluster's job, which has 2"),
        ({"context": 16}, "--context 16 conflicts with the cluster's job, which has 8"),
        ({"dropout": 0}, "--dropout 0 conflicts with the cluster's job, which has 0.1"),
        ({"clip": 0}, "--clip 0 conflicts with the cluster's job, which has 2"),
        ({"augment": "flip"}, "--augment flip conflicts with the cluster's job, which has none"),
        ({"data": sample}, str(sample)),
    ):
        refused = cluster.start("refused", seed=first.address, **flags)
        assert refused.exit_code() == 3 and words in refused.stderr, refused.stderr
        assert not (refused.dir / "base/model.safetensors").exists()

    (own / "tokenizer_config.json").unlink()  # It has no part in training.
    second = cluster.start("b", seed=first.address, **job | {"model": own})
    finish_together([first, second])
    assert second.stderr.count("fetched") == 1


def test_a_changed_base_is_noticed_and_can_be_mended(tmp_path, text, folder):
    state = tmp_path / "state"
    run = ("run", "--data", text, "--dir", state, *ALONE)
    output_of(*run, "--model", folder, "--lora", 2, "--samples", 10)
    flip_last_weight(state / "base/model.safetensors")
    assert_refused(rumor("generate", "--dir", state), "base/model.safetensors has changed")
    assert_refused(rumor(*run, "--extend", "--samples", 20), "has changed", "--model")
    output_of(*run, "--extend", "--samples", 20, "--model", folder)
    adapters = (state / "adapter_model.safetensors").read_bytes()
    assert adapters == (state / "model.safetensors").read_bytes()
    assert [path.parent.name for path in state.rglob("*.former")] == ["base"]
    assert greedy(state, "the", 3).startswith("the")


def test_editing_the_original_folder_leaves_the_result_whole(tmp_path, text, folder):
    state = tmp_path / "state"
    job = ("--model", folder, "--lora", 2, "--samples", 10)
    output_of("run", "--data", text, "--dir", state, *job, *ALONE)
    before = greedy(state, "the", 10)
    for path in folder.glob("*.json"):
        path.write_text("{}")
    assert greedy(state, "the", 10) == before


@pytest.mark.parametrize(
    "name, words",
    [
        ("checkpoint.safetensors", "give --dir {}/checkpoint.safetensors"),
        ("node-0/model.safetensors", "give --dir {}/node-0"),
        ("adapter_config.json", "adapters alone"),
        ("notes.txt", "{}/model.safetensors: No such file"),
    ],
)
def test_a_directory_without_a_model_says_what_to_give(tmp_path, name, words):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    assert_refused(rumor("generate", "--dir", tmp_path), words.format(tmp_path))


def test_a_checkpoint_serves_as_a_model(original):
    assert greedy(original / "checkpoint.safetensors", "the", 9) == greedy(original, "the", 9)


def test_a_users_file_is_kept_and_a_tuned_model_needs_no_base(tmp_path, text, folder):
    state = tmp_path / "state"
    state.mkdir()
    (state / "config.json").write_text("mine")
    output_of("run", "--data", text, "--dir", state, "--model", folder, "--samples", 10, *ALONE)
    assert (state / "config.json-1.former").read_text() == "mine"
    before = greedy(state, "the", 10)
    shutil.rmtree(state / "base")
    assert greedy(state, "the", 10) == before


def test_inspect_needs_no_tokenizer(folder):
    replace(folder, "tokenizer.json", {})
    assert "transformer.h.0.mlp.c_fc " in output_of("inspect", folder, "--profile", "--lora", 2)


def replace(folder, name, content):
    (folder / name).unlink(missing_ok=True)
    if content is not None:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"config.json": None}, "no config.json"),
        ({"config.json": None, "adapter_config.json": {}}, "merge_and_unload"),
        ({"config.json": '{\n"a": }'}, "config.json:2: not JSON"),
        ({"config.json": {"model_type": "t5"}}, 'model_type is "t5"'),
        ({"config.json": {"model_type": "gpt2", "n_layer": 1, "n_embd": 24}}, "has shape"),
        ({"model.safetensors": None}, "neither model.safetensors nor"),
        ({"model.safetensors": None, "pytorch_model.bin": ""}, "save_pretrained"),
        ({"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        ({"model.safetensors": ""}, "model.safetensors: truncated"),
        ({"../../blobs/1": None}, "a link that leads nowhere"),
        ({"tokenizer.json": None, "vocab.json": {}}, "writes tokenizer.json"),
        ({"tokenizer.json": {}}, "tokenizer.json"),
        *(
            (
                {"model.safetensors": None, "model.safetensors.index.json": {"weight_map": shards}},
                words,
            )
            for shards, words in (
                ({"w": "part-2.safetensors"}, "part-2.safetensors: No such file"),
                ({"w": "../part.safetensors"}, "not the name of a model's file"),
            )
        ),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, text, folder, changes, words):
    for name, content in changes.items():
        replace(folder, name, content)
    state = tmp_path / "state"
    assert_refused(rumor("run", "--data", text, "--dir", state, "--model", folder, *ALONE), words)
    assert not state.exists()


def test_flags_that_do_not_fit_are_explained(tmp_path, text, folder, original, sample):
    for flags, words in (
        (("--model", "distilgpt2"), "hf download"),
        (("--model", "distilbert/distilgpt2"), "hf download"),
        (("--model", folder / "model.safetensors"), "give the folder"),
        (("--model", tmp_path / "cache"), "cache/snapshots"),
        (("--model", folder, "--context", 17), "longer than the model's, which is 16"),
        (("--model", folder, "--data", sample), "the data is not text"),
        (("--model", "linear"), "the data is text"),
        (("--model", folder, "--dir", folder), "would replace the model"),
        (("--lora", 2), "--model must name its folder"),
        (("--data", sample, "--context", 8), "for language models"),
    ):
        assert_refused(rumor("run", "--data", text, "--dir", tmp_path / "s", *ALONE, *flags), words)
    demo = ("demo", "--dir", tmp_path / "demo", "--model", folder)
    assert_refused(rumor(*demo, "--data", tmp_path / "absent"), "absent")
    assert_refused(rumor("predict", "--dir", original, "--data", text), "rumor generate")
