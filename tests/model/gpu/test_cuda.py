"""The CUDA path, with the real NVRTC and the stand-in driver of standin/standin.h."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from gpu_checks import GPT, check_access, check_curve, check_operations
from harness import ROOT, rumor

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("cuda")]

# For tests of something else: the self-test is several times quicker.
PLAIN = {"RUMOR_GPU_AVOID": "bf16"}


@pytest.mark.parametrize(
    ("capability", "paths"),
    [
        (75, "fusion, batches, fp16"),
        (80, "bf16, fusion, batches, attention"),
        (90, "bf16, fusion, batches, attention, wgmma"),
        (100, "bf16, fusion, batches, attention"),
        (990, "bf16, fusion, batches, attention"),  # NVRTC does not know it, so it gets PTX.
    ],
)
def test_every_kernel_compiles_and_loads(cuda, capability, paths):
    shown = cuda.train("mlp", 0, STANDIN_GPUS=f"{capability}:4096")
    assert shown["details"] == [f"Stand-in 0, sm_{capability}, cuBLASLt, {paths}, graphs"]
    assert shown["warning"] == [""]


def test_every_operation_matches_the_cpu(cuda):
    assert any("bf16" in shape for _, _, shape, *_ in check_operations(cuda))


@pytest.mark.parametrize("job", ["gpt", "llama", "lora", "llama-lora", "odd"])
def test_training_in_bf16_follows_the_cpu(cuda, job):
    check_curve(cuda, job, 1e-2, steps=8)


def test_an_older_card_trains_in_fp32(cuda):
    check_curve(cuda, "cnn", 1e-4, STANDIN_GPUS="75:4096")


def test_an_older_cards_language_model_has_the_right_gradients_in_fp16(cuda):
    check_access(cuda, "llama", 5e-3, STANDIN_GPUS="75:4096")


def timed(cuda, folder, *job, **env):
    """How often each kernel, and each shape of matmul, runs."""
    (folder / "timings").write_text("")
    cuda.probe("train", "cuda", *job, RUMOR_GPU_TIMINGS=str(folder / "timings"), **env)
    return Counter(line.split("\t")[1] for line in (folder / "timings").read_text().splitlines())


def in_a_step(cuda, folder, model, optimizer, lora=0):
    job = (cuda.data / "verse.txt", model, optimizer)
    quick = {"RUMOR_GPU_AVOID": "attention,graphs"}
    one, two = (timed(cuda, folder, *job, steps, lora, **quick) for steps in (1, 2))
    return two - one


def test_an_odd_vocabulary_gives_no_matmul_an_odd_side(cuda, tmp_path):
    step = in_a_step(cuda, tmp_path, GPT + ",vocab=301", "adamw")
    assert not any("301" in name for name in step)
    assert sum(count for name, count in step.items() if " 320" in name) == 3


def test_muon_takes_as_many_matmuls_for_three_layers_as_for_one(cuda, tmp_path):
    step = in_a_step(cuda, tmp_path, GPT.replace("layers=1", "layers=3"), "muon")
    assert sum(count for name, count in step.items() if name.endswith("batch 3")) == 4 * 5 * 3


def test_frozen_weights_are_not_rounded_again_in_a_step(cuda, tmp_path):
    deeper = GPT.replace("layers=1", "layers=2")
    steps = [in_a_step(cuda, tmp_path, model, "adamw", lora=8) for model in (GPT, deeper)]
    assert steps[0]["copy_values"] == steps[1]["copy_values"]


def test_an_evaluation_takes_whole_batches(cuda, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("A rumor goes from mouth to ear.\n" * 2600)
    model = "gpt:layers=1,heads=1,dim=8,context=512"
    env = {"RUMOR_GPU_TIMINGS": str(tmp_path / "timings")}
    ((ours,),) = cuda.probe("evaluate", "cuda", text, model, 512, **env, **PLAIN)
    ((cpu,),) = cuda.probe("evaluate", "cpu", text, model, 512)
    assert float(ours) == pytest.approx(float(cpu), rel=1e-4)
    self_tests, batches_of_four = 2, 16 // 4
    assert (tmp_path / "timings").read_text().count("cross_entropy") == self_tests + batches_of_four


def test_large_transfers_survive_the_streams(cuda):
    cuda.probe("memory", "cuda", **PLAIN)


def test_an_array_crosses_the_bus_once_however_small_its_pieces(cuda, tmp_path):
    calls = []
    for piece in (7, 32768):
        check_access(cuda, piece=piece, STANDIN_CALLS=str(tmp_path / str(piece)), **PLAIN)
        calls.append(Counter((tmp_path / str(piece)).read_text().split()))
    assert calls[0] and calls[0] == calls[1]


def calls_in(cuda, steps, folder):
    cuda.train("mlp", steps, STANDIN_CALLS=str(folder / "calls"), **PLAIN)
    return Counter((folder / "calls").read_text().split())


def test_a_settled_step_is_one_upload_one_graph_and_one_wait_for_the_step_before(cuda, tmp_path):
    extra = calls_in(cuda, 48, tmp_path) - calls_in(cuda, 28, tmp_path)
    assert extra == {
        "cuCtxSetCurrent": 40,
        "cuMemcpyHtoDAsync_v2": 20,
        "cuGraphLaunch": 20,
        "cuMemcpyDtoHAsync_v2": 20,
        "cuEventRecord": 60,
        "cuStreamWaitEvent": 40,
        "cuEventSynchronize": 20,
    }


@pytest.mark.parametrize(
    ("fault", "path"),
    [
        ({"STANDIN_WRONG": "mma"}, "attention wgmma"),
        ({"STANDIN_WRONG": "wgmma"}, "wgmma"),
        ({"STANDIN_WRONG": "batch"}, "batches"),
        ({"STANDIN_WRONG": "thread"}, "attention"),  # Too few values to move a mean.
        ({"STANDIN_WRONG": "matmul"}, "products"),
        ({"STANDIN_WRONG": "epilogue"}, "fusion"),
        ({"STANDIN_WRONG": "graph"}, "graphs"),
        ({"STANDIN_FAIL": "cublasLtMatmul:1+:15"}, "products"),
        ({"STANDIN_FAIL": "cuStreamEndCapture:1"}, "graphs"),
        ({"STANDIN_FAIL": "cuGraphInstantiateWithFlags:1"}, "graphs"),
    ],
)
def test_a_broken_fast_path_is_dropped_with_a_warning(cuda, fault, path):
    env = fault if path.endswith(("attention", "wgmma")) else fault | PLAIN
    (warning,) = check_curve(cuda, "gpt", 1e-2, steps=2, **env)["warning"]
    assert re.findall(r"fast path '(\w+)' failed", warning) == path.split()


def test_without_wgmma_attention_stays_on_tensor_cores(cuda, tmp_path):
    job = (cuda.data / "verse.txt", "gpt:layers=1,heads=1,dim=64,context=20", "adamw", 5, 0)
    assert timed(cuda, tmp_path, *job)["attention_keys_warpgroup"] > 5
    assert timed(cuda, tmp_path, *job, STANDIN_WRONG="wgmma")["attention_keys_64"] > 5


def test_without_cublas_the_shared_kernel_multiplies(cuda):
    shown = check_curve(cuda, "mlp", 1e-4, steps=3, STANDIN_FAIL="cublasLtCreate:1", **PLAIN)
    assert "without cuBLASLt" in shown["warning"][0]


def test_a_wrong_shared_kernel_fails_a_named_device_and_turns_auto_to_the_cpu(cuda):
    named = cuda.run(*cuda.training("mlp", 1), STANDIN_WRONG="shuffle")
    assert named.returncode == 1 and re.match(r"cuda:0: layer_norm .* differs from", named.stderr)
    auto = cuda.train("mlp", 1, on="auto", STANDIN_WRONG="shuffle")
    assert "BLIS" in auto["details"][0] and auto["warning"] == [named.stderr.strip()]


def test_devices_check_shows_a_wrong_fast_path(cuda):
    env = {**cuda.env, "STANDIN_WRONG": "epilogue", **PLAIN}
    result = rumor("devices", "--check", "--device", "cuda", env=env)
    assert result.returncode == 1 and "FAILED" in result.stdout


def test_auto_takes_the_largest_gpu_that_works(cuda):
    env = {"STANDIN_GPUS": "90:1024,90:4096,90:2048", **PLAIN}
    assert cuda.train("mlp", 0, on="auto", **env)["details"][0].startswith("Stand-in 1")
    shown = cuda.train("mlp", 0, on="auto", STANDIN_FAIL="cuModuleLoadData:1", **env)
    assert shown["details"][0].startswith("Stand-in 2") and "cuda:1" in shown["warning"][0]
    assert "of 3 cuda GPUs" in shown["reason"][0]


CALLS = """
cuInit:1 cuDeviceGetCount:1 cuDeviceGetName:1 cuDevicePrimaryCtxRetain:1 cuModuleLoadData:1
cuModuleGetFunction:9 cuStreamCreate:2 cuMemHostAlloc:3 cuMemAlloc_v2:2 cuMemAlloc_v2:6
cuEventCreate:5 cuMemGetInfo_v2:1 cuMemcpyHtoDAsync_v2:2 cuMemcpyDtoHAsync_v2:1 cuEventRecord:5
cuStreamWaitEvent:2
"""


# The stand-in aborts if anything is still held when the context is released.
@pytest.mark.parametrize("call", CALLS.split())
def test_a_failed_call_is_named_and_leaves_nothing(cuda, call):
    result = cuda.run(*cuda.training("mlp", 1), STANDIN_FAIL=call)
    assert result.returncode in (1, 2), result.stderr
    assert re.split("[_:]", call)[0] + " failed: the stand-in says no" in result.stderr


@pytest.mark.parametrize(
    ("name", "env", "cause"),
    [
        ("cuda:1", {}, "cuda:1: no such device; the last is cuda:0"),
        ("cuda:x", {}, "expected auto, cpu, cuda[:N] or opencl[:N]"),
        ("cuda", {"STANDIN_GPUS": ""}, "no CUDA-capable device"),
        ("cuda", {"STANDIN_DRIVER": "11080"}, "for CUDA 11.8, and 12 is needed"),
        ("cuda", {"STANDIN_DRIVER": "12040"}, "pip install nvidia-cuda-nvrtc-cu12"),
        ("cuda", {"STANDIN_GPUS": "70:4096"}, "libnvrtc.so.12 was not found"),
        ("cuda", {"STANDIN_WRONG": "hang", "RUMOR_GPU_PATIENCE": "1"}, "did not answer in 1 s"),
        ("cuda", {"RUMOR_GPU_AVOID": "graphs,speed"}, "RUMOR_GPU_AVOID has 'speed'"),
    ],
)
def test_a_device_that_cannot_be_used_says_why(cuda, name, env, cause):
    result = cuda.run(*cuda.training("mlp", 1, on=name), **env)
    assert result.returncode in (1, 2) and cause in result.stderr, result.stderr


def test_want_of_memory_says_how_much_is_needed_in_all(cuda):
    job = ["train", "cuda", cuda.data / "images", "mlp:2048,2048", "adamw", 0, 0]
    result = cuda.run(*job, STANDIN_GPUS="90:132", **PLAIN)
    found = re.search(
        r"at least (\d+) MiB are needed, and 36 MiB were free.*--batch", result.stderr
    )
    assert result.returncode == 1 and found, result.stderr
    cuda.probe(*job, STANDIN_GPUS=f"90:{96 + int(found[1])}", **PLAIN)


def test_memory_that_another_program_took_is_not_called_free(cuda):
    result = cuda.run(*cuda.training("mlp", 0), STANDIN_FAIL="cuMemAlloc_v2:6+:2", **PLAIN)
    assert result.returncode == 1 and "another program" in result.stderr, result.stderr
    assert "free" not in result.stderr


def test_a_node_whose_device_fails_ends_with_the_cause(cuda, cluster):
    env = {**cuda.env, "STANDIN_FAIL": "cuEventSynchronize:400+", **PLAIN}
    job = {"data": cuda.data / "images", "model": "linear", "samples": "1G"}
    node = cluster.start("a", env=env, device="auto", **job)
    assert node.exit_code() == 1
    assert node.wait("start")["device"] == "cuda:0" and "passed the self-test" in node.stderr
    assert "cuda:0: a kernel failed" in node.wait("error")["message"]


@pytest.mark.parametrize(
    ("variable", "value", "folder"),
    [
        ("CUDA_HOME", "", "lib64"),
        ("CONDA_PREFIX", "", "lib"),
        ("VIRTUAL_ENV", "", "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"),
        ("PATH", "/bin", "lib/python3.9/dist-packages/nvidia/cu12/lib"),
    ],
)
def test_nvrtc_is_found_off_the_loaders_path(cuda, toolkit, tmp_path, variable, value, folder):
    """Under version 12's name, which nothing else here has."""
    (tmp_path / "bin").mkdir()
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "libnvrtc.so.12").symlink_to(toolkit / "lib/libnvrtc.so.13")
    env = {"STANDIN_DRIVER": "12040", "STANDIN_GPUS": "75:4096", variable: f"{tmp_path}{value}"}
    assert "libcublasLt.so.12 was not found" in cuda.train("mlp", 0, **env)["warning"][0]


