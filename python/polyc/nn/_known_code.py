"""Whether a method of transformers is still the one that polyc's kernels stand in for.

transformers changes these from release to release, and other libraries patch them. Code that has gained a feature, or
takes its arguments in another way, uses a name that it did not have before. So each is known by the names it may use.
"""

from __future__ import annotations

import functools
import inspect
from types import CodeType
from typing import Any

import torch

# Release 5.24 renamed the first to the second.
CACHE_ARGUMENTS = ("past_key_values", "cache")

# transformers takes some of its decorators from the second.
_OWN_PACKAGES = ("transformers", "kernels")

_NAMES = {
    "layer": """hidden_states attention_mask position_ids past_key_values cache use_cache position_embeddings
        input_layernorm self_attn post_attention_layernorm mlp""",
    "attention": """hidden_states position_embeddings attention_mask past_key_values cache shape head_dim q_proj k_proj
        v_proj view transpose apply_rotary_pos_emb update layer_idx ALL_ATTENTION_FUNCTIONS get_interface config
        _attn_implementation eager_attention_forward training attention_dropout scaling getattr sliding_window reshape
        contiguous o_proj""",
    "mlp": "x gate_proj up_proj act_fn down_proj",
    "norm": "hidden_states dtype to torch float32 pow mean rsqrt variance_epsilon weight",
    "static cache": """key_states value_states is_initialized lazy_initialization shape torch arange device
        cumulative_length add_ keys values index_copy_ NotImplementedError""",
}


def code_of(method: Any) -> CodeType | None:
    """Beneath transformers' own decorators. None if any of it comes from elsewhere."""
    while inspect.isfunction(method) and method.__globals__.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
        if not hasattr(method, "__wrapped__"):
            return method.__code__
        method = method.__wrapped__
    return None


@functools.cache
def is_known(method: Any, role: str) -> bool:
    code = code_of(method)
    if code is None:
        return False
    arguments = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return {*arguments, *code.co_names} <= set(_NAMES[role].split())


@functools.cache
def rotates_halves(apply_rotary_pos_emb: Any) -> bool:
    """This one is wrapped in a way that hides its code, but it has no state, so one call shows what it does."""
    x, cos, sin = torch.arange(1.0, 13.0, dtype=torch.float32, device="cpu").view(3, 1, 1, 4)
    expected = x * cos + torch.cat([-x[..., 2:], x[..., :2]], -1) * sin
    try:
        return all(torch.equal(found[0], expected) for found in apply_rotary_pos_emb(x[None], x[None], cos, sin))
    except Exception:
        # Another library's version may run only on a GPU, or take other arguments.
        return False
