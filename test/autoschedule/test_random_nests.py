import pytest

from .random_nests import trouble_with


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_large_call_s_proposal_is_right_at_small_sizes(seed):
    assert trouble_with(seed, "emu") is None
