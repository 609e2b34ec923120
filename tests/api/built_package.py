"""Where the build lays out the Python package."""

import importlib
import sys
from types import ModuleType

from harness import RUMOR

FOLDER = RUMOR.parent / "python"


def load() -> ModuleType:
    if str(FOLDER) not in sys.path:
        sys.path.insert(0, str(FOLDER))
    return importlib.import_module("rumor")
