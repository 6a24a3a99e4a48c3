from __future__ import annotations

import os
import subprocess
from pathlib import Path

import pytest


def output_of(*words: object, status: int = 0, **variables: object) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        list(map(str, words)), env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="session")
def run():
    return output_of


@pytest.fixture(scope="session")
def has_clang(program: Path) -> bool:
    """A build that was copied to another machine may have polyc-import, but not its libraries."""
    importer = program.with_name("polyc-import")
    return importer.exists() and subprocess.run([importer], capture_output=True, check=False).returncode == 2


@pytest.fixture
def cc(program, has_clang, tmp_path, monkeypatch):
    """Starts `polyc cc` in the test's own folder."""
    if not has_clang:
        pytest.skip("polyc-import was not built")
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: output_of(program, "cc", *words, **options)


@pytest.fixture(scope="session")
def run_case(program, has_clang, build_dir):
    """Runs a case of programs/cases.c. That is built into the build tree, which so can be tested where Clang is not."""
    built = build_dir / "test" / "cc" / "cases"
    if has_clang:
        built.parent.mkdir(parents=True, exist_ok=True)
        # Another run of these tests may be using the last one.
        fresh = built.with_suffix(f".{os.getpid()}")
        source = Path(__file__).with_name("programs") / "cases.c"
        report = output_of(program, "cc", "-O1", "-Wall", "-Werror", source, "-o", fresh).stderr
        assert "warning" not in report
        fresh.replace(built)
    elif not built.exists():
        pytest.skip("polyc-import was not built")
    return lambda case, device, **variables: output_of(
        built, case, POLYC_DEVICE=device, LD_LIBRARY_PATH=libraries(build_dir), **{"POLYC_REPORT": "all", **variables}
    )


def libraries(build_dir: Path) -> str:
    return os.pathsep.join(filter(None, [str(build_dir / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
