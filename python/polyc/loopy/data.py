"""Loopy's classes for arguments, temporaries, rules and inames."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from .._errors import refusal
from .symbolic import as_expression, as_tuple, to_names
from .types import auto, to_loopy_type

_Self = TypeVar("_Self", bound="Record")


class Record:
    """Its attributes are the parameters of its constructor, and never change."""

    def copy(self: _Self, **changes: Any) -> _Self:
        return type(self)(**{**vars(self), **changes})

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            np.array_equal(mine, theirs) if np.ndarray in (type(mine), type(theirs)) else mine == theirs
            for mine, theirs in zip(vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash((type(self), getattr(self, "name", None), getattr(self, "id", None)))

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def to_tags(tags: Any) -> frozenset[Any]:
    if isinstance(tags, str) or not isinstance(tags, Iterable):
        return frozenset(() if tags is None else [tags])
    return frozenset(tags)


class Tagged(Record):
    tags: frozenset[Any]

    def tags_of_type(self, tag_type: Any) -> frozenset[Any]:
        return frozenset(tag for tag in self.tags if isinstance(tag, tag_type))

    def tagged(self: _Self, tags: Any) -> _Self:
        return self.copy(tags=vars(self)["tags"] | to_tags(tags))


class AddressSpace(enum.IntEnum):
    PRIVATE = 0
    LOCAL = 1
    GLOBAL = 2


def _to_extents(extents: Any) -> Any:
    """A tuple of expressions, None or `auto`. One extent that is None leaves them all open."""
    if extents is None or extents is auto:
        return extents
    if isinstance(extents, str):
        extents = as_expression(extents) if extents.strip() else ()
    found = tuple(map(as_expression, as_tuple(extents)))
    return None if any(extent is None for extent in found) else found


class ArrayBase(Tagged):
    def __init__(
        self,
        name: str,
        dtype: Any = None,
        shape: Any = None,
        dim_tags: Any = None,
        offset: Any = 0,
        dim_names: Any = None,
        strides: Any = None,
        order: Any = None,
        for_atomic: bool = False,
        alignment: int | None = None,
        tags: Any = None,
    ) -> None:
        if order not in (None, auto, "C", "F", "c", "f"):
            raise refusal(f"the order of '{name}' is 'C' or 'F', not {order!r}")
        self.name = name
        self.dtype = to_loopy_type(dtype)
        self.shape = _to_extents(shape)
        self.dim_tags = None if dim_tags is None else to_names(dim_tags)
        self.offset = as_expression(offset)
        self.dim_names = None if dim_names is None else to_names(dim_names)
        self.strides = _to_extents(strides)
        self.order = order
        self.for_atomic = for_atomic
        self.alignment = alignment
        self.tags = to_tags(tags)

    def separate_axes(self) -> list[int]:
        """Those that are tagged `sep`. Each of their subscripts has an array of its own."""
        return [axis for axis, tag in enumerate(self.dim_tags or ()) if tag == "sep"]

    def axis_order(self, rank: int) -> list[int]:
        """Its axes as they lie in memory, the slowest first."""
        axes = range(rank)
        strides = self.strides if isinstance(self.strides, tuple) and len(self.strides) == rank else None
        if self.dim_tags and len(self.dim_tags) == rank:
            tags = self.dim_tags
            return sorted(axes, key=lambda axis: -_level(tags[axis].lower(), axis, rank))
        if strides and all(isinstance(stride, int) for stride in strides):
            return sorted(axes, key=lambda axis: -strides[axis])
        is_by_columns = strides[0] == 1 if strides else self.order in ("F", "f")
        return list(reversed(axes) if is_by_columns else axes)


def _level(tag: str, axis: int, rank: int) -> int:
    """How slowly the subscript varies in memory."""
    if tag[0] == "n" and tag[1:].isdigit():
        return int(tag[1:])
    return {"sep": 2 * rank, "vec": -2, "stride:1": -1, "f": axis}.get(tag, rank - 1 - axis)


class ArrayArg(ArrayBase):
    """An array argument. A `shape` of None takes any array that has all the cells that the kernel touches."""

    def __init__(
        self,
        *positional: Any,
        address_space: Any = AddressSpace.GLOBAL,
        is_input: bool | None = None,
        is_output: bool | None = None,
        **named: Any,
    ) -> None:
        super().__init__(*positional, **named)
        self.address_space = address_space
        self.is_input = is_input
        self.is_output = is_output


GlobalArg = ConstantArg = ArrayArg


class ValueArg(Tagged):
    def __init__(
        self,
        name: str,
        dtype: Any = None,
        approximately: int = 1000,
        is_output: bool = False,
        is_input: bool = True,
        tags: Any = None,
    ) -> None:
        self.name = name
        self.dtype = to_loopy_type(dtype)
        self.approximately = approximately
        self.is_output = is_output
        self.is_input = is_input
        self.tags = to_tags(tags)


class TemporaryVariable(ArrayBase):
    """With an `initializer`, it starts with those values."""

    def __init__(
        self,
        name: str,
        dtype: Any = None,
        shape: Any = auto,
        address_space: Any = None,
        *positional: Any,
        base_storage: str | None = None,
        initializer: Any = None,
        read_only: bool = False,
        **named: Any,
    ) -> None:
        super().__init__(name, dtype, shape, *positional, **named)
        if initializer is not None:
            initializer = np.array(initializer, self.dtype and self.dtype.dtype)
            self.dtype = to_loopy_type(initializer.dtype)
            if self.shape not in (auto, None, initializer.shape):
                raise refusal(f"'{name}' has the shape {self.shape}, but its initializer has {initializer.shape}")
            self.shape = initializer.shape
        self.address_space: Any = auto if address_space is None else address_space
        self.base_storage = base_storage
        self.initializer = initializer
        self.read_only = read_only


class SubstitutionRule(Record):
    def __init__(self, name: str, arguments: Any, expression: Any) -> None:
        self.name = name
        self.arguments = to_names(arguments)
        self.expression = as_expression(expression)


class Iname(Tagged):
    """`tags` holds polyc's tag as a string, such as "g.0", and any objects of the user's."""

    def __init__(self, name: str, tags: Any = None) -> None:
        self.name = name
        self.tags = to_tags(tags)
