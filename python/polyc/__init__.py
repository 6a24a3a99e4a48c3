"""Makes, transforms and loads polyc kernels, and calls them on PyTorch, CuPy, JAX and NumPy arrays with no copy.

>>> softmax = polyc.load(polyc.KERNELS / "causal_softmax.knl")
>>> y = softmax(x=x)
"""

from pathlib import Path as _Path

from ._library import has_gpu as has_gpu  # isort: skip  # It explains a missing library.
from ._builder import KernelBuilder as KernelBuilder
from ._calls import fuse_kernels as fuse_kernels
from ._calls import gradient as gradient
from ._calls import merge as merge
from ._creation import GlobalArg as GlobalArg
from ._creation import ValueArg as ValueArg
from ._creation import load as load
from ._creation import load_text as load_text
from ._creation import make_copy_kernel as make_copy_kernel
from ._creation import make_einsum as make_einsum
from ._creation import make_function as make_function
from ._creation import make_kernel as make_kernel
from ._description import ArgumentInfo as ArgumentInfo
from ._description import InstructionInfo as InstructionInfo
from ._differentiable import Differentiable as Differentiable
from ._errors import Error as Error
from ._errors import InternalError as InternalError
from ._errors import KernelWarning as KernelWarning
from ._errors import RefusedError as RefusedError
from ._errors import UnavailableError as UnavailableError
from ._expression import Expression as Expression
from ._function import Function as Function
from ._function import Kernel as Kernel
from ._function import generate_c as generate_c
from ._function import generate_cuda as generate_cuda
from ._library import version as version
from .transforms import *  # noqa: F403

__version__ = version()

KERNELS = _Path(__file__).resolve().with_name("kernels")
"""The folder of the kernels that come with polyc."""
