import shutil
import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.no_asan


def compile_check(api, toolkit, root):
    command = ["cc", "-fsyntax-only", f"-DCHECK_{api}", f"-I{root}", f"-I{ROOT}"]
    command += ["-isystem", toolkit / "include", ROOT / "tests/model/gpu/check_headers.c"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("api", ["CUDA", "OPENCL"])
def test_our_declarations_are_those_of_the_real_headers(api, toolkit):
    result = compile_check(api, toolkit, ROOT)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("cuMemFree, _v2,", "cuMemFree, ,", "cuMemFree"),
        ("CUdeviceptr *, size_t)", "CUdeviceptr *, unsigned)", "cuMemAlloc"),
        ("CUDA_R_16BF, 14", "CUDA_R_16BF, 2", "CUDA_R_16BF"),
        ("reserved[4]", "reserved[6]", "cublasLtMatmulHeuristicResult_t"),
    ],
)
def test_the_check_notices_a_slip(right, wrong, named, toolkit, tmp_path):
    header = (
        shutil.copytree(ROOT / "model/compute/gpu/cuda", tmp_path / "model/compute/gpu/cuda")
        / "api.h"
    )
    header.write_text(header.read_text().replace(right, wrong))
    assert f'"{named}"' in compile_check("CUDA", toolkit, tmp_path).stderr
