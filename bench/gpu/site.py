"""What the stages of bench/gpu share: the device, their made-up data, and how they report."""

from __future__ import annotations

import os
import random
from array import array
from dataclasses import dataclass
from pathlib import Path

import gpu_checks

RESULT = "result\t"
GPT2_WORDS, SMALL_WORDS = 50257, 301


@dataclass(frozen=True)
class Site:
    device: str
    folder: Path
    is_small: bool

    def words(self) -> list[str]:
        return [self.device, str(self.folder), str(int(self.is_small))]

    @staticmethod
    def from_words(words: list[str]) -> Site:
        return Site(words[0], Path(words[1]), words[2] == "1")

    @property
    def env(self) -> dict[str, str]:
        """The harness drops rumor's variables, but these are meant."""
        return {name: value for name, value in os.environ.items() if name.startswith("RUMOR_GPU_")}

    @property
    def checked(self) -> gpu_checks.Device:
        return gpu_checks.Device(self.device, self.folder, self.env)

    @property
    def images(self) -> Path:
        return self.folder / "large-images"

    @property
    def tokens(self) -> Path:
        return self.folder / "tokens.bin"

    def report_target(self, text: str, is_met: bool) -> None:
        report(text, "-" if self.is_small else "ok" if is_met else "MISSED")


def report(text: str, verdict: str = "ok") -> None:
    print(f"{RESULT}{verdict}\t{text}", flush=True)


def write_inputs(site: Site) -> None:
    """Tokens follow Zipf's law, as words do."""
    gpu_checks.write_data(site.folder)
    gpu_checks.write_images(site.images, 64 if site.is_small else 6400, 28, 10)
    words = range(SMALL_WORDS if site.is_small else GPT2_WORDS)
    weights = [1 / (1 + word) for word in words]
    tokens = random.Random(1).choices(words, weights, k=1 << (12 if site.is_small else 20))
    site.tokens.write_bytes(array("H", tokens).tobytes())
