"""NF4 dequantization, quantization and product against hand-tuned CUDA and, if it is installed, bitsandbytes."""

from __future__ import annotations

import importlib
import importlib.util
import re
from collections.abc import Iterator

import torch
from racing import (
    C_TYPES,
    KERNELS,
    YARDSTICK,
    Contender,
    Contenders,
    Floor,
    Race,
    case_name,
    compiled,
    launch_by_hand,
    race,
    rotation,
)

import polyc

LEVELS = [float(v) for v in re.findall(r"(-?\d\.\d+)f", YARDSTICK.split("#define NF4_LEVELS")[1])[:16]]
CASES = [
    ((4096, 4096), torch.bfloat16),
    ((4096, 14336), torch.bfloat16),
    ((8192, 28672), torch.float16),
    ((4096, 14336), torch.float32),
]
# Importing it registers its operators.
HAS_BITSANDBYTES = bool(importlib.util.find_spec("bitsandbytes") and importlib.import_module("bitsandbytes"))
BITSANDBYTES = torch.ops.bitsandbytes


def torch_nf4(packed: torch.Tensor, absmax: torch.Tensor, levels: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    codes = torch.stack([packed >> 4, packed & 15], -1).view(-1, 64).int()
    return (levels[codes] * absmax[:, None]).to(dtype).view(-1)


def by_hand(n: int, dtype: torch.dtype) -> dict[str, Contender]:
    def configured(threads: int, steps: int, table: int) -> Contender:
        name = f"nf4_dequant<{C_TYPES[dtype]},{threads},{steps},{table}>"
        return lambda *tensors: launch_by_hand(name, n * dtype.itemsize // (16 * threads * steps), (threads,), *tensors)

    return {
        f"threads={threads} vectors={steps} table={where}": configured(threads, steps, table)
        for threads, steps in ((256, 1), (256, 2), (128, 4), (256, 4), (256, 8))
        for table, where in enumerate(("global", "shared"))
    }


def random_weights(rows: int, cols: int) -> tuple[torch.Tensor, torch.Tensor]:
    packed = torch.randint(256, (rows, cols // 2), device="cuda", dtype=torch.uint8)
    return packed, torch.rand(rows * cols // 64, device="cuda") + 0.1


def measure_dequant(shape: tuple[int, int], dtype: torch.dtype, floor: Floor, quick: bool) -> Race:
    levels = torch.tensor(LEVELS, device="cuda")
    packed, absmax = random_weights(*shape)
    want = torch_nf4(packed, absmax, levels, dtype)
    contenders: Contenders = {"by hand": by_hand(want.numel(), dtype)}
    if HAS_BITSANDBYTES:
        contenders["bitsandbytes"] = {
            "": lambda p, a, o: BITSANDBYTES.dequantize_4bit.out(p, a, 64, "nf4", o.shape, dtype, out=o)
        }
    if not quick:
        by_inductor = compiled(torch_nf4)
        contenders["torch.compile"] = {"": lambda p, a, o: by_inductor(p, a, levels, dtype)}
    dequant = polyc.load(KERNELS / "nf4_dequant.knl")
    contenders["polyc"] = {"": lambda p, a, o: dequant(packed=p, absmax=a, out=o, blocksize=64)}
    return race(
        "NF4 dequantization",
        case_name(shape, dtype),
        contenders,
        rotation(packed.view(-1), absmax, torch.empty_like(want)),
        lambda out: torch.equal(out, want),
        floor(packed.nbytes + absmax.nbytes, want.nbytes),
    )


def measure_matvec(shape: tuple[int, int], dtype: torch.dtype, floor: Floor) -> Race:
    levels = torch.tensor(LEVELS, device="cuda")
    packed, absmax = random_weights(*shape)
    x = torch.randn((1, shape[1]), device="cuda", dtype=dtype)
    want = torch_nf4(packed, absmax, levels, torch.float32).view(shape) @ x[0].float()
    contenders: Contenders = {}
    if HAS_BITSANDBYTES:
        contenders["bitsandbytes"] = {
            "gemv_4bit": lambda p, a, x, _: BITSANDBYTES.gemv_4bit(x, p, shape, a, levels, 64),
            "gemm_4bit": lambda p, a, x, _: BITSANDBYTES.gemm_4bit(x, p, shape, a, 64, "nf4"),
        }
    matvec = polyc.load(KERNELS / "nf4_matvec.knl")
    contenders["polyc"] = {
        "": lambda p, a, x, y: matvec(packed=p, absmax=a.view(len(y), -1), x=x[0], y=y, blocksize=64)
    }
    return race(
        "NF4 matrix-vector product",
        case_name(shape, dtype),
        contenders,
        rotation(packed, absmax, x, want.to(dtype)),
        lambda y: bool((y - want).norm() < 1e-2 * want.norm()),
        floor(packed.nbytes + absmax.nbytes, 0),
    )


def measure_quantize(shape: tuple[int, int], dtype: torch.dtype, floor: Floor) -> Race:
    """bitsandbytes quantizes on the default stream, which a graph cannot capture, so it does not race."""
    w = torch.randn(shape, device="cuda", dtype=dtype).view(-1, 64)
    absmax = w.abs().amax(-1).float()
    midpoints = torch.tensor([(a + b) / 2 for a, b in zip(LEVELS, LEVELS[1:])], device="cuda")

    def by_torch(w: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
        codes = torch.bucketize(w * (1 / w.abs().amax(-1, keepdim=True).float()), midpoints, out_int32=True)
        return (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)

    want = by_torch(w)
    quantize = polyc.load(KERNELS / "nf4_quantize.knl")
    return race(
        "NF4 quantization",
        case_name(shape, dtype),
        {"PyTorch": {"": by_torch}, "polyc": {"": lambda w, a, p: quantize(w=w, absmax=a, packed=p)}},
        rotation(w, absmax, torch.empty_like(want)),
        lambda packed: torch.equal(packed, want),
        floor(w.nbytes, want.nbytes + absmax.nbytes),
    )


def measure(floor: Floor, quick: bool) -> Iterator[Race]:
    for shape, dtype in CASES:
        yield measure_dequant(shape, dtype, floor, quick)
    yield measure_matvec(*CASES[1], floor)
    yield measure_quantize(*CASES[1], floor)