def test_the_cache_is_read_and_a_damaged_entry_is_replaced(cuda, tmp_path):
    cuda.probe("compile", 75, tmp_path / "image")
    kernels = shutil.copytree(Path(cuda.env["XDG_CACHE_HOME"]) / "rumor", tmp_path / "rumor")
    entry = min(kernels.glob("*/*"), key=lambda path: path.stat().st_size)  # No tensor cores.
    sound, inode = entry.read_bytes(), entry.stat().st_ino
    cuda.probe("compile", 75, tmp_path / "image", XDG_CACHE_HOME=str(tmp_path))
    assert entry.stat().st_ino == inode
    entry.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    cuda.probe("compile", 75, tmp_path / "image", XDG_CACHE_HOME=str(tmp_path))
    assert entry.read_bytes() == sound


def test_the_container_puts_nvidias_libraries_where_they_are_found(cuda, toolkit, tmp_path):
    recipe = (ROOT / "deploy/container/Containerfile").read_text()
    assert "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12" in recipe
    folder = tmp_path / re.search(r"COPY --from=nvidia \S+ /usr/local/(\S+)", recipe)[1]
    folder.parent.mkdir(parents=True)
    folder.symlink_to(toolkit.parent)
    env = {"STANDIN_DRIVER": "12040", "STANDIN_GPUS": "75:4096", "CUDA_HOME": str(tmp_path)}
    assert cuda.train("mlp", 0, **env)["details"][0].startswith("Stand-in 0, sm_75")
