"""Other people's machines: the oldest NVRTC that the manual promises, and GPUs that only the mock driver has."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def oldest_nvrtc(build_dir):
    """POLYC_OLDEST_NVRTC names the library or its folder."""
    if chosen := os.environ.get("POLYC_OLDEST_NVRTC"):
        library = Path(chosen) / "libnvrtc.so.12" if Path(chosen).is_dir() else Path(chosen)
        assert library.is_file(), "POLYC_OLDEST_NVRTC names no library"
        return library.resolve()
    for folder in (build_dir, Path(__file__).parents[2] / "build"):
        if (library := folder / "nvrtc-oldest" / "libnvrtc.so.12").is_file():
            return library
    pytest.skip("NVRTC 12.0 is not in build/nvrtc-oldest, and POLYC_OLDEST_NVRTC is not set")


@pytest.fixture(scope="session")
def mock_driver(build_dir):
    return next(build_dir.rglob("libpolyc_mock_libcuda.so"))


@pytest.fixture
def command(program, tmp_path):
    """Runs polyc with more environment variables, and checks its exit status."""

    def run(*words, status=0, **variables):
        environment = {**os.environ, "POLYC_CACHE_DIR": tmp_path / "cache", **variables}
        done = subprocess.run(
            [program, *words], env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    return run
