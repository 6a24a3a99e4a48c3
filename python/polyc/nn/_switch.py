"""Switches a loaded model over, in place. Its modules keep their classes and parameters, and get another `forward`."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import warnings
from typing import Any, Callable, TypeVar

from .._errors import KernelWarning, refusal
from . import _linear, _norm

_Model = TypeVar("_Model")

_ASKS_FOR_SDPA = re.compile(r'_attn_implementation\s*(==|!=|in|not in)[^\n]*"sdpa"')


def _warn(message: str) -> None:
    warnings.warn(message, KernelWarning, stacklevel=4)


def _forward_name(module: Any) -> str:
    # Accelerate's hooks wrap the original, to move the inputs to the module's device.
    return "_old_forward" if hasattr(module, "_hf_hook") else "forward"


def _switch_forwards(modules: list[Any], forward: Callable[..., Any]) -> None:
    patched = set()
    for module in modules:
        current = getattr(module, _forward_name(module))
        if getattr(current, "__func__", None) is type(module).forward:
            setattr(module, _forward_name(module), functools.partial(forward, module))
        elif getattr(current, "func", None) is not forward:
            patched.add(type(module).__name__)
    for name in sorted(patched):
        _warn(f"polyc.nn leaves each {name} alone whose forward has been replaced")


def _is_linear_4bit(module: Any) -> bool:
    bitsandbytes = sys.modules.get("bitsandbytes")
    return bitsandbytes is not None and type(module).forward is bitsandbytes.nn.Linear4bit.forward


def _llama_norms(modules: list[Any]) -> list[Any]:
    """transformers copies a class into each model that has it. Others of the same name differ, as Gemma's norm does."""
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    from ._known_code import code_of, is_known

    if not is_known(LlamaRMSNorm.forward, "norm"):
        _warn("polyc.nn does not know this code of LlamaRMSNorm.forward, so it leaves the norms alone")
        return []

    def behaviour(kind: type[Any]) -> list[Any]:
        return [getattr(code_of(kind.forward), part, None) for part in ("co_code", "co_names", "co_consts")]

    kinds = {kind for kind in set(map(type, modules)) if behaviour(kind) == behaviour(LlamaRMSNorm)}
    return [module for module in modules if type(module) in kinds and module.weight.dim() == 1]


def _attention_obstacle(model: Any) -> str:
    """polyc's attention means what SDPA does, so it fits only a model that would use the two alike."""
    if not model._supports_sdpa:
        return "does not support SDPA"
    if not model._can_set_attn_implementation():
        return "does not use AttentionInterface"
    if _ASKS_FOR_SDPA.search(inspect.getsource(sys.modules[type(model).__module__])):
        return "has code of its own for SDPA"
    return ""


def _switch_attention(models: list[Any]) -> None:
    """Takes the outermost model, and those within it."""
    import transformers

    from . import _attention

    for model in models:
        if obstacle := _attention_obstacle(model):
            _warn(f"{type(model).__name__} {obstacle}, so polyc.nn leaves its attention alone")
            return
    transformers.AttentionInterface.register(_attention.NAME, _attention.attend)
    transformers.AttentionMaskInterface.register(_attention.NAME, _attention.make_mask)
    models[0].set_attn_implementation(_attention.NAME)


def _fuse_layers(modules: list[Any]) -> None:
    from ._decoder import FusedForward, can_fuse, unknown_code

    unknown = set()
    for layer in filter(can_fuse, modules):
        if isinstance(layer.forward, FusedForward):
            del layer.forward
        if name := unknown_code(layer):
            unknown.add(name)
        else:
            layer.forward = FusedForward(layer)
    for name in sorted(unknown):
        _warn(f"polyc.nn does not know this code of {name}, so the parts of a layer run one by one, which is slower")


def switch(model: _Model) -> _Model:
    """Makes a model of transformers run its 4-bit layers, its RMSNorms and its attention on polyc's kernels.

    It changes the model in place, and returns it. Adapters of PEFT may be added before or after.
    """
    import transformers

    modules = list(getattr(model, "modules", list)())
    models = [module for module in modules if isinstance(module, transformers.PreTrainedModel)]
    if not models:
        raise refusal(f"switch takes a model of transformers, not {type(model).__name__}")
    if any(getattr(getattr(module, "_hf_hook", None), "offload", False) for module in modules):
        raise refusal("polyc.nn cannot switch a model whose weights are offloaded")
    linears = [module for module in modules if _is_linear_4bit(module)]
    # Any weights that are refused are so before the model runs differently.
    for layer in linears:
        _linear.weight_of(layer)

    _switch_attention(models)
    _switch_forwards(linears, _linear.switched_forward)
    _switch_forwards(_llama_norms(modules), _norm.switched_forward)
    _fuse_layers(modules)
    return model
