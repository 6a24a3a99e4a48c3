"""RMSNorm, softmax backward and transpose against PyTorch."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from racing import KERNELS, Contender, Floor, Race, case_name, race, rotation

import polyc

CASES = [((65536, 1024), torch.float16), ((16384, 8192), torch.bfloat16), ((16384, 4096), torch.float32)]


def compare(workload: str, peer: Contender, ours: Contender, inputs: list[torch.Tensor], floor: Floor) -> Race:
    """Both contenders take the inputs and then the output."""
    want = peer(*(tensor.double() for tensor in inputs), None).to(inputs[0].dtype)
    tolerance = 1e-4 if want.dtype == torch.float32 else 5e-2
    return race(
        workload,
        case_name(inputs[0].shape, want.dtype),
        {"PyTorch": {"": peer}, "polyc": {"": ours}},
        rotation(*inputs, torch.empty_like(want)),
        lambda got: torch.allclose(got, want, rtol=tolerance, atol=tolerance * want.abs().mean().item()),
        floor(sum(tensor.nbytes for tensor in inputs), want.nbytes),
    )


def measure(floor: Floor, quick: bool) -> Iterator[Race]:
    rms_norm, backward, transpose = (
        polyc.load(KERNELS / f"{name}.knl") for name in ("rms_norm", "softmax_backward", "transpose")
    )
    for shape, dtype in CASES:
        x, weight = (torch.randn(size, device="cuda", dtype=dtype) for size in (shape, shape[1:]))
        yield compare(
            "RMSNorm",
            lambda x, w, _: torch.rms_norm(x, w.shape, w, 1e-6),
            lambda x, w, y: rms_norm(x=x, weight=w, y=y, eps=1e-6),
            [x, weight],
            floor,
        )
        yield compare(
            "Softmax backward",
            lambda y, dy, _: torch._softmax_backward_data(dy, y, -1, y.dtype),
            lambda y, dy, dx: backward(y=y, dy=dy, dx=dx),
            [x.softmax(-1), torch.randn_like(x)],
            floor,
        )
        yield compare("Transpose", lambda a, _: a.T.contiguous(), lambda a, out: transpose(a=a, out=out), [x], floor)
