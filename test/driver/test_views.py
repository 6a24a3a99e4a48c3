"""Calls on views: leading axes with no common stride, and several views of one array."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import polyc

KERNELS = """
kernel number
    domain { [b, j] : 0 <= b < batch and 0 <= j < n }
    arg x : i32[...batch, n] strided
    arg y : i32[...batch, n] strided may_alias x
    y[b, j] = x[b, j] + 1000 * b
end
schedule vectors for number
    split_iname("j", 4, inner_tag="vec")
    tag_inames("b:g.0")
end

kernel flat
    domain { [b] : 0 <= b < batch }
    arg x : i32[...batch] strided
    arg at : u8[batch]
    arg y : i32[...batch] strided
    y[b] = x[b] + x[at[b]]
end
schedule vectors for flat
    distribute("b", [(None, "g.0"), (2, "l.0"), (4, "vec")])
    prefetch_to_cache("at")
end

kernel deal
    domain { [i, j] : 0 <= i < n and 0 <= j < m }
    arg x : i16[n, m] strided
    arg wide : i32[n, m] strided
    arg narrow : i8[n, m] strided
    wide[i, j] = 2 * x[i, j]
    narrow[i, j] = x[i, j] + 1
end
schedule threads for deal
    split_iname("j", 8, inner_tag="l.0")
    tag_inames("i:g.0")
end

kernel touch
    arg x : T[a, b, c] strided
    arg y : U[d, e, f] strided
    type T in i8, i16, i32, i64
    type U in i8, i16, i32, i64
    assume a > 0 and b > 0 and c > 0 and d > 0 and e > 0 and f > 0
    y[0, 0, 0] = x[0, 0, 0]
