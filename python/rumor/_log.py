"""What a node has to tell: lines for the logger, and events for a log.jsonl as `rumor run` writes
it. The native module calls `start`, `say`, `member` and `progress`."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

logger = logging.getLogger("rumor")
STATES = ("alive", "suspect", "dead", "left")


def finite_or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Log:
    def __init__(self, path: str | None, device: str, parameters: int):
        self._wanted = Path(path).absolute() if path else None
        self._path: Path | None = None  # Only the rank that joins has one.
        self._model = {"device": device, "parameters": parameters}
        self._name = ""
        self._step = 0  # Of the last progress event.
        self._last: dict[str, object] = {}  # What `done` repeats.
        self._reason: str | None = None
        self._is_failing = False

    def open(self) -> None:
        if path := self._wanted:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.open("a").close()
            except OSError as error:
                raise ValueError(f"log: cannot write {path}: {error.strerror}") from error
            self._path = path

    def _write(self, event: str, fields: Mapping[str, object]) -> None:
        """A full disk must not end the training."""
        if not self._path:
            return
        line = {"time": round(time.time(), 3), "event": event, "node": self._name}
        line |= {name: finite_or_none(value) for name, value in fields.items()}
        try:
            with self._path.open("a") as file:
                file.write(json.dumps(line) + "\n")
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                logger.warning("cannot write %s: %s", self._path, error.strerror)
            self._is_failing = True

    def start(self, name: str, listen: str, address: str, page: str) -> None:
        self._name = name
        self._write("start", {"listen": listen or None, "address": address or None, **self._model})
        if page:
            logger.info("watch it at http://%s/", page)

    def say(self, warning: int, line: str) -> None:
        logger.log(logging.WARNING if warning else logging.INFO, "%s", line)
        if warning:
            self._write("warning", {"message": line})

    def member(
        self, warning: int, line: str, peer: str, address: str, state: int, members: int
    ) -> None:
        logger.log(logging.WARNING if warning else logging.INFO, "%s", line)
        fields = {"peer": peer, "address": address or None, "state": STATES[state]}
        self._write("member", {**fields, "members": members})

    def progress(self, fields: dict[str, float], train_s: float, stall_s: float) -> None:
        step, has_loss = int(fields["step"]), not math.isnan(fields["loss"])
        if step != self._step or has_loss:
            self._write("progress", {**fields, "progress": None})
        self._step = step
        loss = fields["loss"] if has_loss else self._last.get("loss")
        self._last |= {**fields, "progress": None, "loss": loss}
        self._last["samples_per_s"] = step / (train_s + stall_s) if train_s else None
        self._last |= {"train_seconds": train_s, "stall_seconds": stall_s}

    def score(self, step: int, cluster_steps: int, scores: Mapping[str, float]) -> None:
        self._last |= scores
        fields = {"step": step, "cluster_samples": cluster_steps, "eval_loss": None, **scores}
        if "accuracy" in scores:  # A loop reports neither.
            fields |= {"balanced_accuracy": None, "auc": None}
        self._write("eval", fields)

    def fail(self, message: str, is_unsettled: bool) -> None:
        """The caller raises it, so the logger need not say it."""
        self._write("error", {"message": message})
        self._reason = "unsettled" if is_unsettled else ""

    def done(self, reason: str, steps: int) -> None:
        if self._reason != "":
            counts = {"step": steps, "samples": steps}
            self._write("done", {**self._last, **counts, "reason": self._reason or reason})
