"""A function whose calls autograd and jax.grad see."""

from __future__ import annotations

import sys
from typing import Any

from ._pairing import Pairing


class Differentiable(Pairing):
    """What `Function.differentiable` returns. Call it as that function, which is its `forward`."""

    def __repr__(self) -> str:
        return f"<polyc.Differentiable {self.forward!r}>"

    def __deepcopy__(self, memo: object) -> Differentiable:
        return self

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel, and returns its output, or a tuple of them."""
        arrays = {name: arguments[name] for name in self.forward._arrays if arguments.get(name) is not None}
        scalars = {name: value for name, value in arguments.items() if name not in self.forward._arrays}
        tensor_class = getattr(sys.modules.get("torch"), "Tensor", ())
        jax_class = getattr(sys.modules.get("jax"), "Array", ())
        if any(isinstance(array, tensor_class) for array in arrays.values()):
            from . import _autograd

            return _autograd.call(self, arrays, scalars)
        if any(isinstance(array, jax_class) for array in arrays.values()):
            from . import _jax_grad

            return _jax_grad.call(self, arrays, scalars)
        return self.forward(**arguments)
