"""A callback for transformers' Trainer, and so for TRL's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import transformers
from transformers import TrainerControl, TrainerState, TrainingArguments

from ._node import Error, Node, Options
from ._run import Run, count_rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Not the class's name: a Trainer may build such a callback anew, from options in the checkpoint.
KEY = "rumor"


class TrainerCallback(transformers.TrainerCallback):
    """Makes each `train()` a node: `Trainer(..., callbacks=[rumor.TrainerCallback(seed=...)])`."""

    def __init__(self, **options: Unpack[Options]):
        self._run = Run(options)

    @property
    def node(self) -> Node | None:
        """That of the last `train()`."""
        return self._run.node

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        if args.deepspeed:
            raise Error("DeepSpeed keeps weights of its own; use DistributedDataParallel")
        rows = count_rows([parts["train_dataloader"]])
        saved = stored(state).get(KEY)
        self._run.join(parts["optimizer"], parts["model"], args.world_size, rows, saved)
        if args.load_best_model_at_end and state.is_world_process_zero and self._run.node:
            self._run.node._log.say(
                True,
                "with load_best_model_at_end each site ends with the checkpoint that suits its own "
                "data best, which may not be the cluster's result",
            )

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        """The Trainer's own callback has decided what comes next, and none of that has begun."""
        if control.should_training_stop and not control.should_log:  # Or after the last loss.
            self._run.finish()
        if control.should_save or control.should_evaluate:  # A score may call for a checkpoint.
            stored(state)[KEY] = self._run.save()

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.on_step_end(args, state, control)

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._run.finish()

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        logs = parts["logs"]
        self._run.report(
            loss=logs.get("loss"),
            lr=logs.get("learning_rate"),
            eval_loss=logs.get("eval_loss"),
            accuracy=logs.get("eval_accuracy", logs.get("eval_mean_token_accuracy")),
        )
        # However it stops, it logs its time before it loads the best checkpoint.
        if control.should_training_stop or "train_runtime" in logs:
            self._run.finish()


def stored(state: TrainerState) -> dict[str, Any]:
    """What goes into a checkpoint's trainer_state.json, and comes back on resuming."""
    return state.stateful_callbacks  # type: ignore[return-value]
