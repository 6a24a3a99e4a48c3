"""Loads polyc kernels, and calls them on PyTorch, CuPy and NumPy arrays with no copy.

>>> softmax = polyc.load("kernels/causal_softmax.knl")
>>> y = softmax(x=x)
"""

from ._errors import Error, InternalError, KernelWarning, RefusedError, UnavailableError
from ._function import Function, load, load_text
from ._library import has_gpu, version

__version__ = version()

__all__ = [
    "Error",
    "Function",
    "InternalError",
    "KernelWarning",
    "RefusedError",
    "UnavailableError",
    "has_gpu",
    "load",
    "load_text",
]
