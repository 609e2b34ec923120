"""Fashion-MNIST's garments as large JPEG files, in a folder for each class."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

SOURCE = Path("/usr/share/datasets/fashion-mnist")
CLASSES = {0: "t-shirt", 1: "trouser", 3: "dress", 4: "coat", 7: "sneaker", 9: "boot"}
SITES = 3
SIDE = 256


def read(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((SOURCE / name).read_bytes()), np.uint8, offset=header)


def save(folder: Path, source: str, label: int, first: int, count: int) -> None:
    images = read(f"{source}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    rows = np.flatnonzero(read(f"{source}-labels-idx1-ubyte.gz", 8) == label)
    folder = folder / CLASSES[label]
    folder.mkdir(parents=True)
    for row in rows[first : first + count]:
        image = Image.fromarray(images[row]).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        image.convert("RGB").save(folder / f"{row}.jpg", quality=92)


def write(root: Path, each: int) -> None:
    """`train`, `val` and `test`, and the first two again as sites with two classes each."""
    for i, label in enumerate(CLASSES):
        save(root / "train", "train", label, 0, each)
        save(root / "val", "train", label, each, 30)
        save(root / "test", "t10k", label, 0, 100)
        save(root / f"site{i % SITES}/val", "train", label, each, 5)
        site = root / f"site{i % SITES}/train"
        site.mkdir(exist_ok=True)
        (site / CLASSES[label]).symlink_to(root / "train" / CLASSES[label])
