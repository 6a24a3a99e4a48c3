"""What the pytest suites share. POLYC_BUILD_DIR says which build they test."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parents[1]
BUILD_DIR = Path(os.environ.get("POLYC_BUILD_DIR", SOURCE_DIR / "build")).resolve()
SKIPPED = 77

sys.path.insert(0, str(BUILD_DIR / "python"))
# Tests leave the user's cache and tuning records alone.
os.environ["POLYC_CACHE_DIR"] = str(BUILD_DIR / "test" / "cache")
os.environ["POLYC_TUNING"] = "off"
# The IR is checked after each transform.
os.environ["POLYC_VERIFY"] = "1"


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return BUILD_DIR


@pytest.fixture(scope="session")
def program() -> Path:
    return BUILD_DIR / "bin" / "polyc"


@pytest.fixture(scope="session")
def kernels() -> Path:
    return SOURCE_DIR / "test" / "support" / "small_kernels.knl"


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A run in which every test skipped itself has not passed."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if session.exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = SKIPPED
