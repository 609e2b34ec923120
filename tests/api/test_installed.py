"""The installed library, used from outside the checkout."""

import re
import shutil
import subprocess

import pytest
from harness import PATIENCE_S, ROOT, RUMOR, clean_environment, reserved_port

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("installed")]
EXAMPLE = ROOT / "examples/regression.c"


def output(*command, **how):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **how).stdout


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    for component in ("library", "development"):
        output("cmake", "--install", RUMOR.parent, "--prefix", prefix, "--component", component)
    return next(prefix.rglob("librumor.so")).parent


def test_the_example_learns_what_neither_site_could_and_links_either_way(lib, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 60
    shutil.copy(EXAMPLE, tmp_path)
    env = clean_environment({"PKG_CONFIG_PATH": f"{lib}/pkgconfig", "LD_LIBRARY_PATH": str(lib)})
    shared = output("pkg-config", "--cflags", "--libs", "rumor", env=env).split()
    static = output("pkg-config", "--cflags", "--libs", "--static", "rumor", env=env).split()
    static[static.index("-lrumor")] = "-l:librumor.a"
    for name, flags in (("shared", shared), ("static", static)):
        output("cc", "-std=c99", "-pedantic-errors", EXAMPLE.name, *flags, "-o", name, cwd=tmp_path)
    assert "librumor" not in output("readelf", "-d", tmp_path / "static")

    seed = f"127.0.0.1:{reserved_port()}"
    nodes = [
        subprocess.Popen([tmp_path / name, seed, str(site)], env=env, stdout=subprocess.PIPE)
        for site, name in enumerate(("shared", "static"))
    ]
    try:
        first, second = (node.communicate(timeout=PATIENCE_S)[0] for node in nodes)
    finally:
        for node in nodes:
            node.kill()
    assert first == second
    # Alone, a site leaves half of them at 0. On a busy machine the two may hardly overlap.
    assert [float(word) for word in first.split()] == pytest.approx(range(1, 9), rel=0.6)


def test_cmake_finds_both_libraries(lib, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(rumor 0.1 REQUIRED)
        foreach(kind rumor static)
            add_executable(${{kind}} {EXAMPLE})
            target_link_libraries(${{kind}} rumor::${{kind}})
        endforeach()
    """)
    output("cmake", "-S", tmp_path, "-B", tmp_path, "-GNinja", f"-Drumor_DIR={lib}/cmake/rumor")
    output("cmake", "--build", tmp_path)
    for kind in ("rumor", "static"):
        ran = subprocess.run([tmp_path / kind, "42", "0"], capture_output=True, text=True)
        assert (ran.returncode, ran.stderr) == (
            2,
            "seed: expected a member's HOST:PORT, not '42'\n",
        )


def symbols(*arguments):
    lines = output("nm", *arguments).splitlines()
    return {line.split()[-1].partition("@")[0] for line in lines if " " in line} - {"RUMOR_1"}


def test_it_exports_its_header_and_needs_nothing_of_the_models(lib):
    header = (ROOT / "gossip/rumor.h").read_text()
    declared = set(re.findall(r"^(?!typedef)\w.*?\b(rumor_\w+)\(", header, re.MULTILINE))
    assert symbols("-D", "--defined-only", lib / "librumor.so") == declared
    archived = symbols("-g", "--defined-only", lib / "librumor.a")
    assert declared <= archived and all(name.startswith("rumor_") for name in archived)

    needed = re.findall(r"NEEDED.*\[lib(\w+)", output("readelf", "-d", lib / "librumor.so"))
    assert set(needed) <= {"c", "m", "pthread", "z", "msgpack", "msgpackc", "sodium", "uv", "zmq"}
    forbidden = {"exit", "_exit", "abort", "stdout", "stderr", "puts", "printf", "perror"}
    forbidden |= {"signal", "sigaction", "uv_signal_start"}
    assert not symbols("-Du", lib / "librumor.so") & forbidden
