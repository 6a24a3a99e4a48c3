"""Layers for PyTorch that run on polyc's kernels, and one call that switches a model of Hugging Face transformers over.

Only this package imports PyTorch, and only `switch` imports transformers.
"""

from ._linear import Linear4bit
from ._norm import RMSNorm
from ._switch import switch

__all__ = ["Linear4bit", "RMSNorm", "switch"]
