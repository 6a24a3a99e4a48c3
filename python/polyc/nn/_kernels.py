"""The shipped kernels that the layers call. They are loaded here, since torch.compile cannot trace a load."""

from __future__ import annotations

from typing import Any

import torch

from .. import KERNELS, load

dequant_4bit = load(KERNELS / "dequant_4bit.knl")
linear_4bit = load(KERNELS / "linear_4bit.knl")
rms_norm = load(KERNELS / "rms_norm.knl").differentiable()
attention = load(KERNELS / "attention.knl")
attention_with_lse = load(KERNELS / "attention.knl", kernel="attention_with_lse")
attention_backward = load(KERNELS / "attention_backward.knl")
masked_attention = load(KERNELS / "masked_attention.knl")
masked_decoding = load(KERNELS / "masked_attention.knl", kernel="masked_decoding")
mask_ends = load(KERNELS / "masked_attention.knl", kernel="mask_ends")
swiglu = load(KERNELS / "swiglu.knl")
rotate_and_store = load(KERNELS / "rotate_and_store.knl")
advance = load(KERNELS / "rotate_and_store.knl", kernel="advance")


def needs_gradient(*tensors: Any) -> bool:
    return bool(torch.is_grad_enabled()) and any(tensor is not None and tensor.requires_grad for tensor in tensors)
