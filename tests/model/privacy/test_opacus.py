"""The accountant and the clipped gradients match Opacus's, and the draws are as it assumes.

The generator cannot be seeded, so each bound on a statistic is six standard errors or more."""

import subprocess

import numpy as np
import pytest
from harness import RUMOR

pytestmark = [
    pytest.mark.xdist_group("torch"),
    pytest.mark.no_asan,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def probe(*args, cwd=None):
    command = [RUMOR.with_name("privacy_probe"), *map(str, args)]
    return subprocess.check_output(command, cwd=cwd, timeout=60)


def numbers(*args):
    return [float(word) for word in probe(*args).split()]


def gradients(folder, images, labels, model="linear", rate=1, clip=1, noise=0, samples=1, count=1):
    np.savez(folder / "data.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    output = probe("gradient", "data.npz", model, rate, clip, noise, samples, count, cwd=folder)
    return np.frombuffer(output, np.float32).reshape(count, -1)


def opacus_epsilon(delta, rate, noise, steps, orders=None):
    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    accountant.history = [(noise, rate, steps)]
    return accountant.get_epsilon(delta, alphas=orders)


@pytest.mark.parametrize(
    "run", [(1e-6, 0.002, 0.8, 5000), (1e-5, 0.03, 1.7, 600), (1e-9, 0.5, 30, 40), (0.01, 1, 4, 9)]
)
def test_epsilon_matches_at_every_order(run):
    orders = [2, 3, 5, 8, 13, 32, 63, 256]
    theirs = [opacus_epsilon(*run, orders=[order]) for order in orders]
    assert numbers("epsilon", *run, *orders) == pytest.approx(theirs, rel=1e-8)


@pytest.mark.parametrize(
    ("epsilon", "rate", "steps"), [(0.5, 0.01, 1000), (3, 0.002, 5000), (3, 0.03, 600), (8, 1, 50)]
)
def test_the_chosen_noise_spends_the_budget_and_no_more(epsilon, rate, steps):
    order, noise = numbers("plan", epsilon, 1e-6, rate, steps)
    assert 0.9999 * epsilon < opacus_epsilon(1e-6, rate, noise, steps, [order]) <= epsilon
    # Opacus also tries orders between the whole ones, which spares it under 2% of the noise.
    assert opacus_epsilon(1e-6, rate, 0.98 * noise, steps) > epsilon


@pytest.mark.parametrize("widths", [(), (35, 18)])
def test_clipped_gradients_match(tmp_path, widths):
    import torch
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer
    from safetensors.torch import load_file

    rows, classes = 230, 7  # Three passes, and then rows that only fill the step up.
    rng = np.random.default_rng(0)
    images = (rng.integers(256, size=(rows, 5, 9)) * rng.random((rows, 1, 1))).astype(np.uint8)
    labels = np.arange(rows) % classes
    model = "mlp:" + ",".join(map(str, widths)) if widths else "linear"
    clip = 1.15 if widths else 2
    gradients(tmp_path, images, labels, model, clip=clip, samples=rows, count=2)

    sizes = [45, *widths, classes]
    layers = torch.nn.ModuleList(map(torch.nn.Linear, sizes, sizes[1:]))
    named = torch.nn.ModuleDict({"layers": layers})
    named.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    parts = [part for layer in layers for part in (layer, torch.nn.ReLU())][:-1]
    network = GradSampleModule(torch.nn.Sequential(*parts).double())
    optimizer = DPOptimizer(
        torch.optim.SGD(network.parameters()),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=rows,
    )
    logits = network(torch.tensor(images.reshape(rows, -1) / 255))
    torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()
    norms = torch.cat([each.flatten(1) for each in optimizer.grad_samples], 1).norm(dim=1)
    assert 0.1 < (norms > clip).double().mean() < 0.9, "some rows should be clipped, and some not"
    optimizer.pre_step()
    ours = load_file(tmp_path / "gradient.safetensors")
    for name, parameter in named.named_parameters():
        assert (ours[name] - parameter.grad).norm() < 1e-5 * parameter.grad.norm(), name


@pytest.mark.parametrize("rate", [0.005, 0.6])
def test_each_row_is_drawn_by_itself_at_the_rate(tmp_path, rate):
    rows, steps = 200, 4000
    images = 255 * np.eye(rows, dtype=np.uint8).reshape(rows, 10, 20)
    samples = round(rate * rows)
    flat = gradients(
        tmp_path, images, np.arange(rows) % 2, rate=rate, clip=0.1, samples=samples, count=steps
    )
    # Row i alone moves the weights of pixel i, by half of its squared norm.
    times = np.linalg.norm(flat[:, : 2 * rows].reshape(steps, rows, 2), axis=2)
    times *= samples * np.sqrt(2) / 0.1
    drawn = times > 0.5
    assert np.allclose(times, drawn, atol=1e-4)
    variance = rate * (1 - rate)
    assert abs(drawn.mean() - rate) < 6 * np.sqrt(variance / drawn.size)
    assert np.abs(drawn.mean(0) - rate).max() < 8 * np.sqrt(variance / steps)
    assert drawn.sum(1).var() == pytest.approx(rows * variance, rel=0.2)


def test_noise_is_gaussian_and_new_in_every_step_and_run(tmp_path):
    from scipy.stats import kstest

    images, labels = np.zeros((6, 9, 111), np.uint8), np.arange(6) % 3
    settings = {"rate": 1e-12, "clip": 0.5, "noise": 3, "samples": 10, "count": 20}
    runs = [gradients(tmp_path, images, labels, **settings) for _ in range(2)]
    noise = np.concatenate(runs) / (3 * 0.5 / 10)
    assert noise.all() and kstest(noise.ravel(), "norm").pvalue > 1e-9
    assert noise.std() == pytest.approx(1, abs=0.013)
    assert np.abs(np.corrcoef(noise) - np.eye(40)).max() < 0.13
    assert abs(np.mean(noise[:, 1:] * noise[:, :-1])) < 0.02


def test_the_count_gets_discrete_laplace_noise():
    from scipy.stats import dlaplace

    draws = np.array(numbers("laplace", 0.3, 100_000))
    for k in range(-8, 9):
        assert (draws == k).mean() == pytest.approx(dlaplace.pmf(k, 0.3), abs=0.007)
