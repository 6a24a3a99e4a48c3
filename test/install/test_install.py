"""What `cmake --install` gives, after the prefix has been moved, and what the packages hold."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SOFTMAX = Path("share", "polyc", "kernels", "causal_softmax.knl")
needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA toolkit")


def output_of(*words, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_softmax(folder, kernel, *program, **variables):
    np.save(folder / "x.npy", np.zeros((1, 2, 2), "f4"))
    output_of(*program, "run", kernel, "--in", f"x={folder / 'x.npy'}", "--out", f"y={folder / 'y.npy'}", **variables)
    assert np.load(folder / "y.npy").ravel().tolist() == [1, 0, 0.5, 0.5]


@pytest.fixture(scope="module", autouse=True)
def _nvrtc_of_the_build(build_dir):
    """On a GPU, what is installed elsewhere cannot find the NVRTC that ./dev fetched."""
    with pytest.MonkeyPatch.context() as patch:
        for library in build_dir.glob("nvrtc/libnvrtc.so.*"):
            patch.setenv("POLYC_NVRTC", str(library))
        yield


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def build_project(source, folder, prefix):
    output_of("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder, "--parallel", 2)
    return folder


@pytest.fixture(scope="module")
def consumer(prefix, tmp_path_factory):
    return build_project(Path(__file__).with_name("consumer"), tmp_path_factory.mktemp("consumer"), prefix)


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    return build_project(prefix / "share" / "doc" / "polyc" / "examples", tmp_path_factory.mktemp("examples"), prefix)


def run_on_gpu(example):
    done = subprocess.run([example], capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip("there is no GPU")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_smallest_host(examples):
    assert output_of(examples / "smallest_host") == "2 4 6\n"


def test_a_custom_transform(examples):
    assert re.search(r"(?s)is refused.*is legal.*the plain sweep's values", output_of(examples / "custom_transform"))


@needs_toolkit
def test_the_stream_pipeline(examples):
    assert run_on_gpu(examples / "stream_pipeline").count("correct") == 2


@needs_toolkit
def test_a_program_with_a_launcher_does_not_need_polyc(examples):
    assert not re.search(r"lib(polyc|nvrtc|isl)", output_of("ldd", examples / "ahead_of_time"))
    done = subprocess.run([examples / "ahead_of_time"], capture_output=True, text=True, check=False)
    assert "the kernel assumes rows <= cols" in done.stdout


@needs_toolkit
def test_a_program_with_a_launcher_runs_the_softmax(examples):
    assert run_on_gpu(examples / "ahead_of_time").endswith("1 0 0.5 0.5\n")


@needs_toolkit
def test_the_benchmark_builds(prefix, tmp_path):
    assert (build_project(Path(__file__).parents[2] / "bench", tmp_path, prefix) / "host_costs").exists()


def test_the_program_compiles_an_installed_kernel(prefix):
    assert "__global__" in output_of(prefix / "bin" / "polyc", prefix / SOFTMAX, "--type", "T=f16")


def test_a_cmake_project_runs_the_softmax(prefix, consumer):
    assert output_of(consumer / "softmax", prefix / SOFTMAX) == "1 0 0.5 0.5\n"


def test_pkg_config_gives_the_flags(prefix, kernels, tmp_path):
    folder = next(prefix.glob("lib*/**/pkgconfig"))
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "polyc", PKG_CONFIG_PATH=folder))
    output_of("cc", Path(__file__).with_name("consumer") / "from_c.c", *flags, "-o", tmp_path / "from_c")
    assert output_of(tmp_path / "from_c", kernels, LD_LIBRARY_PATH=folder.parent) == "1.5 1.5\n"


def test_the_tarball_runs_the_softmax(build_dir, tmp_path):
    output_of("cpack", "--config", build_dir / "CPackConfig.cmake", "-G", "TGZ", "-B", tmp_path)
    output_of("tar", "-xf", next(tmp_path.glob("*.tar.gz")), "-C", tmp_path, "--strip-components=1")
    check_softmax(tmp_path, tmp_path / SOFTMAX, tmp_path / "bin" / "polyc")


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="a .deb needs dpkg-dev")
def test_the_deb_runs_the_softmax(build_dir, tmp_path):
    output_of("cpack", "--config", build_dir / "CPackConfig.cmake", "-G", "DEB", "-B", tmp_path)
    package = next(tmp_path.glob("*.deb"))
    assert "libgmp" in output_of("dpkg-deb", "--field", package, "Depends")
    output_of("dpkg-deb", "--extract", package, tmp_path)
    check_softmax(tmp_path, tmp_path / "usr" / SOFTMAX, tmp_path / "usr" / "bin" / "polyc")


def test_what_a_wheel_holds_runs_the_softmax(build_dir, tmp_path):
    """pip would compile everything again, which `./dev package` does."""
    output_of("cmake", "--install", build_dir, "--component", "wheel", "--prefix", tmp_path)
    kernel = output_of(sys.executable, "-c", "import polyc; print(polyc.KERNELS, end='')", PYTHONPATH=tmp_path)
    assert Path(kernel).is_relative_to(tmp_path)
    check_softmax(tmp_path, Path(kernel, SOFTMAX.name), sys.executable, "-m", "polyc", PYTHONPATH=tmp_path)


@pytest.mark.parametrize("binary", ["python/polyc/_native.abi3.so", "bin/polyc"])
def test_a_wheel_needs_only_what_manylinux_promises(build_dir, binary):
    needed = set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("readelf", "--dynamic", build_dir / binary)))
    promised = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++"}
    assert "libc" in needed
    assert {name for name in needed - promised if not name.startswith("ld-linux")} == set()


def test_the_module_shares_no_symbol_with_its_host(build_dir):
    listing = output_of("nm", "--dynamic", "--defined-only", build_dir / "python/polyc/_native.abi3.so")
    assert [line.split()[-1] for line in listing.splitlines()] == ["PyInit__native"]


def test_the_cpp_api_links_and_its_errors_can_be_caught(consumer):
    assert re.search(r"(?s)__global__.*caught: .*absent", output_of(consumer / "from_cpp"))


def test_the_c_interface_runs_a_kernel(consumer, kernels):
    assert output_of(consumer / "from_c", kernels) == "1.5 1.5\n"


def test_the_library_exports_only_its_api(prefix):
    headers = "".join(header.read_text() for header in (prefix / "include" / "polyc").iterdir())
    api = set(re.findall(r"(?<!#define )POLYC_API [^({]*?(\w+) ?[({:](?!:)", headers))
    listing = output_of("nm", "--dynamic", "--defined-only", "--demangle", next(prefix.glob("lib*/**/libpolyc.so")))
    exported = {re.match(r"\S+ \S (?:[\w ]+ for )?(?:polyc::)?(\w+)", line)[1] for line in listing.splitlines()}
    assert exported == api
    assert not re.search(r"::State\b|polyc::(ir|driver|runtime)::", listing)
