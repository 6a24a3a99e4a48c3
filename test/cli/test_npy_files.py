"""The forms of .npy file, as NumPy writes and reads them."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

VALUES = np.arange(24).reshape(2, 3, 4)


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version=version)
    return stream.getvalue()


def header_only(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def copied(polyc, contents, *words):
    Path("in put=1.npy").write_bytes(contents)
    polyc.run("copy", "--in", "source=in put=1.npy", "--out", "target=out put=2.npy", *words)
    return np.load("out put=2.npy")


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("code", ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_every_type_in_both_byte_orders(polyc, order, code):
    result = copied(polyc, npy_bytes(VALUES.astype(order + code)))
    np.testing.assert_array_equal(result, VALUES.astype(code), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_version_in_both_orders(polyc, version, order):
    assert np.array_equal(copied(polyc, npy_bytes(VALUES.copy(order), version)), VALUES)


def test_an_empty_array(polyc):
    assert copied(polyc, npy_bytes(np.zeros((2, 0, 3), "f4"))).shape == (2, 0, 3)


@pytest.mark.parametrize("stored_as", ["V2", "u2"])
def test_bf16_is_raw_bytes(polyc, stored_as):
    bits = (VALUES.astype("f4").view("u4") >> 16).astype("u2")
    result = copied(polyc, npy_bytes(bits.view(stored_as)), "--type", "T=bf16")
    assert np.array_equal(result.view("u2"), bits)
    assert b"'descr': '<V2'" in Path("out put=2.npy").read_bytes()


def test_reading_from_a_pipe(polyc):
    reader, writer = os.pipe()
    os.write(writer, npy_bytes(np.float32([3])))
    os.close(writer)
    done = polyc.run("twice", "--in", "a=/dev/stdin", stdin=reader)
    os.close(reader)
    assert done.stdout == "out : f32[1] = [6]\n"


BAD_FILES = {
    "empty": b"",
    "not a .npy": b"1, 2, 3\n",
    ".npz": b"PK\x03\x04" + bytes(40),
    "inside its header": npy_bytes(VALUES)[:40],
    "truncated": npy_bytes(VALUES)[:-1],
    "objects": npy_bytes(np.array([{}, None])),
    "structured": npy_bytes(np.zeros(2, "i4,f4")),
    "<m8[s]": npy_bytes(np.zeros(2, "m8[s]")),
    "--type source=bf16": npy_bytes(np.zeros((1, 1, 1), "V2")),
    "takes 4000000000000 bytes": header_only((10**4,) * 3),
    "impossible": header_only((2**40,) * 3),
    "(1, -1, 1)": header_only((1, -1, 1)),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_a_bad_file_is_refused_by_name(polyc, reason):
    Path("bad.npy").write_bytes(BAD_FILES[reason])
    message = polyc.run("copy", "--in", "source=bad.npy", "--out", "target=out.npy", status=1).stderr
    assert message.startswith("bad.npy: error: ")
    assert "'source'" in message
    assert reason in message
    assert os.listdir() == ["bad.npy"]


@pytest.mark.parametrize("path", ["absent.npy", "."])
def test_what_is_no_file_is_refused_by_name(polyc, path):
    assert polyc.run("twice", "--in", f"a={path}", status=1).stderr.startswith(f"{path}: error: cannot read 'a'")
