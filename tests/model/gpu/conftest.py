import os
import sysconfig
from pathlib import Path

import pytest
from gpu_checks import Device, write_data
from harness import RUMOR


@pytest.fixture(scope="session")
def toolkit():
    """NVIDIA's headers and NVRTC, from their pip packages."""
    return Path(sysconfig.get_path("purelib")) / "nvidia/cu13"


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The data, and one cache of kernels, which is cold unless GPU_TEST_CACHE names another."""
    folder = write_data(tmp_path_factory.mktemp("gpu"))
    return folder, {"XDG_CACHE_HOME": os.environ.get("GPU_TEST_CACHE", str(folder / "cache"))}


@pytest.fixture
def opencl(shared):
    """With the shared product, since CLBlast's kernels take PoCL long to compile."""
    folder, env = shared
    return Device("opencl", folder, env | {"RUMOR_GPU_AVOID": "products"})


@pytest.fixture
def cuda(shared, toolkit):
    folder, env = shared
    libraries = f"{RUMOR.with_name('standin')}:{toolkit / 'lib'}"
    return Device("cuda", folder, env | {"LD_LIBRARY_PATH": libraries})
