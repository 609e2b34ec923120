"""One of two PyTorch loops on a GPU: `wrap_side DEVICE MODEL SEED PACKAGE_FOLDER`. It trains alone
and then under rumor.wrap, and prints both times and a sum of its weights as JSON."""

import importlib
import json
import os
import sys
import time

import torch
from torch.nn.functional import cross_entropy

from bench.gpu.torch_side import Gpt, device_named, sizes_of


def main() -> None:
    name, spec, seed, package_folder = sys.argv[1:]
    sys.path.insert(0, package_folder)
    rumor = importlib.import_module("rumor")
    device, sizes = device_named(name), sizes_of(spec)
    torch.manual_seed(os.getpid())
    model = Gpt(sizes).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    def seconds_a_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            tokens = torch.randint(sizes["vocab"], (4, sizes["context"]), device=device)
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                loss = cross_entropy(model(tokens).flatten(0, 1), tokens.roll(-1, 1).flatten())
            torch.autograd.backward(loss)
            optimizer.step()
        loss.item()  # Waits for the device.
        return (time.perf_counter() - start) / steps

    seconds_a_step(3)
    alone_s = seconds_a_step(30)
    with rumor.wrap(optimizer, model, seed=seed, exchange_every=50):
        wrapped_s = seconds_a_step(150)
    total = sum(weight.double().sum().item() for weight in model.parameters())
    print(json.dumps(dict(device=device.type, alone_s=alone_s, wrapped_s=wrapped_s, sum=total)))


if __name__ == "__main__":
    main()
