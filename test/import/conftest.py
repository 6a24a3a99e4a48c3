from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def run_import(program: Path, tmp_path: Path) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Starts `polyc import` in the test's own folder."""
    if not program.with_name("polyc-import").exists():
        pytest.skip("polyc-import was not built")

    def run(*words: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (program, "import", *words)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=tmp_path, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run
