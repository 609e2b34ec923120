"""The wrapper in loops that do more than one plain step for each batch."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE_S, reserved_port

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("torch_wrapper")]
STEPS = 200


def fit_two_sites(rumor, torch, make_step):
    """Each site pulls the weights towards a target of its own, and one three times as hard. Adam
    hides that, so averaging only weights would not find the pooled optimum."""
    targets = 2 + torch.randn(2, 128, generator=torch.Generator().manual_seed(1))
    seed = f"127.0.0.1:{reserved_port()}"

    def run(site, target, strength):
        model = torch.nn.ParameterList(torch.full((64,), 2.0) for _ in range(2))

        def loss():
            return strength * (torch.cat(list(model)) - target).square().mean()

        optimizer, step = make_step(list(model), loss, site)
        with rumor.wrap(optimizer, model, seed=seed, timeout=PATIENCE_S) as node:
            while node.figures.steps < STEPS:
                model.zero_grad()
                step()
        return torch.cat(list(model)).tolist()

    with ThreadPoolExecutor() as pool:
        a, b = pool.map(run, (0, 1), targets, (3, 1))
    assert a == b == pytest.approx(((3 * targets[0] + targets[1]) / 4).tolist(), abs=0.1)


def test_accumulated_gradients_are_shared_whole(rumor, torch):
    def make_step(weights, loss, site):
        optimizer, parts = torch.optim.Adam(weights, 0.03), 2 + site

        def step():
            for _ in range(parts):
                (loss() / parts).backward()
            optimizer.step()

        return optimizer, step

    fit_two_sites(rumor, torch, make_step)


@pytest.mark.parametrize("fused", [False, True])
def test_sites_may_scale_gradients_differently_and_skip_steps(rumor, torch, fused, caplog):
    def make_step(weights, loss, site):
        optimizer, calls = torch.optim.Adam(weights, 0.03, fused=fused), iter(range(10**6))
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0 ** (8 + 12 * site))

        def step():
            overflows = site and next(calls) % 100 == 99
            scaler.scale(loss() * (torch.inf if overflows else 1)).backward()
            scaler.step(optimizer)
            scaler.update()

        return optimizer, step

    fit_two_sites(rumor, torch, make_step)
    assert "diverged" not in caplog.text


def test_the_first_of_two_optimizers_shares_for_both(rumor, torch):
    def make_step(weights, loss, _):
        first, second = (torch.optim.Adam([weight], 0.03) for weight in weights)

        def step():
            loss().backward()
            first.step()
            second.step()

        return first, step

    fit_two_sites(rumor, torch, make_step)


def test_gradients_from_a_closure_are_shared(rumor, torch):
    def make_step(weights, loss, site):
        optimizer = torch.optim.Adam(weights, 0.03)

        def closure():
            loss().backward()

        if site:
            return optimizer, lambda: optimizer.step(closure)
        return optimizer, lambda: optimizer.step(closure=closure)

    fit_two_sites(rumor, torch, make_step)


def test_a_notebooks_cell_can_be_run_again_however_it_ended(rumor, torch, caplog):
    seed = f"127.0.0.1:{reserved_port()}"
    models = [torch.nn.Linear(2, 1) for _ in range(2)]
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in models]

    def cell(site, **options):
        node = rumor.wrap(optimizers[site], models[site], seed=seed, timeout=PATIENCE_S, **options)
        for _ in range(5):
            optimizers[site].zero_grad()
            models[site](torch.full((2,), float(site))).backward()
            optimizers[site].step()
        return node

    def finished(site):
        with cell(site) as node:
            return node

    unfinished = cell(0, wait_for=1)
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            before, other = models[0].bias.item(), pool.submit(finished, 1)
            node = finished(0)
            assert node.figures.steps == other.result().figures.steps == 5
            assert torch.equal(models[0].weight, models[1].weight)
            assert models[0].bias.item() == models[1].bias.item() != before
    assert unfinished.figures.steps == 5 and "still a member" not in caplog.text
