"""polyc.loopy needs pymbolic and islpy, which `./dev extras` installs."""

import pytest


@pytest.fixture(scope="session")
def lp():
    pytest.importorskip("pymbolic")
    pytest.importorskip("islpy")
    import polyc.loopy

    return polyc.loopy
