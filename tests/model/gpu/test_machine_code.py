"""What NVRTC 12.9 makes of the wgmma kernels. It is one of the versions that lose an operand."""

import re
import subprocess
from importlib import metadata

import pytest

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("cuda")]

KERNELS = ["attention_warpgroup", "attention_queries_warpgroup", "attention_keys_warpgroup"]
SCORES = re.compile(r"HGMMA\S* R\d+, R(\d+), gdesc\[UR\d+\],")


def main_loop(listing):
    """From the target of the first branch back past every wgmma, to that branch."""
    code = {int(at, 16): text for at, text in re.findall(r"/\*(\w{4})\*/ +(.*?) *;", listing)}
    matmuls = [at for at, text in code.items() if "HGMMA" in text]
    for end, text in code.items():
        branch = re.search(r"BRA.* 0x(\w+)", text)
        if branch and end > matmuls[-1] and (start := int(branch[1], 16)) < matmuls[0]:
            return [re.sub(r"^@\S+ ", "", code[at]) for at in code if start <= at <= end]
    raise AssertionError("there is no loop around the matmuls")


def lost_operands(loop):
    """Registers that are written after a matmul of scores reads them, and not anew before it."""

    def written(lines):
        found = (re.match(r"(?!ST|LDGSTS)\S+ (?:P\w, )?R(\d+)", line) for line in lines)
        return {int(match[1]) for match in found if match}

    lost, operands = set(), 0
    for i, line in enumerate(loop):
        if match := SCORES.match(line):
            operands += 1
            registers = set(range(int(match[1]), int(match[1]) + 4))
            lost |= registers & written(loop[i:]) - written(loop[:i])
    assert operands >= 4
    return lost


def test_the_check_sees_an_operand_that_is_lost():
    matmuls = [f"HGMMA.64x64x16.F32.BF16 R24, R{r}, gdesc[UR12], R24" for r in (88, 92, 96, 100)]
    spoiler = "F2FP.BF16.F32.PACK_AB R93, R25, R24"
    assert lost_operands([*matmuls, spoiler]) == {93}
    assert not lost_operands(["LOP3.LUT R93, R5, R4, RZ, 0x3c, !PT", *matmuls, spoiler])


def test_no_kernel_loses_an_operand(cuda, toolkit, tmp_path):
    assert metadata.version("nvidia-cuda-nvrtc-cu12").startswith("12.9")
    cubin = tmp_path / "kernels.cubin"
    (tmp_path / "libnvrtc.so.13").symlink_to(toolkit / "../cuda_nvrtc/lib/libnvrtc.so.12")
    assert (tmp_path / "libnvrtc.so.13").exists()
    libraries = f"{tmp_path}:{toolkit / '../cuda_nvrtc/lib'}"
    cuda.probe("compile", 90, cubin, LD_LIBRARY_PATH=libraries)
    tools = toolkit / "../../triton/backends/nvidia/bin"
    for kernel in KERNELS:
        command = [tools / "cuobjdump", "-sass", "-fun", kernel, cubin]
        listing = subprocess.check_output(command, text=True, env={"PATH": str(tools)})
        assert not lost_operands(main_loop(listing)), kernel
