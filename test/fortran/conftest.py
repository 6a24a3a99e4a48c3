import subprocess
import sys

import pytest


@pytest.fixture
def run_import(program, tmp_path, monkeypatch):
    """Starts `polyc import` in the test's own folder."""
    pytest.importorskip("fparser")
    monkeypatch.setenv("POLYC_PYTHON", sys.executable)

    def run(*words, status=0):
        command = [str(word) for word in (program, "import", *words)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=tmp_path, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run
