"""The generated CUDA compiles with NVRTC 12.0."""

import re
from pathlib import Path

import numpy as np
import pytest

import polyc

ROOT = Path(__file__).parents[2]
FEATURES = Path(__file__).parent / "features.knl"
MATMUL = ROOT / "kernels" / "matmul.knl"


def kernels_in(*files):
    return [(file, name) for file in files for name in re.findall(r"^kernel (\w+)", file.read_text(), re.M)]


def case(file, kernel, types=None, **sizes):
    return pytest.param(file, kernel, types or {}, sizes, id="-".join(map(str, [kernel, *sizes.values()])))


NEEDED = {"linear_with_bias": {"activation": 2}, "nf4_linear": {"blocksize": 64, "n": 16, "m": 256, "p": 256}}
# With no sizes a kernel gets its most general schedule, so the fast ones are listed too.
CASES = [
    *(
        case(file, kernel, **NEEDED.get(kernel, {}))
        for file, kernel in kernels_in(*sorted((ROOT / "kernels").glob("*.knl")), FEATURES)
        if file.stem != "attention" or kernel == "attention"  # Its variants differ by a line.
    ),
    case(ROOT / "kernels" / "causal_softmax.knl", "causal_softmax", {"T": "f16"}, cols=1024),
    case(ROOT / "kernels" / "causal_softmax.knl", "causal_softmax", {"T": "bf16"}, cols=16385),
    case(ROOT / "kernels" / "nf4_dequant.knl", "nf4_dequant", {"T": "bf16"}, blocksize=64, n=65536),
    case(ROOT / "kernels" / "nf4_quantize.knl", "nf4_quantize", blocksize=64),
    case(ROOT / "kernels" / "scan.knl", "scan", rows=1024, cols=1024),
    case(MATMUL, "matmul", {"T": "f32"}, n=1024, m=1024, p=1024),
    case(MATMUL, "matmul", {"T": "f64"}, n=512, m=512, p=512),
    case(ROOT / "kernels" / "linear.knl", "linear", {"T": "bf16"}, n=4096, m=4096, p=4096),
    case(ROOT / "kernels" / "attention.knl", "attention", {"T": "bf16"}, heads=8, key_heads=2, dim=64),
    case(ROOT / "kernels" / "scaled_linear.knl", "scaled_linear", {"Q": "f8e4m3", "T": "f16"}, n=256, m=256, p=256),
    case(ROOT / "kernels" / "linear_4bit.knl", "linear_4bit", {"T": "f16"}, n=1, m=256, blocks=8),
    case(ROOT / "kernels" / "nf4_linear.knl", "nf4_linear", {"T": "f16"}, blocksize=64, n=4096, m=4096, p=4096),
]


def compiled(command, nvrtc, file, kernel, types, sizes, arch):
    words = [f"--type={name}={kind}" for name, kind in types.items()]
    words += [f"--param={name}={value}" for name, value in sizes.items()]
    return command(file, "--kernel", kernel, *words, "--emit=ptx", "--arch", arch, POLYC_NVRTC=nvrtc).stdout


@pytest.mark.parametrize(("file", "kernel", "types", "sizes"), CASES)
def test_it_compiles(command, oldest_nvrtc, file, kernel, types, sizes):
    ptx = compiled(command, oldest_nvrtc, file, kernel, types, sizes, "sm_90")
    assert "release 12.0," in ptx
    # Were the next launch let in first, it could start while the one before this still writes.
    assert ptx.index("griddepcontrol.wait") < ptx.index("griddepcontrol.launch_dependents")


@pytest.mark.parametrize("kernel", ["arithmetic", "atomics", "vector_atomics"])
def test_it_compiles_for_the_oldest_gpu(command, oldest_nvrtc, kernel):
    assert ".target sm_70" in compiled(command, oldest_nvrtc, FEATURES, kernel, {}, {}, "sm_70")


def test_the_cases_use_all_of_the_prelude():
    cases = [each.values for each in CASES]
    texts = [polyc.load(file, kernel).compile(types=types, parameters=sizes) for file, kernel, types, sizes in cases]
    pieces = re.findall(r'\{"([\w ]+)", R"\((.*?)\)"\}', (ROOT / "lib/codegen/cuda/prelude.cpp").read_text(), re.S)
    assert len(pieces) > 30
    assert [names for names, piece in pieces if not any(piece in text for text in texts)] == []
    # Nor has GCC 10, which nvcc may use for a launcher.
    assert not any("__builtin_bit_cast" in text for text in texts)


@pytest.mark.parametrize("device", ["emu", "cpu"])
def test_a_table_keeps_its_infinities(device):
    x = np.array([1, np.inf, -2, np.nan, 0, 0, 0, 0], "f4")
    specials = polyc.load(FEATURES, "specials")
    for got, expected in zip(specials.on(device)(x=x), specials.on("ref")(x=x)):
        np.testing.assert_array_equal(got, expected)
