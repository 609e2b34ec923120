"""One site of the experiment `wrap`: an ordinary PyTorch loop, and the two calls that make it a
node. Takes its data and its random seed, and prints its result as JSON."""

from __future__ import annotations

import hashlib
import json
import logging
import sys
import time

import numpy as np
import rumor
import torch
from torch.nn.functional import cross_entropy

from bench.common.models import mlp

EPOCHS, BATCH = 5, 64


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    pixels, labels, new_pixels, new_labels = map(torch.tensor, np.load(sys.argv[1]).values())
    torch.manual_seed(int(sys.argv[2]))
    model = mlp()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    node = rumor.wrap(optimizer, model)
    began = time.monotonic()
    for _ in range(EPOCHS):
        for rows in torch.split(torch.randperm(len(labels)), BATCH):
            optimizer.zero_grad()
            loss = cross_entropy(model(pixels[rows].flatten(1) / 255), labels[rows].long())
            torch.autograd.backward(loss)
            optimizer.step()
    node.finish()
    seconds = time.monotonic() - began

    weights = b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())
    answers = model(new_pixels.flatten(1) / 255).argmax(1)
    accuracy = (answers == new_labels).double().mean().item()
    model_hash = hashlib.sha256(weights).hexdigest()
    print(json.dumps({"accuracy": accuracy, "seconds": seconds, "model_hash": model_hash}))


if __name__ == "__main__":
    main()
