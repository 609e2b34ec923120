"""Tuning and running a chat model. Run it as bench/chat/run."""

import argparse
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.chat import learning, memory, precision

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARTS = {
    "facts": learning.facts,
    "quality": precision.quality,
    "generation": precision.generation,
    "memory-1.5b": memory.small,
    "memory-8b": memory.large,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/chat/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    model = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    met = []
    for part in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(PARTS[part](model, Path(scratch)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
