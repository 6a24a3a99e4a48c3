"""Which NVRTC and which code a GPU gets. The mock driver says what it is given."""

import os
import re
import subprocess
import sys

import pytest

KERNEL = """
kernel turn
    domain { [i, j] : 0 <= i, j < n }
    arg a : f32[n]
    temp turned : f32[n] global
    turned[i] = a[n - 1 - i] {id=turn, dep=*}
    a[j] = turned[j] {dep=turn}
end
kernel double
    domain { [i] : 0 <= i < n }
    arg a : f32[n]
    out[i] = 2 * a[i]
end
schedule blocks for double
    tune threads = [256, 64]
    split_iname("i", threads, outer_tag="g.0", inner_tag="l.0")
end
"""
CALL = ("k.knl", "--device=cuda", "--seed=1", "--param=n=100")


@pytest.fixture(autouse=True)
def on_the_mock(tmp_path, mock_driver, monkeypatch):
    (tmp_path / "k.knl").write_text(KERNEL)
    monkeypatch.setenv("POLYC_LIBCUDA", str(mock_driver))
    monkeypatch.setenv("MOCK_PRINTS_SETUP", "1")


@pytest.fixture
def both_nvrtcs(command, oldest_nvrtc, tmp_path, monkeypatch):
    """The search finds one of CUDA 13, and then the oldest."""
    toolkit = tmp_path / "toolkit"
    toolkit.mkdir()
    (toolkit / "lib64").symlink_to(oldest_nvrtc.parent)
    monkeypatch.delenv("POLYC_NVRTC", raising=False)
    monkeypatch.setenv("CUDA_PATH", str(toolkit))
    if "release 13." not in command("k.knl", "--emit=ptx").stdout:
        pytest.skip("the first NVRTC that the search finds is not of CUDA 13")


def loaded(done):
    return re.findall(r"loads (.*)", done.stderr)


@pytest.mark.parametrize(
    ("arch", "image"),
    [("70", "a cubin for sm_70"), ("88", "a cubin for sm_86"), ("91", "a cubin for sm_90"), ("120", "PTX for sm_90")],
)
def test_a_gpu_gets_the_nearest_code_that_it_can_run(command, oldest_nvrtc, arch, image):
    for _ in ("compiled", "from the disk cache"):
        assert loaded(command("run", *CALL, MOCK_ARCH_0=arch, POLYC_NVRTC=oldest_nvrtc)) == [image]


def test_the_search_goes_on_to_an_nvrtc_that_knows_the_gpu(command, both_nvrtcs):
    assert loaded(command("run", *CALL, MOCK_ARCH_0="70")) == ["a cubin for sm_70"]
    assert "release 12." in command("k.knl", "--emit=ptx", "--arch=sm_70").stdout


def test_the_search_goes_on_to_an_nvrtc_that_the_driver_can_load(command, both_nvrtcs):
    assert loaded(command("run", *CALL, MOCK_ARCH_0="110")) == ["a cubin for sm_110"]
    # No NVRTC of CUDA 12 knows that GPU.
    assert loaded(command("run", *CALL, MOCK_ARCH_0="110", MOCK_DRIVER="12000")) == ["PTX for sm_90"]


def test_an_nvrtc_that_is_newer_than_the_driver_is_named(command, oldest_nvrtc):
    message = command("run", *CALL, status=3, MOCK_DRIVER="11080", POLYC_NVRTC=oldest_nvrtc).stderr
    assert f"{oldest_nvrtc} is version 12.0, which is newer than the driver" in message


def test_an_old_gpu_is_refused_by_name(command):
    reason = "sm_61 is too old: polyc needs sm_70 or later"
    assert reason in command("run", *CALL, status=3, MOCK_ARCH_0="61").stderr
    assert reason in command("k.knl", "--emit=ptx", "--arch=sm_61", status=1).stderr


def test_a_gpu_needs_no_memory_pools(command):
    # One for the array's copy, and one for the temporary.
    assert command("run", *CALL, MOCK_NO_POOLS="1").stderr.count("frees without a pool") == 2


def test_compiling_a_cubin_does_not_start_the_driver(command, mock_driver, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(mock_driver)
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    assert "starts the driver" not in command("k.knl", "--emit=cubin", "-o", "k.cubin", LD_LIBRARY_PATH=path).stderr
    assert "starts the driver" in command("run", *CALL, LD_LIBRARY_PATH=path, POLYC_LIBCUDA="").stderr


ON_EACH_GPU = """
import ctypes, os, numpy, polyc
driver, context = ctypes.CDLL(os.environ["POLYC_LIBCUDA"]), ctypes.c_void_p()
double = polyc.load("k.knl", "double").on("cuda")
for gpu in (0, 1, 0):
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu)
    driver.cuCtxPushCurrent_v2(context)
    double(a=numpy.ones(1 << 20, "f4"))
"""


def test_a_call_is_prepared_for_each_kind_of_gpu(command, build_dir, tmp_path):
    records = tmp_path / "tuning.txt"
    command("tune", "k.knl", "--kernel=double", f"--param=n={1 << 20}", POLYC_TUNING=records)
    variables = {"POLYC_TUNING": records, "MOCK_PRINTS_LAUNCHES": "1", "PYTHONPATH": build_dir / "python"}
    done = subprocess.run(
        [sys.executable, "-c", ON_EACH_GPU],
        env=os.environ | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert re.findall(r"launch of (\d+)", done.stderr) == ["64", "256", "64"]
