"""Switches a loaded model over, in place. Its modules keep their classes and parameters, and get another `forward`."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, TypeVar

from .._errors import refusal
from . import _linear, _norm

_Model = TypeVar("_Model")


def _replace_forward(module: Any, forward: Callable[..., Any]) -> None:
    # Accelerate's hooks wrap the original, to move the inputs to the module's device.
    setattr(module, "_old_forward" if hasattr(module, "_hf_hook") else "forward", functools.partial(forward, module))


def _has_code_of(module: Any, model: type[Any]) -> bool:
    """transformers copies a class into each model that has it. Others of the same name differ, as Gemma's norm does."""
    code, wanted = getattr(type(module).forward, "__code__", None), model.forward.__code__
    return all(getattr(code, part, None) == getattr(wanted, part) for part in ("co_code", "co_names", "co_consts"))


def _is_linear_4bit(module: Any) -> bool:
    bitsandbytes = sys.modules.get("bitsandbytes")
    return bitsandbytes is not None and type(module).forward is bitsandbytes.nn.Linear4bit.forward


def switch(model: _Model) -> _Model:
    """Makes a model of transformers run its 4-bit layers, its RMSNorms and its attention on polyc's kernels.

    It changes the model in place, and returns it. Adapters of PEFT may be added before or after.
    """
    import transformers
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    from . import _attention, _decoder

    modules = list(getattr(model, "modules", list)())
    outermost = next((module for module in modules if isinstance(module, transformers.PreTrainedModel)), None)
    if outermost is None:
        raise refusal(f"switch takes a model of transformers, not {type(model).__name__}")
    if not (outermost._supports_sdpa and outermost._can_set_attn_implementation()):
        raise refusal(f"{type(outermost).__name__} cannot take another attention through AttentionInterface")
    if any(getattr(getattr(module, "_hf_hook", None), "offload", False) for module in modules):
        raise refusal("polyc.nn cannot switch a model whose weights are offloaded")
    linears = [module for module in modules if _is_linear_4bit(module)]
    # Any weights that are refused are so before the model runs differently.
    for layer in linears:
        _linear.weight_of(layer)

    transformers.AttentionInterface.register(_attention.NAME, _attention.attend)
    transformers.AttentionMaskInterface.register(_attention.NAME, _attention.make_mask)
    outermost.set_attn_implementation(_attention.NAME)
    for layer in linears:
        _replace_forward(layer, _linear.switched_forward)
    for module in modules:
        if _has_code_of(module, LlamaRMSNorm) and module.weight.dim() == 1:
            _replace_forward(module, _norm.switched_forward)
    for module in modules:
        if _decoder.can_fuse(module):
            module.forward = _decoder.FusedForward(module)
    return model
