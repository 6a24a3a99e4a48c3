#pragma once

// The transforms of include/polyc/transforms.h, on a kernel that the caller has copied. `at` is the schedule line,
// which what they make remembers, since most refusals come only later.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

// loops.cpp
void split_iname(ir::Kernel& kernel, const std::string& iname, std::int64_t inner_length, const SplitOptions& options,
                 const Location& at);
void unroll(ir::Kernel& kernel, const std::string& iname, std::int64_t factor, const Location& at);
void distribute(ir::Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                const DistributeOptions& options, const Location& at);
void tag_inames(ir::Kernel& kernel, const InameTags& tags, const Location& at);
/// Gives each `l.auto` iname a thread axis, once the schedule has settled the block's shape.
void assign_automatic_axes(ir::Kernel& kernel);

// nesting.cpp
void prioritize_loops(ir::Kernel& kernel, const Names& inames, const Location& at);
/// Pairs of an outer and an inner iname.
using Nestings = std::vector<std::pair<std::string, std::string>>;
/// Reorders each instruction's inames to obey the kernel's priorities, and as many of `wishes` as they allow.
void nest_loops(ir::Kernel& kernel, const Nestings& wishes);

// parameters.cpp
void fix_parameters(ir::Kernel& kernel, const std::map<std::string, Scalar>& values, const Location& at);
void assume(ir::Kernel& kernel, const std::string& assumptions, const Location& at);
void assume_distinct(ir::Kernel& kernel, const std::string& array, const Names& inames);
void add_dtypes(ir::Kernel& kernel, const TypeNames& types);

// prefetch.cpp
void add_prefetch(ir::Kernel& kernel, const std::string& array, const Names& sweep, const PrefetchOptions& options,
                  const Location& at);
void precompute(ir::Kernel& kernel, const std::string& rule, const Names& sweep, const PrecomputeOptions& options,
                const Location& at);

// cache_prefetch.cpp
void prefetch_to_cache(ir::Kernel& kernel, const Names& arrays, const CachePrefetchOptions& options,
                       const Location& at);

/// `requested` if there is one, which must be free, and else a free name like `fallback`.
std::string new_name(const ir::Kernel& kernel, const std::string& requested, const std::string& fallback);

}  // namespace polyc::transforms
