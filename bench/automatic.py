"""auto_schedule against the shipped schedules, whose results it has to match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from racing import KERNELS, Contender, Floor, Race, case_name, race, rotation

import polyc


def compare(name: str, case: str, tensors: dict[str, torch.Tensor], floor: float, **scalars: Any) -> Race:
    """The last tensor is the output."""

    def contender(schedule: str | None) -> Contender:
        function = polyc.load(KERNELS / f"{name}.knl", schedule=schedule)
        return lambda *arrays: function(**dict(zip(tensors, arrays)), **scalars)

    shipped = contender(None)
    want = shipped(*tensors.values()).clone()
    return race(
        "auto_schedule",
        f"{name} {case}",
        {"shipped": {"": shipped}, "polyc": {"": contender("auto")}},
        rotation(*tensors.values()),
        lambda got: torch.allclose(got, want, rtol=1e-4 if want.dtype == torch.float32 else 2e-2, atol=1e-6),
        floor,
    )


def measure(floor: Floor, quick: bool) -> Iterator[Race]:
    for shape, dtype in (
        ((128, 1024, 1024), torch.float16),
        ((28, 1031, 1031), torch.float16),
        ((16, 4096, 4096), torch.float32),
    ):
        x = torch.randn(shape, device="cuda", dtype=dtype)
        read = x.nbytes * (shape[1] + 1) // (2 * shape[1])
        yield compare(
            "causal_softmax", case_name(shape, dtype), {"x": x, "y": torch.empty_like(x)}, floor(read, x.nbytes)
        )

    out = torch.empty(4096, 14336, device="cuda", dtype=torch.bfloat16)
    packed = torch.randint(256, (out.numel() // 2,), device="cuda", dtype=torch.uint8)
    absmax = torch.rand(out.numel() // 64, device="cuda")
    tensors = {"packed": packed, "absmax": absmax, "out": out}
    least = floor(packed.nbytes + absmax.nbytes, out.nbytes)
    yield compare("nf4_dequant", case_name(out.shape, out.dtype), tensors, least, blocksize=64)

    for size, dtype in (((65536, 1024), torch.float16), ((16384, 4096), torch.float32)):
        x = torch.randn(size, device="cuda", dtype=dtype)
        case, least = case_name(size, dtype), floor(x.nbytes, x.nbytes)
        yield compare("rms_norm", case, {"x": x, "weight": x[0].clone(), "y": torch.empty_like(x)}, least, eps=1e-6)
        yield compare("transpose", case, {"a": x, "out": x.new_empty(size[::-1])}, least)
