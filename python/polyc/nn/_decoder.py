"""A decoder layer of the Llama family in few launches, for calls that need no gradient."""

from __future__ import annotations

import sys
from typing import Any

import torch
from transformers.cache_utils import Cache, StaticLayer

from . import _attention, _kernels
from ._known_code import CACHE_ARGUMENTS, is_known, rotates_halves
from ._linear import Stack, weight_of
from ._linear import switched_forward as project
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


def _unknown_function(layer: Any) -> str:
    rotate = getattr(sys.modules[type(layer).__module__], "apply_rotary_pos_emb", None)
    for part, role in ((layer, "layer"), (layer.self_attn, "attention"), (layer.mlp, "mlp")):
        if not is_known(type(part).forward, role):
            return f"{type(part).__name__}.forward"
    if not is_known(StaticLayer.update, "static cache"):
        return "StaticLayer.update"
    return "" if rotates_halves(rotate) else "apply_rotary_pos_emb"


def unknown_code(layer: Any) -> str:
    """What a fused layer would skip without knowing what it does, if anything."""
    for part in (layer, layer.self_attn, layer.mlp, layer.mlp.act_fn):
        if getattr(part.forward, "__func__", None) is not type(part).forward:
            return f"{type(part).__name__}.forward"
    norms = (layer.input_layernorm, layer.post_attention_layernorm)
    for parts, switched in ((norms, normalize), (_projections(layer), project)):
        for part in parts:
            if getattr(part.forward, "func", None) is not switched:
                return f"{type(part).__name__}.forward"
    return _unknown_function(layer)


def _static_layer(cache: Any, index: int) -> Any:
    """The part of a cache that a kernel can write in place, if there is one."""
    if cache is None or getattr(cache.update, "__func__", None) is not Cache.update:
        return None
    if cache.offloading or index >= len(cache.layers):
        return None
    own = cache.layers[index]
    return own if type(own) is StaticLayer and torch.is_tensor(own.cumulative_length) else None


class FusedForward:
    """Stands in for the layer's `forward`, and leaves to that any call in which the steps in between could matter."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.projections = _projections(layer)
        self.qkv, self.gate_up = Stack(self.projections[:3]), Stack(self.projections[4:6])
        self.parts = [(part, dict(part._modules), vars(part).get("forward")) for part in layer.modules()]

    def _is_untouched(self) -> bool:
        """No part has since been replaced, as by an adapter, or has a hook that would be skipped."""
        if torch.nn.modules.module._global_forward_hooks or torch.nn.modules.module._global_forward_pre_hooks:
            return False
        if _unknown_function(self.layer):
            return False
        for part, children, forward in self.parts:
            if any(part._modules.get(name) is not child for name, child in children.items()):
                return False
            is_changed = part._forward_hooks or part._forward_pre_hooks or vars(part).get("forward") is not forward
            if is_changed and part is not self.layer:
                return False
        return True

    def _fits(self, x: Any, position_embeddings: Any, cache: Any) -> bool:
        layer = self.layer
        # torch.compile cannot trace the search for changes, and fuses the small steps by itself.
        if torch.compiler.is_compiling():
            return False
        if position_embeddings is None or not self._is_untouched() or torch.is_autocast_enabled(x.device.type):
            return False
        norms = (layer.input_layernorm.weight, layer.post_attention_layernorm.weight)
        return (
            layer.self_attn.config._attn_implementation == _attention.NAME
            and (cache is None or isinstance(cache, Cache))
            and not (layer.self_attn.training and layer.self_attn.attention_dropout > 0)
            and not _kernels.needs_gradient(x, *norms, *(projection.bias for projection in self.projections))
            and all(tensor.dtype == x.dtype for tensor in (*norms, *position_embeddings))
            and all(projection.compute_dtype in (None, x.dtype) for projection in self.projections)
            and position_embeddings[0].shape[-1] == layer.self_attn.head_dim
        )

    def __call__(self, hidden_states: Any, *arguments: Any, **keywords: Any) -> Any:
        layer, x, options = self.layer, hidden_states, dict(keywords)
        attention_mask, position_embeddings = (
            options.pop(name, None) for name in ("attention_mask", "position_embeddings")
        )
        caches = [options.pop(name) for name in CACHE_ARGUMENTS if name in options] or [None]
        fits = not arguments and len(caches) == 1 and self._fits(x, position_embeddings, caches[0])
        qkv, gate_up = (self.qkv.weight(), self.gate_up.weight()) if fits else (None, None)
        if qkv is None or gate_up is None:
            return type(layer).forward(layer, x, *arguments, **keywords)

        projected = multiply(normalize(layer.input_layernorm, x), qkv, self.qkv.bias(x.dtype))
        q, k, v = self._rotate(projected, position_embeddings, caches[0])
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
