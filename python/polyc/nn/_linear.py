"""Linear layers with 4-bit weights: polyc's own, and those of bitsandbytes once they are switched."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._errors import refusal
from ._weight import Weight, from_checkpoint, from_parameter, linear


class Linear4bit(torch.nn.Module):  # type: ignore[misc]
    """A linear layer with frozen NF4 or FP4 weights, from the tensors of a bitsandbytes checkpoint.

    `prefix` is the start of the layer's keys, such as "model.layers.0.mlp.up_proj.". It computes in its input's type.
    """

    def __init__(self, checkpoint: Mapping[str, Any], prefix: str = "") -> None:
        super().__init__()
        self._hold(from_checkpoint(checkpoint, prefix + "weight"), checkpoint.get(prefix + "bias"))

    def _hold(self, weight: Weight, bias: Any) -> None:
        self.out_features, self.in_features, self.blocksize = weight.rows, weight.columns, weight.blocksize
        self.register_buffer("packed", weight.packed)
        # As integers, so that converting the module to a narrower float leaves them alone.
        self.register_buffer("absmax_bits", weight.absmax.view(torch.int32))
        self.register_buffer("level_bits", weight.levels.view(torch.int32))
        self.bias = None if bias is None else torch.nn.Parameter(bias.detach(), requires_grad=False)

    def _weight(self) -> Weight:
        absmax, levels = self.absmax_bits.view(torch.float32), self.level_bits.view(torch.float32)
        return Weight(self.packed, absmax, levels, self.out_features, self.in_features, self.blocksize)

    def forward(self, x: Any) -> Any:
        return linear(x, self._weight(), self.bias)

    def shard(self, features: str, rank: int, ranks: int) -> Linear4bit:
        """One of `ranks` equal parts of its "out" or its "in" features, for tensor parallelism.

        The results of the parts of "in" add up to the layer's, so only the first of them has the bias.
        """
        if features not in ("in", "out") or not 0 <= rank < ranks:
            raise refusal(f"a shard is of 'in' or 'out', with a rank below {ranks}; not of {features!r} with {rank}")
        whole = self._weight()
        axis, unit = (0, 1) if features == "out" else (1, whole.blocksize)
        shape = [whole.rows, whole.columns]
        if not whole.has_whole_blocks() or shape[axis] % (ranks * unit) != 0:
            raise refusal(
                f"{whole.rows} x {whole.columns} weights do not fall into {ranks} equal parts of their '{features}' "
                f"features, each with whole blocks of {whole.blocksize}"
            )
        shape[axis] //= ranks

        def own_part(tensor: Any) -> Any:
            return tensor.view(whole.rows, -1).chunk(ranks, axis)[rank].flatten().clone()

        bias = self.bias
        if bias is not None:
            bias = own_part(bias) if features == "out" else bias if rank == 0 else None
        part = copy.deepcopy(self, {id(tensor): tensor for tensor in self.buffers()})
        packed, absmax = own_part(whole.packed), own_part(whole.absmax)
        part._hold(whole._replace(packed=packed, absmax=absmax, rows=shape[0], columns=shape[1]), bias)
        return part

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


def weight_of(layer: Any) -> Weight:
    """Of a layer of bitsandbytes. It is worked out anew when the layer has been moved or has got other weights."""
    known = layer.__dict__.get("_polyc_weight")
    if known is None or not (torch.compiler.is_compiling() or _is_current(layer, *known)):
        known = layer._polyc_weight = (from_parameter(layer.weight), layer.weight.quant_state.absmax)
    weight: Weight = known[0]
    return weight


def _is_current(layer: Any, weight: Weight, absmax: Any) -> bool:
    state = getattr(layer.weight, "quant_state", None)
    return state is not None and state.absmax is absmax and layer.weight.data_ptr() == weight.packed.data_ptr()


def switched_forward(layer: Any, x: Any) -> Any:
    return linear(x.to(layer.compute_dtype or x.dtype), weight_of(layer), layer.bias).to(x.dtype)


class Stack:
    """Layers of bitsandbytes that read one input, as one matrix. Their weights become views of it."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers = layers
        self.parts: list[Weight] = []
        self.whole: Weight | None = None
        self.weight()

    def weight(self) -> Weight | None:
        """None if their formats differ."""
        parts = [weight_of(layer) for layer in self.layers]
        is_current = len(parts) == len(self.parts) and all(new is old for new, old in zip(parts, self.parts))
        if not is_current:
            self.whole = self._join(parts)
            self.parts = [weight_of(layer) for layer in self.layers]
        return self.whole

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]
    def _join(self, parts: list[Weight]) -> Weight | None:
        first = parts[0]
        formats = {(part.columns, part.blocksize, part.packed.device) for part in parts}
        if len(formats) > 1 or not first.has_whole_blocks():
            return None
        if not all(torch.equal(part.levels, first.levels) for part in parts):
            return None
        packed, absmax = torch.cat([part.packed for part in parts]), torch.cat([part.absmax for part in parts])
        codes = packed.split([part.packed.numel() for part in parts])
        scales = absmax.split([part.absmax.numel() for part in parts])
        for layer, part, own_codes, own_scales in zip(self.layers, parts, codes, scales):
            layer.weight.data = own_codes.view(layer.weight.dtype).view(layer.weight.shape)
            layer._polyc_weight = (part._replace(packed=own_codes, absmax=own_scales), layer.weight.quant_state.absmax)
        return first._replace(packed=packed, absmax=absmax, rows=sum(part.rows for part in parts))

    def bias(self, dtype: Any) -> Any:
        if all(layer.bias is None for layer in self.layers):
            return None
        like = self.parts[0].absmax
        biases = [like.new_zeros(layer.out_features) if layer.bias is None else layer.bias for layer in self.layers]
        return torch.cat(biases).to(dtype)
