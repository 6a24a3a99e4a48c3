"""Reading and writing safetensors files, and taking an input as its bytes."""

import json
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

VALUES = np.arange(24).reshape(2, 3, 4)
DTYPES = {
    "BOOL": "b1", "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8", "U8": "u1", "U16": "u2", "U32": "u4", "U64": "u8",
    "F16": "f2", "BF16": "u2", "F32": "f4", "F64": "f8"}  # fmt: skip


def entry(dtype="F32", shape=(1, 1, 1), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def file_bytes(header, data=bytes(4)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save(path, tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for key, values in tensors.items():
        array = np.asarray(values).astype(DTYPES[dtype])
        header[key] = entry(dtype, array.shape, (len(data), len(data) + array.nbytes))
        data += array.tobytes()
    Path(path).write_bytes(file_bytes(header, data))


def load(path):
    """Maps each key to the name of its type and its values."""
    contents = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    tensors = {}
    for key, described in json.loads(contents[8:start]).items():
        begin, end = described["data_offsets"]
        array = np.frombuffer(contents[start + begin : start + end], DTYPES[described["dtype"]])
        assert (start + begin) % array.itemsize == 0
        tensors[key] = described["dtype"], array.reshape(described["shape"]).tolist()
    return tensors


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(polyc, dtype):
    # As the bits of a bf16, these are ordinary numbers.
    values = VALUES + 0x3F80 if dtype == "BF16" else VALUES
    save("in.safetensors", {"before": [1], "source": values, "after": [2]}, dtype)
    polyc.run("copy", "--in", "source=in.safetensors", "--out", "target=out.safetensors")
    assert load("out.safetensors") == {"target": (dtype, values.astype(DTYPES[dtype]).tolist())}


def test_an_empty_tensor(polyc):
    save("in.safetensors", {"a": []})
    polyc.run("twice", "--in", "a=in.safetensors", "--out", "out=out.safetensors")
    assert load("out.safetensors") == {"out": ("F32", [])}


def test_a_key_or_else_the_only_tensor_is_read(polyc):
    save("a:b.safetensors", {"a": [1], "layer:0.weight": [2], "scale": 7})
    save("one.safetensors", {"whatever": [3]})
    assert polyc.run("twice", "--in", "a=a:b.safetensors:layer:0.weight").stdout == "out : f32[1] = [4]\n"
    assert polyc.run("twice", "--in", "a=one.safetensors").stdout == "out : f32[1] = [6]\n"
    scalar = polyc.run("fill", "--in", "value=a:b.safetensors:scale", "--param", "n=1", "--type", "T=f32")
    assert scalar.stdout == "out : f32[1] = [7]\n"
    assert "no tensor 'a'" in polyc.run("twice", "--in", "a=one.safetensors:a", status=1).stderr


def test_a_missing_key_gets_advice(polyc):
    save("in.safetensors", {f"h.{layer}.weight": [1] for layer in range(10)})
    assert "did you mean 'h.3.weight'?" in polyc.run("twice", "--in", "a=in.safetensors:h.3.wieght", status=1).stderr
    assert "h.7.weight and 2 more" in polyc.run("twice", "--in", "a=in.safetensors", status=1).stderr
    assert "a key must follow" in polyc.run("twice", "--in", "a=in.safetensors:", status=2).stderr


def test_other_tensors_are_not_read(polyc):
    size = 1 << 38
    header = {"huge": entry("F8_E4M3", [size], (0, size)), "a": entry("F32", [1], (size, size + 4))}
    with Path("sparse.safetensors").open("wb") as stream:
        stream.write(file_bytes(header, b""))
        stream.seek(size, os.SEEK_CUR)
        stream.write(struct.pack("<f", 4))
    assert polyc.run("twice", "--in", "a=sparse.safetensors").stdout == "out : f32[1] = [8]\n"
    Path("sparse.safetensors").unlink()


def test_several_outputs_share_a_file_and_stay_aligned(polyc):
    np.save("a.npy", np.uint8([1, 2, 3]))
    polyc.run("twice", "--in", "a=a.npy", "--out", "a=both.safetensors", "--out", 'out=both.safetensors:"é"')
    assert load("both.safetensors") == {"a": ("U8", [1, 2, 3]), '"é"': ("I32", [2, 4, 6])}


BAD_OUTPUTS = {
    "the key 'less'": "out.safetensors:less",
    "reserves the key": "out.safetensors:__metadata__",
    "must be UTF-8": "out.safetensors:\udcff",
    "two outputs would be written": "./out.safetensors",
    "would replace all its tensors": "./in.safetensors",
    "cannot write": "absent/out.safetensors",
}


@pytest.mark.parametrize("reason", BAD_OUTPUTS)
def test_a_bad_output_leaves_no_file(polyc, reason):
    save("in.safetensors", {"a": [1]})
    outputs = ["--out", "less=out.safetensors", "--out", f"total={BAD_OUTPUTS[reason]}"]
    assert reason in polyc.run("two_outputs", "--in", "a=in.safetensors", *outputs, status=1).stderr
    assert os.listdir() == ["in.safetensors"]


BAD_FILES = {
    "empty": b"",
    "not a safetensors file": b"version https://git-lfs",
    "inside its header": file_bytes({"x": entry()})[:20],
    "header claims": struct.pack("<Q", 2**63) + b"{}",
    "not valid JSON": file_bytes(b'{"x": ' + b"[" * 100000),
    "no tensors": file_bytes({}, b""),
    "'x' has no valid dtype": file_bytes({"x": 1}),
    "'negative' has no valid shape": file_bytes({"negative": entry(shape=[-1])}),
    "'vast' has no valid shape": file_bytes({"vast": entry(shape=[2**63])}),
    "'x' has no valid data_offsets": file_bytes({"x": entry(offsets=(4, 0))}),
    "truncated: its tensors take 4 bytes, and 3": file_bytes({"x": entry()}, bytes(3)),
    "too long": file_bytes({"x": entry()}, bytes(5)),
    "overlaps": file_bytes({"source": entry(), "x": entry()}),
    "gap before the tensor 'x'": file_bytes({"x": entry(offsets=(4, 8))}, bytes(8)),
    "F8_E8M0": file_bytes({"x": entry("F8_E8M0", [4])}),
    "impossible shape": file_bytes({"x": entry(shape=[2**40] * 3)}),
    "takes 4000000000000 bytes": file_bytes({"x": entry(shape=[10**4] * 3)}),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_a_bad_file_is_refused_by_name(polyc, reason):
    Path("bad.safetensors").write_bytes(BAD_FILES[reason])
    message = polyc.run("copy", "--in", "source=bad.safetensors", status=1).stderr
    assert message.startswith("bad.safetensors: error: cannot read 'source'")
    assert reason in message


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda _: None], ids=["folder", "pipe", "absent"])
def test_what_is_no_file_is_refused_by_name(polyc, make):
    make("a.safetensors")
    message = polyc.run("twice", "--in", "a=a.safetensors", status=1).stderr
    assert message.startswith("a.safetensors: error: cannot read 'a'")


@pytest.mark.parametrize("path", ["in.safetensors", "in.npy"])
def test_floats_are_taken_as_bytes_only_on_request(polyc, path):
    # Among these are signalling NaNs, which a conversion would change.
    bits = (VALUES + 0x7F80).astype("u2")
    save("in.safetensors", {"source": bits}, "BF16")
    np.save("in.npy", bits.view("V2"))
    words = ["--type", "T=u8", "--in", f"source={path}", "--out", "target=out.npy"]
    refusal = polyc.run("copy", *words, status=1).stderr
    assert ("raw two-byte values" if path == "in.npy" else "add --bytes source") in refusal
    polyc.run("copy", *words, "--bytes", "source")
    np.testing.assert_array_equal(np.load("out.npy"), bits.view("u1"), strict=True)


@pytest.mark.parametrize(("dtype", "name", "one"), [("F8_E4M3", "f8e4m3", 0x38), ("F8_E5M2", "f8e5m2", 0x3C)])
def test_floats_of_8_bits_go_through_both_formats(polyc, dtype, name, one):
    Path("in.safetensors").write_bytes(file_bytes({"a": entry(dtype, [2], (0, 2))}, bytes([one, one | 0x80])))
    doubled = "out : f32[2] = [2, -2]\n"
    polyc.run("twice", "--in", "a=in.safetensors", "--out", "a=a.npy")
    assert np.load("a.npy").dtype == "V1"
    assert f"--type a={name}" in polyc.run("twice", "--in", "a=a.npy", status=1).stderr
    polyc.run("twice", "--in", "a=a.npy", "--type", f"a={name}", "--out", "a=out.safetensors")
    assert f'"{dtype}"'.encode() in Path("out.safetensors").read_bytes()
    assert polyc.run("twice", "--in", "a=out.safetensors").stdout == doubled
    assert polyc.run("twice", "--in", "a=out.safetensors", "--bytes", "a").stdout.startswith(
        f"out : i32[2] = [{2 * one},"
    )


def test_bytes_needs_an_input(polyc):
    assert "--bytes a needs --in" in polyc.run("twice", "--bytes", "a", status=2).stderr


@pytest.mark.parametrize(
    ("dtype", "shape", "in_bytes"),
    [
        ("F8_E8M0", [1, 2, 6], [1, 2, 6]),
        ("F6_E2M3", [1, 2, 8], [1, 2, 6]),
        ("F4", [1, 2, 12], [1, 2, 6]),
        ("F4", [8, 3], [12]),
    ],
)
def test_narrow_floats_are_taken_as_bytes(polyc, dtype, shape, in_bytes):
    Path("in.safetensors").write_bytes(file_bytes({"x": entry(dtype, shape, (0, 12))}, bytes(range(12))))
    kernel, name = ("copy", "source") if len(in_bytes) == 3 else ("twice", "a")
    words = [kernel, "--in", f"{name}=in.safetensors", "--out", f"{name}=out.npy"]
    assert f"add --bytes {name}" in polyc.run(*words, status=1).stderr
    polyc.run(*words, "--bytes", name)
    np.testing.assert_array_equal(np.load("out.npy"), np.arange(12, dtype="u1").reshape(in_bytes), strict=True)


@pytest.mark.parametrize(
    ("dtype", "length", "reason"), [("F4", 7, "ends inside a byte"), ("F4", 4, "offsets span 4"), ("Q5", 4, "Q5")]
)
def test_bytes_are_not_taken_on_trust(polyc, dtype, length, reason):
    Path("in.safetensors").write_bytes(file_bytes({"a": entry(dtype, [length])}))
    assert reason in polyc.run("twice", "--in", "a=in.safetensors", "--bytes", "a", status=1).stderr


def test_one_byte_floats_of_a_npy_file_are_taken_as_bytes(polyc):
    np.save("a.npy", np.uint8([1, 2]).view("V1"))
    assert "add --bytes a" in polyc.run("twice", "--in", "a=a.npy", status=1).stderr
    assert polyc.run("twice", "--in", "a=a.npy", "--bytes", "a").stdout == "out : i32[2] = [2, 4]\n"


def test_what_the_safetensors_library_writes_and_reads(polyc):
    library = pytest.importorskip("safetensors.numpy")
    library.save_file({"a": np.float16([1, 2]), "b": np.int64([3])}, "in.safetensors")
    polyc.run("twice", "--in", "a=in.safetensors", "--out", "out=out.safetensors")
    assert library.load_file("out.safetensors")["out"].tolist() == [2, 4]


INDEX = "model/model.safetensors.index.json"


def save_checkpoint(**shards):
    """Each keyword names a shard, and gives its tensors."""
    Path("model").mkdir()
    for name, tensors in shards.items():
        save(f"model/{name}.safetensors", tensors)
    index = {"weight_map": {key: f"{name}.safetensors" for name, tensors in shards.items() for key in tensors}}
    Path(INDEX).write_text(json.dumps(index))


def test_an_index_leads_to_the_shard(polyc):
    save_checkpoint(one={"a": [1]}, two={"fc.weight": [2]}, three={"lost": [3]})
    Path("model/three.safetensors").unlink()
    assert polyc.run("twice", "--in", f"a={INDEX}").stdout == "out : f32[1] = [2]\n"
    assert polyc.run("twice", "--in", f"a={INDEX}:fc.weight").stdout == "out : f32[1] = [4]\n"
    assert "did you mean 'fc.weight'?" in polyc.run("twice", "--in", f"a={INDEX}:fc.wieght", status=1).stderr
    assert polyc.run("twice", "--in", f"a={INDEX}:lost", status=1).stderr.startswith("model/three.safetensors: error")
    assert (
        "would replace"
        in polyc.run("twice", "--in", f"a={INDEX}", "--out", "out=model/two.safetensors", status=1).stderr
    )
    assert "an index" in polyc.run("twice", "--in", f"a={INDEX}", "--out", f"out={INDEX}", status=2).stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "not a valid JSON object"),
        ('{"weight_map": []}', "no valid weight_map"),
        ('{"weight_map": {"a": 1}}', "the shard of 'a'"),
        ('{"weight_map": {"a": "../model/one.safetensors"}}', "not a file in the index's folder"),
    ],
)
def test_a_bad_index_is_refused_by_name(polyc, text, reason):
    save_checkpoint(one={"a": [1]})
    Path(INDEX).write_text(text)
    message = polyc.run("twice", "--in", f"a={INDEX}", status=1).stderr
    assert message.startswith(f"{INDEX}: error: cannot read 'a'")
    assert reason in message


