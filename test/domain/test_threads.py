"""Threads compile side by side, and what they emit does not depend on which of them made the kernel."""

from concurrent.futures import ThreadPoolExecutor

import polyc

TILES = [4, 8, 16]


def make():
    kernel = polyc.make_kernel(
        "{[i, j, k]: 0 <= i, j < n and 0 <= k < m and (j mod 3 = 0 or j > i)}", "c[i, j] = sum(k, a[i, k] * b[k, j])"
    )
    return polyc.split_iname(kernel, "i", 8, outer_tag="g.0", inner_tag="l.0")


def emit(kernel, tile):
    kernel = polyc.split_iname(kernel, "k", tile)
    return polyc.add_prefetch(kernel, "a", "i_inner, k_inner").compile(types={"a": "f32", "b": "f32"})


def test_threads_that_share_a_kernel_emit_the_same_text():
    expected = [emit(make(), tile) for tile in TILES]
    assert len(set(expected)) == len(TILES)
    with ThreadPoolExecutor(1) as short_lived:
        shared = short_lived.submit(make).result()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda tile: emit(shared, tile), TILES * 4)) == expected * 4
