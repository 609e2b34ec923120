"""Losses, gradients and optimizer steps match those of PyTorch, transformers and PEFT."""

import pytest

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.no_asan]

GPT = "gpt:layers=2,heads=3,dim=39,context=70,mlp=50"
GPT_CONFIG = {"n_layer": 2, "n_head": 3, "n_embd": 39, "n_positions": 70, "n_inner": 50}
LLAMA = "llama:layers=2,heads=4,kv-heads=2,dim=40,mlp=57,epsilon=1e-6"
LLAMA_CONFIG = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 40,
    "intermediate_size": 57,
    "tie_word_embeddings": True,
}
LLAMA_3 = {
    "head_dim": 18,
    "tie_word_embeddings": False,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 500.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}
LLAMA_3_SPEC = ",head-dim=18,tie=0,rope=500,rope-factor=8,rope-low=1,rope-high=4,rope-context=32"

JOBS = {
    "linear": ("linear", {}),
    "mlp": ("mlp:256,128", {}),
    "narrow mlp": ("mlp:35,18", {}),
    "cnn": ("cnn:32,64", {"shape": (1, 12, 12)}),
    "odd cnn": ("cnn:8,19,5", {"shape": (3, 9, 15)}),
    "channels first": ("cnn:5", {"shape": (3, 9, 15), "channels_last": False}),
    "resnet": ("resnet:14", {"shape": (3, 7, 10)}),
    "gpt": (GPT, {"family": "gpt2", **GPT_CONFIG}),
    "gpt lora": (GPT, {"family": "gpt2", "lora": 3, **GPT_CONFIG}),
    "llama": (LLAMA, {"family": "llama", **LLAMA_CONFIG}),
    "llama lora": (LLAMA, {"family": "llama", "lora": 3, **LLAMA_CONFIG}),
    "llama 3": (LLAMA + LLAMA_3_SPEC, {"family": "llama", **LLAMA_CONFIG, **LLAMA_3}),
    "qwen2": (LLAMA + ",qkv-bias=1", {"family": "qwen2", **LLAMA_CONFIG}),
}


def make_job(folder, name):
    from torch_jobs import ImageJob, TextJob

    spec, options = JOBS[name]
    return (TextJob if "family" in options else ImageJob)(folder, spec, **options)


def assert_gradients_match(job, result):
    loss = job.loss(0)
    loss.backward()
    assert result.losses == pytest.approx([loss.item()], rel=1e-6)
    prefix = "optimizer.momentum_buffer."  # After one step, the momentum is the gradient.
    ours = {k.removeprefix(prefix): v for k, v in result.tensors.items() if k.startswith(prefix)}
    assert ours.keys() == job.trained().keys()
    for name, parameter in job.trained().items():
        assert (ours[name] - parameter.grad).abs().max() < 1e-4 * parameter.grad.abs().max(), name


@pytest.mark.parametrize("name", JOBS)
def test_loss_and_gradients_match(tmp_path, name):
    job = make_job(tmp_path, name)
    assert_gradients_match(job, job.run_rumor("sgd", lr=0, steps=1))


@pytest.mark.parametrize("name", ["cnn", "gpt", "llama lora"])
def test_accumulated_gradients_match_one_large_batch(tmp_path, name):
    job = make_job(tmp_path, name)
    assert_gradients_match(job, job.run_rumor("sgd", lr=0, steps=1, batch=4))


def test_a_step_of_one_sample_hardly_moves_the_running_statistics(tmp_path):
    job = make_job(tmp_path, "resnet")
    result = job.run_rumor("sgd", lr=0, steps=1, batch=1)
    images = job.splits["train"][0]
    reached = 1 - (1 - 0.1 / 16) ** len(images)
    means = job.model.conv1(images).mean((0, 2, 3)).detach().numpy()
    assert result.tensors["bn1.running_mean"].numpy() == pytest.approx(reached * means, abs=1e-3)


