"""A decoder layer of the Llama family in few launches, for calls that need no gradient."""

from __future__ import annotations

from typing import Any

import torch
from transformers.cache_utils import StaticLayer

from . import _attention, _kernels
from ._linear import Stack, weight_of
from ._norm import switched_forward as normalize
from ._weight import multiply

_LAYERS = {
    "transformers.models.llama.modeling_llama.LlamaDecoderLayer",
    "transformers.models.mistral.modeling_mistral.MistralDecoderLayer",
    "transformers.models.qwen2.modeling_qwen2.Qwen2DecoderLayer",
}
_ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
_MLP = ("gate_proj", "up_proj", "down_proj")


def _projections(layer: Any) -> list[Any]:
    return [getattr(layer.self_attn, name) for name in _ATTENTION] + [getattr(layer.mlp, name) for name in _MLP]


def can_fuse(layer: Any) -> bool:
    """Whether it is made of the parts that its class gives it, with switched layers and no adapters."""
    kind = type(layer)
    if f"{kind.__module__}.{kind.__name__}" not in _LAYERS:
        return False
    own_parts = (layer.self_attn, layer.mlp, layer.input_layernorm, layer.post_attention_layernorm)
    return (
        all(type(part).__module__ == kind.__module__ for part in own_parts)
        and type(layer.mlp.act_fn).__name__ in ("SiLU", "SiLUActivation")
        and all(hasattr(projection, "_polyc_weight") for projection in _projections(layer))
        and not any(hasattr(part, "_hf_hook") for part in layer.modules())
    )


def _static_layer(cache: Any, index: int) -> Any:
    """The part of a cache that a kernel can write in place, if there is one."""
    if cache is None or getattr(cache, "offloading", True) or index >= len(cache.layers):
        return None
    own = cache.layers[index]
    return own if type(own) is StaticLayer and torch.is_tensor(getattr(own, "cumulative_length", None)) else None


class FusedForward:
    """Stands in for the layer's `forward`, and leaves to that any call in which the steps in between could matter."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.projections = _projections(layer)
        self.qkv, self.gate_up = Stack(self.projections[:3]), Stack(self.projections[4:6])
        self.parts = [(part, dict(part._modules), part.__dict__.get("forward")) for part in layer.modules()]

    def _is_untouched(self) -> bool:
        """No part has since been replaced, as by an adapter, or has a hook that would be skipped."""
        if torch.nn.modules.module._global_forward_hooks or torch.nn.modules.module._global_forward_pre_hooks:
            return False
        for part, children, forward in self.parts:
            if any(part._modules.get(name) is not child for name, child in children.items()):
                return False
            is_changed = part._forward_hooks or part._forward_pre_hooks or part.__dict__.get("forward") is not forward
            if is_changed and part is not self.layer:
                return False
        return True

    def _fits(self, x: Any, position_embeddings: Any) -> bool:
        layer = self.layer
        # torch.compile cannot trace the search for changes, and fuses the small steps by itself.
        if torch.compiler.is_compiling():
            return False
        if position_embeddings is None or not self._is_untouched() or torch.is_autocast_enabled(x.device.type):
            return False
        norms = (layer.input_layernorm.weight, layer.post_attention_layernorm.weight)
        return (
            layer.self_attn.config._attn_implementation == _attention.NAME
            and not (layer.self_attn.training and layer.self_attn.attention_dropout > 0)
            and not _kernels.needs_gradient(x, *norms, *(projection.bias for projection in self.projections))
            and all(tensor.dtype == x.dtype for tensor in (*norms, *position_embeddings))
            and all(projection.compute_dtype in (None, x.dtype) for projection in self.projections)
            and position_embeddings[0].shape[-1] == layer.self_attn.head_dim
        )

    def __call__(
        self,
        hidden_states: Any,
        attention_mask: Any = None,
        position_ids: Any = None,
        past_key_values: Any = None,
        use_cache: bool | None = False,
        position_embeddings: Any = None,
        **options: Any,
    ) -> Any:
        layer, x = self.layer, hidden_states
        qkv, gate_up = (
            (self.qkv.weight(), self.gate_up.weight()) if self._fits(x, position_embeddings) else (None, None)
        )
        if qkv is None or gate_up is None:
            arguments = (attention_mask, position_ids, past_key_values, use_cache, position_embeddings)
            return type(layer).forward(layer, x, *arguments, **options)

        projected = multiply(normalize(layer.input_layernorm, x), qkv, self.qkv.bias(x.dtype))
        q, k, v = self._rotate(projected, position_embeddings, past_key_values)
        attention = layer.self_attn
        mixed, _ = _attention.attend(attention, q, k, v, attention_mask, scaling=attention.scaling, **options)
        x = _add_projection(x, attention.o_proj, mixed.flatten(2))
        projected = multiply(normalize(layer.post_attention_layernorm, x), gate_up, self.gate_up.bias(x.dtype))
        return _add_projection(x, layer.mlp.down_proj, _kernels.swiglu(x=projected))

    def _rotate(self, projected: Any, position_embeddings: Any, cache: Any) -> tuple[Any, Any, Any]:
        """The queries, and all the keys and values so far, each as [batch, heads, tokens, dim]."""
        attention = self.layer.self_attn
        (batch, tokens, _), dim = projected.shape, attention.head_dim
        heads, key_heads = (projection.out_features // dim for projection in self.projections[:2])
        q = projected.new_empty((batch, tokens, heads, dim))
        static = _static_layer(cache, attention.layer_idx)
        if static is not None and not static.is_initialized:
            static.lazy_initialization(*[projected.new_empty((batch, key_heads, 0, dim))] * 2)
        if static is None:
            k, v = (projected.new_empty((batch, key_heads, tokens, dim)) for _ in range(2))
            filled = projected.new_zeros(1, dtype=torch.int64)
        else:
            k, v, filled = static.keys, static.values, static.cumulative_length.view(1)
            if attention.layer_idx == 0:
                torch._assert_async(filled <= k.shape[2] - tokens, "the static cache is full")
        cos, sin = (angles.expand(batch, tokens, dim) for angles in position_embeddings)
        x = projected.view(batch, tokens, heads + 2 * key_heads, dim)
        _kernels.rotate_and_store(x=x, cos=cos, sin=sin, filled=filled, q=q, k=k, v=v)
        if static is not None:
            _kernels.advance(filled=filled, tokens=tokens)
        elif cache is not None:
            k, v = cache.update(k, v, attention.layer_idx)
        return q.transpose(1, 2), k, v


def _add_projection(residual: Any, projection: Any, x: Any) -> Any:
    addend = residual if projection.bias is None else residual + projection.bias.to(residual.dtype)
    return multiply(x, weight_of(projection), addend)
