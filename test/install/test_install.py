"""What `cmake --install` gives, after the prefix has been moved."""

import re
import subprocess
from pathlib import Path

import pytest


def output_of(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def consumer(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    output_of("cmake", "-S", Path(__file__).with_name("consumer"), "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder)
    return folder


def test_the_program_compiles_an_installed_kernel(prefix):
    kernel = prefix / "share" / "polyc" / "kernels" / "causal_softmax.knl"
    assert "__global__" in output_of(prefix / "bin" / "polyc", kernel, "--type", "T=f16")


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
