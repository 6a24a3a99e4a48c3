"""The sizes of the kernels of plain.knl, and what PyTorch computes for each."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

import polyc

TEXT = Path(__file__).with_name("plain.knl").read_text("utf-8")
TYPES = {"bf16": torch.bfloat16, "f32": torch.float32, "i8": torch.int8}


@dataclass(frozen=True)
class Case:
    kernel: str
    parameters: str
    program: Callable[..., Tensor]  # from the inputs, in their order, to the output y

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(value) for name, value in (word.split("=") for word in self.parameters.split())}

    @property
    def name(self) -> str:
        return f"{self.kernel} {'x'.join(map(str, self.sizes.values()))}"

    def load(self, rank: int = 1) -> Any:
        schedule = f"schedule ranked for {self.kernel}\nauto_schedule(rank={rank})\nend\n"
        return polyc.load_text(TEXT + schedule, kernel=self.kernel, schedule="ranked")

    def tensors(self, device: str = "cuda") -> dict[str, Tensor]:
        """All arrays, with random values."""
        return {
            name: torch.randn([eval(extent, {}, self.sizes) for extent in info.shape], device=device).to(
                TYPES[info.type]
            )
            for name, info in self.load().argument_info.items()
            if info.is_array
        }

    def inputs(self, tensors: dict[str, Tensor]) -> list[Tensor]:
        return list(tensors.values())[: self.program.__code__.co_argcount]

    def is_right(self, tensors: dict[str, Tensor]) -> bool:
        want = self.program(*(tensor.float() for tensor in self.inputs(tensors)))
        return bool(torch.allclose(tensors["y"].float(), want.view_as(tensors["y"]), rtol=2e-2, atol=2e-2))


def rotated(first: Tensor, second: Tensor, cosine: Tensor, sine: Tensor) -> list[Tensor]:
    cosine, sine = cosine[:, None], sine[:, None]
    return [(first * cosine - second * sine).to(first.dtype), (second * cosine + first * sine).to(first.dtype)]


def group_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.group_norm(x.flatten(1, 2), x.shape[1], weight.flatten())


def short_convolution(x: Tensor, weight: Tensor) -> Tensor:
    padded = functional.pad(x, (3, 0))
    return torch.stack([padded[..., k : k + x.shape[-1]] * weight[:, k, None] for k in range(4)]).sum(0)


def block_quantize(x: Tensor) -> Tensor:
    blocks = x.view(x.shape[0], -1, 32)
    return blocks / blocks.abs().amax(-1, keepdim=True)


def head_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


def divergence(a: Tensor, b: Tensor) -> Tensor:
    first, second = a.float().log_softmax(-1), b.float().log_softmax(-1)
    return (first.exp() * (first - second)).sum(-1)


def tile_quantize(x: Tensor) -> Tensor:
    tiles = x.view(x.shape[0] // 128, 128, -1, 128)
    return tiles / tiles.abs().amax((1, 3), keepdim=True)


def mean_pooling(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask.abs()[..., None]).sum(1) / mask.abs().sum(1, keepdim=True)


CASES = [
    Case("bias_gelu", "rows=8192 cols=4096", lambda x, bias: functional.gelu(x + bias)),
    Case("rotary", "tokens=8192 heads=32", lambda x, c, s: torch.cat(rotated(x[..., :64], x[..., 64:], c, s), -1)),
    Case(
        "rotary_pairs",
        "tokens=8192 heads=32",
        lambda x, c, s: torch.stack(rotated(x[..., ::2], x[..., 1::2], c, s), -1),
    ),
    Case(
        "channel_scale", "batch=128 channels=256 side=28", lambda x, gain: (x * gain[:, None, None]).relu().to(x.dtype)
    ),
    Case(
        "channel_scale", "batch=256 channels=2048 side=7", lambda x, gain: (x * gain[:, None, None]).relu().to(x.dtype)
    ),
    Case("swap_heads", "batch=8 tokens=2048 heads=32 dim=64", lambda x: x.transpose(1, 2).contiguous()),
    Case("channels_last", "batch=64 channels=128 side=56", lambda x: x.permute(0, 2, 3, 1).contiguous()),
    Case("max_pool", "planes=4096 side=56", lambda x: functional.max_pool2d(x, 2)),
    Case("upsample", "planes=2048 side=64", lambda x: functional.interpolate(x[None], scale_factor=2)),
    Case("short_convolution", "batch=4 channels=4096 n=2048", short_convolution),
    Case("blur", "side=4096", lambda x: functional.avg_pool2d(x[None], 3, 1)),
    Case("unit_vectors", "n=4194304", lambda x: x * x.square().sum(-1, keepdim=True).rsqrt()),
    Case("head_norm", "rows=262144 cols=128", head_norm),
    Case("head_norm", "rows=8192 cols=5120", head_norm),
    Case("log_softmax", "rows=32768 cols=1000", lambda x: x.log_softmax(-1)),
    Case("log_softmax", "rows=1024 cols=50257", lambda x: x.log_softmax(-1)),
    Case("group_norm", "batch=32 groups=32 channels=10 pixels=4096", group_norm),
    Case("channel_means", "batch=64 channels=256 pixels=3136", lambda x: x.mean((0, 2), dtype=torch.float32)),
    Case("column_sums", "rows=16384 cols=4096", lambda x: x.sum(0, dtype=torch.float32)),
    Case("cosine_similarity", "rows=32768 cols=768", lambda a, b: functional.cosine_similarity(a, b)),
    Case("squared_error", "rows=8192 cols=3000", lambda a, b: functional.mse_loss(a, b)),
    Case("matrix_vector", "rows=14336 cols=4096", lambda a, x: a @ x),
    Case("mix_experts", "tokens=2048 experts=8 dim=4096", lambda x, gate: (x * gate[..., None]).sum(1).to(x.dtype)),
    Case("block_quantize", "rows=8192 groups=128", block_quantize),
    Case("concatenate", "rows=16384 left=1536 right=512", lambda a, b: torch.cat([a, b], 1)),
    Case("int8_weights", "batch=4 rows=14336 cols=4096", lambda w, scale, x: (x @ w.to(x.dtype).T * scale).to(x.dtype)),
    Case("masked_softmax", "batch=8 heads=16 n=512", lambda x, mask: (x * 0.125 + mask[:, None, None]).softmax(-1)),
    Case("divergence", "rows=2048 cols=32000", divergence),
    Case("tile_quantize", "down=56 across=112", tile_quantize),
    Case("mean_pooling", "batch=256 n=512 dim=768", mean_pooling),
]
