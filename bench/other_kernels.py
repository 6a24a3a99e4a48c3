#!/usr/bin/env python3
"""Times RMSNorm, softmax backward and transpose beside PyTorch and the memory floor, as measure.py does."""

from __future__ import annotations

import torch
from measure import KERNELS, Contender, Floor, measure_floor, race, rotation

import polyc

CASES = [((65536, 1024), torch.float16), ((16384, 8192), torch.bfloat16), ((16384, 4096), torch.float32)]


def compare(name: str, peer: Contender, ours: Contender, inputs: list[torch.Tensor], floor: Floor) -> None:
    """Both contenders take the inputs and then the output."""
    want = peer(*(tensor.double() for tensor in inputs), None).to(inputs[0].dtype)
    tolerance = 1e-4 if want.dtype == torch.float32 else 5e-2
    race(
        f"{name} {tuple(inputs[0].shape)} {want.dtype}",
        {"torch": {"": peer}, "polyc": {"": ours}},
        rotation(*inputs, torch.empty_like(want)),
        lambda got: torch.allclose(got, want, rtol=tolerance, atol=tolerance * want.abs().mean().item()),
        # A copy's rate holds for traffic in either direction, and these kernels write no more than they read.
        floor(*[(sum(tensor.nbytes for tensor in inputs) + want.nbytes) // 2] * 2),
    )


def main() -> None:
    floor = measure_floor()
    rms_norm, backward, transpose = (
        polyc.load(KERNELS / f"{name}.knl") for name in ("rms_norm", "softmax_backward", "transpose")
    )
    for shape, dtype in CASES:
        x, weight = (torch.randn(size, device="cuda", dtype=dtype) for size in (shape, shape[1:]))
        compare(
            "RMSNorm",
            lambda x, w, _: torch.rms_norm(x, w.shape, w, 1e-6),
            lambda x, w, y: rms_norm(x=x, weight=w, y=y, eps=1e-6),
            [x, weight],
            floor,
        )
        compare(
            "softmax backward",
            lambda y, dy, _: torch._softmax_backward_data(dy, y, -1, y.dtype),
            lambda y, dy, dx: backward(y=y, dy=dy, dx=dx),
            [x.softmax(-1), torch.randn_like(x)],
            floor,
        )
        compare("transpose", lambda a, _: a.T.contiguous(), lambda a, out: transpose(a=a, out=out), [x], floor)


if __name__ == "__main__":
    main()
