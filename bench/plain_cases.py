"""The sizes of the kernels of plain.knl, and what PyTorch computes for each."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch
import torch.nn.functional as F
from torch import Tensor

import polyc

TEXT = Path(__file__).with_name("plain.knl").read_text("utf-8")
TYPES = {"bf16": torch.bfloat16, "f32": torch.float32}


@dataclass(frozen=True)
class Case:
    kernel: str
    sizes: dict[str, int]
    program: Callable[..., Tensor]  # from the inputs, in their order, to the output y

    @property
    def name(self) -> str:
        return f"{self.kernel} {'x'.join(map(str, self.sizes.values()))}"

    def load(self, rank: int = 1) -> Any:
        schedule = f"schedule ranked for {self.kernel}\nauto_schedule(rank={rank})\nend\n"
        return polyc.load_text(TEXT + schedule, kernel=self.kernel, schedule="ranked")

    def tensors(self, device: str = "cuda") -> dict[str, Tensor]:
        """All arrays, with random values."""
        return {
            name: torch.randn([eval(extent, {}, self.sizes) for extent in info.shape], device=device).to(TYPES[info.type])
            for name, info in self.load().argument_info.items()
            if info.is_array
        }

    def inputs(self, tensors: dict[str, Tensor]) -> list[Tensor]:
        return list(tensors.values())[: self.program.__code__.co_argcount]

    def is_right(self, tensors: dict[str, Tensor]) -> bool:
        want = self.program(*(tensor.float() for tensor in self.inputs(tensors)))
        return torch.allclose(tensors["y"].float(), want.view_as(tensors["y"]), rtol=2e-2, atol=2e-2)


def rotated(first: Tensor, second: Tensor, cosine: Tensor, sine: Tensor) -> list[Tensor]:
    cosine, sine = cosine[:, None], sine[:, None]
    return [(first * cosine - second * sine).to(first.dtype), (second * cosine + first * sine).to(first.dtype)]


def group_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.group_norm(x.flatten(1, 2), x.shape[1], weight.flatten())


def short_convolution(x: Tensor, weight: Tensor) -> Tensor:
    padded = F.pad(x, (3, 0))
    return torch.stack([padded[..., k : k + x.shape[-1]] * weight[:, k, None] for k in range(4)]).sum(0)


def block_quantize(x: Tensor) -> Tensor:
    blocks = x.view(x.shape[0], -1, 32)
    return blocks / blocks.abs().amax(-1, keepdim=True)


def head_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6)


CASES = [
    Case("bias_gelu", dict(rows=8192, cols=4096), lambda x, bias: F.gelu(x + bias)),
    Case("rotary", dict(tokens=8192, heads=32), lambda x, c, s: torch.cat(rotated(x[..., :64], x[..., 64:], c, s), -1)),
    Case("rotary_pairs", dict(tokens=8192, heads=32), lambda x, c, s: torch.stack(rotated(x[..., ::2], x[..., 1::2], c, s), -1)),
    Case("channel_scale", dict(batch=128, channels=256, side=28), lambda x, gain: (x * gain[:, None, None]).relu().to(x.dtype)),
    Case("channel_scale", dict(batch=256, channels=2048, side=7), lambda x, gain: (x * gain[:, None, None]).relu().to(x.dtype)),
    Case("swap_heads", dict(batch=8, tokens=2048, heads=32, dim=64), lambda x: x.transpose(1, 2).contiguous()),
    Case("channels_last", dict(batch=64, channels=128, side=56), lambda x: x.permute(0, 2, 3, 1).contiguous()),
    Case("max_pool", dict(planes=4096, side=56), lambda x: F.max_pool2d(x, 2)),
    Case("upsample", dict(planes=2048, side=64), lambda x: F.interpolate(x[None], scale_factor=2)),
    Case("short_convolution", dict(batch=4, channels=4096, n=2048), short_convolution),
    Case("blur", dict(side=4096), lambda x: F.avg_pool2d(x[None], 3, 1)),
    Case("unit_vectors", dict(n=1 << 22), lambda x: x * x.square().sum(-1, keepdim=True).rsqrt()),
    Case("head_norm", dict(rows=262144, cols=128), head_norm),
    Case("head_norm", dict(rows=8192, cols=5120), head_norm),
    Case("log_softmax", dict(rows=32768, cols=1000), lambda x: x.log_softmax(-1)),
    Case("log_softmax", dict(rows=1024, cols=50257), lambda x: x.log_softmax(-1)),
    Case("group_norm", dict(batch=32, groups=32, channels=10, pixels=4096), group_norm),
    Case("channel_means", dict(batch=64, channels=256, pixels=3136), lambda x: x.mean((0, 2), dtype=torch.float32)),
    Case("column_sums", dict(rows=16384, cols=4096), lambda x: x.sum(0, dtype=torch.float32)),
    Case("cosine_similarity", dict(rows=32768, cols=768), lambda a, b: F.cosine_similarity(a, b)),
    Case("squared_error", dict(rows=8192, cols=3000), lambda a, b: F.mse_loss(a, b)),
    Case("matrix_vector", dict(rows=14336, cols=4096), lambda a, x: a @ x),
    Case("mix_experts", dict(tokens=2048, experts=8, dim=4096), lambda x, gate: (x * gate[..., None]).sum(1).to(x.dtype)),
    Case("block_quantize", dict(rows=8192, groups=128), block_quantize),
    Case("concatenate", dict(rows=16384, left=1536, right=512), lambda a, b: torch.cat([a, b], 1)),
]  # fmt: skip
