"""Under add_subdirectory, polyc leaves its host's choices alone. This only configures, and compiles nothing."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parents[2]
HOST = """
cmake_minimum_required(VERSION 3.22)
project(host {version} LANGUAGES C CXX)
include(GNUInstallDirs)
enable_testing()
if(EXISTS ${{CMAKE_SOURCE_DIR}}/with_polyc)
    add_subdirectory("{polyc}" polyc)
    if(NOT TARGET polyc::polyc OR NOT TARGET polyc::program OR NOT COMMAND polyc_add_kernels)
        message(FATAL_ERROR "The host lacks what find_package gives")
    endif()
endif()
add_executable(host host.cpp)
"""
THREADS_AND_BOOKKEEPING = {"CMAKE_HAVE_LIBC_PTHREAD", "CMAKE_NUMBER_OF_MAKEFILES"}


def configure(folder):
    """Returns what the host can see of its build."""
    build = folder / "build"
    subprocess.run(["cmake", "-S", folder, "-B", build, "-G", "Unix Makefiles"], check=True)
    cache = dict(re.findall(r"^((?:CMAKE|CPACK|BUILD)_\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))
    return {
        **{name: value for name, value in cache.items() if name not in THREADS_AND_BOOKKEEPING},
        "flags": (build / "CMakeFiles" / "host.dir" / "flags.make").read_text(),
        "link": (build / "CMakeFiles" / "host.dir" / "link.txt").read_text(),
        "files": {path.name for path in build.iterdir()} - {"polyc", "Testing"},
        "tests": subprocess.check_output(["ctest", "--show-only"], cwd=build, text=True),
    }


@pytest.mark.parametrize("version", ["", "VERSION 7.1"])
def test_the_host_is_configured_as_without_polyc(tmp_path, version):
    (tmp_path / "CMakeLists.txt").write_text(HOST.format(version=version, polyc=SOURCE_DIR))
    (tmp_path / "host.cpp").write_text("int main() {}\n")
    alone = configure(tmp_path)
    (tmp_path / "with_polyc").touch()
    assert configure(tmp_path) == alone
    assert (tmp_path / "build" / "polyc" / "lib").is_dir()
