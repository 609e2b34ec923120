"""The data sets of bench/averaging. Under validation, none holds a sample of the reported sets."""

from __future__ import annotations

import gzip
import struct
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import FASHION
from numpy.typing import NDArray

from bench.common.jobs import VALIDATION_ROWS, held_out_bytes

Bytes = NDArray[np.uint8]

COLUMNS = 8
SEPARATION = 1.5  # Between the means of the ill and the well, in standard deviations.


class Images(NamedTuple):
    pixels: Bytes  # [rows, 28, 28]
    labels: Bytes

    def take(self, rows: slice | NDArray[np.intp]) -> Images:
        return Images(self.pixels[rows], self.labels[rows])


def _read_images(stem: str) -> Images:
    def values(kind: str, header_bytes: int) -> Bytes:
        content = gzip.decompress((FASHION / f"{stem}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return Images(values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8))


def fashion(validation: bool) -> tuple[Images, Images]:
    """The images to train on, and those to score on."""
    train = _read_images("train")
    if validation:
        return train.take(slice(-VALIDATION_ROWS)), train.take(slice(-VALIDATION_ROWS, None))
    return train, _read_images("t10k")


def write_images(folder: Path, train: Images, held_out: Images) -> Path:
    folder.mkdir()
    for stem, images in (("train", train), ("t10k", held_out)):
        for kind, array in (("images-idx3", images.pixels), ("labels-idx1", images.labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{stem}-{kind}-ubyte").write_bytes(header + array.tobytes())
    return folder


def write_patients(path: Path, ill: int, well: int, random: np.random.Generator) -> Path:
    """The two classes overlap widely, so a model's risk depends much on how common illness is."""
    is_ill = random.permutation(ill + well) < ill
    values = random.normal(size=(ill + well, COLUMNS))
    values[is_ill] += SEPARATION / np.sqrt(COLUMNS)
    lines = [",".join(f"x{i}" for i in range(COLUMNS)) + ",label"]
    for row, label in zip(values, np.where(is_ill, "ill", "well"), strict=True):
        lines.append(",".join(f"{value:.3f}" for value in row) + f",{label}")
    path.write_text("\n".join(lines) + "\n")
    return path


def split_text(text: bytes) -> tuple[bytes, bytes]:
    """The part to train on, and the part that is held out."""
    end = len(text) - held_out_bytes(len(text))
    return text[:end], text[end:]


def source_code(size: int) -> bytes:
    """The first modules of Python's standard library, without what is not ASCII."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    code = b"".join(module.read_bytes() for module in modules)
    return code.decode("ascii", "ignore").encode()[:size]