end
"""
SOFTMAX = Path(__file__).parents[2] / "kernels" / "causal_softmax.knl"
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")]
devices = pytest.mark.parametrize("device", ["ref", "cpu", "emu", pytest.param("cuda", marks=needs_gpu)])

# Each has the shape (2, 3, 4, 8).
VIEWS = {
    "dense": lambda memory: memory[:192].reshape(2, 3, 4, 8),
    "heads": lambda memory: memory[:192].reshape(2, 4, 3, 8).transpose(0, 2, 1, 3),
    "reversed": lambda memory: memory[:192].reshape(4, 3, 2, 8).transpose(2, 1, 0, 3)[::-1, :, ::-1],
    "sliced": lambda memory: memory[:360].reshape(2, 4, 5, 9)[:, :3, 1:, 1:],
    "two of three merge": lambda memory: memory[:192].reshape(4, 2, 3, 8).transpose(1, 2, 0, 3),
    "fortran": lambda memory: memory[:192].reshape(8, 4, 3, 2).T,
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "views.knl"
    path.write_text(KERNELS)
    return lambda kernel, device: polyc.load(path, kernel).on(device)


def numbered(x):
    return x + 1000 * np.arange(x.size // x.shape[-1]).reshape(*x.shape[:-1], 1)


@devices
@pytest.mark.parametrize(
    ("source", "target"),
    [("heads", "dense"), ("reversed", "sliced"), ("two of three merge", "heads"), ("dense", "fortran")],
)
def test_leading_axes_need_no_common_stride(load, device, source, target):
    x = VIEWS[source](np.arange(400, dtype="i4"))
    got, expected = np.full((2, 400), -1, "i4")
    load("number", device)(x=x, y=VIEWS[target](got))
    VIEWS[target](expected)[...] = numbered(x)
    np.testing.assert_array_equal(got, expected)


@devices
def test_such_axes_may_be_broadcast_or_updated_in_place(load, device):
    number = load("number", device)
    x = np.broadcast_to(np.arange(64, dtype="i4").reshape(2, 1, 4, 1, 8), (2, 3, 4, 2, 8))
    np.testing.assert_array_equal(number(x=x), numbered(x))
    x = VIEWS["heads"](np.arange(192, dtype="i4"))
    expected = numbered(x)
    number(x=x, y=x)
    np.testing.assert_array_equal(x, expected)


@devices
def test_such_axes_may_be_all_there_are_and_be_picked_by_data(load, device):
    x = np.arange(40, dtype="i4").reshape(5, 8)[:, :6]
    at = np.arange(30, dtype="u1")[::-1].copy()
    y = np.zeros((6, 5), "i4").T
    load("flat", device)(x=x, at=at, y=y)
    np.testing.assert_array_equal(y.ravel(), x.ravel() + x.ravel()[at])


@devices
@pytest.mark.parametrize("cols", [64, 67])
def test_softmax_of_heads_that_are_cut_from_one_array(device, cols):
    fused = np.random.default_rng(0).standard_normal((2, 5, 2, 3, cols)).astype("f2")
    x, y = (fused[:, :, part].transpose(0, 2, 1, 3) for part in range(2))
    before = x.copy()
    polyc.load(SOFTMAX).on(device)(x=x, y=y)
    weights = np.where(np.tri(5, cols, cols - 5), np.exp(before.astype("f8")), 0)
    np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True), rtol=2e-3, atol=1e-6)
    np.testing.assert_array_equal(x, before)


def test_an_output_may_not_overlap_itself_or_its_input_along_such_axes(load):
    number, memory = load("number", "ref"), np.zeros(400, "i4")
    with pytest.raises(polyc.RefusedError, match="overlap itself"):
        number(x=np.zeros((2, 3, 8), "i4"), y=as_strided(memory, (2, 3, 8), (64, 32, 4)))
    square = memory[:72].reshape(3, 3, 8)
    with pytest.raises(polyc.RefusedError, match="overlap in memory"):
        number(x=square, y=square.transpose(1, 0, 2))


@devices
def test_the_fields_of_one_array_of_records(load, device):
    records = np.zeros((3, 11), [("wide", "i4"), ("x", "i2"), ("narrow", "i1"), ("other", "i1")])
    records["x"], records["other"] = np.arange(33).reshape(3, 11), 7
    expected = records.copy()
    expected["wide"], expected["narrow"] = 2 * records["x"], records["x"] + 1
    load("deal", device)(x=records["x"], wide=records["wide"], narrow=records["narrow"])
    np.testing.assert_array_equal(records, expected)


def random_view(random, memory):
    cells = memory.view(random.choice(["i1", "i2", "i4", "i8"])).reshape(6, 8, -1)
    for axis, length in enumerate(cells.shape):
        start = random.integers(length)
        picked = slice(start, random.integers(start, length) + 1, random.integers(1, 4))
        cells = cells[(slice(None),) * axis + (picked,)]
        cells = np.flip(cells, axis) if random.integers(2) else cells
    return cells.transpose(random.permutation(3))


def test_views_are_refused_exactly_if_they_share_a_byte(load):
    touch, random, memory = load("touch", "ref"), np.random.default_rng(0), np.zeros(6 * 8 * 4, "i8")
    interleaved = shared = 0
    for _ in range(300):
        x, y = random_view(random, memory), random_view(random, memory)
        if np.shares_memory(x, y):
            shared += 1
            with pytest.raises(polyc.RefusedError, match="'x' and 'y' overlap"):
                touch(x=x, y=y)
        else:
            interleaved += np.may_share_memory(x, y)
            touch(x=x, y=y)
    assert min(interleaved, shared) > 10


@pytest.mark.parametrize(("first", "second"), [((0, 4), (1, 6)), ((0, 2), (1, 2)), ((3, 1000), (4, 998))])
def test_long_interleaved_views_are_told_apart(load, first, second):
    memory = np.zeros(1 << 27, "i1")
    x, y = (memory[None, None, start::step] for start, step in (first, second))
    load("touch", "ref")(x=x, y=y)
