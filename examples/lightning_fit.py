"""Trains with Lightning, together with other sites.

python lightning_fit.py SEED OUT DIGIT...    trains on those digits, and validates on all ten
"""

import sys

import lightning.pytorch as pl
import rumor
import torch
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("val_loss", self.training_step(batch))
        self.log("val_acc", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


seed, out, *digits = sys.argv[1:]
images, labels = map(torch.tensor, load_digits(return_X_y=True))
images, held_out = images.float() / 16, torch.arange(len(labels)) % 5 == 0
own = torch.isin(labels, torch.tensor([int(digit) for digit in digits])) & ~held_out
train = DataLoader(TensorDataset(images[own], labels[own]), batch_size=32, shuffle=True)
validate = DataLoader(TensorDataset(images[held_out], labels[held_out]), batch_size=360)

gossip = rumor.LightningCallback(seed=seed, log=f"{out}/log.jsonl")  # This is all that it takes.
trainer = pl.Trainer(default_root_dir=out, max_steps=200, callbacks=[gossip])
model = Classifier()
trainer.fit(model, train, validate)
trainer.validate(model, validate)
