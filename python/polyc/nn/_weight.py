"""A matrix of 4-bit codes, and the product with it."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from .._errors import refusal
from . import _kernels

BLOCK = 64
"""The weights that share a scale in linear_4bit.knl."""


class Weight(NamedTuple):
    """Its tensors are flat, as bitsandbytes has them."""

    packed: Any
    absmax: Any
    levels: Any
    rows: int
    columns: int
    blocksize: int

    def expanded(self, dtype: Any) -> Any:
        out = self.packed.new_empty((self.rows, self.columns), dtype=dtype)
        return _kernels.dequant_4bit(
            packed=self.packed, levels=self.levels, absmax=self.absmax, out=out, blocksize=self.blocksize, low_first=0
        )

    def has_whole_blocks(self) -> bool:
        """Whether each row starts a block."""
        return self.columns % self.blocksize == 0


def _checked(packed: Any, absmax: Any, levels: Any, shape: Any, blocksize: int) -> Weight:
    if len(shape) != 2:
        raise refusal(f"a linear layer needs a matrix, but these weights have the shape {list(shape)}")
    cells = math.prod(shape)
    # FSDP has the bytes stored as floats.
    packed = packed.detach().as_subclass(torch.Tensor).reshape(-1).view(torch.uint8)
    found = (packed.numel(), absmax.numel(), levels.numel())
    wanted = (-(-cells // 2), -(-cells // blocksize), 16)
    if found != wanted:
        raise refusal(
            f"{shape[0]} x {shape[1]} weights in blocks of {blocksize} have {wanted[0]} bytes, {wanted[1]} scales and "
            f"16 levels, not {found[0]}, {found[1]} and {found[2]}"
        )
    absmax, levels = (part.to(packed.device, torch.float32).reshape(-1) for part in (absmax, levels))
    if blocksize > BLOCK and blocksize % BLOCK == 0:
        absmax, blocksize = absmax.repeat_interleave(blocksize // BLOCK)[: -(-cells // BLOCK)], BLOCK
    return Weight(packed, absmax, levels, int(shape[0]), int(shape[1]), blocksize)


def _nested_scales(codes: Any, levels: Any, absmax: Any, blocksize: int, offset: Any) -> Any:
    """Double quantization stores the scales as 8-bit codes, in blocks of their own."""
    return levels[codes.int()] * absmax.repeat_interleave(blocksize)[: codes.numel()] + offset


def from_parameter(parameter: Any) -> Weight:
    """Of bitsandbytes' Params4bit, whose bytes it shares."""
    state = getattr(parameter, "quant_state", None)
    if state is None:
        raise refusal("a 4-bit layer has not been quantized yet; move the model to its device first")
    if getattr(state, "packing_format_for_cpu", False):
        raise refusal("bitsandbytes has repacked these weights for its CPU kernel; switch the model before it runs")
    absmax = state.absmax
    if state.nested:
        absmax = _nested_scales(absmax, state.state2.code, state.state2.absmax, state.state2.blocksize, state.offset)
    return _checked(parameter.data, absmax, state.code, state.shape, state.blocksize)


def from_checkpoint(tensors: Mapping[str, Any], name: str) -> Weight:
    def find(*suffixes: str) -> Any:
        for suffix in suffixes:
            if name + suffix in tensors:
                return tensors[name + suffix]
        raise refusal(f"the checkpoint has no '{name}{suffixes[0]}', which a 4-bit layer of bitsandbytes has")

    state = json.loads(bytes(find(".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4").tolist()))
    absmax = find(".absmax")
    if "nested_blocksize" in state:
        nested = find(".nested_quant_map"), find(".nested_absmax")
        absmax = _nested_scales(absmax, *nested, state["nested_blocksize"], state["nested_offset"])
    return _checked(find(""), absmax, find(".quant_map"), state["shape"], state["blocksize"])


def _has_few_rows(x: Any) -> bool:
    """With more rows of activations it pays to expand the weights once, for a dense product."""
    has_tensor_cores = x.is_cuda and x.dtype != torch.float32
    return bool(1 <= x.shape[0] <= (64 if has_tensor_cores else 4))


def multiply(x: Any, weight: Weight, addend: Any = None) -> Any:
    """`x` times the transpose of `weight`, plus a bias or a tensor of the result's shape. Autograd does not see it."""
    if x.dim() == 0 or x.shape[-1] != weight.columns:
        raise refusal(f"the layer takes {weight.columns} features, but its input has the shape {list(x.shape)}")
    shape = (*x.shape[:-1], weight.rows)
    x = x.reshape(-1, weight.columns)
    rows = x.shape[0]
    if addend is not None:
        addend = addend.reshape(-1, weight.rows)
    if _has_few_rows(x) and weight.blocksize == BLOCK and weight.has_whole_blocks():
        y = _kernels.linear_4bit(
            x=x.contiguous(),
            packed=weight.packed.view(weight.rows, -1),
            absmax=weight.absmax.view(weight.rows, -1),
            levels=weight.levels,
            addend=None if addend is None else addend.expand(rows, -1),
        )
    else:
        dense = weight.expanded(x.dtype).t()
        y = x @ dense if addend is None else torch.addmm(addend, x, dense)
    return y.view(shape)


class _Product(torch.autograd.Function):  # type: ignore[misc]
    """The codes are frozen. The backward pass expands them again, so that they never stay expanded."""

    @staticmethod
    def forward(ctx: Any, x: Any, weight: Weight) -> Any:
        ctx.weight = weight
        # Autograd lets nobody change a view that a function like this returns, and LoRA adds to it in place.
        return multiply(x.detach(), weight).detach()

    @staticmethod
    def backward(ctx: Any, y_grad: Any) -> Any:
        return y_grad @ ctx.weight.expanded(y_grad.dtype), None


def linear(x: Any, weight: Weight, bias: Any) -> Any:
    bias = None if bias is None else bias.to(x.dtype)
    if not _kernels.needs_gradient(x, bias):
        return multiply(x, weight, bias).to(x.dtype)
    y = _Product.apply(x, weight).to(x.dtype)
    return y if bias is None else y + bias
