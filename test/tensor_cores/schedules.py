"""The kernels and schedules of this folder's tests."""

from pathlib import Path

import numpy as np

import polyc

from .arrays import integers

KERNELS = Path(__file__).parents[2] / "kernels"
LOCAL = 'temporary_address_space="local"'
ROWS = "i_thread, i_step, i_thread_0, k_inner"
COLUMNS = "j_step, j_thread, j_lane, k_inner"
BULK = 'store_in_bulk("c")'
RESIDENT = 'order_blocks("i_block", band=2, resident=1)'


def text_of(kernel, *calls):
    return "\n".join(["kernel k", kernel, "end", "schedule s for k", *calls, "end", ""])


def load(kernel, *calls):
    return polyc.load_text(text_of(kernel, *calls))


def product(term="a[i, k] * b[j, k]", a="T[n, p]", b="T[m, p]", c="f32[n, m]"):
    return f"""domain {{ [i, j] : 0 <= i < n and 0 <= j < m }}
        domain {{ [k] : 0 <= k < p }}
        arg a : {a}
        arg b : {b}
        arg c : {c}
        c[i, j] = sum(k, {term})"""


def levels(warps=4, columns=32, terms=64):
    """A block has 16 rows for each warp."""
    return f"""distribute("i", [(None, "g.0"), ({warps}, "l.2"), (2, "ilp"), (8, "l.1")])
        distribute("j", [(None, "g.1"), ({columns // 8}, "ilp"), (4, "l.0"), (2, "vec")])
        split_iname("k", {terms})"""


def tiles(**shape):
    return f"""{levels(**shape)}
        add_prefetch("a", "{ROWS}", {LOCAL})
        add_prefetch("b", "{COLUMNS}", {LOCAL})"""


def cores(instruction="auto"):
    return f'use_tensor_cores("k_inner", instruction="{instruction}")'


def ring(stages=3, copy_engine=True, names="a_fetch, b_fetch"):
    return f'pipeline("{names}", "k_outer", {stages}, copy_engine={copy_engine})'


def check_product(function, n, m, p):
    a, b = integers(n, p), integers(m, p, seed=1)
    c = np.full((n, m), 99, "f4")
    function(a=a.astype("f2"), b=b.astype("f2"), c=c)
    np.testing.assert_array_equal(c, a @ b.T)


STENCIL = """domain { [i, j] : 0 <= i < n and 0 <= j < m }
    assume n >= 1 and m >= 1
    arg a : f32[n + 8, m]
    arg c : f32[n, m]
    c[i, j] = a[i, j] - 2 * a[i + 3, j] + a[i + 8, j]"""


def stencil_schedule(stages=3, copy_engine=True):
    return f"""distribute("i", [(None, "g.0"), (2, "l.2"), (8, "l.1")])
        split_iname("j", 256, outer_tag="g.1", inner_iname="w")
        distribute("w", [(None, "for"), (4, "ilp"), (4, "l.0"), (2, "vec")])
        add_prefetch("a", "i_thread, i_thread_0, w_step_0, w_thread, w_lane", fetch_bounding_box=True, {LOCAL})
        swizzle_tiles("a_fetch")
        pipeline("a_fetch", "w_step", {stages}, copy_engine={copy_engine})
        {BULK}
        {RESIDENT}"""


def check_stencil(function, n, m):
    a = integers(n + 8, m).astype("f4")
    np.testing.assert_array_equal(function(a=a), a[:-8] - 2 * a[3:-5] + a[8:])
