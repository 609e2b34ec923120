"""The shared kernels and the OpenCL driver, on PoCL."""

import pytest
from gpu_checks import JOBS, check_access, check_cluster, check_curve, check_operations
from harness import rumor
from scores import check_scores, train, write_table

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("opencl")]


def test_every_operation_matches_the_cpu(opencl):
    check_operations(opencl)


@pytest.mark.parametrize("job", JOBS)
def test_training_follows_the_cpu(opencl, job):
    check_curve(opencl, job, 1e-3)


def test_clblast_takes_the_products(opencl):
    ours = check_curve(opencl, "mlp", 1e-3, RUMOR_GPU_AVOID="")
    assert ours["details"][0].endswith(", CLBlast") and ours["warning"] == [""]


def test_clblast_is_spared_what_its_indices_cannot_reach(opencl):
    assert opencl.probe("accepts", 2**31 - 17) == [["yes"]] * 3
    assert opencl.probe("accepts", 2**31 - 16) == [["no"]] * 3


@pytest.mark.parametrize("job", ["mlp", "resnet", "gpt"])
def test_gradients_and_state_cross_to_and_from_the_cpu(opencl, job):
    check_access(opencl, job, 1e-4)


def test_a_cluster_with_two_cpu_nodes_ends_with_one_model(opencl, tmp_path):
    check_cluster(opencl, tmp_path)


def test_a_node_stops_on_a_signal_and_resumes_on_the_cpu(opencl, cluster):
    job = {"data": opencl.data / "images", "model": "linear", "samples": "1G"}
    first = cluster.start("a", env=opencl.env, device="opencl:0", **job)
    first.wait("progress")
    stopped = first.stop()
    second = cluster.start("a", device="cpu", **job)
    assert second.wait("eval")["eval_loss"] == pytest.approx(stopped["eval_loss"], rel=1e-3)


def test_class_scores_are_scikit_learns(opencl, tmp_path):
    """The rows fill more passes than are left unawaited at once."""
    train(tmp_path / "job", write_table(tmp_path / "a.csv", 300, "abc"), "--model", "linear")
    rows = write_table(tmp_path / "b.csv", 6500, "abc", seed=1)
    ours = check_scores(tmp_path / "job", rows, "--device", "opencl", env=opencl.env)
    assert ours["auc"] == pytest.approx(check_scores(tmp_path / "job", rows)["auc"], abs=1e-3)


def test_devices_lists_pocl_and_checks_it(opencl):
    assert "not a GPU" in rumor("devices", env=opencl.env).stdout
    result = rumor("devices", "--check", "--device", "opencl", env=opencl.env)
    assert result.returncode == 0 and "attention" in result.stdout, result.stderr


def test_auto_neither_takes_pocl_nor_starts_it(opencl):
    result = opencl.run(*opencl.training("mlp", 1, on="auto"), LD_DEBUG="files")
    assert "BLIS" in result.stdout and "libcuda" in result.stderr
    assert "libpocl" not in result.stderr
    shown = opencl.train("mlp", 1, on="auto", OCL_ICD_VENDORS="/etc/OpenCL/vendors")
    assert "opencl: no device is a GPU" in shown["reason"][0]


def test_without_any_driver_a_named_device_is_an_error(opencl, tmp_path):
    for name, cause in (("opencl", "no driver is installed"), ("cuda:0", "libcuda.so.1 is not")):
        result = opencl.run(*opencl.training("mlp", 1, on=name), OCL_ICD_VENDORS=str(tmp_path))
        assert result.returncode == 2 and cause in result.stderr


def test_with_unloadable_libraries_auto_trains_on_the_cpu(opencl, tmp_path):
    for name in ("libcuda.so.1", "libOpenCL.so.1"):
        (tmp_path / name).write_text("not a library")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path)}
    shown = opencl.train("mlp", 3, on="auto", **env)
    assert shown["loss"] == opencl.train("mlp", 3, on="cpu")["loss"]
    assert "libOpenCL.so.1" in shown["reason"][0]
