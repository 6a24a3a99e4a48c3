"""Arrays of small whole numbers, whose sums are exact in any order, and files for the types that NumPy lacks."""

import json

import numpy as np

SAFETENSORS_NAMES = {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2"}


def integers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype("f8")


def encoded(values, type_):
    """A narrow float must hold the values exactly."""
    if type_ == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    if type_ == "f8e5m2":
        return (values.astype("f2").view("u2") >> 8).astype("u1")
    if type_ == "f8e4m3":
        bits = (values / 256).astype("f2").view("u2")
        return (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype("u1")
    return values.astype(f"{type_[0]}{int(type_[1:]) // 8}")


def write_safetensors(path, values, type_):
    data = encoded(values, type_).tobytes()
    entry = {
        "dtype": SAFETENSORS_NAMES.get(type_, type_.upper()),
        "shape": values.shape,
        "data_offsets": [0, len(data)],
    }
    header = json.dumps({path.stem: entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def data_in_safetensors(path):
    """The bytes of its only array."""
    content = path.read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]
