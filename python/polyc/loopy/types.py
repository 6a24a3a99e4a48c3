"""Types as Loopy's objects hold them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import refusal


class auto:  # noqa: N801
    """Stands for a type, a shape, an offset or an address space that is inferred."""


@dataclass(frozen=True)
class NumpyType:
    dtype: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    @property
    def numpy_dtype(self) -> Any:
        return self.dtype

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    def is_integral(self) -> bool:
        return self.dtype.kind in "iu"

    def is_complex(self) -> bool:
        return bool(self.dtype.kind == "c")


LoopyType = NumpyType


def to_loopy_type(
    dtype: Any, allow_auto: bool = True, allow_none: bool = True, for_atomic: bool = False
) -> NumpyType | None:
    """For anything that `numpy.dtype` takes. None and `auto` give None, which is a type that is not known yet."""
    if isinstance(dtype, NumpyType):
        return dtype
    if (dtype is None and allow_none) or (dtype is auto and allow_auto):
        return None
    try:
        if dtype is not None and dtype is not auto:
            return NumpyType(dtype)
    except TypeError:
        pass
    raise refusal(f"{dtype!r} is not a dtype")
