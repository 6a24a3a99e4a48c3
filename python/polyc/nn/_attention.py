"""Attention for transformers' AttentionInterface. It takes the masks of "sdpa", and gives them the same meaning."""

from __future__ import annotations

import math
import warnings
from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .._errors import KernelWarning, refusal
from . import _kernels

NAME = "polyc"


def make_mask(**options: Any) -> Any:
    """As `sdpa_mask`, which spells even a plain causal mask out while a graph is captured or traced."""
    offset, keys = options.get("q_offset"), options["kv_length"]
    is_plainly_causal = (
        options.get("allow_is_causal_skip")
        and options.get("attention_mask") is None
        and isinstance(offset, int)
        and offset == 0
        and options["q_length"] == keys
        and (options.get("local_size") is None or keys < options["local_size"])
    )
    return None if is_plainly_causal else sdpa_mask(**options)


class _Causal(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any) -> Any:
        out, lse = _kernels.attention_with_lse(q=q, k=k, v=v, out=_new_output(q))
        ctx.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, out_grad: Any) -> Any:
        q, k, v, out, lse = ctx.saved_tensors
        # The gradient of a sum is one value, with strides of 0.
        out_grad = out_grad if out_grad.stride(-1) == 1 else out_grad.contiguous()
        return _kernels.attention_backward(q=q, k=k, v=v, out=out, lse=lse, out_grad=out_grad)


def _new_output(q: Any) -> Any:
    """With the heads of a token side by side in memory, as the next layer wants them."""
    _, heads, queries, dim = q.shape
    return q.new_empty_strided(q.shape, (queries * heads * dim, dim, heads * dim, 1))


def _has_fast_backward(q: Any) -> bool:
    return not q.is_cuda or (torch.cuda.get_device_capability(q.device)[0] == 9 and q.shape[-1] in (64, 128))


def _ends_of(mask: Any, rows: Any, layer: int | None) -> Any:
    """The layers of one step share their mask, so only the first of them looks for the ends of its rows."""
    if layer is None or torch.compiler.is_compiling():
        return _kernels.mask_ends(mask=rows)
    last_layer, ends = getattr(mask, "_polyc_ends", (layer, None))
    if layer <= last_layer:
        ends = _kernels.mask_ends(mask=rows)
    mask._polyc_ends = (layer, ends)
    return ends


def _decode(q: Any, k: Any, v: Any, mask: Any, layer: int | None) -> Any:
    batch, keys = q.shape[0], k.shape[2]
    if mask is None:
        rows, ends = q.new_ones((batch, keys), dtype=torch.bool), q.new_full((batch,), keys, dtype=torch.int32)
    else:
        rows = mask.expand(batch, 1, 1, keys)[:, 0, 0]
        ends = _ends_of(mask, rows, layer)
    q = q[:, :, 0]
    return _kernels.masked_decoding(q=q, k=k, v=v, mask=rows.t(), ends=ends, out=q.new_empty(q.shape)).unsqueeze(2)


def _obstacle(q: Any, v: Any, mask: Any, is_plain: bool, needs_gradient: bool) -> str:
    """What polyc has no kernel for, if anything."""
    if mask is not None and mask.dtype != torch.bool:
        return "a mask of floats"
    if v.shape[-1] != q.shape[-1]:
        return "values of another size than the keys"
    if needs_gradient and not is_plain:
        return "the gradient of attention with a mask or in float32"
    if needs_gradient and not _has_fast_backward(q):
        return f"the gradient of heads of size {q.shape[-1]} on this GPU"
    return ""


def attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Any, None]:
    """Takes [batch, heads, tokens, dim], and returns [batch, tokens, heads, dim] and no weights."""
    # SDPA would ignore these.
    for name, feature in (("softcap", "capped logits"), ("s_aux", "sinks")):
        if options.get(name) is not None:
            raise refusal(f"polyc.nn has no attention with {feature}; call model.set_attn_implementation('eager')")
    q, k, v, mask = query, key, value, attention_mask
    if torch.is_autocast_enabled(q.device.type):
        q, k, v = (tensor.to(torch.get_autocast_dtype(q.device.type)) for tensor in (q, k, v))
    batch, heads, queries, dim = q.shape
    is_causal = (
        mask is None and queries > 1 and (getattr(module, "is_causal", True) if is_causal is None else is_causal)
    )
    if is_causal:
        # With no mask, the first query sees the first key. Any further keys are the empty part of a static cache.
        k, v = k[:, :, :queries], v[:, :, :queries]
    keys = k.shape[2]
    is_plain = bool(is_causal) and keys == queries and q.dtype != torch.float32
    needs_gradient = _kernels.needs_gradient(q, k, v)

    obstacle = _obstacle(q, v, mask, is_plain, needs_gradient)
    if dropout > 0 or options.get("position_bias") is not None:
        obstacle = "dropout" if dropout > 0 else "a position bias"
    if obstacle:
        if not torch.compiler.is_compiling():
            warnings.warn(f"polyc.nn has no kernel for {obstacle}, so SDPA computes it", KernelWarning, stacklevel=1)
        settings = {"dropout": dropout, "scaling": scaling, "is_causal": bool(is_causal)}
        return sdpa_attention_forward(module, query, key, value, mask, **settings, **options)[0], None

    if scaling is not None and not math.isclose(scaling, dim**-0.5, rel_tol=1e-6):
        q = q * (scaling * dim**0.5)
    if needs_gradient:
        out = _Causal.apply(q, k, v)
    elif is_plain:
        out = _kernels.attention(q=q, k=k, v=v, out=_new_output(q))
    elif queries == 1 and (mask is None or mask.shape[1] == 1):
        out = _decode(q, k, v, mask, getattr(module, "layer_idx", None))
    else:
        if mask is None:
            mask = q.new_ones((queries, keys), dtype=torch.bool)
            mask = mask.tril() if is_causal else mask
        mask = mask.expand(batch, heads, queries, keys)
        out = _kernels.masked_attention(q=q, k=k, v=v, mask=mask, out=_new_output(q))
    return out.transpose(1, 2), None
