"""A callback for Lightning."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._node import Error, Node, Options
from ._run import Run, count_rows

# Lightning has two names, and a Trainer of one takes no callback of the other.
if TYPE_CHECKING or "lightning" in sys.modules or "pytorch_lightning" not in sys.modules:
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl

if TYPE_CHECKING:
    from typing_extensions import Unpack

SCORES = {
    "eval_loss": ("val_loss", "val/loss"),
    "accuracy": ("val_acc", "val_accuracy", "val/acc", "val/accuracy"),
}


def loaders_in(collection: object) -> Iterator[object]:
    if isinstance(collection, (Mapping, list, tuple)):
        for member in collection.values() if isinstance(collection, Mapping) else collection:
            yield from loaders_in(member)
    else:
        yield collection


def has_taken_last_step(trainer: pl.Trainer, ends_epoch: bool) -> bool:
    """It may miss a request to stop, but is never true too soon."""
    return (
        0 <= trainer.max_steps <= trainer.global_step
        or (ends_epoch and trainer.current_epoch + 1 == trainer.max_epochs)
        or (trainer.should_stop and not trainer.min_epochs and not trainer.min_steps)
    )


class LightningCallback(pl.Callback):
    """Makes each `fit()` a node: `Trainer(callbacks=[rumor.LightningCallback(seed=...)])`."""

    def __init__(self, **options: Unpack[Options]):
        self._run = Run(options)
        self._saved: object = None

    @property
    def node(self) -> Node | None:
        """That of the last `fit()`."""
        return self._run.node

    def state_dict(self) -> dict[str, Any]:
        return {"memory": self._run.save()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict.get("memory")

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._saved = None  # `test` and `validate` load checkpoints too.

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if isinstance(trainer.strategy, pl.strategies.DeepSpeedStrategy):
            raise Error("DeepSpeed keeps weights of its own; use strategy='ddp'")
        if not trainer.optimizers:
            raise Error("configure_optimizers gave no optimizer, so there are no steps to follow")
        rows = count_rows(loaders_in(trainer.train_dataloader))
        self._run.join(trainer.optimizers[0], pl_module, trainer.world_size, rows, self._saved)
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            averages = any(
                kind.__name__.endswith("WeightAveraging") for kind in type(callback).__mro__
            )
            if averages and trainer.is_global_zero and self._run.node:
                self._run.node._log.say(
                    True,
                    f"with {type(callback).__name__} each site ends with an average of its own "
                    "weights, which may not be the cluster's result",
                )

    def on_train_batch_end(
        self,
        trainer: pl.Trainer,
        pl_module: pl.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        """ModelCheckpoint comes after every other callback."""
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        ends_epoch = trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
        is_last = has_taken_last_step(trainer, ends_epoch)
        # Reading the loss waits for the GPU, so it is done as often as Lightning logs.
        every = max(1, trainer.log_every_n_steps)  # type: ignore[attr-defined]
        if loss is not None and (is_last or batch_idx % every == 0):
            rate = trainer.optimizers[0].param_groups[0].get("lr")
            self._run.report(loss=loss * trainer.accumulate_grad_batches, lr=rate)
        if is_last:
            self._run.finish()

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.sanity_checking:
            return
        logged = trainer.callback_metrics
        found = {
            score: next((logged[name] for name in names if name in logged), None)
            for score, names in SCORES.items()
        }
        self._run.report(**found)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._run.finish()

    def on_exception(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException
    ) -> None:
        self._run.leave()
