#pragma once

// The transforms of include/polyc/transforms.h, on a kernel that the caller has copied. `at` is the schedule line,
// which what they make remembers, since most refusals come only later.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

// loops.cpp
void split_iname(ir::Kernel& kernel, const std::string& iname, std::int64_t inner_length, const SplitOptions& options,
                 const Location& at);
void chunk_iname(ir::Kernel& kernel, const std::string& iname, std::int64_t chunks, const SplitOptions& options,
                 const Location& at);
void unroll(ir::Kernel& kernel, const std::string& iname, std::int64_t factor, const Location& at);
void distribute(ir::Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                const DistributeOptions& options, const Location& at);
void tag_inames(ir::Kernel& kernel, const InameTags& tags, const Location& at);
void untag_inames(ir::Kernel& kernel, const Names& inames);
/// Refuses an iname that does not exist, or whose tag would be lost if other inames replaced it.
void require_replaceable(const ir::Kernel& kernel, const std::string& iname);
/// Gives each `l.auto` iname a thread axis, once the schedule has settled the block's shape.
void assign_automatic_axes(ir::Kernel& kernel);
/// Decides what has to wait for the last transform, such as those axes.
void finish_schedule(ir::Kernel& kernel);

// inames.cpp
void duplicate_inames(ir::Kernel& kernel, const Names& inames, const std::string& within,
                      const DuplicateOptions& options, const Location& at);
void rename_inames(ir::Kernel& kernel, const Names& old_inames, const std::string& new_iname,
                   const RenameOptions& options, const Location& at);
void make_reduction_inames_unique(ir::Kernel& kernel, const UniqueInamesOptions& options, const Location& at);
void remove_unused_inames(ir::Kernel& kernel, const Names& inames);
void add_inames_to_insn(ir::Kernel& kernel, const Names& inames, const std::string& match);
void add_inames_for_unused_hw_axes(ir::Kernel& kernel, const WithinOptions& options);
/// Takes an instruction off each hardware axis that only `add_inames_to_insn` put it on.
void leave_idle_axes(ir::Kernel& kernel);

// remapping.cpp
void join_inames(ir::Kernel& kernel, const Names& inames, const JoinOptions& options, const Location& at);
void affine_map_inames(ir::Kernel& kernel, const Names& old_inames, const Names& new_inames,
                       const std::vector<std::string>& equations, const Location& at);
void map_domain(ir::Kernel& kernel, const std::string& map, const Location& at);
/// The same for one instruction. It joins the loops of new inames that exist.
void map_instruction(ir::Kernel& kernel, const std::string& id, const std::string& map);

// instructions.cpp
void add_dependency(ir::Kernel& kernel, const std::string& match, const std::string& depends_on);
void add_barrier(ir::Kernel& kernel, const std::string& before, const std::string& after, const BarrierOptions& options,
                 const Location& at);
void tag_instructions(ir::Kernel& kernel, const std::string& tag, const WithinOptions& options);
void remove_instructions(ir::Kernel& kernel, const Names& ids);
void add_nosync(ir::Kernel& kernel, const std::string& scope, const std::string& source, const std::string& sink);
void set_instruction_priority(ir::Kernel& kernel, const std::string& match, std::int64_t priority);
/// Each change with its instruction's id.
void change_instructions(ir::Kernel& kernel, const std::vector<std::pair<std::string, InstructionChange>>& changes);

// nesting.cpp
void prioritize_loops(ir::Kernel& kernel, const Names& inames, const Location& at);
/// Pairs of an outer and an inner iname.
using Nestings = std::vector<std::pair<std::string, std::string>>;
/// Reorders each instruction's inames to obey the kernel's priorities, and as many of `wishes` as they allow.
void nest_loops(ir::Kernel& kernel, const Nestings& wishes);

// parameters.cpp
void fix_parameters(ir::Kernel& kernel, const std::map<std::string, Scalar>& values, const Location& at);
/// The text of a later transform may name a fixed parameter again, which the generated code does not have.
void put_fixed_values(ir::Kernel& kernel);
void assume(ir::Kernel& kernel, const std::string& assumptions, const Location& at);
void assume_distinct(ir::Kernel& kernel, const std::string& array, const Names& inames);
void add_dtypes(ir::Kernel& kernel, const TypeNames& types);

// prefetch.cpp
void add_prefetch(ir::Kernel& kernel, const std::string& array, const Names& sweep, const PrefetchOptions& options,
                  const Location& at);
void precompute(ir::Kernel& kernel, const std::string& rule, const Names& sweep, const PrecomputeOptions& options,
                const Location& at);

// tile_padding.cpp
void pad_tiles(ir::Kernel& kernel, const Names& tiles);

// double_buffer.cpp
void double_buffer(ir::Kernel& kernel, const Names& tiles, const std::string& iname);

// partition.cpp
void partition_instruction(ir::Kernel& kernel, const std::string& id, const std::vector<std::string>& conditions);

// cache_prefetch.cpp
void prefetch_to_cache(ir::Kernel& kernel, const Names& arrays, const CachePrefetchOptions& options,
                       const Location& at);

// buffering.cpp
void buffer_array(ir::Kernel& kernel, const std::string& array, const Names& sweep, const BufferOptions& options,
                  const Location& at);

// rules.cpp
void extract_subst(ir::Kernel& kernel, const std::string& name, const std::string& pattern, const Names& parameters,
                   const WithinOptions& options, const Location& at);
void assignment_to_subst(ir::Kernel& kernel, const std::string& variable, const AssignmentToSubstOptions& options);
void expand_subst(ir::Kernel& kernel, const WithinOptions& options);

// arrays.cpp
void privatize_temporaries_with_inames(ir::Kernel& kernel, const Names& inames, const PrivatizeOptions& options);
void unprivatize_temporaries_with_inames(ir::Kernel& kernel, const Names& inames, const PrivatizeOptions& options);
void set_temporary_address_space(ir::Kernel& kernel, const Names& names, const std::string& space);
void save_and_reload_temporaries(ir::Kernel& kernel);
void alias_temporaries(ir::Kernel& kernel, const Names& names, const AliasOptions& options);
void tag_array_axes(ir::Kernel& kernel, const Names& arrays, const Names& tags);
void set_array_axis_names(ir::Kernel& kernel, const Names& arrays, const Names& names);
void add_padding(ir::Kernel& kernel, const std::string& array, std::int64_t axis, std::int64_t align_bytes);
void split_array_axis(ir::Kernel& kernel, const Names& arrays, std::int64_t axis, std::int64_t count,
                      const SplitArrayOptions& options);
void rename_argument(ir::Kernel& kernel, const std::string& old_name, const std::string& new_name);
void set_argument_order(ir::Kernel& kernel, const Names& names);
void to_batched(ir::Kernel& kernel, const std::string& count, const Names& varying, const BatchOptions& options,
                const Location& at);

// reductions.cpp
void split_reduction_inward(ir::Kernel& kernel, const Names& inames, const WithinOptions& options);
void split_reduction_outward(ir::Kernel& kernel, const Names& inames, const WithinOptions& options);
void realize_reduction(ir::Kernel& kernel, const RealizeOptions& options, const Location& at);

// fusion.cpp
void inline_callable_kernel(const ir::Kernel& kernel, const std::string& callee);

/// `requested` if there is one, which must be free, and else a free name like `fallback`.
std::string new_name(const ir::Kernel& kernel, const std::string& requested, const std::string& fallback);

}  // namespace polyc::transforms