def test_running_statistics_match_and_are_used_in_evaluation(tmp_path):
    job = make_job(tmp_path, "resnet")
    result = job.run_rumor("sgd", lr=0, steps=3)
    for step in range(3):
        job.loss(step)
    for name, buffer in job.model.named_buffers():
        if "running" in name:
            assert result.tensors[name].numpy() == pytest.approx(buffer.numpy(), abs=1e-5), name
    assert (result.eval_loss, result.accuracy) == pytest.approx(job.evaluate(), rel=1e-5)


# The rest are AdamW's. Every model has its last layer there, and a cnn its first too.
MUON_MATRICES = {
    "linear": set(),
    "narrow mlp": {"layers.0.weight", "layers.1.weight"},
    "odd cnn": {"convs.1.weight", "convs.2.weight", "layers.0.weight"},
}


@pytest.mark.parametrize("name", MUON_MATRICES)
def test_muon_orthogonalises_a_classifiers_hidden_matrices(tmp_path, monkeypatch, name):
    import torch

    job = make_job(tmp_path, name)
    monkeypatch.setattr(torch, "bfloat16", torch.float64)
    result = job.run_rumor("muon", 0.01, steps=1)
    job.loss(0).backward()
    for tensor, parameter in job.trained().items():
        is_muons = not result.tensors[f"optimizer.exp_avg_sq.{tensor}"].any()
        assert is_muons == (tensor in MUON_MATRICES[name]), tensor
        if is_muons:
            matrix = parameter.detach().flatten(1).clone()
            matrix.grad = parameter.grad.flatten(1)
            make_muon([matrix], 0.01).step()
            assert (result.tensors[tensor].flatten(1) - matrix).abs().max() < 2e-6, tensor


def make_muon(matrices, lr):
    import torch

    return torch.optim.Muon(matrices, lr=lr, weight_decay=0.01, momentum=0.9)


def make_optimizers(job, kind, lr, is_text):
    import torch

    parameters = job.trained()
    if kind == "sgd":
        return [torch.optim.SGD(parameters.values(), lr=lr, momentum=0.9)]
    optimizers = []
    if kind == "muon":
        matrices = [parameters.pop(name) for name in list(parameters) if "proj.weight" in name]
        optimizers.append(make_muon(matrices, lr))
        lr *= 0.3
    betas, epsilon = ((0.9, 0.95), 1e-8) if is_text else ((0.7, 0.98), 1e-4)
    adamw = torch.optim.AdamW(parameters.values(), lr, betas, epsilon, weight_decay=0.01)
    return [*optimizers, adamw]


# Narrow layers make it unlikely that rounding tips a ReLU, after which the runs would part ways.
@pytest.mark.parametrize(
    ("name", "kind", "lr", "clip"),
    [
        ("linear", "adamw", 4e-3, 0),
        ("linear", "sgd", 0.05, 1000),
        ("narrow mlp", "adamw", 4e-3, 0),
        ("narrow mlp", "sgd", 0.05, 0),
        ("gpt", "sgd", 0.5, 0.1),
        ("llama", "adamw", 1e-3, 1),
        ("llama", "muon", 0.01, 1),
    ],
)
def test_eight_steps_match(tmp_path, monkeypatch, name, kind, lr, clip):
    import torch

    job = make_job(tmp_path, name)
    # PyTorch's Muon rounds to bfloat16 for speed, which would hide a small mistake.
    monkeypatch.setattr(torch, "bfloat16", torch.float64)
    is_text = "family" in JOBS[name][1]
    optimizers = make_optimizers(job, kind, lr, is_text)
    result = job.run_rumor(kind, lr, steps=8, clip=clip)

    for step, our_loss in enumerate(result.losses):
        loss = job.loss(step)
        assert our_loss == pytest.approx(loss.item(), rel=1e-5)
        job.model.zero_grad()
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(job.model.parameters(), clip)
        for optimizer in optimizers:
            optimizer.step()
    for tensor, parameter in job.trained().items():
        # Adam magnifies the rounding of a gradient near zero, so a few weights stray further.
        error = (result.tensors[tensor] - parameter).abs()
        assert error.mean() < 2e-6 and error.max() < (lr / 2 if is_text else 1e-4), tensor
    if not is_text:
        assert (result.eval_loss, result.accuracy) == pytest.approx(job.evaluate(), rel=1e-5)
