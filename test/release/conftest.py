"""Tells the tests of past releases, which never change, where today's build keeps things."""

import pytest


@pytest.fixture(scope="session")
def library_flags(build_dir, pytestconfig):
    """What a C or C++ compiler needs to build against polyc."""
    libraries = build_dir / "lib"
    return [f"-I{pytestconfig.rootpath / 'include'}", f"-L{libraries}", "-lpolyc", f"-Wl,-rpath,{libraries}"]


@pytest.fixture(scope="session")
def python_path(build_dir):
    return build_dir / "python"


@pytest.fixture(scope="session")
def mock_driver(build_dir):
    """For POLYC_LIBCUDA. With it, `bench` and `tune` need no GPU."""
    return next(build_dir.rglob("libpolyc_mock_libcuda.so"))
