"""Faults that the random schedules have found."""

import re

import numpy as np
import pytest

import polyc


def test_a_buffer_does_not_hide_a_read_that_moved_past_a_write_in_place():
    function = polyc.load_text("""
        kernel mirrored
            domain { [i, j] : 0 <= i, j < n }
            arg a : f32[n]
            arg out : f32[n] may_alias a
            temp t : f32[n]
            t[i] = 2 * a[i] {id=first}
            out[j] = t[n - 1 - j] - a[j] {dep=first}
        end
        schedule moved for mirrored
            assignment_to_subst("t")
            buffer_array("out", "", default_tag=None)
        end""").on("emu")
    a = np.arange(6, dtype="f4")
    np.testing.assert_array_equal(function(a=a), 2 * a[::-1] - a)
    with pytest.raises(polyc.RefusedError, match="cannot be the same tensor"):
        function(a=a, out=a)


def test_the_c_compiler_keeps_stores_that_are_read_backward():
    function = polyc.load_text("""
        kernel backward
            domain { [i, j, k] : 0 <= i, j < 6 and 0 <= k < 4 }
            arg value : f64
            arg out : f32[6, 4]
            temp t : u32[6]
            t[i] = value
            if mask[j, k]
                out[j, k] = t[5 - j]
            else
                out[j, k] = i64(t[5 - j])
            end
        end
        schedule serial for backward
        end""").on("cpu")
    np.testing.assert_array_equal(function(value=5.75, mask=np.eye(6, 4, dtype="i1")), 5)


def test_bounds_from_data_stay_exact_under_order_blocks():
    function = polyc.load_text("""
        kernel lengths
            domain { [i] : 0 <= i < n }
            domain { [k] : low <= k < high }
            arg ends : i64[n, 2]
            for i
                <> low = ends[i, 0]
                <> high = ends[i, 1]
                out[i] = sum(k, i32(1))
            end
        end
        schedule ordered for lengths
            tag_inames("i:g.0")
            split_iname("k", 8, inner_tag="l.0")
            order_blocks("i", band=3)
        end""")
    assert "__int128" in function.compile()
    ends = np.array([[2**63 - 4, 2**63 - 1], [1 - 2**63, 5 - 2**63]])
    np.testing.assert_array_equal(function.on("emu")(ends=ends), [3, 4])


def test_batching_an_argument_that_its_rule_ignores():
    function = polyc.load_text(
        """
        kernel ignoring
            domain { [i] : 0 <= i < n }
            arg a : i32[n]
            first(p, q) := p
            for i
                <> t = 2 * a[i]
                out[i] = first(a[i], t)
            end
        end
        schedule batched for ignoring
            to_batched(2, "a, out")
        end""",
        schedule="batched",
    )
    a = np.arange(6, dtype="i4").reshape(2, 3)
    np.testing.assert_array_equal(function.on("emu")(a=a), a)


def test_a_scalar_is_converted_on_its_way_into_a_called_kernel():
    function = polyc.load_text("""
        kernel caller
            domain { [i] : 0 <= i < n }
            arg s : i32
            arg out : i32[n]
            [i]: out[i] = below(limit=s)
        end
        kernel below
            domain { [i] : 0 <= i < size }
            arg limit : u32
            arg out : i32[size]
            out[i] = 1 if i < limit else 0
        end""")
    np.testing.assert_array_equal(function.on("ref")(s=-3, out=np.zeros(4, "i4")), [1, 1, 1, 1])


def test_a_simd_loop_under_a_condition_that_a_fixed_value_decides():
    function = polyc.load_text("""
        kernel guarded
            domain { [i, j] : 0 <= i < n and 0 <= j < 4 }
            assume m >= 0
            arg m : u64
            arg a : f32[n, 4]
            arg out : f32[n, 4]
            for i, j
                if i < m - 7
                    out[i, j] = a[i, j]
                else
                    out[i, j] = -a[i, j]
                end
            end
        end
        schedule lanes for guarded
            fix_parameters(m=m, n=n)
            distribute("j", [(None, "for"), (2, "l.0"), (4, "vec")])
        end""")
    a = np.arange(28, dtype="f4").reshape(7, 4)
    np.testing.assert_array_equal(function.on("cpu")(a=a, m=5), -a)


def test_two_loops_over_the_same_threads_keep_their_own_guards():
    """Both run in some iteration for some threads, but the first one's guard does not cover the second."""
    function = polyc.load_text("""
        kernel halves
            domain { [i] : 0 <= i < 16 }
            arg a : i32[16]
            arg b : i32[16]
            a[i] = 1 {if=i < 3}
            b[i] = 2 {if=i >= 3}
        end
        schedule together for halves
            split_iname("i", 8, outer_tag="ilp", inner_tag="l.0")
        end""")
    a, b = np.zeros(16, np.int32), np.zeros(16, np.int32)
    function.on("emu")(a=a, b=b)
    assert a.tolist() == [1] * 3 + [0] * 13
    assert b.tolist() == [0] * 3 + [2] * 13


@pytest.mark.parametrize(
    "value", ["min(k, 0 - a[i, k])", "max(k, k - a[i, k])", "maximum(maximum(a[i, 0], -a[i, 1]), a[i, 2])"]
)
def test_the_assembler_is_shown_no_negation_inside_a_minimum(value):
    """On sm_90 it would drop one as it fuses two minima."""
    function = polyc.load_text(f"""
        kernel lowest
            domain {{ [i, k] : 0 <= i < n and 0 <= k < 3 }}
            arg a : i32[n, 3]
            out[i] = {value}
        end""")
    ptx = function.compile("ptx", arch="sm_90")
    negated = set(re.findall(r"neg\.s32\s+(%r\d+)", ptx))
    compared = set(re.findall(r"%r\d+", " ".join(re.findall(r"(?:min|max)\.s32.*", ptx))))
    assert negated
    assert compared
    assert not negated & compared


def test_lanes_that_set_a_temporary_whose_reader_is_folded_away():
    function = polyc.load_text("""
        kernel unread
            domain { [i] : 0 <= i < n }
            arg out : f32[n]
            for i
                <f32> t = scale - 1
                out[i] = t if not n else i
            end
        end
        schedule lanes for unread
            fix_parameters(n=n)
            split_iname("i", 8, outer_tag="g.0", inner_tag="vec")
        end""")
    assert function.on("cpu")(scale=3.0, out=np.zeros(2, "f4")).tolist() == [0, 1]
