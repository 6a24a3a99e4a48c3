"""The types of the transforms. docs/transforms.md describes them, and a test compares them with their declarations.

A parameter of Loopy's that polyc does not support has the type None.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from typing_extensions import TypeAlias

from ._function import Kernel

_Names: TypeAlias = str | Collection[str]
_Ordered: TypeAlias = str | Sequence[str]
_Dtype: TypeAlias = Any  # A name, or a dtype of NumPy, CuPy, JAX or PyTorch.
_Space: TypeAlias = Literal["private", "local", "global"]
_Tags: TypeAlias = str | Mapping[str, str | None] | Sequence[str] | Sequence[tuple[str, str | None]]

def add_and_infer_dtypes(kernel: Kernel, /, dtype_dict: Mapping[str, _Dtype]) -> Kernel: ...
def add_barrier(
    kernel: Kernel,
    /,
    insn_before: str | None = ...,
    insn_after: str | None = ...,
    id_based_on: str | None = ...,
    tags: _Names | None = ...,
    synchronization_kind: Literal["global", "local"] = ...,
    mem_kind: Literal["global", "local"] | None = ...,
    within_inames: _Names | None = ...,
) -> Kernel: ...
def add_dependency(kernel: Kernel, /, insn_match: str | None, depends_on: str) -> Kernel: ...
def add_dtypes(kernel: Kernel, /, dtype_dict: Mapping[str, _Dtype]) -> Kernel: ...
def add_inames_for_unused_hw_axes(kernel: Kernel, /, within: str | None = ...) -> Kernel: ...
def add_inames_to_insn(kernel: Kernel, /, inames: _Names, insn_match: str | None) -> Kernel: ...
def add_nosync(
    kernel: Kernel,
    /,
    scope: Literal["any", "global", "local"],
    source: str,
    sink: str,
    bidirectional: bool = ...,
    force: bool = ...,
    empty_ok: bool = ...,
) -> Kernel: ...
def add_padding(kernel: Kernel, /, variable: str, axis: int, align_bytes: int) -> Kernel: ...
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
    temporary_scope: _Space | None = ...,
    footprint_subscripts: str | Sequence[str] | None = ...,
    fetch_bounding_box: bool = ...,
    fetch_outer_inames: _Names | None = ...,
    prefetch_insn_id: str | None = ...,
    within: str | None = ...,
) -> Kernel: ...
def affine_map_inames(
    kernel: Kernel, /, old_inames: _Ordered, new_inames: _Ordered, equations: str | Sequence[str]
) -> Kernel: ...
def alias_temporaries(
    kernel: Kernel, /, names: _Names, base_name_prefix: str | None = ..., synchronize_for_exclusive_use: bool = ...
) -> Kernel: ...
def assignment_to_subst(
    kernel: Kernel,
    /,
    lhs_name: str,
    extra_arguments: _Ordered = ...,
    within: str | None = ...,
    force_retain_argument: bool = ...,
) -> Kernel: ...
def assume(kernel: Kernel, /, assumptions: str) -> Kernel: ...
def assume_distinct(kernel: Kernel, /, var_name: str, inames: _Names) -> Kernel: ...
def buffer_array(
    kernel: Kernel,
    /,
    var_name: str,
    buffer_inames: _Names,
    init_expression: str | float | None = ...,
    store_expression: str | Literal[False] | None = ...,
    within: str | None = ...,
    default_tag: str | None = ...,
    temporary_scope: _Space | None = ...,
    fetch_bounding_box: bool = ...,
) -> Kernel: ...
def chunk_iname(
    kernel: Kernel,
    /,
    split_iname: str,
    num_chunks: int,
    outer_iname: str | None = ...,
    inner_iname: str | None = ...,
    outer_tag: str | None = ...,
    inner_tag: str | None = ...,
    slabs: tuple[int, int] = ...,
    do_tagged_check: bool = ...,
    within: str | None = ...,
) -> Kernel: ...
def distribute(
    kernel: Kernel,
    /,
    inames: _Names,
    levels: Sequence[tuple[int | None, str]],
    *,
    align: str | None = ...,
    slabs: tuple[int, int] = ...,
) -> Kernel: ...
def duplicate_inames(
    kernel: Kernel,
    /,
    inames: _Ordered,
    within: str | None,
    new_inames: str | Sequence[str | None] | None = ...,
    suffix: str | None = ...,
    tags: Mapping[str, str | None] | None = ...,
) -> Kernel: ...
def expand_subst(kernel: Kernel, /, within: str | None = ...) -> Kernel: ...
def extract_subst(
    kernel: Kernel, /, subst_name: str, template: str, parameters: _Ordered = ..., within: str | None = ...
) -> Kernel: ...
def fix_parameters(kernel: Kernel, /, **values: float) -> Kernel: ...
def fuse_reductions(kernel: Kernel, /, iname: str) -> Kernel: ...
def inline_callable_kernel(kernel: Kernel, /, function_name: str) -> Kernel: ...
def join_inames(
    kernel: Kernel, /, inames: _Ordered, new_iname: str | None = ..., tag: str | None = ..., within: str | None = ...
) -> Kernel: ...
def make_reduction_inames_unique(
    kernel: Kernel, /, inames: _Names | None = ..., within: str | None = ...
) -> Kernel: ...
def map_domain(kernel: Kernel, /, transform_map: str) -> Kernel: ...
def order_blocks(kernel: Kernel, /, iname: str, *, band: int = ..., resident: int = ...) -> Kernel: ...
def pipeline(kernel: Kernel, /, tiles: _Names, iname: str, stages: int, *, copy_engine: bool = ...) -> Kernel: ...
def precompute(
    kernel: Kernel,
    /,
    subst_use: str | Sequence[str],
    sweep_inames: _Names | None = ...,
    within: str | None = ...,
    storage_axes: str | Sequence[str | int] | None = ...,
    temporary_name: str | None = ...,
    precompute_inames: _Names | None = ...,
    precompute_outer_inames: _Names | None = ...,
    storage_axis_to_tag: Mapping[Any, str | None] | None = ...,
    default_tag: str | None = ...,
    dtype: _Dtype = ...,
    fetch_bounding_box: bool = ...,
    temporary_address_space: _Space | None = ...,
    compute_insn_id: str | None = ...,
) -> Kernel: ...
def pad_tiles(kernel: Kernel, /, tiles: _Names) -> Kernel: ...
def double_buffer(kernel: Kernel, /, tiles: _Names, iname: str) -> Kernel: ...
def partition_instruction(kernel: Kernel, /, insn_id: str, conditions: str | Sequence[str]) -> Kernel: ...
def auto_schedule(kernel: Kernel, /) -> Kernel: ...
def prefetch_to_cache(kernel: Kernel, /, var_names: _Names, *, distance: int = ...) -> Kernel: ...
def prioritize_loops(kernel: Kernel, /, loop_priority: str | Sequence[str]) -> Kernel: ...
def privatize_temporaries_with_inames(
    kernel: Kernel, /, privatizing_inames: _Names, only_var_names: _Names | None = ...
) -> Kernel: ...
def realize_reduction(
    kernel: Kernel,
    /,
    insn_id_filter: _Names | None = ...,
    unknown_types_ok: bool = ...,
    automagic_scans_ok: bool = ...,
    force_scan: bool = ...,
    force_outer_iname_for_scan: str | None = ...,
) -> Kernel: ...
def remove_instructions(kernel: Kernel, /, insn_ids: _Names) -> Kernel: ...
def remove_unused_inames(kernel: Kernel, /, inames: _Names | None = ...) -> Kernel: ...
def rename_argument(kernel: Kernel, /, old_name: str, new_name: str, existing_ok: bool = ...) -> Kernel: ...
def rename_iname(
    kernel: Kernel,
    /,
    old_iname: str,
    new_iname: str,
    existing_ok: bool = ...,
    within: str | None = ...,
    preserve_tags: bool = ...,
    raise_on_domain_mismatch: bool | None = ...,
) -> Kernel: ...
def rename_inames(
    kernel: Kernel,
    /,
    old_inames: _Names,
    new_iname: str,
    existing_ok: bool = ...,
    within: str | None = ...,
    raise_on_domain_mismatch: bool | None = ...,
    preserve_tags: bool = ...,
) -> Kernel: ...
def rename_inames_in_batch(kernel: Kernel, /, batches: Mapping[str, _Names]) -> Kernel: ...
def save_and_reload_temporaries(kernel: Kernel, /, entrypoint: None = ...) -> Kernel: ...
def set_argument_order(kernel: Kernel, /, arg_names: _Ordered) -> Kernel: ...
def set_array_axis_names(kernel: Kernel, /, ary_names: _Names, dim_names: _Ordered) -> Kernel: ...
def set_instruction_priority(kernel: Kernel, /, insn_match: str | None, priority: int) -> Kernel: ...
def set_temporary_address_space(kernel: Kernel, /, temp_var_names: _Names, address_space: _Space) -> Kernel: ...
def set_temporary_scope(kernel: Kernel, /, temp_var_names: _Names, address_space: _Space) -> Kernel: ...
def split_array_axis(
    kernel: Kernel, /, array_names: _Names, axis_nr: int, count: int, order: Literal["C", "F"] = ...
) -> Kernel: ...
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
    within: str | None = ...,
) -> Kernel: ...
def split_reduction_inward(kernel: Kernel, /, inames: _Names, within: str | None = ...) -> Kernel: ...
def split_reduction_outward(kernel: Kernel, /, inames: _Names, within: str | None = ...) -> Kernel: ...
def store_in_bulk(kernel: Kernel, /, var_names: _Names) -> Kernel: ...
def swizzle_tiles(kernel: Kernel, /, tiles: _Names) -> Kernel: ...
def tag_array_axes(kernel: Kernel, /, ary_names: _Names, dim_tags: _Ordered) -> Kernel: ...
def tag_inames(kernel: Kernel, /, iname_to_tag: _Tags, force: bool = ..., ignore_nonexistent: bool = ...) -> Kernel: ...
def tag_instructions(kernel: Kernel, /, new_tag: str, within: str | None = ...) -> Kernel: ...
def to_batched(
    kernel: Kernel,
    /,
    nbatches: int | str,
    batch_varying_args: _Names,
    batch_iname_prefix: str = ...,
    sequential: bool = ...,
) -> Kernel: ...
def unprivatize_temporaries_with_inames(
    kernel: Kernel, /, privatizing_inames: _Names, only_var_names: _Names | None = ...
) -> Kernel: ...
def unroll(kernel: Kernel, /, iname: str, factor: int) -> Kernel: ...
def untag_inames(kernel: Kernel, /, iname_to_untag: _Names, tag_type: None = ...) -> Kernel: ...
def use_tensor_cores(kernel: Kernel, /, iname: str, *, instruction: str = ...) -> Kernel: ...