def test_the_manuals_dequantization_keeps_the_weights_shape(polyc):
    root = Path(__file__).resolve().parents[2]
    manual = (root / "docs" / "command-line.md").read_text(encoding="utf-8")
    line = re.search(r"^polyc (run kernels/dequant_4bit.knl.*?)```", manual, re.M | re.S)[1]
    words = line.replace("\\", "").replace("kernels/", f"{root}/kernels/").replace("768,3072", "2,64").split()
    tensors = {"fc.weight": np.zeros((16, 1)), "fc.weight.absmax": [1, 2], "fc.weight.quant_map": np.ones(16)}
    save("model.safetensors", tensors)
    polyc(*words, "--device", "ref")
    assert load("plain.safetensors") == {"fc.weight": ("BF16", [[0x3F80] * 64, [0x4000] * 64])}


@pytest.mark.parametrize(
    ("shape", "status", "reason"),
    [
        ("out=3", 1, "must have [2]"),
        ("n=2", 1, "is a scalar"),
        ("uot=2", 1, "no argument 'uot'"),
        ("out=2x1", 2, "lengths from 0 up"),
        ("a=2", 2, "both --in and --shape"),
    ],
)
def test_a_wrong_shape_is_refused(polyc, shape, status, reason):
    save("in.safetensors", {"a": [1, 2]})
    assert (
        reason
        in polyc.run("twice", "--in", "a=in.safetensors", "--param", "n=2", "--shape", shape, status=status).stderr
    )
