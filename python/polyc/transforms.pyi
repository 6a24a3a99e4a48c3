"""The types of the transforms. docs/transforms.md describes them, and a test compares them with the library's table.

A parameter of Loopy's that polyc does not support has the type None.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from typing_extensions import TypeAlias

from ._function import Kernel

_Names: TypeAlias = str | Collection[str]
_Dtype: TypeAlias = Any  # A name, or a dtype of NumPy, CuPy, JAX or PyTorch.
_Space: TypeAlias = Literal["private", "local", "global"]
_Tags: TypeAlias = str | Mapping[str, str | None] | Sequence[str] | Sequence[tuple[str, str | None]]

def add_dtypes(kernel: Kernel, /, dtype_dict: Mapping[str, _Dtype]) -> Kernel: ...
def add_prefetch(
    kernel: Kernel,
    /,
    var_name: str,
    sweep_inames: _Names | None = ...,
    dim_arg_names: _Names | None = ...,
    default_tag: str | None = ...,
    rule_name: str | None = ...,
    temporary_name: str | None = ...,
    temporary_address_space: _Space | None = ...,
    temporary_scope: None = ...,
    footprint_subscripts: None = ...,
    fetch_bounding_box: bool = ...,
    fetch_outer_inames: _Names | None = ...,
    prefetch_insn_id: str | None = ...,
    within: None = ...,
) -> Kernel: ...
def assume(kernel: Kernel, /, assumptions: str) -> Kernel: ...
def assume_distinct(kernel: Kernel, /, var_name: str, inames: _Names) -> Kernel: ...
def distribute(
    kernel: Kernel,
    /,
    inames: _Names,
    levels: Sequence[tuple[int | None, str]],
    *,
    align: str | None = ...,
    slabs: tuple[int, int] = ...,
) -> Kernel: ...
def fix_parameters(kernel: Kernel, /, **values: float) -> Kernel: ...
def precompute(
    kernel: Kernel,
    /,
    subst_use: str,
    sweep_inames: _Names | None = ...,
    within: None = ...,
    storage_axes: None = ...,
    temporary_name: str | None = ...,
    precompute_inames: _Names | None = ...,
    precompute_outer_inames: _Names | None = ...,
    storage_axis_to_tag: None = ...,
    default_tag: str | None = ...,
    dtype: None = ...,
    fetch_bounding_box: bool = ...,
    temporary_address_space: _Space | None = ...,
    compute_insn_id: str | None = ...,
) -> Kernel: ...
def prioritize_loops(kernel: Kernel, /, loop_priority: str | Sequence[str]) -> Kernel: ...
def split_iname(
    kernel: Kernel,
    /,
    split_iname: str,
    inner_length: int,
    *,
    outer_iname: str | None = ...,
    inner_iname: str | None = ...,
    outer_tag: str | None = ...,
    inner_tag: str | None = ...,
    slabs: tuple[int, int] = ...,
    do_tagged_check: bool = ...,
    within: None = ...,
) -> Kernel: ...
def tag_inames(kernel: Kernel, /, iname_to_tag: _Tags, force: bool = ..., ignore_nonexistent: bool = ...) -> Kernel: ...
def unroll(kernel: Kernel, /, iname: str, factor: int) -> Kernel: ...
