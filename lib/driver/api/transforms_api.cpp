// polyc/transforms.h.

#include "driver/api/kernel_handle.h"
#include "driver/composition.h"
#include "transforms/transforms.h"

namespace polyc {
namespace {

template <class Transform, class... Args>
Kernel transformed(const Kernel& kernel, Transform transform, const Args&... args) {
    return as_guest([&] {
        return handle_for(
            driver::transformed(KernelAccess::unwrap(kernel), [=](ir::Kernel& copy) { transform(copy, args...); }));
    });
}

transforms::Kernels unwrapped(const std::vector<Kernel>& kernels) {
    transforms::Kernels inner;
    inner.reserve(kernels.size());
    for (const auto& kernel : kernels) inner.push_back(KernelAccess::unwrap(kernel));
    return inner;
}

}  // namespace

Kernel split_iname(const Kernel& kernel, const std::string& iname, std::int64_t inner_length,
                   const SplitOptions& options) {
    return transformed(kernel, transforms::split_iname, iname, inner_length, options, Location());
}

Kernel chunk_iname(const Kernel& kernel, const std::string& iname, std::int64_t num_chunks,
                   const SplitOptions& options) {
    return transformed(kernel, transforms::chunk_iname, iname, num_chunks, options, Location());
}

Kernel unroll(const Kernel& kernel, const std::string& iname, std::int64_t factor) {
    return transformed(kernel, transforms::unroll, iname, factor, Location());
}

Kernel distribute(const Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                  const DistributeOptions& options) {
    return transformed(kernel, transforms::distribute, inames, levels, options, Location());
}

Kernel tag_inames(const Kernel& kernel, const InameTags& iname_to_tag) {
    return transformed(kernel, transforms::tag_inames, iname_to_tag, Location());
}

Kernel prioritize_loops(const Kernel& kernel, const Names& loop_priority) {
    return transformed(kernel, transforms::prioritize_loops, loop_priority, Location());
}

Kernel join_inames(const Kernel& kernel, const Names& inames, const JoinOptions& options) {
    return transformed(kernel, transforms::join_inames, inames, options, Location());
}

Kernel affine_map_inames(const Kernel& kernel, const Names& old_inames, const Names& new_inames,
                         const std::vector<std::string>& equations) {
    return transformed(kernel, transforms::affine_map_inames, old_inames, new_inames, equations, Location());
}

Kernel map_domain(const Kernel& kernel, const std::string& transform_map) {
    return transformed(kernel, transforms::map_domain, transform_map, Location());
}

Kernel duplicate_inames(const Kernel& kernel, const Names& inames, const std::string& within,
                        const DuplicateOptions& options) {
    return transformed(kernel, transforms::duplicate_inames, inames, within, options, Location());
}

Kernel rename_iname(const Kernel& kernel, const std::string& old_iname, const std::string& new_iname,
                    const RenameOptions& options) {
    return transformed(kernel, transforms::rename_inames, Names{old_iname}, new_iname, options, Location());
}

Kernel rename_inames(const Kernel& kernel, const Names& old_inames, const std::string& new_iname,
                     const RenameOptions& options) {
    return transformed(kernel, transforms::rename_inames, old_inames, new_iname, options, Location());
}

Kernel untag_inames(const Kernel& kernel, const Names& iname_to_untag) {
    return transformed(kernel, transforms::untag_inames, iname_to_untag);
}

Kernel make_reduction_inames_unique(const Kernel& kernel, const UniqueInamesOptions& options) {
    return transformed(kernel, transforms::make_reduction_inames_unique, options, Location());
}

Kernel remove_unused_inames(const Kernel& kernel, const Names& inames) {
    return transformed(kernel, transforms::remove_unused_inames, inames);
}

Kernel add_inames_to_insn(const Kernel& kernel, const Names& inames, const std::string& insn_match) {
    return transformed(kernel, transforms::add_inames_to_insn, inames, insn_match);
}

Kernel add_inames_for_unused_hw_axes(const Kernel& kernel, const WithinOptions& options) {
    return transformed(kernel, transforms::add_inames_for_unused_hw_axes, options);
}

Kernel add_dependency(const Kernel& kernel, const std::string& insn_match, const std::string& depends_on) {
    return transformed(kernel, transforms::add_dependency, insn_match, depends_on);
}

Kernel add_barrier(const Kernel& kernel, const std::string& insn_before, const std::string& insn_after,
                   const BarrierOptions& options) {
    return transformed(kernel, transforms::add_barrier, insn_before, insn_after, options, Location());
}

Kernel tag_instructions(const Kernel& kernel, const std::string& new_tag, const WithinOptions& options) {
    return transformed(kernel, transforms::tag_instructions, new_tag, options);
}

Kernel set_instruction_priority(const Kernel& kernel, const std::string& insn_match, std::int64_t priority) {
    return transformed(kernel, transforms::set_instruction_priority, insn_match, priority);
}

Kernel add_nosync(const Kernel& kernel, const std::string& scope, const std::string& source, const std::string& sink) {
    return transformed(kernel, transforms::add_nosync, scope, source, sink);
}

Kernel remove_instructions(const Kernel& kernel, const Names& insn_ids) {
    return transformed(kernel, transforms::remove_instructions, insn_ids);
}

Kernel fix_parameters(const Kernel& kernel, const std::map<std::string, Scalar>& values) {
    return transformed(kernel, transforms::fix_parameters, values, Location());
}

Kernel assume(const Kernel& kernel, const std::string& assumptions) {
    return transformed(kernel, transforms::assume, assumptions, Location());
}

Kernel assume_distinct(const Kernel& kernel, const std::string& var_name, const Names& inames) {
    return transformed(kernel, transforms::assume_distinct, var_name, inames);
}

Kernel add_dtypes(const Kernel& kernel, const TypeNames& dtype_dict) {
    return transformed(kernel, transforms::add_dtypes, dtype_dict);
}

Kernel add_prefetch(const Kernel& kernel, const std::string& var_name, const Names& sweep_inames,
                    const PrefetchOptions& options) {
    return transformed(kernel, transforms::add_prefetch, var_name, sweep_inames, options, Location());
}

Kernel prefetch_to_cache(const Kernel& kernel, const Names& var_names, const CachePrefetchOptions& options) {
    return transformed(kernel, transforms::prefetch_to_cache, var_names, options, Location());
}

Kernel pad_tiles(const Kernel& kernel, const Names& tiles) {
    return transformed(kernel, transforms::pad_tiles, tiles);
}

Kernel double_buffer(const Kernel& kernel, const Names& tiles, const std::string& iname) {
    return transformed(kernel, transforms::double_buffer, tiles, iname);
}

Kernel partition_instruction(const Kernel& kernel, const std::string& insn_id,
                             const std::vector<std::string>& conditions) {
    return transformed(kernel, transforms::partition_instruction, insn_id, conditions);
}

Kernel auto_schedule(const Kernel& kernel) {
    return transformed(kernel, [](ir::Kernel& copy) { copy.auto_scheduled_at = copy.where; });
}

Kernel precompute(const Kernel& kernel, const std::string& subst_use, const Names& sweep_inames,
                  const PrecomputeOptions& options) {
    return transformed(kernel, transforms::precompute, subst_use, sweep_inames, options, Location());
}

Kernel buffer_array(const Kernel& kernel, const std::string& var_name, const Names& buffer_inames,
                    const BufferOptions& options) {
    return transformed(kernel, transforms::buffer_array, var_name, buffer_inames, options, Location());
}

Kernel extract_subst(const Kernel& kernel, const std::string& subst_name, const std::string& pattern,
                     const Names& parameters, const WithinOptions& options) {
    return transformed(kernel, transforms::extract_subst, subst_name, pattern, parameters, options, Location());
}

Kernel assignment_to_subst(const Kernel& kernel, const std::string& lhs_name, const AssignmentToSubstOptions& options) {
    return transformed(kernel, transforms::assignment_to_subst, lhs_name, options);
}

Kernel expand_subst(const Kernel& kernel, const WithinOptions& options) {
    return transformed(kernel, transforms::expand_subst, options);
}

Kernel privatize_temporaries_with_inames(const Kernel& kernel, const Names& privatizing_inames,
                                         const PrivatizeOptions& options) {
    return transformed(kernel, transforms::privatize_temporaries_with_inames, privatizing_inames, options);
}

Kernel unprivatize_temporaries_with_inames(const Kernel& kernel, const Names& privatizing_inames,
                                           const PrivatizeOptions& options) {
    return transformed(kernel, transforms::unprivatize_temporaries_with_inames, privatizing_inames, options);
}

Kernel set_temporary_address_space(const Kernel& kernel, const Names& temp_var_names,
                                   const std::string& address_space) {
    return transformed(kernel, transforms::set_temporary_address_space, temp_var_names, address_space);
}

Kernel save_and_reload_temporaries(const Kernel& kernel) {
    return transformed(kernel, transforms::save_and_reload_temporaries);
}

Kernel alias_temporaries(const Kernel& kernel, const Names& names, const AliasOptions& options) {
    return transformed(kernel, transforms::alias_temporaries, names, options);
}

Kernel tag_array_axes(const Kernel& kernel, const Names& ary_names, const Names& dim_tags) {
    return transformed(kernel, transforms::tag_array_axes, ary_names, dim_tags);
}

Kernel set_array_axis_names(const Kernel& kernel, const Names& ary_names, const Names& dim_names) {
    return transformed(kernel, transforms::set_array_axis_names, ary_names, dim_names);
}

Kernel add_padding(const Kernel& kernel, const std::string& variable, std::int64_t axis, std::int64_t align_bytes) {
    return transformed(kernel, transforms::add_padding, variable, axis, align_bytes);
}

Kernel split_array_axis(const Kernel& kernel, const Names& array_names, std::int64_t axis_nr, std::int64_t count,
                        const SplitArrayOptions& options) {
    return transformed(kernel, transforms::split_array_axis, array_names, axis_nr, count, options);
}

Kernel rename_argument(const Kernel& kernel, const std::string& old_name, const std::string& new_name) {
    return transformed(kernel, transforms::rename_argument, old_name, new_name);
}

Kernel set_argument_order(const Kernel& kernel, const Names& arg_names) {
    return transformed(kernel, transforms::set_argument_order, arg_names);
}

Kernel to_batched(const Kernel& kernel, const std::string& nbatches, const Names& batch_varying_args,
                  const BatchOptions& options) {
    return transformed(kernel, transforms::to_batched, nbatches, batch_varying_args, options, Location());
}

Kernel split_reduction_inward(const Kernel& kernel, const Names& inames, const WithinOptions& options) {
    return transformed(kernel, transforms::split_reduction_inward, inames, options);
}

Kernel split_reduction_outward(const Kernel& kernel, const Names& inames, const WithinOptions& options) {
    return transformed(kernel, transforms::split_reduction_outward, inames, options);
}

Kernel realize_reduction(const Kernel& kernel, const RealizeOptions& options) {
    return transformed(kernel, transforms::realize_reduction, options, Location());
}

Kernel merge(const std::vector<Kernel>& kernels) {
    return as_guest([&] { return handle_for(driver::merge(unwrapped(kernels))); });
}

Kernel inline_callable_kernel(const Kernel& kernel, const std::string& function_name) {
    return transformed(kernel, transforms::inline_callable_kernel, function_name);
}

Kernel fuse_kernels(const std::vector<Kernel>& kernels, const FuseOptions& options) {
    return as_guest([&] { return handle_for(driver::fuse(unwrapped(kernels), options)); });
}

Kernel map_instructions(const Kernel& kernel, const std::string& insn_match,
                        const std::function<InstructionChange(const InstructionInfo&)>& change) {
    driver::require_linked(*KernelAccess::unwrap(kernel));
    // No lock or budget is held while the caller's code runs.
    const std::vector<std::string> ids = kernel.find_instructions(insn_match);
    std::vector<std::pair<std::string, InstructionChange>> changes;
    for (const auto& instruction : kernel.instructions())
        if (contains(ids, instruction.id)) changes.emplace_back(instruction.id, change(instruction));
    return transformed(kernel, transforms::change_instructions, changes);
}

}  // namespace polyc
