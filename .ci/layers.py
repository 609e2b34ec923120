"""Checks that each layer includes only those below it, and that no modules form a cycle."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

# From the lowest up. A file belongs to the longest folder that it is in.
GOSSIP = "wire identity membership progress averaging exchange . net router files peer library sim"
MODEL = """compute compute/cpu compute/gpu/kernels compute/gpu compute/gpu/cuda compute/gpu/opencl
    data/common data/table data/image data/array data/text/bpe data/text data
    layers families optimizers learner privacy hub"""
NODE = "system store settings watch run commands ."
LAYERS = [Path("base")] + [
    Path(top, folder)
    for top, folders in (("gossip", GOSSIP), ("model", MODEL), ("node", NODE))
    for folder in folders.split()
]
APART = {"gossip", "model"}  # Neither knows of the other.


def includes_of(path: Path) -> list[Path]:
    text = path.read_text()
    if path.suffix != ".py":
        return [Path(name) for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE)]
    found = re.findall(r"from (bench[\w.]*) import (\w+)", text)
    modules = [Path(*name.split(".")) for pair in found for name in (pair[0], ".".join(pair))]
    return [module for module in modules if module.with_suffix(".py").exists()]


def layer_of(path: Path) -> int:
    """The public header of librumor stands where programs find it."""
    if path == Path("gossip/rumor.h"):
        return LAYERS.index(Path("gossip/library"))
    return LAYERS.index(max(set(LAYERS) & set(path.parents), key=lambda folder: len(folder.parts)))


def may_include(source: Path, target: Path) -> bool:
    if source.suffix == ".py":
        return target.parts[1] in (source.parts[1], "common")
    return layer_of(target) <= layer_of(source) and {source.parts[0], target.parts[0]} != APART


def main() -> None:
    patterns = [f"{top}/*.[ch]" for top in ("base", "gossip", "model", "node")] + ["bench/*.py"]
    names = subprocess.check_output(["git", "ls-files", *patterns], text=True).split()
    edges = [(Path(name), target) for name in names for target in includes_of(Path(name))]
    faults = [f"{a} may not include {b}" for a, b in edges if not may_include(a, b)]
    modules: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    for source, target in edges:
        if source.with_suffix("") != target.with_suffix(""):
            modules.add(source.with_suffix(""), target.with_suffix(""))
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        faults.append("a cycle: " + " includes ".join(map(str, reversed(error.args[1]))))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
